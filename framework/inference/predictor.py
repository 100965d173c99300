"""A compiled model, and its cache of plans."""

import collections
import threading
from collections.abc import Callable, Hashable
from typing import Any, NoReturn

import numpy

from chainer._support import profiling
from chainer._support.model_trace import arrays_in
from chainer.configuration import autocast
from chainer.inference._packing import PRECISIONS
from chainer.inference._plan import Plan
from chainer.inference._snapshot import Arguments, Snapshot
from chainer.variable import _VARIABLES_AND_ARRAYS, as_array

_MOST_PLANS = 64
_SETTINGS: tuple[type, ...] = (type(None), int, float, str, bytes, numpy.number, numpy.bool_, numpy.dtype)


def compile_inference(model: Callable[..., object], *example_inputs: object, precision: str = "float32") -> "Predictor":
    """Returns a function that gives the model's results in test mode, as arrays, and faster than the model does.

    ``model`` is a link, or any callable that uses links. Its weights are copied, so later training changes nothing.
    ``example_inputs`` are arguments for it: arrays, lists, tuples and dictionaries of them, and settings such as
    numbers and strings. Only the arrays' shapes and dtypes matter, and the function also takes others.

    ``precision`` is that of the weights of linear layers and convolutions: ``"float32"``, ``"bfloat16"``, or
    ``"int8"``, which also rounds their inputs to eight bits in each call. It needs no calibration.

    A model that branches on the values of its inputs, calculates with NumPy on them, or carries state from one call to
    the next raises ``chainerx.TraceError``, which names the cause.

    >>> model = chainer.Sequential(L.Linear(3, 8), F.relu, L.Linear(8, 2))
    >>> predict = chainer.compile_inference(model, np.zeros((1, 3), "f"))
    >>> x = np.ones((5, 3), "f")
    >>> np.allclose(predict(x), model(x).array, atol=1e-5)
    True
    """
    return Predictor(model, example_inputs, precision)


class Predictor:
    """What ``compile_inference`` returns. Call it as the model is called, from any number of threads at once.

    The work is done on the CPU. The results are new arrays, on the device of the first input. The first call with other
    shapes, dtypes or settings makes a plan for them; the 64 most recently used plans are kept, and share their weights.
    """

    def __init__(self, model: Callable[..., object], example_inputs: tuple[object, ...], precision: str) -> None:
        if not callable(model):
            raise TypeError(f"compile_inference: the model must be a link or a function, not {type(model).__name__}")
        if not isinstance(precision, str) or precision not in PRECISIONS:
            raise ValueError(f"compile_inference: precision must be one of {list(PRECISIONS)}, not {precision!r}")
        _signature(example_inputs, [])  # Refuses a bad argument before anything is copied.
        self._precision = precision
        self._snapshot = Snapshot(model, (example_inputs, {}))
        self._plans: collections.OrderedDict[Hashable, Plan] = collections.OrderedDict()
        self._cache_lock, self._planning_lock = threading.Lock(), threading.RLock()
        self._plan_for(example_inputs, {}, [])

    def __call__(self, *args: object, **kwargs: object) -> Any:
        """The model's result for these arguments, with an array in place of each Variable."""
        if (profile := profiling.thread.profile) is not None:
            with profile._whole_("compiled model", "forward"):
                return Predictor.__call__(self, *args, **kwargs)
        arrays: list[Any] = []
        return self._plan_for(args, kwargs, arrays).run(arrays)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a compiled model cannot be pickled or copied: save the model, and compile it where it is used")

    def explain(self, *args: object, **kwargs: object) -> str:
        """The operations that a call with these arguments runs, one on each line."""
        return repr(self._plan_for(args, kwargs, []).program)

    def _plan_for(self, args: tuple[object, ...], kwargs: dict[str, object], arrays: list[Any]) -> Plan:
        key = _signature(args, arrays), _signature(kwargs, arrays) if kwargs else None
        return self._cached_plan(key) or self._make_plan(key, (args, kwargs))

    def _cached_plan(self, key: Hashable) -> Plan | None:
        with self._cache_lock:
            if key in self._plans:
                self._plans.move_to_end(key)
            return self._plans.get(key)

    def _make_plan(self, key: Hashable, arguments: Arguments) -> Plan:
        from chainer.inference._rewriting import rewrite  # here, so that `import chainer` stays quick

        # One at a time, so that no weight is packed twice. Calls that have a plan do not wait.
        with self._planning_lock, autocast(enabled=False):
            if plan := self._cached_plan(key):
                return plan
            program = (self._snapshot.trace if self._plans else self._snapshot.trace_example)(arguments)
            plan = Plan(rewrite(program, self._snapshot.weights, self._precision), arrays_in(arguments))
            with self._cache_lock:
                self._plans[key] = plan
                if len(self._plans) > _MOST_PLANS:
                    self._plans.popitem(last=False)
            return plan


def _signature(item: Any, arrays: list[Any]) -> tuple[object, ...]:
    """All that a plan may depend on. The arrays that it meets are added to the list."""
    if isinstance(item, _VARIABLES_AND_ARRAYS) and (array := as_array(item)) is not None:
        arrays.append(array)
        return array.shape, array.dtype
    if isinstance(item, (list, tuple)):
        return type(item), *[_signature(inner, arrays) for inner in item]
    if isinstance(item, dict):
        return type(item), tuple(item), _signature(list(item.values()), arrays)
    if isinstance(item, _SETTINGS):
        return type(item), repr(item)
    raise TypeError(
        f"a compiled model takes arrays, numbers, strings, None and containers of them, not {type(item).__name__}"
    )
