"""``profile``: time and memory by link and operation."""

import collections
import contextlib
import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, NamedTuple, Self

import numpy

import chainerx
from chainer import backend
from chainer._support import profiling
from chainer._support.atomic import write_text
from chainer.function_hook import FunctionHook, hook_state
from chainer.function_node import FunctionNode
from chainer.link import Link
from chainer.link_hook import LinkHook, thread_hooks
from chainer.variable import as_array
from chainerx import _core

__all__ = ["Profile", "Row", "profile"]

_HOOK = "profile"
_COLUMNS = ("path", "operation", "direction")


class Row(NamedTuple):
    """The total of some calls. ``seconds`` leaves out the operations inside them, so rows add up."""

    path: str
    operation: str
    direction: str  # "forward", "backward" or "update".
    calls: int
    seconds: float
    bytes: int  # Of the results and gradients that they made; a view counts for nothing.


class _Span(NamedTuple):
    path: str
    operation: str  # Empty for the call of a link.
    direction: str
    start: int
    end: int
    bytes: int = 0


def _now(arrays: Iterable[Any] = ()) -> int:
    for array in arrays:
        if isinstance(array, chainerx.ndarray | backend.cuda.ndarray):
            array.device.synchronize()  # A GPU may still be at work.
            break
    return time.perf_counter_ns()


def _address(array: Any) -> int:
    if isinstance(array, numpy.ndarray):
        return array.ctypes.data
    return array.data_ptr + array.offset if isinstance(array, chainerx.ndarray) else array.data.ptr


def _new_bytes(results: Iterable[Any], given: Iterable[Any]) -> int:
    ranges = [(start := _address(x), start + x.nbytes) for x in given if x is not None]
    arrays = (array for result in results if (array := as_array(result)) is not None)
    return sum(y.nbytes for y in arrays if not any(low <= _address(y) < high for low, high in ranges))


class _Links(LinkHook):
    name = _HOOK

    def __init__(self, spans: list[_Span]) -> None:
        self.stack: list[Link] = []
        self._spans = spans
        self._starts: list[int] = []
        self._paths: dict[int, tuple[Link, dict[int, str]]] = {}

    def path(self, inner: Sequence[Link] = ()) -> str:
        """The class of the outermost link that holds the innermost, and then the way down to that."""
        links = [*self.stack, *inner]
        for root in links:
            if id(root) not in self._paths:
                self._paths[id(root)] = root, {id(link): path for path, link in reversed(list(root.namedlinks()))}
            if (path := self._paths[id(root)][1].get(id(links[-1]))) is not None:
                return type(root).__name__ + path.rstrip("/")
        return ""

    def forward_preprocess(self, args: Any) -> None:
        self.stack.append(args.link)
        self._starts.append(_now())

    def forward_postprocess(self, args: Any) -> None:
        self._spans.append(_Span(self.path(), "", "forward", self._starts.pop(), _now()))
        self.stack.pop()

    _forward_failed_ = forward_postprocess


class _Functions(FunctionHook):
    name = _HOOK

    def __init__(self, spans: list[_Span], links: _Links) -> None:
        self._spans, self._links = spans, links
        self._running: list[tuple[FunctionNode, str, str, int]] = []

    def forward_preprocess(self, function: Any, in_data: tuple[Any, ...]) -> None:
        # A function that a backward pass applies belongs to that pass.
        outer = self._running[-1] if self._running else None
        path, direction = outer[1:3] if outer and outer[2] == "backward" else (self._links.path(), "forward")
        vars(function)["_profiled_path_"] = path
        self._running.append((function, path, direction, _now(in_data)))

    def backward_preprocess(self, function: Any, in_data: tuple[Any, ...], out_grad: tuple[Any, ...]) -> None:
        self._running.append((function, vars(function).get("_profiled_path_", ""), "backward", _now(out_grad)))

    def _see_results_(self, function: Any, given: Sequence[Any], results: Sequence[Any]) -> None:
        end = _now([as_array(result) for result in results])
        while self._running:  # A call that raised has not ended.
            started, path, direction, start = self._running.pop()
            if started is function:
                name = getattr(function, "_impl_name", type(function).__name__).removeprefix("_")
                name = function.label if name == "GradientNode" else name
                size = 0 if name == "StaticGraph" else _new_bytes(results, given)
                self._spans.append(_Span(path, name, direction, start, end, size))
                return


