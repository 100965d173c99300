"""The log as a table."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from chainer.serializer import AbstractSerializer
from chainer.training.extension import Extension
from chainer.training.extensions import util
from chainer.training.extensions.log_report import LogReport

if TYPE_CHECKING:
    from chainer.training.trainer import Trainer


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, (int, str)):
        return str(value)
    try:
        return f"{value:g}"
    except (TypeError, ValueError):
        return str(value)


class PrintReport(Extension):
    """Prints the ``entries`` of each new line of the log, on ``out`` or standard output.

    ``log_report`` is the name of the trainer's LogReport, or one that this extension is to call itself.

    >>> batches = chainer.iterators.SerialIterator([(np.ones(3, np.float32), 0)] * 8, 4)
    >>> optimizer = chainer.optimizers.SGD().setup(L.Classifier(L.Linear(3, 2)))
    >>> trainer = chainer.training.Trainer(chainer.training.StandardUpdater(batches, optimizer), (2, "epoch"))
    >>> trainer.extend(chainer.training.extensions.LogReport())
    >>> trainer.extend(chainer.training.extensions.PrintReport(["epoch", "iteration"]))
    >>> trainer.run()  # doctest: +NORMALIZE_WHITESPACE
    epoch       iteration
    1           2
    2           4
    """

    def __init__(self, entries: Sequence[str], log_report: str | LogReport = "LogReport", out: Any = None) -> None:
        self._entries = entries
        self._log_report = log_report
        self._out = sys.stdout if out is None else out
        self._header: str | None = self._row_(entries) + "\n"
        self._log_len = 0

    def _row_(self, cells: Sequence[str]) -> str:
        return "  ".join(cell.ljust(max(10, len(entry))) for cell, entry in zip(cells, self._entries))

    def __call__(self, trainer: "Trainer") -> None:
        report: Any = self._log_report
        if isinstance(report, str):
            report = trainer.get_extension(report)
        elif isinstance(report, LogReport):
            report(trainer)
        else:
            raise TypeError(f"log_report must be a LogReport or the name of one, not {report!r}")
        if not self._header and len(report.log) <= self._log_len:
            return
        erase = "\033[J" if util.is_terminal(self._out) else ""
        with util.above_progress():
            self._out.write(erase + (self._header or ""))
            for line in report.log[self._log_len :]:
                self._print(line)
            util.flush(self._out)
        self._header, self._log_len = None, len(report.log)

    def _print(self, observation: dict[str, Any]) -> None:
        self._out.write(self._row_([_cell(observation.get(key)) for key in self._entries]) + "  \n")

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the log, if it is this extension's own."""
        if isinstance(self._log_report, LogReport):
            self._log_report.serialize(serializer["_log_report"])
