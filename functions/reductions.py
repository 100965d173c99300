"""Sums, extremes and other functions that combine the elements along an axis."""

import math
from collections.abc import Sequence
from typing import Any

import chainerx as cx
from chainer.builtin import function
from chainer.functions._axes import Axes, aligned, distinct_axes, integer, one_axis, some_axes
from chainer.functions._checks import fail, require_float, require_min_ndim, require_same_dtype
from chainer.functions._precision import narrow, widen
from chainer.types import VariableLike
from chainer.variable import Variable, as_variable
from chainerx import ndarray as Array
from chainerx._reductions import argtopk

__all__ = [
    "argmax",
    "argmin",
    "average",
    "batch_l2_norm_squared",
    "cumprod",
    "cumsum",
    "logsumexp",
    "max",
    "mean",
    "min",
    "prod",
    "sum",
    "sum_to",
    "topk",
    "var",
]


@function("Sum", "x", tags="linear")
def sum(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """The sum over ``axis``: one axis, a tuple of them, or by default all.

    With ``keepdims`` those axes remain, with size 1.

    >>> x = np.array([[1.0, 2.0], [3.0, 6.0]])
    >>> F.sum(x), F.sum(x, axis=0)
    (variable(12.), variable([4., 8.]))
    """
    require_float(x=x)
    return x.sum(some_axes(x, axis), keepdims)


@function("SumTo", "x")
def _sum_to(x: Array, shape: Sequence[int]) -> Array:
    return cx.sum_to(x, shape)


def sum_to(x: VariableLike, shape: Sequence[int]) -> Variable:
    """Sums x down to a shape that broadcasts to its own."""
    return as_variable(x) if x.shape == shape else _sum_to(x, shape)


@function("Prod", "x")
def prod(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """The product over ``axis``: one axis, a tuple of them, or by default all.

    With ``keepdims`` those axes remain, with size 1. The gradient is right where elements are zero, too.
    """
    require_float(x=x)
    return cx.prod(x, some_axes(x, axis), keepdims)


@function("Mean", "x", "weights")
def average(x: Array, axis: Axes = None, weights: Array | None = None, keepdims: bool = False) -> Array:
    """The mean, or with weights ``sum(x * weights) / sum(weights)``. ``mean`` and ``average`` are one function.

    Args:
        x: Floats of any shape.
        axis: An axis or a tuple of them; by default all. With weights, one axis or all.
        weights: Of the dtype of x, and of its shape or the length of that one axis.
        keepdims: Whether those axes remain, with size 1.

    >>> x = np.array([[1.0, 2.0], [3.0, 6.0]])
    >>> F.mean(x), F.average(x, axis=1, weights=np.array([3.0, 1.0]))
    (variable(3.), variable([1.25, 3.75]))
    """
    require_float(x=x)
    if weights is None:
        return x.mean(some_axes(x, axis), keepdims)
    require_same_dtype(x=x, weights=weights)
    axes = None if axis is None else distinct_axes(x, axis)
    if axes is not None and len(axes) != 1:
        raise ValueError(f"with weights, axis must be one axis or None, not {axis}")
    if weights.shape != x.shape:
        if axes is None or weights.size != x.shape[axes[0]]:
            fail(f"weights of shape {weights.shape} do not fit x of shape {x.shape} with axis={axis}")
        weights = aligned(weights.reshape(weights.size), x, axes[0])
        weights = weights.reshape((1,) * axes[0] + weights.shape)
    weights = widen(weights)
    return narrow((x * weights).sum(axes, keepdims) / weights.sum(axes, keepdims), x)


mean = average


@function("Var", "x")
def var(x: Array, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> Array:
    """The variance: the sum of squared deviations from the mean, divided by their number less ``ddof``.

    It is taken over ``axis``: one axis, a tuple of them, or by default all. With ``keepdims`` those axes remain, with
    size 1.
    """
    require_float(x=x)
    count = x.size if axis is None else math.prod(x.shape[a] for a in distinct_axes(x, axis))
    if ddof and ddof >= count:
        raise ValueError(f"ddof is {ddof}, but each variance is over only {count} elements")
    y = widen(x).var(some_axes(x, axis), keepdims)
    return narrow(y * (count / (count - ddof)) if ddof else y, x)


def _searched_axes(x: Array, axis: Any) -> Axes:
    """The axes over which an extreme is sought. None of them may be empty."""
    require_float(x=x)
    axes = some_axes(x, axis)
    if x.size == 0 and (axes is None or any(x.shape[a] == 0 for a in distinct_axes(x, axes))):
        raise ValueError(f"x has shape {x.shape}, so there is nothing to compare along axis={axis}")
    return axes


@function("Max", "x")
def max(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """The largest element over ``axis``: one axis, a tuple of them, or by default all.

    With ``keepdims`` those axes remain, with size 1. Every element that equals the largest gets the whole gradient.

    >>> x = np.array([[1.0, 2.0], [3.0, 6.0]])
    >>> F.max(x, axis=1)
    variable([2., 6.])
    """
    return x.max(_searched_axes(x, axis), keepdims)


@function("Min", "x")
def min(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """The smallest element over ``axis``: one axis, a tuple of them, or by default all.

    With ``keepdims`` those axes remain, with size 1. Every element that equals the smallest gets the whole gradient.
    """
    return x.min(_searched_axes(x, axis), keepdims)


def _optional_axis(x: Array, axis: int | None) -> int | None:
    require_float(x=x)
    return None if axis is None else one_axis(x, axis)


def _as_indices(indices: Array, x: Array, axis: int | None) -> Array:
    """int32, as in Chainer, unless the axis is too long for that."""
    return indices.astype("int32" if (x.size if axis is None else x.shape[axis]) <= 2**31 else "int64")


@function("ArgMax", "x", tags="positions")
def argmax(x: Array, axis: int | None = None) -> Array:
    """The int32 index of the first largest element along ``axis``, or by default in the flattened array.

    >>> F.argmax(np.array([[1.0, 5.0], [4.0, 4.0]]), axis=1).array.tolist()
    [1, 0]
    """
    axis = _optional_axis(x, axis)
    _searched_axes(x, axis)
    return _as_indices(x.argmax(axis), x, axis)


@function("ArgMin", "x", tags="positions")
def argmin(x: Array, axis: int | None = None) -> Array:
    """The int32 index of the first smallest element along ``axis``, or by default in the flattened array."""
    axis = _optional_axis(x, axis)
    _searched_axes(x, axis)
    return _as_indices(x.argmin(axis), x, axis)


@function("TopK", "x")
def topk(x: Array, k: int, axis: int = -1, largest: bool = True) -> tuple[Array, Array]:
    """The k largest elements along ``axis``, the largest first, and their int32 indices.

    ``largest=False`` gives the smallest, the smallest first. Equal elements keep their order, and NaN counts as
    largest.

    >>> values, indices = F.topk(np.array([2.0, 9.0, 4.0]), 2)
    >>> values, indices.array.tolist()
    (variable([9., 4.]), [1, 2])
    """
    axis = one_axis(x, axis)
    size = x.shape[axis]
    if not 0 <= integer("k", k) <= size:
        fail(f"k is {k}, but axis {axis} of x's shape {x.shape} has {size} elements")
    indices = _as_indices(argtopk(x.swapaxes(axis, -1), k, bool(largest)).swapaxes(axis, -1), x, axis)
    return cx.take_along_axis(x, indices, axis), indices


@function("LogSumExp", "x")
def logsumexp(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """``log(sum(exp(x)))``, without overflow, over ``axis``: one axis, a tuple of them, or by default all.

    With ``keepdims`` those axes remain, with size 1.
    """
    return cx.logsumexp(x, _searched_axes(x, axis), keepdims)


@function("BatchL2NormSquared", "x")
def batch_l2_norm_squared(x: Array) -> Array:
    """The sum of squares over every axis but the first."""
    require_float(x=x)
    require_min_ndim(2, x=x)
    return narrow(cx.square(widen(x)).sum(tuple(range(1, x.ndim))), x)


@function("Cumsum", "x")
def cumsum(x: Array, axis: int | None = None) -> Array:
    """Running sums along ``axis``, or by default along the flattened array."""
    return cx.cumsum(x, _optional_axis(x, axis))


@function("Cumprod", "x")
def cumprod(x: Array, axis: int | None = None) -> Array:
    """Running products along ``axis``, or by default along the flattened array."""
    return cx.cumprod(x, _optional_axis(x, axis))
