"""Reported values in TensorBoard."""

import os
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from chainer._support.extras import require
from chainer.training.extensions._averaging import AveragingExtension

if TYPE_CHECKING:
    from chainer.training.trainer import Trainer


class TensorBoardReport(AveragingExtension):
    """Writes the means of ``keys``, or of all reported values, as TensorBoard scalars each time ``trigger`` fires.

    The events go to ``directory`` under the trainer's ``out``, and their step is the iteration.

    >>> batches = chainer.iterators.SerialIterator([(np.ones(3, np.float32), 0)] * 8, 4)
    >>> optimizer = chainer.optimizers.SGD().setup(L.Classifier(L.Linear(3, 2)))
    >>> trainer = chainer.training.Trainer(chainer.training.StandardUpdater(batches, optimizer), (2, "epoch"))
    >>> trainer.extend(chainer.training.extensions.TensorBoardReport(["main/loss"]))
    >>> trainer.run()  # To see the curve, run: tensorboard --logdir result/tensorboard
    """

    def __init__(
        self, keys: Iterable[str] | None = None, trigger: Any = (1, "epoch"), directory: str = "tensorboard"
    ) -> None:
        super().__init__(keys, trigger)
        require("tensorboardX", "tensorboard")
        self._directory = directory
        self._writer: Any = None

    def initialize(self, trainer: "Trainer") -> None:
        """Opens the event file. In a resumed run, TensorBoard is told to forget what came after the snapshot."""
        # Not SummaryWriter, whose flush leaves events waiting in a queue.
        from tensorboardX.event_file_writer import EventsWriter
        from tensorboardX.proto.event_pb2 import SessionLog

        iteration = trainer.updater.iteration
        folder = os.path.join(trainer.out, self._directory)
        os.makedirs(folder, exist_ok=True)
        # Without the suffix, a run within the same second would overwrite the file.
        self._writer = EventsWriter(os.path.join(folder, "events"), f".{iteration}.{os.getpid()}")
        if iteration:
            self._write_event_(step=iteration + 1, session_log=SessionLog(status=SessionLog.START))
        self._writer.flush()

    def _write_event_(self, **fields: Any) -> None:
        from tensorboardX.proto.event_pb2 import Event

        self._writer.write_event(Event(wall_time=time.time(), **fields))

    def _output_(self, trainer: "Trainer", means: dict[str, Any]) -> None:
        from tensorboardX.summary import scalar

        for key, mean in means.items():
            self._write_event_(step=trainer.updater.iteration, summary=scalar(key, mean))
        self._writer.flush()

    def finalize(self) -> None:
        """Closes the event file."""
        if self._writer is not None:
            self._writer.close()
            self._writer = None
