"""What the log, the plots and TensorBoard share: means of reported values over intervals."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from chainer.reporter import DictSummary
from chainer.serializer import AbstractSerializer
from chainer.training.extension import Extension
from chainer.training.trigger import get_trigger, serialize_trigger

if TYPE_CHECKING:
    from chainer.training.trainer import Trainer


class AveragingExtension(Extension):
    """Adds up ``keys``, or all values, at every call, and passes the means to ``_output`` when ``trigger`` fires."""

    def __init__(self, keys: Iterable[str] | None, trigger: Any) -> None:
        self._keys = None if keys is None else [keys] if isinstance(keys, str) else list(keys)
        self._trigger = get_trigger(trigger)
        self._init_summary()

    def _init_summary(self) -> None:
        self._summary = DictSummary()

    def _output_(self, trainer: "Trainer", means: dict[str, Any]) -> None:
        raise NotImplementedError

    def __call__(self, trainer: "Trainer") -> None:
        observation = trainer.observation
        if self._keys is not None:
            observation = {key: observation[key] for key in self._keys if key in observation}
        self._summary.add(observation)
        if getattr(trainer, "is_before_training", False) is True or self._trigger(trainer):
            self._output_(trainer, {key: float(mean) for key, mean in self._summary.compute_mean().items()})
            self._init_summary()

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the interval so far."""
        serialize_trigger(self._trigger, serializer, "_trigger")
        self._summary.serialize(serializer["_summary"])