class Profile:
    """What ``profile`` returns. Printing it shows the table."""

    def __init__(self) -> None:
        self._spans: list[_Span] = []
        self._links = _Links(self._spans)
        self._functions = _Functions(self._spans, self._links)
        self._replays: list[tuple[_core.Timeline, list[tuple[str, str, bool]]]] = []
        self._start = self._end = 0

    def __enter__(self) -> Self:
        if profiling.thread.profile is not None:
            raise RuntimeError("a profile is already running in this thread")
        self._resume()
        self._start = self._start or _now()
        return self

    def __exit__(self, *_: object) -> None:
        self._end = _now()
        self._pause()
        for timeline, labels in self._replays:
            last = "", ""
            for label, is_backward, kernel, start, end, size in timeline.spans():
                path, operation, in_pass = labels[label]
                direction = "backward" if is_backward or in_pass else "forward"
                if direction == "backward":  # The engine sums and adds a gradient just after the rule that made it.
                    path, operation = last = (path, operation) if operation else last
                self._spans.append(_Span(path, operation or kernel, direction, start, end, size))
        self._replays.clear()

    def _resume(self) -> None:
        profiling.thread.profile = self
        hook_state.hooks[_HOOK], thread_hooks.by_name[_HOOK] = self._functions, self._links

    def _pause(self) -> None:
        profiling.thread.profile = None
        del hook_state.hooks[_HOOK], thread_hooks.by_name[_HOOK]

    @contextlib.contextmanager
    def _whole_(self, operation: str, direction: str, arrays: Sequence[Any] = ()) -> Iterator[None]:
        """Times a block as one operation, without looking inside."""
        self._pause()
        start = _now(arrays)
        try:
            yield
        finally:
            self._spans.append(_Span(self._links.path(), operation, direction, start, _now(arrays)))
            self._resume()

    def _timeline_(self, labels: Iterable[tuple[Sequence[Link], str, bool]]) -> _core.Timeline:
        """Where a replay notes its kernels. A label has the links being called, the function, and whether in a pass."""
        resolved = [(self._links.path(links), operation, in_pass) for links, operation, in_pass in labels]
        self._replays.append((_core.timeline(), resolved))
        return self._replays[-1][0]

    def rows(self, by: Sequence[str] = _COLUMNS) -> list[Row]:
        """The totals, longest first, for each value of the columns in ``by``: "path", "operation" and "direction"."""
        by = [by] if isinstance(by, str) else by
        if unknown := set(by).difference(_COLUMNS):
            raise ValueError(f"a profile has no column {unknown.pop()!r}: its columns are {', '.join(_COLUMNS)}")
        totals: dict[tuple[str, ...], list[int]] = collections.defaultdict(lambda: [0, 0, 0])
        enclosing: list[tuple[int, list[int]]] = []
        for span in sorted((span for span in self._spans if span.operation), key=lambda span: (span.start, -span.end)):
            while enclosing and enclosing[-1][0] <= span.start:
                enclosing.pop()
            if enclosing:
                enclosing[-1][1][1] -= span.end - span.start
            total = totals[tuple(getattr(span, name) if name in by else "" for name in _COLUMNS)]
            total[:] = total[0] + 1, total[1] + span.end - span.start, total[2] + span.bytes
            enclosing.append((span.end, total))
        rows = [Row(key[0], key[1], key[2], calls, ns / 1e9, size) for key, (calls, ns, size) in totals.items()]
        return sorted(rows, key=lambda row: -row.seconds)

    def table(self, by: Sequence[str] = _COLUMNS, limit: int | None = 40) -> str:
        """The first ``limit`` of ``rows(by)`` as text."""
        rows = self.rows(by)
        total = sum(row.seconds for row in rows)
        lines = [("Link", "Operation", "Direction", "Calls", "Time, ms", "Share", "Memory, MB")]
        for row in rows[:limit]:
            figures = f"{row.seconds * 1e3:.3f}", f"{row.seconds / (total or 1):.1%}", f"{row.bytes / 1e6:.3f}"
            lines.append((*row[:3], str(row.calls), *figures))
        shown = [i for i in range(7) if i >= 3 or _COLUMNS[i] in by]
        widths = {i: max(len(line[i]) for line in lines) for i in shown}
        text = ["  ".join(line[i].ljust(n) if i < 3 else line[i].rjust(n) for i, n in widths.items()) for line in lines]
        more = f", with {len(rows) - len(lines) + 1} more rows" if len(rows) >= len(lines) else ""
        elapsed = ((self._end or _now()) - self._start) / 1e6 if self._start else 0
        return "\n".join([*text, f"{total * 1e3:.3f} ms in operations{more}, of {elapsed:.3f} ms in all"])

    def __str__(self) -> str:
        return self.table()

    def print_report(self, by: Sequence[str] = _COLUMNS, limit: int | None = 40, file: IO[str] | None = None) -> None:
        """Prints ``table(by, limit)`` to ``file``, by default the standard output."""
        print(self.table(by, limit), file=file)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes every call to a JSON file in the Chrome trace format, which Perfetto opens."""
        events = [
            {
                "name": span.operation or span.path,
                "cat": span.direction if span.operation else "link",
                "ph": "X",
                "ts": (span.start - self._start) / 1e3,
                "dur": (span.end - span.start) / 1e3,
                "pid": os.getpid(),
                "tid": 0,
                "args": {"link": span.path, "direction": span.direction, "bytes": span.bytes},
            }
            for span in sorted(self._spans, key=lambda span: (span.start, -span.end))
        ]
        write_text(path, json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}))


def profile() -> Profile:
    """Measures this thread's functions and updates in a ``with`` block, by link, operation and direction.

    It works on every device, and static code goes on being replayed. ``print(p)`` shows a table, ``p.rows()`` gives its
    figures, and ``p.save(path)`` writes a trace for Perfetto.

    >>> model = chainer.Sequential(L.Linear(3, 4), F.relu)
    >>> with chainer.profile() as p:
    ...     F.sum(model(np.ones((2, 3), np.float32))).backward()
    >>> sorted(row.direction for row in p.rows() if row.path == "Sequential/0")
    ['backward', 'forward']
    """
    return Profile()
