"""Making, saving and loading tensors. The arguments are NumPy's, and ``constant`` is Tensor's."""

from typing import Any

import numpy

from chainerx.tensor.tensor_base import Tensor, restore, unwrap

__all__ = [
    "arange",
    "empty",
    "empty_like",
    "eye",
    "full",
    "full_like",
    "geomspace",
    "identity",
    "linspace",
    "load",
    "logspace",
    "ones",
    "ones_like",
    "save",
    "zeros",
    "zeros_like",
]


def create(make: Any, constant: bool | None, *args: Any, **kwargs: Any) -> Tensor:
    data = numpy.asarray(make(*map(unwrap, args), **{name: unwrap(value) for name, value in kwargs.items()}))
    return Tensor(data, constant=constant, copy=data.base is not None)


def _like(make: Any, other: Any, constant: bool | None, *args: Any, **kwargs: Any) -> Tensor:
    if constant is None and (not isinstance(other, Tensor) or other.constant):
        constant = True
    return create(make, constant, other, *args, **kwargs)


def empty(shape: Any, dtype: Any = numpy.float32, *, constant: bool | None = None) -> Tensor:
    """A tensor whose elements are not set."""
    return create(numpy.empty, constant, shape, dtype)


def zeros(shape: Any, dtype: Any = numpy.float32, *, constant: bool | None = None) -> Tensor:
    """A tensor of zeros."""
    return create(numpy.zeros, constant, shape, dtype)


def ones(shape: Any, dtype: Any = numpy.float32, *, constant: bool | None = None) -> Tensor:
    """A tensor of ones."""
    return create(numpy.ones, constant, shape, dtype)


def full(shape: Any, fill_value: Any, dtype: Any = None, *, constant: bool | None = None) -> Tensor:
    """A tensor filled with a value, by default in its dtype."""
    return create(numpy.full, constant, shape, fill_value, dtype)


def empty_like(other: Any, dtype: Any = None, shape: Any = None, *, constant: bool | None = None) -> Tensor:
    """``empty``, taking shape, dtype and constancy from another tensor or array."""
    return _like(numpy.empty_like, other, constant, dtype, shape=shape)


def zeros_like(other: Any, dtype: Any = None, shape: Any = None, *, constant: bool | None = None) -> Tensor:
    """``zeros``, taking shape, dtype and constancy from another tensor or array."""
    return _like(numpy.zeros_like, other, constant, dtype, shape=shape)


def ones_like(other: Any, dtype: Any = None, shape: Any = None, *, constant: bool | None = None) -> Tensor:
    """``ones``, taking shape, dtype and constancy from another tensor or array."""
    return _like(numpy.ones_like, other, constant, dtype, shape=shape)


def full_like(
    other: Any, fill_value: Any, dtype: Any = None, shape: Any = None, constant: bool | None = None
) -> Tensor:
    """``full``, taking shape, dtype and constancy from another tensor or array."""
    return _like(numpy.full_like, other, constant, fill_value, dtype, shape=shape)


def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = float, *, constant: bool | None = None) -> Tensor:
    """An N by M matrix with ones on the diagonal k above the main one."""
    return create(numpy.eye, constant, N, M, k, dtype)


def identity(n: int, dtype: Any = float, *, constant: bool | None = None) -> Tensor:
    """The n by n identity matrix."""
    return create(numpy.identity, constant, n, dtype)


def arange(*args: Any, constant: bool | None = None, **kwargs: Any) -> Tensor:
    """Values a step apart: ``arange([start,] stop[, step], dtype=None)``."""
    return create(numpy.arange, constant, *args, **kwargs)


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    dtype: Any = None,
    axis: int = 0,
    *,
    constant: bool | None = None,
) -> Tensor:
    """``num`` evenly spaced values."""
    return create(numpy.linspace, constant, start, stop, num, endpoint, dtype=dtype, axis=axis)


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10,
    dtype: Any = None,
    axis: int = 0,
    *,
    constant: bool | None = None,
) -> Tensor:
    """``base`` to the power of ``num`` evenly spaced values."""
    return create(numpy.logspace, constant, start, stop, num, endpoint, base, dtype, axis)


def geomspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    dtype: Any = None,
    axis: int = 0,
    *,
    constant: bool | None = None,
) -> Tensor:
    """``num`` values in geometric progression."""
    return create(numpy.geomspace, constant, start, stop, num, endpoint, dtype, axis)


def save(file: Any, tensor: Tensor) -> None:
    """Writes a tensor's data, and its gradient if it has one, as an NPZ file."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"save needs a Tensor, not {type(tensor)}")
    arrays: Any = {"data": tensor.data} if tensor.grad is None else {"data": tensor.data, "grad": tensor.grad}
    numpy.savez(file, **arrays)


def load(file: Any) -> Tensor:
    """Reads what ``save`` wrote."""
    with numpy.load(file) as arrays:
        return restore(arrays["data"], None, arrays["grad"].copy("K") if "grad" in arrays else None)
