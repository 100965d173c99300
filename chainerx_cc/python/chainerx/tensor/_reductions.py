"""Sums, extremes and moments along axes."""

import math
from collections.abc import Callable
from typing import Any

import numpy

import chainerx as cx
from chainerx.tensor._apply import apply
from chainerx.tensor._graph import Trace
from chainerx.tensor._ufuncs import stopped_at
from chainerx.tensor.tensor_base import Tensor, asarray

__all__ = [
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "cumprod",
    "cumsum",
    "max",
    "mean",
    "min",
    "prod",
    "std",
    "sum",
    "var",
]


def _axes(x: cx.ndarray, axis: Any) -> tuple[int, ...]:
    if axis is None or (x.ndim == 0 and axis in (0, -1)):  # NumPy lets a scalar have one axis here
        return tuple(range(x.ndim))
    axes = axis if isinstance(axis, tuple) else (axis,)
    return tuple(sorted(range(x.ndim)[a] for a in axes))


def _in_float32(compute: Callable[..., Any], a: Any, **options: Any) -> Any:
    """NumPy would accumulate bfloat16 in bfloat16, where 256 + 1 is 256."""
    if getattr(a, "dtype", None) != cx.bfloat16:
        return compute(a, **options)
    return compute(a.astype(numpy.float32), **options).astype(a.dtype)


def _reduce(compute: Any, trace: Trace, x: Any, axis: Any, keepdims: bool, constant: Any, **options: Any) -> Tensor:
    return apply(
        compute.__name__,
        lambda a: _in_float32(compute, a, axis=axis, keepdims=keepdims, **options),
        lambda a: trace(a, _axes(a, axis), bool(keepdims), *options.values()),
        (x,),
        constant,
        any_order=axis is None,
        exact=axis == (),
    )


def sum(x: Any, axis: Any = None, keepdims: bool = False, *, constant: bool | None = None) -> Tensor:
    """The sum over an axis, a tuple of axes, or all."""
    return _reduce(numpy.sum, cx.sum, x, axis, keepdims, constant)


def mean(x: Any, axis: Any = None, keepdims: bool = False, *, constant: bool | None = None) -> Tensor:
    """The mean over an axis, a tuple of axes, or all."""
    return _reduce(numpy.mean, cx.mean, x, axis, keepdims, constant)


def prod(a: Any, axis: Any = None, keepdims: bool = False, *, constant: bool | None = None) -> Tensor:
    """The product over an axis, a tuple of axes, or all."""
    return _reduce(numpy.prod, cx.prod, a, axis, keepdims, constant)


def _variance(x: cx.ndarray, axes: tuple[int, ...], keepdims: bool, ddof: float) -> cx.ndarray:
    count, y = math.prod(x.shape[a] for a in axes), cx.var(x, axes, keepdims)
    return y * (count / (count - ddof) if count > ddof else math.inf) if ddof else y


def _deviation(x: cx.ndarray, axes: tuple[int, ...], keepdims: bool, ddof: float) -> cx.ndarray:
    variance = _variance(x, axes, keepdims, ddof)
    return cx.sqrt(stopped_at(variance == 0, variance))


def var(x: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False, *, constant: bool | None = None) -> Tensor:
    """The variance: squared deviations summed and divided by their number less ``ddof``."""
    return _reduce(numpy.var, _variance, x, axis, keepdims, constant, ddof=ddof)


def std(x: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False, *, constant: bool | None = None) -> Tensor:
    """The square root of ``var``. Where that is 0, so is the gradient."""
    return _reduce(numpy.std, _deviation, x, axis, keepdims, constant, ddof=ddof)


def _first(find: Callable[[cx.ndarray, int], cx.ndarray]) -> Trace:
    """Picks the element that ``find`` names, so that it alone gets the gradient."""

    def trace(x: cx.ndarray, axes: tuple[int, ...], keepdims: bool) -> cx.ndarray:
        others = [a for a in range(x.ndim) if a not in axes]
        shape = [x.shape[a] for a in others]
        rows = x.transpose([*others, *axes]).reshape(math.prod(shape), math.prod(x.shape[a] for a in axes))
        picked = cx.take_along_axis(rows, find(rows, 1)[:, None], 1)
        return picked.reshape([1 if a in axes else size for a, size in enumerate(x.shape)] if keepdims else shape)

    return trace


def max(x: Any, axis: Any = None, keepdims: bool = False, *, constant: bool | None = None) -> Tensor:
    """The largest element. Of several, the first gets the gradient."""
    return _reduce(numpy.max, _first(cx.argmax), x, axis, keepdims, constant)


def min(x: Any, axis: Any = None, keepdims: bool = False, *, constant: bool | None = None) -> Tensor:
    """The smallest element. Of several, the first gets the gradient."""
    return _reduce(numpy.min, _first(cx.argmin), x, axis, keepdims, constant)


amax, amin = max, min


def _accumulate(compute: Any, trace: Trace, a: Any, axis: int | None, constant: bool | None) -> Tensor:
    return apply(
        compute.__name__,
        lambda x: _in_float32(compute, x, axis=axis),
        lambda x: trace(x if x.ndim else x[None], axis),
        [a],
        constant,
    )


def cumsum(a: Any, axis: int | None = None, *, constant: bool | None = None) -> Tensor:
    """Running sums along the axis, or along the flattened tensor."""
    return _accumulate(numpy.cumsum, cx.cumsum, a, axis, constant)


def cumprod(a: Any, axis: int | None = None, *, constant: bool | None = None) -> Tensor:
    """Running products along the axis, or along the flattened tensor."""
    return _accumulate(numpy.cumprod, cx.cumprod, a, axis, constant)


def argmax(a: Any, axis: int | None = None, out: Any = None, **options: Any) -> Any:
    """The indices of the largest elements, as a NumPy array."""
    return numpy.argmax(asarray(a), axis, out, **options)


def argmin(a: Any, axis: int | None = None, out: Any = None, **options: Any) -> Any:
    """The indices of the smallest elements, as a NumPy array."""
    return numpy.argmin(asarray(a), axis, out, **options)


def any(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    """Whether any element is not zero, as a NumPy array."""
    return numpy.any(asarray(a), axis, out, keepdims)
