"""The JSON log."""

import functools
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from chainer.serializer import AbstractSerializer, serialize_json
from chainer.training.extensions._averaging import AveragingExtension
from chainer.training.extensions._json_list import JsonList

if TYPE_CHECKING:
    from chainer.training.trainer import Trainer


class LogReport(AveragingExtension):
    """Appends the means of ``keys``, or of all reported values, to a JSON list each time ``trigger`` fires.

    Each entry also has ``epoch``, ``iteration`` and ``elapsed_time``, and ``postprocess`` may change it. The file name
    is formatted with the entry. ``log_name`` is the old spelling of ``filename``; ``log_name=None`` writes no file.

    >>> batches = chainer.iterators.SerialIterator([(np.ones(3, np.float32), 0)] * 8, 4)
    >>> optimizer = chainer.optimizers.SGD().setup(L.Classifier(L.Linear(3, 2)))
    >>> trainer = chainer.training.Trainer(chainer.training.StandardUpdater(batches, optimizer), (2, "epoch"))
    >>> report = chainer.training.extensions.LogReport(["main/loss"])
    >>> trainer.extend(report)
    >>> trainer.run()
    >>> len(report.log), sorted(report.log[0])
    (2, ['elapsed_time', 'epoch', 'iteration', 'main/loss'])
    """

    def __init__(
        self,
        keys: Iterable[str] | None = None,
        trigger: Any = (1, "epoch"),
        postprocess: Callable[[dict[str, Any]], object] | None = None,
        filename: str | None = None,
        *,
        log_name: str | None = "log",
    ) -> None:
        super().__init__(keys, trigger)
        self._postprocess = postprocess
        self._log_name = log_name if filename is None else filename
        self._log: list[dict[str, Any]] = []

    @property
    def log(self) -> list[dict[str, Any]]:
        """The entries so far."""
        return self._log

    def _output_(self, trainer: "Trainer", means: dict[str, Any]) -> None:
        updater = trainer.updater
        entry = means | {"epoch": updater.epoch, "iteration": updater.iteration, "elapsed_time": trainer.elapsed_time}
        if self._postprocess is not None:
            self._postprocess(entry)
        self._log.append(entry)
        if self._log_name is not None:
            path = os.path.join(trainer.out, os.fspath(self._log_name).format(**entry))
            self._file_.write(path, self._log)

    @functools.cached_property
    def _file_(self) -> JsonList:
        return JsonList()

    def finalize(self) -> None:
        """Writes out any changes that were made to earlier entries."""
        self._file_.finish(self._log)

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the entries, and the interval so far."""
        super().serialize(serializer)
        self._log = serialize_json(serializer, "_log", self._log)
