"""Collecting named values, such as losses, from wherever they are computed, and averaging them."""

import collections
import contextlib
import copy
import operator
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy

import chainerx
from chainer.configuration import config
from chainer.serializer import AbstractSerializer, Deserializer, serialize_json, serialize_number
from chainer.variable import Variable, as_array


class _Active(threading.local):
    def __init__(self) -> None:
        self.reporters: list[Reporter] = []


_active = _Active()


def _without_graph(value: Any) -> Any:
    if not isinstance(value, Variable):
        return value
    if value._has_chainerx_array:
        return value.detach()
    return copy.copy(value)


class Reporter:
    """Stores reported values in ``observation``, each under the name of the object that reported it.

    Inside ``with reporter:`` it is the one to which ``chainer.report`` writes in this thread.
    """

    def __init__(self) -> None:
        self._observer_names: dict[int, str] = {}
        self.observation: dict[str, Any] = {}

    def __enter__(self) -> None:
        _active.reporters.append(self)

    def __exit__(self, exc_type: object, exc_value: object, traceback: object) -> None:
        _active.reporters.pop()

    @contextlib.contextmanager
    def scope(self, observation: dict[str, Any]) -> Iterator[None]:
        """Makes this the current reporter, writing to ``observation``, inside a ``with`` block."""
        previous, self.observation = self.observation, observation
        try:
            with self:
                yield
        finally:
            self.observation = previous

    def add_observer(self, name: str, observer: object) -> None:
        """Has the values that ``observer`` reports stored as ``name/key``."""
        self._observer_names[id(observer)] = name

    def add_observers(self, prefix: str, observers: Iterable[tuple[str, object]]) -> None:
        """Registers (name, observer) pairs, with ``prefix`` before each name."""
        for name, observer in observers:
            self._observer_names[id(observer)] = prefix + name

    def report(self, values: Mapping[str, Any], observer: object = None) -> None:
        """Stores values. Variables lose their graph, unless ``config.keep_graph_on_report`` is set.

        With an ``observer``, its name goes before each key.
        """
        if not config.keep_graph_on_report:
            values = {key: _without_graph(value) for key, value in values.items()}
        if observer is None:
            self.observation.update(values)
            return
        name = self._observer_names.get(id(observer))
        if name is None:
            raise KeyError(f"the {type(observer).__name__} that reported {list(values)} is not a registered observer")
        for key, value in values.items():
            self.observation[f"{name}/{key}"] = value


def get_current_reporter() -> Reporter:
    """This thread's current reporter. Raises IndexError if there is none."""
    if not _active.reporters:
        raise IndexError("no reporter is active in this thread")
    return _active.reporters[-1]


def report(values: Mapping[str, Any], observer: object = None) -> None:
    """Reports values to the current reporter, or does nothing if there is none.

    A Trainer has one, and puts the name of the ``observer``, usually a link, before each key.

    >>> reporter, link = chainer.Reporter(), L.Linear(3, 2)
    >>> reporter.add_observer("main", link)
    >>> with reporter:
    ...     chainer.report({"loss": 0.5}, link)
    >>> reporter.observation
    {'main/loss': 0.5}
    """
    if reporters := _active.reporters:
        reporters[-1].report(values, observer)


@contextlib.contextmanager
def report_scope(observation: dict[str, Any]) -> Iterator[None]:
    """Has the current reporter write to ``observation`` inside a ``with`` block."""
    reporter = get_current_reporter()
    previous, reporter.observation = reporter.observation, observation
    try:
        yield
    finally:
        reporter.observation = previous


def _widened(value: Any) -> Any:
    """A scalar in double precision. One on a GPU stays there, so that adding it does not wait for the device."""
    if isinstance(value, Variable):
        value = value._stored_array_
    if isinstance(value, chainerx.ndarray):
        if value.ndim == 0 and value.device.backend.name == "native":
            return numpy.float64(value.item())
        return value.as_grad_stopped().astype("float64")
    if isinstance(value, (numpy.ndarray, numpy.generic)):
        return numpy.float64(value)
    with _device_of(value):
        return value.astype("float64") if hasattr(value, "astype") else value


def _is_scalar(value: Any) -> bool:
    if isinstance(value, Variable):
        value = value._stored_array_
    return getattr(value, "ndim", None) == 0 or numpy.isscalar(value)


