"""Reported values in TensorBoard."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from chainer._extras import require
from chainer.training.extensions._averaging import AveragingExtension

if TYPE_CHECKING:
    from chainer.training.trainer import Trainer


class TensorBoardReport(AveragingExtension):
    """Writes the means of ``keys``, or of all reported values, as TensorBoard scalars each time ``trigger`` fires.

    The events go to ``directory`` under the trainer's ``out``, and their step is the iteration.
    """

    def __init__(
        self, keys: Iterable[str] | None = None, trigger: Any = (1, "epoch"), directory: str = "tensorboard"
    ) -> None:
        super().__init__(keys, trigger)
        self._library = require("tensorboardX", "tensorboard")
        self._directory = directory
        self._writer: Any = None

    def initialize(self, trainer: "Trainer") -> None:
        """Opens the event file. In a resumed run, TensorBoard is told to forget what came after the snapshot."""
        iteration = trainer.updater.iteration
        self._writer = self._library.SummaryWriter(
            os.path.join(trainer.out, self._directory),
            purge_step=iteration + 1 if iteration else None,
            filename_suffix=f".{iteration}.{os.getpid()}",  # Or a run within the same second would overwrite it.
        )

    def _output(self, trainer: "Trainer", means: dict[str, Any]) -> None:
        for key, mean in means.items():
            self._writer.add_scalar(key, mean, trainer.updater.iteration)
        self._writer.flush()

    def finalize(self) -> None:
        """Closes the event file."""
        if self._writer is not None:
            self._writer.close()
            self._writer = None
