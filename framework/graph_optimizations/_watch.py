"""Notices NumPy work on a chain's arrays, which the core's recorder cannot see."""

import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy

from chainer.backends import cuda
from chainer.graph_optimizations._scope import is_ours
from chainerx._nesting import leaves, map_leaves


class _Recordings(threading.local):
    current: Any = None


recordings = _Recordings()


def _caller() -> str:
    """The module that has asked a Variable or a stand-in for something."""
    frame: Any = sys._getframe(3)
    while frame.f_globals.get("__name__") == "chainer.variable" and frame.f_back is not None:
        frame = frame.f_back
    return frame.f_globals.get("__name__") or ""


def is_called_by_us() -> bool:
    return is_ours(_caller())


def _is_called_by_the_engine() -> bool:
    """It only hands arrays on."""
    return _caller().startswith(("chainer._graph.", "chainer.function_node", "chainer.builtin", "chainer.graph_opt"))


def alarm() -> None:
    if recordings.current is not None:
        recordings.current.fail("it uses the values of an input, a parameter or a result outside chainer.functions")


class Watched(numpy.ndarray):
    """A view of an array. Making further views of it is harmless; anything that needs its values spoils a recording."""

    original: numpy.ndarray | None = None

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, Watched) and self.size and not numpy.may_share_memory(plain(self), plain(source)):
            alarm()

    def __array_ufunc__(self, ufunc: numpy.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        alarm()
        return getattr(ufunc, method)(*map_leaves(plain, inputs), **map_leaves(plain, kwargs))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function not in _LAYOUT_ONLY or any(type(item) is Watched for item in leaves((args[1:], kwargs))):
            alarm()
        return function(*map_leaves(plain, args), **map_leaves(plain, kwargs))

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        if not isinstance(item, numpy.ndarray):
            alarm()
        return item


_LAYOUT_ONLY = {
    numpy.empty_like, numpy.zeros_like, numpy.ones_like, numpy.full_like, numpy.shape, numpy.ndim, numpy.size,
}  # fmt: skip
_READERS = """
    __bool__ __complex__ __contains__ __float__ __format__ __index__ __int__ __reduce_ex__ __repr__ __setitem__ __str__
    argmax argmin argpartition argsort choose dot fill item nonzero partition put searchsorted sort take tobytes tofile
    tolist
"""


def _alarmed(name: str) -> Callable[..., Any]:
    def method(self: Watched, *args: Any, **kwargs: Any) -> Any:
        alarm()
        return getattr(plain(self), name)(*args, **kwargs)

    return method


for _name in _READERS.split():
    setattr(Watched, _name, _alarmed(_name))


def watched(value: Any) -> Any:
    """A NumPy array as a watched view; anything else as it is."""
    if type(value) is not numpy.ndarray:
        return value
    view = value.view(Watched)
    view.original = value
    return view


def plain(value: Any) -> Any:
    """Undoes ``watched``."""
    if not isinstance(value, Watched):
        return value
    return numpy.ndarray.view(value, numpy.ndarray) if value.original is None else value.original


def on_array_access(array: Any) -> Any:
    """What ``Variable.array`` gives while some thread is recording."""
    if recordings.current is None:
        return array
    if isinstance(array, cuda.ndarray) and not _is_called_by_the_engine():
        alarm()
    if not is_called_by_us():
        recordings.current.note_access(array)
    return watched(array)


def is_large(array: numpy.ndarray) -> bool:
    """Whether comparing it before each replay would take too long."""
    return array.nbytes > 1 << 18


def sample(array: numpy.ndarray) -> bytes:
    """The contents of an array, or of a large one, about a thousand elements from all over it."""
    return (array.flat[:: array.size >> 10 | 1] if is_large(array) else array).tobytes()