def scalars_of(observation: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """The (key, value, weight) of each entry that is a scalar, or a pair of a scalar and its weight."""
    for key, value in observation.items():
        weight = 1
        if isinstance(value, tuple):
            value, weight = value[0], value[1]
            if not _is_scalar(weight):
                raise ValueError(f"the weight reported with {key!r} is not a scalar")
        if _is_scalar(value):
            yield key, value, weight


def as_float(value: Any) -> float:
    """A reported scalar, from any device, as a Python float."""
    return float(value.array if isinstance(value, Variable) else value)


def _comparison(name: str) -> Any:
    return lambda self, other: getattr(operator, name)(self.array, as_array(other))


class _Mean(Variable):
    """A mean of Variables. Unlike them it can be compared, as a mean of numbers can."""

    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(_comparison, ["eq", "ne", "lt", "le", "gt", "ge"])


class Summary:
    """The running weighted mean and standard deviation of scalars."""

    _of_variables_ = False

    def __init__(self) -> None:
        self._x: Any = 0.0
        self._x2: Any = 0.0
        self._n: Any = 0

    def add(self, value: Any, weight: Any = 1) -> None:
        """Adds a number, or an array or a Variable of no axes, which counts ``weight`` times."""
        if isinstance(value, Variable) or isinstance(weight, Variable):
            self._of_variables_ = True
        value = _widened(value)
        if type(weight) is not int:
            weight = _widened(weight)
        with _device_of(value):
            weighted = weight * value
            self._x = self._x + weighted
            self._x2 = self._x2 + weighted * value
            self._n = self._n + weight

    def compute_mean(self) -> Any:
        """The mean so far. If a Variable was added it is one too, outside any graph."""
        mean = self._mean_()
        if not self._of_variables_:
            return mean
        return _Mean(numpy.asarray(mean) if numpy.isscalar(mean) else mean, requires_grad=False)

    def _mean_(self) -> Any:
        with _device_of(self._x):
            return self._x / self._n

    def make_statistics(self) -> tuple[Any, Any]:
        """The mean and the standard deviation so far."""
        mean = self._mean_()
        with _device_of(mean):
            variance = self._x2 / self._n - mean * mean
            # Rounding can make the variance of equal values slightly negative.
            return mean, ((variance + abs(variance)) / 2) ** 0.5

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the running sums."""
        try:
            self._x, self._x2, self._n = [
                serialize_number(serializer, name, getattr(self, name)) for name in ("_x", "_x2", "_n")
            ]
        except KeyError:
            warnings.warn("the file has no running sums, so the next mean covers later values only", stacklevel=2)


_NO_SCOPE = contextlib.nullcontext()


def _device_of(value: Any) -> Any:
    # CuPy computes on the current GPU, wherever the operands are.
    return value.device if hasattr(value, "__cuda_array_interface__") and hasattr(value, "get") else _NO_SCOPE


class DictSummary:
    """A Summary for each key of a series of dicts."""

    def __init__(self) -> None:
        self._summaries: dict[str, Summary] = collections.defaultdict(Summary)

    def add(self, d: Mapping[str, Any]) -> None:
        """Adds each scalar, or (scalar, weight) pair, of ``d``. Other values are passed over."""
        for key, value, weight in scalars_of(d):
            self._summaries[key].add(value, weight)

    def compute_mean(self) -> dict[str, Any]:
        """The mean for each key."""
        return {key: summary._mean_() for key, summary in self._summaries.items()}

    def make_statistics(self) -> dict[str, Any]:
        """The mean for each key, and the standard deviation as ``key.std``."""
        statistics = {}
        for key, summary in self._summaries.items():
            statistics[key], statistics[key + ".std"] = summary.make_statistics()
        return statistics

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the keys and their summaries."""
        names = list(self._summaries)
        if isinstance(serializer, Deserializer):
            self._summaries.clear()
            names = []
        try:
            names = serialize_json(serializer, "_names", names)
        except KeyError:
            warnings.warn("the file has no running sums, so the next means cover later values only", stacklevel=2)
        for index, name in enumerate(names):
            self._summaries[name].serialize(serializer["_summaries"][str(index)])
