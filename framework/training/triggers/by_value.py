"""Triggers that watch a reported value."""

import math
import operator
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from chainer.reporter import DictSummary
from chainer.serializer import AbstractSerializer, serialize_number
from chainer.training.trigger import get_trigger, serialize_trigger

if TYPE_CHECKING:
    from chainer.training.trainer import Trainer


class BestValueTrigger:
    """Fires when the mean of ``key`` over an interval of ``trigger`` is the best so far.

    ``compare(best, new)`` says whether the new mean is better. NaN never is.
    """

    def __init__(self, key: str, compare: Callable[[float, float], bool], trigger: Any = (1, "epoch")) -> None:
        self._key = key
        self._compare = compare
        self._interval_trigger = get_trigger(trigger)
        self._best_value: float | None = None
        self._init_summary()

    def _init_summary(self) -> None:
        self._summary = DictSummary()

    def __call__(self, trainer: "Trainer") -> bool:
        if self._key in trainer.observation:
            self._summary.add({self._key: trainer.observation[self._key]})
        if not self._interval_trigger(trainer):
            return False
        means, self._summary = self._summary.compute_mean(), DictSummary()
        if self._key not in means:
            raise KeyError(f"{self._key!r} was not reported in this interval; last were {list(trainer.observation)}")
        value = float(means[self._key])
        if math.isnan(value) or not (self._best_value is None or self._compare(self._best_value, value)):
            return False
        self._best_value = value
        return True

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the best value and the interval so far."""
        serialize_trigger(self._interval_trigger, serializer, "interval_trigger")
        self._summary.serialize(serializer["summary"])
        self._best_value = serialize_number(serializer, "best_value", self._best_value)


class MaxValueTrigger(BestValueTrigger):
    """Fires when the mean of ``key`` over an interval of ``trigger`` is the highest so far."""

    def __init__(self, key: str, trigger: Any = (1, "epoch")) -> None:
        super().__init__(key, operator.lt, trigger)


class MinValueTrigger(BestValueTrigger):
    """Fires when the mean of ``key`` over an interval of ``trigger`` is the lowest so far."""

    def __init__(self, key: str, trigger: Any = (1, "epoch")) -> None:
        super().__init__(key, operator.gt, trigger)


class EarlyStoppingTrigger:
    """Stops a run at ``max_trigger``, or when ``monitor`` has not improved for ``patience`` checks, 3 by default.

    ``mode`` is ``min``, ``max`` or ``auto``, which maximizes if the name contains "accuracy". Each check takes the mean
    since the one before. ``patients`` is an old spelling of ``patience``. A check is made when ``check_trigger`` fires,
    and ``verbose`` prints the decisions.
    """

    def __init__(
        self,
        check_trigger: Any = (1, "epoch"),
        monitor: str = "main/loss",
        patience: int | None = None,
        mode: str = "auto",
        verbose: bool = False,
        max_trigger: Any = (100, "epoch"),
        *,
        patients: int | None = None,
    ) -> None:
        if patience is not None and patients is not None:
            raise TypeError("patients is an old spelling of patience: pass only one")
        if mode not in ("auto", "min", "max"):
            raise ValueError(f"mode must be 'auto', 'min' or 'max', not {mode!r}")
        maximize = mode == "max" or (mode == "auto" and "accuracy" in monitor)
        self.patience = next(value for value in (patience, patients, 3) if value is not None)
        self.monitor = monitor
        self.verbose = verbose
        self.count = 0
        self.best = -math.inf if maximize else math.inf
        self._compare = operator.gt if maximize else operator.lt
        self._interval_trigger = get_trigger(check_trigger)
        self._max_trigger = get_trigger(max_trigger)
        self._summary = DictSummary()
        if verbose:
            print(f"early stopping: {'maximizing' if maximize else 'minimizing'} {monitor}")

    def __call__(self, trainer: "Trainer") -> bool:
        if self.monitor in trainer.observation:
            self._summary.add({self.monitor: trainer.observation[self.monitor]})
        if self._max_trigger(trainer):
            return True
        if not self._interval_trigger(trainer):
            return False
        means, self._summary = self._summary.compute_mean(), DictSummary()
        if self.monitor not in means:
            warnings.warn(f"early stopping watches {self.monitor!r}, which was not reported", stacklevel=2)
            return False
        value = float(means[self.monitor])
        if self._compare(value, self.best):
            self.best, self.count = value, 0
        else:
            self.count += 1
        stop = self.count >= self.patience
        if stop and self.verbose:
            print(f"Epoch {trainer.updater.epoch}: early stopping")
        return stop

    def get_training_length(self) -> tuple[float, str]:
        """The length of the run if it does not stop early."""
        return self._max_trigger.get_training_length()

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the best value and the patience used up."""
        try:
            self.count = serializer("count", self.count)
        except KeyError:
            warnings.warn("the file has no state for early stopping, whose patience starts afresh", stacklevel=2)
            return
        self.best = serializer("best", self.best)
        self._summary.serialize(serializer["summary"])
        serialize_trigger(self._interval_trigger, serializer, "interval_trigger")
        serialize_trigger(self._max_trigger, serializer, "max_trigger")
