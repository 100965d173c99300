"""A file that holds a growing JSON list, and is valid whenever the process dies or the disk fills."""

import json
import os
from typing import Any

from chainer._support.atomic import write_text

_END = "\n]"
# Up to this size a new file replaces the old, which costs little and is safe even for a reader in mid-read.
_SMALL = 1 << 18


def _text(entries: list[Any]) -> str:
    return json.dumps(entries, indent=4, default=lambda value: value.tolist())


class JsonList:
    """Writes a list after each addition to it, encoding only what is new."""

    def __init__(self) -> None:
        self._path: str | None = None
        self._stamp: object = None
        self._count = 0
        self._last = ""

    def write(self, path: str, entries: list[Any]) -> None:
        """Brings the file up to date. An edit to an entry before the last one written waits for ``finish``."""
        count = self._count
        grown = 0 < count < len(entries) and _text(entries[count - 1 : count]) == self._last
        if grown and path == self._path and _stamp(path) == self._stamp:
            _replace_end(path, "," + _text(entries[count:])[1:])
        else:
            write_text(path, _text(entries))
        self._path, self._stamp, self._count, self._last = path, _stamp(path), len(entries), _text(entries[-1:])

    def finish(self, entries: list[Any]) -> None:
        """Writes the whole list once more, unless someone else has changed or removed the file."""
        if self._path is not None and _stamp(self._path) == self._stamp:
            write_text(self._path, _text(entries))
        self._path = None


def _stamp(path: str) -> object:
    """What changes when a file does. Only a regular file has one that equals another."""
    if not os.path.isfile(path):
        return object()
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


def _replace_end(path: str, text: str) -> None:
    size = os.path.getsize(path)
    if size < _SMALL:
        with open(path, encoding="utf-8") as old:
            kept = old.read().removesuffix(_END)
        write_text(path, kept + text)
        return
    with open(path, "r+b") as file:
        # Spaces claim the room first, so that the write which matters cannot stop half way.
        file.seek(size)
        file.write(b" " * (len(text) - len(_END)))
        file.seek(size - len(_END))
        file.write(text.encode())
