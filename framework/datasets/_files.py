"""Files as datasets need them: shared by threads and processes, and saved by any editor."""

import codecs
import contextlib
import locale
import os
import threading
from collections.abc import Callable, Iterator
from typing import IO, Any

from chainer._support.atomic import FilePath


class SharedFile:
    """An open file that threads use in turn. Each process opens its own, since a fork would share the position."""

    def __init__(self, opener: Callable[[], Any]) -> None:
        self._opener = opener
        self._closed = False
        self._by_process: dict[int, tuple[Any, threading.RLock]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_by_process": {}}

    @contextlib.contextmanager
    def use(self) -> Iterator[Any]:
        """Yields the file, for this thread alone."""
        if self._closed:
            raise ValueError("the dataset has been closed")
        if os.getpid() not in self._by_process:
            self._by_process.setdefault(os.getpid(), (self._opener(), threading.RLock()))
        file, lock = self._by_process[os.getpid()]
        with lock:
            yield file

    def close(self) -> None:
        """Closes this process's file."""
        self._closed = True
        if opened := self._by_process.pop(os.getpid(), None):
            opened[0].close()

    def __del__(self) -> None:
        self.close()


_MARKS = [
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]


def open_text(
    path: FilePath, encoding: str | None = None, errors: str | None = None, newline: str | None = None
) -> IO[str]:
    """Opens a text file. A byte-order mark is skipped, and decides the encoding if none is given."""
    if encoding is None:
        with open(path, "rb") as file:
            start = file.read(4)
        encoding = next((name for mark, name in _MARKS if start.startswith(mark)), None)
        if encoding is None and codecs.lookup(locale.getencoding()).name == "ascii":
            encoding = "utf-8"  # What a machine with no locale most likely means.
    elif codecs.lookup(encoding).name == "utf-8":
        encoding = "utf-8-sig"
    return open(path, encoding=encoding, errors=errors, newline=newline)


def read_line(file: Any) -> str:
    """The next line. An error in decoding says where in the file it is."""
    try:
        line = file.readline()
    except UnicodeDecodeError as error:
        # Files are decoded in blocks, so the fault may lie many lines ahead.
        with open(file.name, encoding=file.encoding, errors="replace") as lenient:
            number = next((number for number, text in enumerate(lenient, 1) if "\ufffd" in text), "?")
        error.reason += f" ({file.name}, line {number}, is not {file.encoding} text)"
        raise
    return line
