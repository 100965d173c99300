"""The stopwatch and the report of the hooks that time links and functions."""

import sys
import time
from typing import IO, Any

from chainer._compat.private_names import respelling
from chainer.backend import Device


def _now(device: Device) -> float:
    if (inner := getattr(device, "device", None)) is not None:
        inner.synchronize()  # a GPU may still be working on what it was given
    return time.perf_counter()


class CallTimer:
    """Times calls that may nest. ``call_history`` holds the name and the seconds of each, in the order they ended."""

    table = {"sec": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
    _heading_ = "Name"

    __setstate__ = respelling("_running")

    def __init__(self) -> None:
        self.call_history: list[tuple[str, float]] = []
        self._running_: list[float] = []
        self._total_time = 0.0

    def _start_(self, device: Device) -> None:
        self._running_.append(_now(device))

    def _stop_(self, device: Device, name: str) -> None:
        elapsed = _now(device) - self._running_.pop()
        self.call_history.append((name, elapsed))
        if not self._running_:
            self._total_time += elapsed

    def total_time(self) -> float:
        """The seconds spent in all calls, counting nested ones once."""
        return self._total_time

    def summary(self) -> dict[str, dict[str, Any]]:
        """The "elapsed_time" and the "occurrence" of each name."""
        records: dict[str, dict[str, Any]] = {}
        for name, elapsed in self.call_history:
            record = records.setdefault(name, {"elapsed_time": 0.0, "occurrence": 0})
            record["elapsed_time"] += elapsed
            record["occurrence"] += 1
        return records

    def _unit_for_(self, seconds: float) -> str:
        return next((unit for unit, factor in self.table.items() if seconds * factor >= 1), "ns")

    def print_report(self, unit: str = "auto", file: IO[str] | None = None) -> None:
        """Prints the summary to ``file`` or standard output.

        ``unit`` is "sec", "ms", "us" or "ns". "auto" picks one for the table, and "auto_foreach" one for each row.
        """
        if unit not in (*self.table, "auto", "auto_foreach"):
            raise ValueError(f"unit must be 'sec', 'ms', 'us', 'ns', 'auto' or 'auto_foreach', not {unit!r}")
        records = self.summary()
        if unit == "auto":
            unit = self._unit_for_(max((record["elapsed_time"] for record in records.values()), default=0))
        rows = [(self._heading_, "ElapsedTime", "Occurrence")]
        for name, record in records.items():
            seconds = record["elapsed_time"]
            own = self._unit_for_(seconds) if unit == "auto_foreach" else unit
            rows.append((name, f"{seconds * self.table[own]:.2f}{own}", str(record["occurrence"])))
        widths = [max(map(len, column)) for column in zip(*rows)]
        file = file or sys.stdout
        for row in rows:
            file.write("  ".join(map(str.rjust, row, widths)) + "\n")
        if hasattr(file, "flush"):
            file.flush()
