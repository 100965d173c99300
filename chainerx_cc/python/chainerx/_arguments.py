"""Checks and conversions of the arguments that many routines share."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy

from chainerx._core import Device, DimensionError, DtypeError, ndarray
from chainerx._dtypes import COMPUTE_TYPE, DTYPES, is_float

Scalar: TypeAlias = bool | int | float | numpy.generic
Ints: TypeAlias = int | Sequence[int]
DeviceLike: TypeAlias = Device | str | None
DtypeLike: TypeAlias = Any

_NAMES = ", ".join(map(str, DTYPES))


def as_dtype(dtype: DtypeLike) -> numpy.dtype[Any]:
    try:
        found: numpy.dtype[Any] = numpy.dtype(dtype)
    except TypeError:
        if not isinstance(dtype, str):
            raise
        raise DtypeError(f"unknown dtype {dtype!r}; use one of {_NAMES}") from None
    if found not in COMPUTE_TYPE:
        raise DtypeError(f"dtype {found} is not supported; use one of {_NAMES}")
    return found


def as_ints(value: Any) -> tuple[int, ...]:
    """One integer or a sequence of them, as a tuple."""
    if isinstance(value, ndarray):
        value = value.tolist()
    try:
        return (operator.index(value),)
    except TypeError:
        if not hasattr(value, "__iter__"):
            raise
    return tuple(map(operator.index, value))


def as_axis(axis: int, ndim: int) -> int:
    axis = operator.index(axis)
    if not -ndim <= axis < ndim:
        raise DimensionError(f"axis {axis} is out of range for an array of {ndim} dimensions")
    return axis % ndim


def as_axes(axes: Ints | None, ndim: int) -> tuple[int, ...]:
    """Distinct non-negative axes; None means all."""
    if axes is None:
        return tuple(range(ndim))
    found = tuple(as_axis(axis, ndim) for axis in as_ints(axes))
    if len(set(found)) != len(found):
        raise DimensionError(f"axes {axes} name the same axis twice")
    return found


def require_sane_count(routine: str, what: str, count: int) -> None:
    """Refuses a number of steps that no memory limits, as when the array is empty, and that would never end."""
    if count >= 2**31:
        raise DimensionError(f"{routine}: {count} {what} are too many")


def require_arrays(routine: str, *arrays: object) -> None:
    for a in arrays:
        if not isinstance(a, ndarray):
            kind = f"{type(a).__module__}.{type(a).__qualname__}".removeprefix("builtins.")
            raise TypeError(f"{routine}: expected a chainerx.ndarray, got {kind}; convert it with chainerx.array")


def require_ndim(routine: str, a: ndarray, least: int) -> None:
    require_arrays(routine, a)
    if a.ndim < least:
        raise DimensionError(f"{routine}: needs at least {least} dimensions, but the shape is {a.shape}")


def as_float(routine: str, a: ndarray) -> ndarray:
    """The array itself if it holds floats, otherwise as float32."""
    require_arrays(routine, a)
    return a if is_float(a.dtype) else a.astype("float32")


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The key that applies ``index`` to one non-negative axis."""
    return (slice(None),) * axis + (index,)
