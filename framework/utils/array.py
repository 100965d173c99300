"""Helpers for raw NumPy and CuPy arrays."""

import math
import sys
import warnings
from collections.abc import Iterable
from typing import Any

import numpy


def array_module(x: Any) -> Any:
    """CuPy for its arrays, otherwise NumPy. CuPy is not imported for the sake of asking."""
    cupy = sys.modules.get("cupy")
    return cupy if cupy is not None and isinstance(x, cupy.ndarray) else numpy


def force_array(x: Any, dtype: Any = None) -> Any:
    """Turns a scalar, such as NumPy returns from arithmetic on 0-d arrays, into an array, of any ``dtype`` given."""
    if numpy.isscalar(x):
        return numpy.array(x, dtype)
    return x if dtype is None else x.astype(dtype, copy=False)


def force_type(dtype: numpy.dtype[Any], value: Any) -> Any:
    """Casts a scalar or an array, without a copy if it has the dtype already."""
    if numpy.isscalar(value):
        return dtype.type(value)
    return value if value.dtype == dtype else value.astype(dtype)


def size_of_shape(shape: Iterable[int]) -> int:
    """The number of elements in an array of the shape."""
    return math.prod(map(int, shape))


def sum_to(x: Any, shape: tuple[int, ...]) -> Any:
    """Undoes broadcasting: sums a raw array down to the shape."""
    if x.shape == shape:
        return x
    if hasattr(x, "requires_grad"):
        raise TypeError("chainer.utils.sum_to takes a raw array; for a Variable, use chainer.functions.sum_to")
    padded = (1,) * (x.ndim - len(shape)) + tuple(shape)
    axes = tuple(axis for axis, length in enumerate(padded) if length == 1)
    return force_array(x.sum(axes, keepdims=True)).reshape(shape)


def _deprecated(name: str, instead: str) -> None:
    warnings.warn(f"chainer.utils.array.{name} is deprecated: use {instead}", DeprecationWarning, stacklevel=3)


def as_vec(x: Any) -> Any:
    """The old spelling of ``x.ravel()``."""
    _deprecated("as_vec", "ravel")
    return x if x.ndim == 1 else x.ravel()


def as_mat(x: Any) -> Any:
    """The old spelling of ``x.reshape(len(x), -1)``."""
    _deprecated("as_mat", "reshape")
    return x if x.ndim == 2 else x.reshape(len(x), -1)


def empty_like(x: Any) -> Any:
    """The old spelling of ``xp.empty_like(x)``."""
    _deprecated("empty_like", "the array module's empty_like")
    return array_module(x).empty_like(x)
