"""Routines that make arrays. ``device=None`` is the default device."""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy

from chainerx import _core, _dlpack
from chainerx._arguments import DeviceLike, DtypeLike, Ints, Scalar, as_dtype, require_arrays
from chainerx._core import ChainerxError, Device, DimensionError, DtypeError, ndarray
from chainerx._dtypes import bfloat16, is_float
from chainerx._scopes import get_backend, get_device

_DLPACK_CUDA = (2, 13)  # kDLCUDA and kDLCUDAManaged


def _host_copy(source: Any, dtype: numpy.dtype[Any] | None) -> numpy.ndarray:
    """NumPy aligns memory to 16 bytes. Large copies start on a cache line instead, so that no vector straddles two."""
    large = type(source) is numpy.ndarray and source.nbytes >= 4096 and source.flags.c_contiguous
    if not large or not is_float(source.dtype) or (dtype is not None and dtype != source.dtype):
        return numpy.array(source, dtype)
    memory = numpy.empty(source.size + 64 // source.itemsize, source.dtype)
    copy = memory[-memory.ctypes.data % 64 // source.itemsize :][: source.size].reshape(source.shape)
    copy[...] = source
    return copy


def array(object: Any, dtype: DtypeLike = None, copy: bool = True, device: DeviceLike = None) -> ndarray:
    """An array with the values of a sequence, a scalar or another array.

    With ``copy=False`` it shares the source's memory where it can. A copy of a core array stays in its graphs.
    """
    if dtype is not None:
        dtype = as_dtype(dtype)
    if is_cupy_array(object):
        object = _from_cupy(object)
    if isinstance(object, ndarray):
        target = get_device(device)
        if object.device is not target:
            object = object.to_device(target)
        return object.astype(object.dtype if dtype is None else dtype, copy=copy)
    host = _host_copy(object, dtype) if copy else numpy.asarray(object, dtype)
    if not host.dtype.isnative:
        host = host.astype(host.dtype.newbyteorder("="))
    return _core.from_numpy(host, device)


def asarray(object: Any, dtype: DtypeLike = None, device: DeviceLike = None) -> ndarray:
    """``array`` that copies only if it must."""
    return array(object, dtype, False, device)


def asanyarray(a: Any, dtype: DtypeLike = None, device: DeviceLike = None) -> ndarray:
    """The same as ``asarray``."""
    return array(a, dtype, False, device)


def ascontiguousarray(a: Any, dtype: DtypeLike = None, device: DeviceLike = None) -> ndarray:
    """A C-ordered array of at least one dimension, copied only if it must be."""
    result = asarray(a, dtype, a.device if device is None and isinstance(a, ndarray) else device)
    if result.ndim == 0:
        return result.reshape(1)
    return result if result.is_contiguous else result.copy()


def copy(a: ndarray) -> ndarray:
    """A C-ordered copy, which stays in a's graphs."""
    require_arrays("copy", a)
    return a.copy()


def _default_dtype(*values: Any) -> str:
    if any(isinstance(value, float | numpy.floating | bfloat16) for value in values):
        return "float32"
    return "bool" if all(isinstance(value, bool | numpy.bool_) for value in values) else "int32"


def full(shape: Ints, fill_value: Scalar, dtype: DtypeLike = None, device: DeviceLike = None) -> ndarray:
    """An array filled with one value: by default of dtype bool, int32 or float32, after the value's kind."""
    if device is None and (isinstance(dtype, Device) or (isinstance(dtype, str) and ":" in dtype)):
        dtype, device = None, dtype
    if isinstance(fill_value, numpy.ndarray) and fill_value.ndim == 0:
        fill_value = fill_value.item()
    if not isinstance(fill_value, Scalar):
        raise TypeError(f"full: fill_value must be a number, got {type(fill_value).__name__}")
    if dtype is None:
        dtype = _default_dtype(fill_value)
        if dtype == "int32" and not -(2**31) <= fill_value < 2**31:  # type: ignore[operator]
            dtype = "int64"
    return _core.full(shape, fill_value, dtype, device)


def zeros(shape: Ints, dtype: DtypeLike = None, device: DeviceLike = None) -> ndarray:
    """An array of zeros, float32 by default."""
    return _core.full(shape, 0, "float32" if dtype is None else dtype, device)


def ones(shape: Ints, dtype: DtypeLike = None, device: DeviceLike = None) -> ndarray:
    """An array of ones, float32 by default."""
    return _core.full(shape, 1, "float32" if dtype is None else dtype, device)


def empty_like(a: ndarray, device: DeviceLike = None) -> ndarray:
    """An uninitialized array of a's shape and dtype, on a's device unless another is given."""
    require_arrays("empty_like", a)
    return _core.empty(a.shape, a.dtype, a.device if device is None else device)


def full_like(a: ndarray, fill_value: Scalar, device: DeviceLike = None) -> ndarray:
    """``empty_like`` filled with one value."""
    require_arrays("full_like", a)
    return _core.full(a.shape, fill_value, a.dtype, a.device if device is None else device)


def zeros_like(a: ndarray, device: DeviceLike = None) -> ndarray:
    """``empty_like`` filled with zeros."""
    return full_like(a, 0, device)


def ones_like(a: ndarray, device: DeviceLike = None) -> ndarray:
    """``empty_like`` filled with ones."""
    return full_like(a, 1, device)


def arange(
    start: Any, stop: Any = None, step: Any = None, dtype: DtypeLike = None, device: DeviceLike = None
) -> ndarray:
    """Evenly spaced values up to but not including ``stop``: int32 by default, or float32 if an argument is a float."""
    if stop is None:
        start, stop = 0, start
    bounds = [
        v.item() if isinstance(v, numpy.generic | ndarray) else v for v in (start, stop, 1 if step is None else step)
    ]
    start, stop, step = bounds
    if step == 0:
        raise ChainerxError("arange: the step must not be zero")
    if dtype is None:
        dtype = _default_dtype(0, *bounds)
        if dtype == "int32" and not (min(start, stop) >= -(2**31) and max(start, stop) < 2**31):
            dtype = "int64"
    dtype = as_dtype(dtype)
    if dtype.kind == "b" and math.ceil((stop - start) / step) > 2:
        raise DtypeError("arange: a range of bools has at most two values")
    # Narrow integers wrap around, which NumPy 2 refuses to do for the bounds.
    values = numpy.arange(
        start, stop, step, dtype="int64" if dtype.kind in "iu" else None if dtype == bfloat16 else dtype
    )
    return _core.from_numpy(values.astype(dtype, copy=False), device)


def linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: DtypeLike = None, device: DeviceLike = None
) -> ndarray:
    """``num`` evenly spaced values, float32 by default."""
    if num < 0:
        raise ChainerxError(f"linspace: num must not be negative, got {num}")
    dtype = as_dtype("float32" if dtype is None else dtype)
    return _core.from_numpy(numpy.linspace(float(start), float(stop), num, endpoint, dtype=dtype), device)


def _banded(
    make: Callable[..., Any], rows: int, columns: int | None, k: int, dtype: Any, device: DeviceLike
) -> ndarray:
    shape = operator.index(rows), operator.index(rows if columns is None else columns)
    if min(shape) < 0:
        raise DimensionError(f"{make.__name__}: shape {shape} has a negative length")
    return _core.from_numpy(make(*shape, operator.index(k), as_dtype(dtype)), device)


def eye(N: int, M: int | None = None, k: int = 0, dtype: DtypeLike = "float64", device: DeviceLike = None) -> ndarray:
    """An N by M matrix with ones on the k-th diagonal."""
    return _banded(numpy.eye, N, M, k, dtype, device)


def identity(n: int, dtype: DtypeLike = None, device: DeviceLike = None) -> ndarray:
    """The identity matrix, float32 by default."""
    return eye(n, n, 0, "float32" if dtype is None else dtype, device)


def tri(N: int, M: int | None = None, k: int = 0, dtype: DtypeLike = "float32", device: DeviceLike = None) -> ndarray:
    """An N by M matrix with ones on and below the k-th diagonal."""
    return _banded(numpy.tri, N, M, k, dtype, device)


def frombuffer(
    buffer: Any, dtype: DtypeLike = "float32", count: int = -1, offset: int = 0, device: DeviceLike = None
) -> ndarray:
    """A vector over a buffer's memory, which it shares on a native device and keeps alive."""
    try:
        host = numpy.frombuffer(buffer, as_dtype(dtype), count, offset)
    except (ValueError, BufferError) as error:
        raise ChainerxError(f"frombuffer: {error}") from None
    return _core.from_numpy(host, device)


def is_cupy_array(value: Any) -> bool:
    return type(value).__module__.partition(".")[0] == "cupy" and hasattr(value, "strides")


def _from_cupy(array: Any) -> ndarray:
    """An array on a cuda device over the memory of a CuPy array."""
    get_backend("cuda")  # says what is missing
    from chainerx.cuda._memory import from_cupy

    return from_cupy(array)


def from_dlpack(x: Any, device: DeviceLike = None) -> ndarray:
    """An array over the memory of any object with ``__dlpack__``, such as a PyTorch tensor.

    One on a GPU stays there unless ``device`` says otherwise. One on the host is read-only where
    ``numpy.from_dlpack``'s result is, which under NumPy 1.26 is always.
    """
    kind, index = x.__dlpack_device__() if hasattr(x, "__dlpack_device__") else (None, 0)
    if kind not in _DLPACK_CUDA:
        return _core.from_numpy(_dlpack.to_numpy(x), device)
    get_device("cuda", index)  # says what is missing
    import cupy

    with cupy.cuda.Device(index):
        shared = _from_cupy(cupy.from_dlpack(x))
    return shared if device is None else shared.to_device(device)


def fromfile(file: Any, dtype: DtypeLike = float, count: int = -1, sep: str = "", device: DeviceLike = None) -> ndarray:
    """``numpy.fromfile`` onto a device."""
    return asarray(numpy.fromfile(file, dtype, count, sep), device=device)


def fromfunction(function: Callable[..., Any], shape: Any, **kwargs: Any) -> ndarray:
    """``numpy.fromfunction`` onto the keyword ``device``. The function sees NumPy arrays."""
    device = kwargs.pop("device", None)
    return asarray(numpy.fromfunction(function, shape, **kwargs), device=device)


def fromiter(iterable: Iterable[Any], dtype: DtypeLike, count: int = -1, device: DeviceLike = None) -> ndarray:
    """``numpy.fromiter`` onto a device."""
    return asarray(numpy.fromiter(iterable, dtype, count), device=device)


def fromstring(
    string: str | bytes, dtype: DtypeLike = float, count: int = -1, sep: str = "", device: DeviceLike = None
) -> ndarray:
    """The numbers in a text, split at ``sep``; with no separator, a copy of the raw bytes."""
    if sep:
        return asarray(numpy.fromstring(string, dtype, count, sep=sep), device=device)
    return frombuffer(bytearray(string.encode() if isinstance(string, str) else string), dtype, count, 0, device)


def loadtxt(
    fname: Any,
    dtype: DtypeLike = float,
    comments: Any = "#",
    delimiter: str | None = None,
    converters: Any = None,
    skiprows: int = 0,
    usecols: Any = None,
    unpack: bool = False,
    ndmin: Any = 0,
    encoding: str | None = "bytes",
    device: DeviceLike = None,
) -> ndarray:
    """``numpy.loadtxt`` onto a device."""
    table = numpy.loadtxt(fname, dtype, comments, delimiter, converters, skiprows, usecols, unpack, ndmin, encoding)
    return asarray(table, device=device)
