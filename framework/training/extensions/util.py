"""Showing progress in a terminal, a notebook or a log file."""

import collections
import contextlib
import math
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

LOG_INTERVAL = 30.0  # seconds between progress lines in a file


def is_terminal(out: Any) -> bool:
    """Whether the stream is a terminal."""
    return hasattr(out, "isatty") and out.isatty() is True


def flush(out: Any) -> None:
    """Flushes a stream, if it can be."""
    if hasattr(out, "flush"):
        out.flush()


class _Speed:
    """The rate at which some counts have grown lately."""

    def __init__(self) -> None:
        self._recent: collections.deque[tuple[float, ...]] = collections.deque(maxlen=100)

    def measure(self, *counts: float) -> list[float]:
        self._recent.append((time.perf_counter(), *counts))
        seconds, *gains = (new - old for old, new in zip(self._recent[0], self._recent[-1]))
        return [gain / seconds if seconds else math.inf for gain in gains]


class Meter:
    """One line of progress on ``out`` or standard output, with a bar of ``bar_length`` characters.

    It is redrawn in a terminal or a notebook, and written now and then to anything else.
    """

    _drawn: "Meter | None" = None  # the one that occupies the cursor's line

    def __init__(self, out: Any = None, bar_length: int = 50) -> None:
        self._out = out
        self._bar_length = bar_length
        self._speed = _Speed()
        self._line = ""
        self._written_at = -math.inf

    @property
    def out(self) -> Any:
        """The stream: by default, what ``sys.stdout`` is now."""
        return sys.stdout if self._out is None else self._out

    def show(self, title: str, fraction: float | None, iteration: int) -> None:
        """Shows that ``fraction`` of the work is done, or only the count and the speed if it is None."""
        from tqdm import tqdm

        out = self.out
        rate, pace = self._speed.measure(iteration, fraction or 0.0)
        redraws = is_terminal(out) or type(out).__module__.startswith("ipykernel")
        now = time.perf_counter()
        if now - self._written_at < (0.1 if redraws else LOG_INTERVAL):
            return
        self._written_at = now
        tail = f"{iteration} iter" + (f", {rate:.4g} iter/s" if rate < math.inf else "")
        columns = 200
        with contextlib.suppress(AttributeError, OSError, TypeError, ValueError):
            columns = os.get_terminal_size(out.fileno()).columns - 1 if is_terminal(out) else columns
        columns = columns if columns > 0 else 79
        if fraction is None:
            line = f"{title}  {tail}"
        else:
            fraction = min(fraction, 1.0)
            if 0 < pace < math.inf:
                tail += f", {tqdm.format_interval((1 - fraction) / pace)} left"
            width = min(self._bar_length, columns - len(title) - len(tail) - 10) if redraws else 0
            plain = "utf" not in str(getattr(out, "encoding", "")).lower()
            bar = f"|{{bar:{width}}}|" if width > 0 else ""
            meter = tqdm.format_meter(fraction, 1, 0, ascii=plain, bar_format="{percentage:3.0f}%" + bar)
            line = f"{title} {meter} {tail}"
        if redraws:
            self._line = line[:columns]
            self._draw_()
        else:
            out.write(line + "\n")
            flush(out)

    def _draw_(self) -> None:
        # Spaces rather than escape codes, which notebooks ignore; and the cursor is left at the start of the line.
        width = max(len(self._line), Meter._drawn._width if Meter._drawn else 0)
        self.out.write(f"\r{self._line:{width}}\r")
        flush(self.out)
        self._width: int = len(self._line)
        Meter._drawn = self if self._line else None

    def close(self) -> None:
        """Erases the line."""
        self._line = ""
        if Meter._drawn is self:
            self._draw_()


@contextlib.contextmanager
def above_progress() -> Iterator[None]:
    """Takes the progress line away while the block prints, and then draws it below."""
    meter = Meter._drawn
    line = meter._line if meter else ""
    if meter:
        meter.close()
    yield
    if meter:
        meter._line = line
        meter._draw_()


class ProgressBar:
    """A base for displays of several lines in a terminal. A subclass defines ``get_lines``.

    They go to ``out`` or standard output, and a bar has ``bar_length`` characters, by default 50.
    """

    def __init__(self, bar_length: int | None = None, out: Any = None) -> None:
        self._bar_length = 50 if bar_length is None else bar_length
        self._out = sys.stdout if out is None else out
        self._speed = _Speed()

    def get_lines(self) -> list[str]:
        """The lines to show, each with its newline."""
        raise NotImplementedError

    def update_speed(self, iteration: int, epoch_detail: float) -> tuple[float, float]:
        """Records where the run is, and returns the iterations and epochs per second of late."""
        iterations, epochs = self._speed.measure(iteration, epoch_detail)
        return iterations, epochs

    def update(self) -> None:
        """Draws the lines over the last ones."""
        lines = self.get_lines()
        self.erase_console()
        self._out.write("".join(lines))
        self.move_cursor_up(len(lines))
        self.flush()

    def close(self) -> None:
        """Erases the lines."""
        self.erase_console()
        self.flush()

    def move_cursor_up(self, n: int) -> None:
        """Moves a terminal's cursor up by ``n`` lines."""
        if is_terminal(self._out):
            self._out.write(f"\033[{n}A")

    def erase_console(self) -> None:
        """Erases a terminal from the cursor down."""
        if is_terminal(self._out):
            self._out.write("\033[J")

    def flush(self) -> None:
        """Flushes the stream."""
        flush(self._out)
