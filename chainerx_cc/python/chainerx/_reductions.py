"""Reductions, running products and sorting that are built from the core's operations."""

import math
from collections.abc import Callable

import numpy

from chainerx import _core
from chainerx._arguments import Ints, along, as_axes, as_axis, require_arrays
from chainerx._core import ndarray
from chainerx._dtypes import is_float, widen
from chainerx._host import on_host
from chainerx._indexing import take_along_axis
from chainerx._tracing import operation


def count_nonzero(a: ndarray, axis: Ints | None = None) -> ndarray:
    """How many elements are not zero."""
    require_arrays("count_nonzero", a)
    return a.astype("bool", copy=False).sum(axis)


def _without_nan(a: ndarray, value: float) -> ndarray:
    missing = _core.isnan(a)
    return _core.where(missing, value, a) if is_float(a.dtype) else a


def nansum(a: ndarray, axis: Ints | None = None, keepdims: bool = False) -> ndarray:
    """The sum of the elements that are not NaN."""
    return _without_nan(a, 0.0).sum(axis, keepdims)


def _nan_search(search: Callable[..., ndarray], a: ndarray, axis: int | None, worst: float) -> ndarray:
    found = search(_without_nan(a, worst), axis)
    if _core.isnan(a).all(axis).any():
        raise ValueError(f"nan{search.__name__}: a slice holds nothing but NaN")
    return found


def nanargmax(a: ndarray, axis: int | None = None) -> ndarray:
    """``argmax`` that passes over NaN."""
    return _nan_search(_core.argmax, a, axis, -math.inf)


def nanargmin(a: ndarray, axis: int | None = None) -> ndarray:
    """``argmin`` that passes over NaN."""
    return _nan_search(_core.argmin, a, axis, math.inf)


# Products use multiplication alone: dividing by an element, as the textbook gradient does, fails at zero.


def _factors(a: ndarray) -> tuple[ndarray, numpy.dtype]:
    """A copy to multiply in, and the dtype of the result."""
    dtype = a.dtype if is_float(a.dtype) else numpy.dtype("int64")
    return widen(a.astype(dtype)), dtype


def prod(a: ndarray, axis: Ints | None = None, keepdims: bool = False) -> ndarray:
    """The product over axes; int64 for integers. Its derivatives are right where elements are zero."""
    require_arrays("prod", a)
    axes = as_axes(axis, a.ndim)
    kept = [i for i in range(a.ndim) if i not in axes]
    shape = [1 if i in axes else a.shape[i] for i in (range(a.ndim) if keepdims else kept)]
    x, dtype = _factors(a.transpose([*sorted(axes), *kept]))
    x = x.reshape(math.prod(a.shape[i] for i in axes), math.prod(shape))
    if len(x) == 0:
        x = x.sum(0, keepdims=True) + 1
    while len(x) > 1:
        pairs = x[:-1:2] * x[1::2]
        x = _core.concatenate([pairs, x[-1:]]) if len(x) % 2 else pairs
    return x.reshape(shape).astype(dtype, copy=False)


def cumprod(a: ndarray, axis: int | None = None) -> ndarray:
    """The running product along an axis, or of the flattened array. Its derivatives are right at zeros."""
    require_arrays("cumprod", a)
    x, dtype = _factors(a.reshape(a.size) if axis is None or a.ndim == 0 else a)
    axis = as_axis(axis or 0, x.ndim)
    # After each round an element is the product of the 2 * span that end at it.
    span = 1
    while span < x.shape[axis]:
        done, rest = _core.split_at(x, [span], axis)
        x = _core.concatenate([done, rest * x[along(axis, slice(-span))]], axis)
        span *= 2
    return x.astype(dtype, copy=False)


@operation("argsort", primitive=True)
def argsort(a: ndarray, axis: int | None = -1) -> ndarray:
    """The indices that sort an axis, or the flattened array. Ties keep their order, and NaN comes last."""
    require_arrays("argsort", a)
    axis = None if axis is None else as_axis(axis, max(a.ndim, 1))
    return on_host(lambda host: host.argsort(axis, kind="stable"), a)


@operation("argtopk", primitive=True)
def argtopk(a: ndarray, k: int, largest: bool) -> ndarray:
    """The indices of the k most extreme items along the last axis, in order. As in ``argsort``, NaN is the largest."""
    return on_host(lambda host: _core.host_argtopk(host, k, largest), a)


def sort(a: ndarray, axis: int | None = -1) -> ndarray:
    """A copy sorted as by ``argsort``. Differentiable."""
    return take_along_axis(a, argsort(a, axis), axis)
