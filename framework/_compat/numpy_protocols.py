"""What NumPy makes of a Variable. A computation keeps its gradient, warns or raises; only reading values is silent.

Chainer's Variables were opaque objects to NumPy, which combined them with their own operators, and programs came to
rely on that. Here ``numpy.asarray(v)`` gives the values. NumPy offers the items of a list no protocol that tells the
two conversions apart, so these functions look at who is asking.
"""

import operator
import sys
import threading
import warnings
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy

from chainer.configuration import config
from chainerx._dtypes import is_float
from chainerx._nesting import leaves

_OPERATORS: dict[Any, Callable[..., Any]] = {
    numpy.add: operator.add,
    numpy.subtract: operator.sub,
    numpy.multiply: operator.mul,
    numpy.divide: operator.truediv,
    numpy.power: operator.pow,
    numpy.matmul: operator.matmul,
    numpy.negative: operator.neg,
    numpy.positive: operator.pos,
    numpy.absolute: abs,
    numpy.square: lambda x: x * x,
    numpy.reciprocal: lambda x: 1 / x,
}
# Their results do not depend on the values.
_SHAPE_ONLY = {numpy.empty_like, numpy.zeros_like, numpy.ones_like, numpy.full_like}
_LIST = "NumPy's conversion of a list of Variables"


class _Latest(threading.local):
    """The last conversion of a Variable that has a gradient to lose."""

    site: tuple[int, int] | None = None
    array: Callable[[], Any] = staticmethod(lambda: None)


_latest = _Latest()


def _site(frame: FrameType) -> tuple[int, int]:
    return id(frame), frame.f_lasti


def _in_numpy(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("numpy.")


def _has_gradient(value: Any) -> bool:
    return bool(getattr(value, "_requires_grad", False) and is_float(value.dtype) and config.enable_backprop)


def _warn(what: str, frame: Any) -> None:
    """Blames the first caller outside NumPy."""
    while frame.f_back is not None and _in_numpy(frame):
        if frame.f_globals["__name__"].startswith("numpy.testing"):
            return
        frame = frame.f_back
    warnings.warn_explicit(
        f"{what} drops the gradient: use chainer.functions to keep it, or the Variable's array to read the values",
        RuntimeWarning,
        frame.f_code.co_filename,
        frame.f_lineno,
        frame.f_globals.get("__name__", "<unknown>"),
        frame.f_globals.setdefault("__warningregistry__", {}),
    )


def is_numpy_reduction(caller: FrameType) -> bool:
    """Whether the frame is that in which ``numpy.sum`` and ``numpy.prod`` convert their argument."""
    return caller.f_code.co_name == "_wrapreduction" and _in_numpy(caller)


def as_objects(variable: Any) -> numpy.ndarray:
    """An array with a scalar Variable for each item."""
    objects = numpy.empty(variable.shape, object)
    for index in numpy.ndindex(objects.shape):
        objects[index] = variable[index] if index else variable
    return objects


def converted(variable: Any, array: numpy.ndarray, caller: FrameType) -> numpy.ndarray:
    """Hands NumPy the values, and watches whether they were wanted as an item of a list.

    If so, one instruction converts several Variables, and has dropped their arrays before it ends.
    """
    if not _has_gradient(variable):
        return array
    array, site = array.view(), _site(caller)
    if site == _latest.site and array.ndim and _latest.array() is not None:
        weakref.finalize(array, _dropped, site).atexit = False
    _latest.site, _latest.array = site, weakref.ref(array)
    return array


def _dropped(site: tuple[int, int]) -> None:
    caller = sys._getframe(1).f_back  # Past weakref.finalize.
    # A ufunc with several Variables as operands has been dealt with by then.
    if caller is not None and site == _site(caller) == _latest.site:
        _latest.site = None
        _warn(_LIST, caller)


def check_scalar(variable: Any, caller: FrameType) -> None:
    """NumPy asks a scalar in a list for its array and then, in the same instruction, for its float."""
    if _latest.site == _site(caller) and _has_gradient(variable):
        _warn(_LIST, caller)


def ufunc_result(variable: Any, result: Any, context: Any) -> Any:
    """What a ufunc that has computed ``result`` from the Variable returns: arithmetic is done again, in the graph."""
    _latest.site = None
    ufunc: Any
    ufunc, operands = (None, (variable,)) if context is None else context[:2]
    if not is_float(result.dtype) or not any(getattr(x, "_requires_grad", False) for x in operands):
        return result[()] if result.ndim == 0 else result
    if ufunc not in _OPERATORS or len(operands) != ufunc.nin:
        raise TypeError("a NumPy function would drop the Variable's gradient: use chainer.functions, or its array")
    if any(isinstance(x, list | tuple) and any(map(_has_gradient, leaves(x))) for x in operands):
        raise TypeError(f"numpy.{ufunc.__name__} would drop the gradient of the Variables in a list: use F.stack")
    return _OPERATORS[ufunc](*(numpy.asarray(x) if isinstance(x, list | tuple) else x for x in operands))


def call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], caller: FrameType) -> Any:
    """Runs a NumPy function that was given a Variable, and warns if it made floats outside the graph."""
    result = function._implementation(*args, **kwargs)
    _latest.site = None
    dtypes = (y.dtype for y in leaves(result) if isinstance(y, numpy.ndarray | numpy.generic))
    floats = any(is_float(dtype) or dtype.kind == "c" for dtype in dtypes)
    if floats and function not in _SHAPE_ONLY and any(map(_has_gradient, leaves((args, kwargs)))):
        _warn(f"numpy.{function.__name__}", caller)
    return result
