"""Examples pickled one after another in a file. Reading a pickle runs code, so open only files that you trust."""

import contextlib
import functools
import io
import os
import pickle
import threading
from collections.abc import Iterator
from typing import Any, Self

from chainer._support.atomic import FilePath
from chainer.dataset.dataset_mixin import DatasetMixin
from chainer.datasets._files import SharedFile


class PickleDatasetWriter:
    """Pickles examples, by ``protocol``, into an open binary file, and closes it after a ``with`` block."""

    def __init__(self, writer: Any, protocol: int = pickle.HIGHEST_PROTOCOL) -> None:
        self._writer = writer
        self._protocol = protocol

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exc_type: object, exc_value: object, traceback: object) -> None:
        self.close()

    def write(self, x: Any) -> None:
        """Appends an example. One that cannot be pickled leaves the file as it was."""
        self._writer.write(pickle.dumps(x, self._protocol))

    def flush(self) -> None:
        """Flushes the file."""
        if hasattr(self._writer, "flush"):
            self._writer.flush()

    def close(self) -> None:
        """Closes the file."""
        self._writer.close()


class _GivenFile:
    """A reader that came open, and that cannot be opened again."""

    def __init__(self, reader: Any) -> None:
        if not reader.seekable():
            raise ValueError("PickleDataset needs a file that can seek")
        self._reader = reader
        self._lock = threading.RLock()
        if callable(getattr(reader, "after_fork", None)):
            import multiprocessing.util

            multiprocessing.util.register_after_fork(self, lambda given: given._reader.after_fork())

    def __reduce__(self) -> Any:
        return type(self), (self._reader,)

    @contextlib.contextmanager
    def use(self) -> Iterator[Any]:
        with self._lock:
            yield self._reader

    def close(self) -> None:
        self._reader.close()


class PickleDataset(DatasetMixin):
    """The examples in an open binary file that PickleDatasetWriter wrote, read on demand.

    For use in several processes, make it with ``open_pickle_dataset``.
    """

    def __init__(self, reader: Any) -> None:
        self._file = reader if isinstance(reader, SharedFile) else _GivenFile(reader)
        self._positions: list[int] = []
        with self._file.use() as file:
            file.seek(0, io.SEEK_END)
            end = file.tell()
            file.seek(0)
            while (position := file.tell()) < end:
                try:
                    pickle.load(file)
                except (EOFError, pickle.UnpicklingError) as error:
                    name = getattr(file, "name", "the file")
                    raise ValueError(f"{name} is cut short or damaged at example {len(self._positions)}") from error
                self._positions.append(position)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exc_type: object, exc_value: object, traceback: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self._positions)

    def get_example(self, index: int) -> Any:
        """Example number ``index``."""
        with self._file.use() as file:
            file.seek(self._positions[index])
            return pickle.load(file)

    def close(self) -> None:
        """Closes the file."""
        self._file.close()


def open_pickle_dataset(path: FilePath) -> PickleDataset:
    """The examples in a file that PickleDatasetWriter wrote."""
    return PickleDataset(SharedFile(functools.partial(open, os.path.abspath(path), "rb")))


def open_pickle_dataset_writer(path: FilePath, protocol: int = pickle.HIGHEST_PROTOCOL) -> PickleDatasetWriter:
    """A writer that pickles examples, by ``protocol``, into a new file."""
    return PickleDatasetWriter(open(path, "wb"), protocol)
