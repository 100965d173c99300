"""Reading an array from an NPZ archive without trusting the archive."""

import io
import math
import pickle
from typing import TYPE_CHECKING, Any

import numpy

from chainer.serializers._loading import MAX_COMPRESSION, reading

if TYPE_CHECKING:
    import zipfile


class _Inert:
    """Stands in for NumPy's own constructors in a pickle, and only records the state that it is given."""

    state: Any = None

    def __init__(self, *args: object) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _PlainUnpickler(pickle._Unpickler):  # Unlike the C one, it does not size its tables by numbers in the data.
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _Inert
        raise ValueError(f"it holds a pickled {module}.{name}, and pickled code is never run")


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, (list, tuple, set, frozenset)):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, (int, float, str, bytes))


def unpickle_plain(data: bytes, shape: tuple[int, ...]) -> numpy.ndarray:
    """Decodes a pickled object array, provided that it holds only None, numbers, strings and containers of them."""
    items = _PlainUnpickler(io.BytesIO(data), encoding="latin1").load().state[-1]
    if not _is_plain(items):
        raise ValueError("it holds pickled objects, and pickled code is never run")
    return numpy.fromiter(items, object, len(items)).reshape(shape)


def read_entry(archive: "zipfile.ZipFile", key: str) -> numpy.ndarray:
    """The array stored under ``key``. Its declared size is checked before any memory is taken."""
    npy = numpy.lib.format
    with reading(repr(key)):
        info = archive.getinfo(key + ".npy")
        assert archive.fp is not None
        if info.file_size > MAX_COMPRESSION * min(info.compress_size, archive.fp.seek(0, io.SEEK_END)):
            raise ValueError(f"it declares {info.file_size} bytes, more than the file can hold")
        with archive.open(info) as stream:
            read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
            shape, _, dtype = read_header(stream)
            if dtype.hasobject:
                return unpickle_plain(stream.read(), shape)
            held = info.file_size - stream.tell()
            if math.prod(shape) * dtype.itemsize != held:
                raise ValueError(f"it declares shape {shape} of {dtype}, but holds {held} bytes")
            stream.seek(0)
            return npy.read_array(stream, allow_pickle=False)
