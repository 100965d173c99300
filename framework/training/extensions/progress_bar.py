"""The progress of a run."""

import math
from typing import TYPE_CHECKING, Any

from chainer.training.extension import Extension
from chainer.training.extensions.util import Meter

if TYPE_CHECKING:
    from chainer.training.trainer import Trainer


class ProgressBar(Extension):
    """Shows progress, speed and the time left, every ``update_interval`` iterations, on ``out`` or standard output.

    ``training_length`` is a pair such as ``(20, "epoch")``, and defaults to the stop trigger's. The bar is
    ``bar_length`` characters wide. Where the output is not a terminal or a notebook, a plain line is written every half
    minute.

    >>> import sys
    >>> batches = chainer.iterators.SerialIterator([(np.ones(3, np.float32), 0)] * 8, 4)
    >>> optimizer = chainer.optimizers.SGD().setup(L.Classifier(L.Linear(3, 2)))
    >>> trainer = chainer.training.Trainer(chainer.training.StandardUpdater(batches, optimizer), (2, "epoch"))
    >>> trainer.extend(chainer.training.extensions.ProgressBar(update_interval=2, out=sys.stderr))
    >>> trainer.run()
    """

    def __init__(
        self,
        training_length: tuple[float, str] | None = None,
        update_interval: int = 100,
        bar_length: int = 50,
        out: Any = None,
    ) -> None:
        self._training_length = training_length
        self._update_interval = update_interval
        self._meter_ = Meter(out, bar_length)

    def __call__(self, trainer: "Trainer") -> None:
        updater = trainer.updater
        if updater.iteration % self._update_interval:
            return
        if self._training_length is None and hasattr(trainer.stop_trigger, "get_training_length"):
            self._training_length = trainer.stop_trigger.get_training_length()
        title, fraction = f"epoch {math.ceil(updater.epoch_detail)}", None
        if self._training_length is not None:
            length, unit = self._training_length
            fraction = (updater.epoch_detail if unit == "epoch" else updater.iteration) / length
            title += f"/{length:g}" if unit == "epoch" else ""
        self._meter_.show(title, fraction, updater.iteration)

    def finalize(self) -> None:
        """Erases the bar."""
        self._meter_.close()
