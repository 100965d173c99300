"""Profiling functions on a GPU. Both hooks need CuPy."""

import sys
from typing import IO, Any

from chainer.backends import cuda
from chainer.function_hooks._span import SpanHook, name_of

_UNITS = {unit: 1024**power for power, unit in enumerate(("B", "KB", "MB", "GB", "TB", "PB", "EB", "ZB"))}


class CUDAProfileHook(SpanHook):
    """Marks each call as an NVTX range, for NVIDIA's profilers."""

    name = "CUDAProfileHook"

    def __init__(self) -> None:
        cuda.check_cuda_available()
        if not cuda.cupy.cuda.nvtx.available:
            raise RuntimeError("CUDAProfileHook needs a CuPy that was built with NVTX")

    def _begin_(self, function: Any, direction: str, arrays: tuple[Any, ...]) -> None:
        cuda.cupy.cuda.nvtx.RangePush(f"{function.label}.{direction}")

    def _end_(self, function: Any, arrays: tuple[Any, ...]) -> None:
        cuda.cupy.cuda.nvtx.RangePop()


def _allocation_counter() -> Any:
    class Counter(cuda.cupy.cuda.MemoryHook):  # type: ignore[name-defined]
        used = acquired = 0

        def malloc_preprocess(self, *, mem_size: int, **_: Any) -> None:
            self.used += mem_size

        def alloc_preprocess(self, *, mem_size: int, **_: Any) -> None:
            self.acquired += mem_size

    counter = Counter()
    counter.name = f"CupyMemoryProfileHook-{id(counter)}"
    return counter


def _unit_for(size: int) -> str:
    return next((unit for unit, factor in reversed(_UNITS.items()) if size >= factor), "B")


class CupyMemoryProfileHook(SpanHook):
    """Counts the bytes that functions take from CuPy's pool (*used*), and the pool from the device (*acquired*).

    ``call_history`` holds the name, the two counts and the nesting depth of each call.
    """

    name = "CupyMemoryProfileHook"

    def __init__(self) -> None:
        cuda.check_cuda_available()
        self.call_history: list[tuple[str, int, int, int]] = []
        self._counter_ = _allocation_counter()
        self._running_: list[tuple[int, int]] = []

    def added(self, function: Any = None) -> None:
        self._counter_.__enter__()

    def deleted(self, function: Any = None) -> None:
        self._counter_.__exit__(None, None, None)
        self._running_.clear()

    def _begin_(self, function: Any, direction: str, arrays: tuple[Any, ...]) -> None:
        self._running_.append((self._counter_.used, self._counter_.acquired))

    def _end_(self, function: Any, arrays: tuple[Any, ...]) -> None:
        used, acquired = self._running_.pop()
        counts = (self._counter_.used - used, self._counter_.acquired - acquired)
        self.call_history.append((name_of(function), *counts, len(self._running_)))

    def total_used_bytes(self) -> int:
        """The bytes taken from the pool, counting nested calls once."""
        return sum(used for _, used, _, depth in self.call_history if depth == 0)

    def total_acquired_bytes(self) -> int:
        """The bytes taken from the device, counting nested calls once."""
        return sum(acquired for _, _, acquired, depth in self.call_history if depth == 0)

    def summary(self) -> dict[str, dict[str, int]]:
        """The "used_bytes", "acquired_bytes" and "occurrence" of each name."""
        records: dict[str, dict[str, int]] = {}
        for name, used, acquired, _ in self.call_history:
            record = records.setdefault(name, {"used_bytes": 0, "acquired_bytes": 0, "occurrence": 0})
            record["used_bytes"] += used
            record["acquired_bytes"] += acquired
            record["occurrence"] += 1
        return records

    def print_report(self, unit: str = "auto", file: IO[str] | None = None) -> None:
        """Prints the summary to ``file`` or standard output.

        ``unit`` is "B", "KB", "MB" and so on. "auto" picks one for each column, and "auto_foreach" for each cell.
        """
        if unit not in (*_UNITS, "auto", "auto_foreach"):
            raise ValueError(f"unit must be one of {', '.join(_UNITS)}, 'auto' or 'auto_foreach', not {unit!r}")
        records = self.summary()
        columns = [["FunctionName", *records]]
        for heading, key in (("UsedBytes", "used_bytes"), ("AcquiredBytes", "acquired_bytes")):
            sizes = [record[key] for record in records.values()]
            units = [unit if unit in _UNITS else _unit_for(max(sizes) if unit == "auto" else size) for size in sizes]
            columns.append([heading, *(f"{size / _UNITS[own]:.2f}{own}" for size, own in zip(sizes, units))])
        columns.append(["Occurrence", *(str(record["occurrence"]) for record in records.values())])
        widths = [max(map(len, column)) for column in columns]
        for row in zip(*columns):
            print("  ".join(map(str.rjust, row, widths)), file=file or sys.stdout)
