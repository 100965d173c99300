"""The lines of text files."""

import array
import functools
import os
from collections.abc import Callable
from typing import Any

from chainer.dataset.dataset_mixin import DatasetMixin
from chainer.datasets._files import SharedFile, open_text, read_line


class TextDataset(DatasetMixin):
    """Example i is line i of a file, with its newline; for several files, the tuple of their lines i.

    Lines are read on demand. ``encoding``, ``errors`` and ``newline`` are those of ``open``: one for all the files, or
    a list. Only lines for which ``filter_func(*lines)`` holds are kept. Blank lines at the very end do not count.
    """

    def __init__(
        self,
        paths: Any,
        encoding: Any = None,
        errors: Any = None,
        newline: Any = None,
        filter_func: Callable[..., object] | None = None,
    ) -> None:
        self._paths = [paths] if isinstance(paths, (str, os.PathLike)) else list(paths)
        if not self._paths:
            raise ValueError("at least one text file is needed")
        options = [self._for_each_file(option) for option in (encoding, errors, newline)]
        openers = [functools.partial(open_text, os.path.abspath(p), *rest) for p, *rest in zip(self._paths, *options)]
        self._files = [SharedFile(opener) for opener in openers]
        self._starts: list[Any] = []
        lengths = [self._index(file) for file in self._files]
        self._lines: Any = range(max(lengths))
        if min(map(len, self._starts)) < len(self._lines):
            counts = ", ".join(f"{path} has {length}" for path, length in zip(self._paths, lengths))
            raise ValueError(f"the files must have equally many lines, but {counts}")
        if filter_func is not None:
            self._lines = array.array("q", (line for line in self._lines if filter_func(*self._read(line))))

    def _for_each_file(self, option: Any) -> list[Any]:
        values = [option] * len(self._paths) if option is None or isinstance(option, str) else list(option)
        if len(values) != len(self._paths):
            raise ValueError(f"{option} does not give one value for each of the {len(self._paths)} files")
        return values

    def _index(self, shared: SharedFile) -> int:
        """Notes where each line starts, and returns the number of the last one that is not blank."""
        starts, length = [], 0
        with shared.use() as file:
            start = file.tell()
            while line := read_line(file):
                starts.append(start)
                start = file.tell()
                if line.strip():
                    length = len(starts)
        self._starts.append(starts)
        return length

    def _read(self, line: int) -> list[str]:
        texts = []
        for shared, starts in zip(self._files, self._starts):
            with shared.use() as file:
                file.seek(starts[line])
                texts.append(file.readline())
        return texts

    def __len__(self) -> int:
        return len(self._lines)

    def get_example(self, idx: int) -> Any:
        """Line number ``idx``, which cannot be negative, of those that are kept."""
        if not 0 <= idx < len(self):
            raise IndexError(f"index {idx} is out of range for {len(self)} lines")
        texts = self._read(self._lines[idx])
        return texts[0] if len(texts) == 1 else tuple(texts)

    def close(self) -> None:
        """Closes the files."""
        for file in self._files:
            file.close()
