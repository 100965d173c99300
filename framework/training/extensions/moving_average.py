"""A moving average of a model's weights, which often does better than the last ones."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from chainer import backend
from chainer.link import Link
from chainer.serializer import AbstractSerializer, Deserializer, serialize_json
from chainer.training.extension import PRIORITY_WRITER, Extension
from chainer.types import NdArray
from chainer.variable import Parameter
from chainerx import widen

if TYPE_CHECKING:
    from chainer.training.trainer import Trainer


def _fits(average: NdArray, param: Parameter | None) -> bool:
    return param is not None and (not param.is_initialized or param.shape == average.shape)


class ExponentialMovingAverage(Extension):
    """After each update, sets ``average = decay * average + (1 - decay) * weights`` for the parameters of ``target``.

    An average starts from the weights before the first update or, for a parameter that is lazy or frozen then, from
    those at the first call that finds it being trained. It is at least float32, and is in the trainer's snapshots.
    Persistent values, such as batch normalization's, are not averaged. A loop of your own calls it with no argument.

    >>> link = L.Linear(1, 1, initialW=0)
    >>> average = chainer.training.extensions.ExponentialMovingAverage(link, decay=0.75)
    >>> average.initialize()
    >>> link.W.array += 1
    >>> average()
    >>> with average.applied():
    ...     link.W.item()
    0.25
    """

    priority = PRIORITY_WRITER + 1  # Before an evaluation that uses it.

    def __init__(self, target: Link, decay: float = 0.999) -> None:
        if not 0 <= decay <= 1:
            raise ValueError(f"decay must be between 0 and 1, not {decay}")
        self.target, self.decay = target, decay
        self._averages_: dict[str, NdArray] = {}
        self._is_applied_ = False

    def _params_(self) -> dict[str, Parameter]:
        """Those that have or should have an average, with one path for a tied one. It drops averages that fit none."""
        current = dict(self.target.namedparams())
        self._averages_ = {
            path: average for path, average in self._averages_.items() if _fits(average, current.get(path))
        }
        distinct = {id(param): (path, param) for path, param in self.target.namedparams(False)}
        return {path: param for path, param in distinct.values() if param.requires_grad or path in self._averages_}

    def initialize(self, trainer: "Trainer | None" = None) -> None:
        """Starts the averages, unless a snapshot has. It needs no ``trainer``."""
        if not self._averages_:
            self()

    def __call__(self, trainer: "Trainer | None" = None) -> None:
        if self._is_applied_:
            raise RuntimeError("the average cannot be updated while it is applied")
        for path, param in self._params_().items():
            with param.device.create_context():
                if path in self._averages_:
                    average = self._averages_[path] = param.device.send(self._averages_[path])
                    average += (widen(param.array) - average) * (1 - self.decay)
                else:
                    self._averages_[path] = widen(param.array).copy()

    def apply(self) -> None:
        """Overwrites the model's weights with the averages, as at the end of training."""
        for path, param in self._params_().items():
            if path in self._averages_:
                with param.device.create_context():
                    backend.copyto(param.array, param.device.send(self._averages_[path]).astype(param.dtype))

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """A block in which the model has the averages as its weights, for evaluating or saving it."""
        kept = [(param, param.array.copy()) for param in self._params_().values()]
        before, self._is_applied_ = self._is_applied_, True
        try:
            self.apply()
            yield
        finally:
            self._is_applied_ = before
            for param, weights in kept:
                backend.copyto(param.array, weights)

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the averages."""
        paths = serialize_json(serializer, "_paths", list(self._averages_))
        if not isinstance(serializer, Deserializer):
            for path in paths:
                serializer(path[1:], self._averages_[path])
            return
        params = dict(self.target.namedparams())
        averages = {path: serializer(path[1:], None) for path in paths}
        for path, average in averages.items():
            if not _fits(average, params.get(path)):
                raise ValueError(f"the model has no parameter {path} of the average's shape, {average.shape}")
        self._averages_ = averages
