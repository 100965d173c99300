"""Triggers that fire at set moments."""

from typing import TYPE_CHECKING, Any

import numpy

from chainer.serializer import AbstractSerializer, expected, serialize_number
from chainer.training.trigger import ProgressTrigger

if TYPE_CHECKING:
    from chainer.training.trainer import Trainer


class ManualScheduleTrigger(ProgressTrigger):
    """Fires when the run passes one of the ``points``, in epochs or iterations. ``finished`` is set after the last."""

    def __init__(self, points: Any, unit: str) -> None:
        super().__init__(unit)
        self.points = list(points) if numpy.iterable(points) else [points]
        self.finished = False

    def __call__(self, trainer: "Trainer") -> bool:
        before, now = self._progress_(trainer)
        self.finished = all(point <= now for point in self.points)
        return any(before < point <= now for point in self.points)

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads where the run was at the last call."""
        super().serialize(serializer)
        self.finished = expected(serializer, "finished", self.finished, False)


class OnceTrigger:
    """Fires the first time it is asked and, with ``call_on_resume``, the first time after each resumption."""

    def __init__(self, call_on_resume: bool = False) -> None:
        self._flag_first = True
        self._flag_resumed = call_on_resume

    @property
    def finished(self) -> bool:
        """Whether it has fired."""
        return not (self._flag_first or self._flag_resumed)

    def __call__(self, trainer: "Trainer") -> bool:
        fire = not self.finished
        self._flag_first = self._flag_resumed = False
        return fire

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads whether it has ever fired."""
        self._flag_first = expected(serializer, "_flag_first", self._flag_first, False)


class TimeTrigger:
    """Fires once for every ``period`` seconds of training."""

    def __init__(self, period: float) -> None:
        self._period = period
        self._next_time = period

    def __call__(self, trainer: "Trainer") -> bool:
        if trainer.elapsed_time <= self._next_time:
            return False
        self._next_time += self._period
        return True

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads when it is next due."""
        self._next_time = serialize_number(serializer, "next_time", self._next_time)
