"""Triggers are functions of the trainer that say whether it is time. This is the usual one, and its short form."""

from typing import TYPE_CHECKING, Any

from chainer.serializer import AbstractSerializer, expected

if TYPE_CHECKING:
    from chainer.training.trainer import Trainer


class ProgressTrigger:
    """The base of triggers that look at how far the run has come since they were last asked."""

    def __init__(self, unit: str) -> None:
        if unit not in ("epoch", "iteration"):
            raise ValueError(f"a trigger's unit must be 'epoch' or 'iteration', not {unit!r}")
        self.unit = unit
        self._previous_iteration = 0
        self._previous_epoch_detail = 0.0

    def _progress_(self, trainer: "Trainer") -> tuple[float, float]:
        """Where the run was at the last call, and where it is now."""
        updater = trainer.updater
        before: Any
        # A negative value stands for one that a snapshot lacked.
        if self.unit == "epoch":
            before, now = self._previous_epoch_detail, updater.epoch_detail
            if before < 0:
                before = updater.previous_epoch_detail or 0.0
        else:
            before, now = self._previous_iteration, updater.iteration
            if before < 0:
                before = now - 1
        self._previous_iteration = updater.iteration
        self._previous_epoch_detail = now if self.unit == "epoch" else getattr(updater, "epoch_detail", 0.0)
        return before, now

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads where the run was at the last call."""
        self._previous_iteration = expected(serializer, "previous_iteration", self._previous_iteration, -1)
        self._previous_epoch_detail = expected(serializer, "previous_epoch_detail", self._previous_epoch_detail, -1.0)


class IntervalTrigger(ProgressTrigger):
    """Fires once in every ``period`` epochs or iterations. The period may be a fraction."""

    def __init__(self, period: float, unit: str) -> None:
        super().__init__(unit)
        self.period = period
        self.count: float = 0

    def __call__(self, trainer: "Trainer") -> bool:
        before, now = self._progress_(trainer)
        count = now // self.period
        if self.unit == "epoch":
            self.count = count
        return bool(before // self.period != count)

    def get_training_length(self) -> tuple[float, str]:
        """The period and the unit, which are the length of a run that this trigger stops."""
        return self.period, self.unit

    def __str__(self) -> str:
        return f"{type(self).__name__}({self.period}, {self.unit!r})"


def _never(trainer: "Trainer") -> bool:
    return False


def get_trigger(trigger: Any) -> Any:
    """A trigger as it is, an IntervalTrigger for ``(period, unit)``, or for None one that never fires."""
    if callable(trigger):
        return trigger
    return _never if trigger is None else IntervalTrigger(*trigger)


def serialize_trigger(trigger: Any, serializer: AbstractSerializer, key: str) -> None:
    """Serializes a trigger under ``key``, unless it is a plain function."""
    if hasattr(trigger, "serialize"):
        trigger.serialize(serializer[key])
