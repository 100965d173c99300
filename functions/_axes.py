"""Reading the axes and counts that functions are given."""

from typing import Any

import numpy

from chainer.functions._checks import fail
from chainerx import ndarray as Array

Axes = int | tuple[int, ...] | None
INTEGERS = (int, numpy.integer)


def integer(name: str, value: Any) -> int:
    if not isinstance(value, INTEGERS):
        raise TypeError(f"{name} must be an int, not {value!r}")
    return int(value)


def integers(name: str, value: Any) -> tuple[int, ...]:
    """An int or a tuple of ints, as a tuple."""
    values = value if isinstance(value, tuple) else (value,)
    if not all(isinstance(item, INTEGERS) for item in values):
        raise TypeError(f"{name} must be an int or a tuple of ints, not {value!r}")
    return tuple(map(int, values))


def one_axis(x: Array, axis: Any, name: str = "axis") -> int:
    """An axis of x, counted from the front."""
    axis = integer(name, axis)
    if not -x.ndim <= axis < x.ndim:
        fail(f"{name} is {axis}, but the array has shape {x.shape}")
    return int(axis % x.ndim)


def some_axes(x: Array, axis: Any, name: str = "axis") -> Axes:
    """Distinct axes of x, or None for all. The core checks the range of a single one."""
    if axis is None or type(axis) is int:
        return axis
    return distinct_axes(x, axis, name)


def distinct_axes(x: Array, axis: Any, name: str = "axis") -> tuple[int, ...]:
    given = integers(name, axis)
    # A repeat is reported first, even if it is also out of range.
    if len({a + x.ndim if a < 0 else a for a in given}) < len(given):
        raise ValueError(f"{name} names an axis twice: {axis}")
    return tuple(one_axis(x, a, name) for a in given)


def aligned(y: Array, x: Array, axis: int) -> Array:
    """y, shaped so that it broadcasts against the axes of x that start at ``axis``."""
    return y.reshape(y.shape + (1,) * (x.ndim - axis - y.ndim))
