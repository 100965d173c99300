"""Selecting elements by index or by condition."""

from collections.abc import Sequence
from typing import Any

import numpy

import chainerx as cx
from chainer.builtin import constant, function
from chainer.configuration import config, get_dtype
from chainer.functions._axes import INTEGERS, distinct_axes, one_axis
from chainer.functions._checks import fail, require_int, require_ndim, require_same_dtype
from chainer.types import VariableLike
from chainer.variable import Variable, as_variable
from chainerx import _core
from chainerx import ndarray as Array
from chainerx._dtypes import DTYPES, is_float
from chainerx._indexing import selected_shape
from chainerx._tracing import operation

__all__ = ["as_strided", "diagonal", "get_item", "permutate", "scatter_add", "select_item", "take_along_axis", "where"]


def _key(slices: Any) -> Any:
    """Reads a list as NumPy did before 1.15: as one index if it holds only integers, otherwise as a tuple."""
    if isinstance(slices, list) and not all(isinstance(item, (*INTEGERS, numpy.bool_)) for item in slices):
        slices = tuple(slices)
    if config.debug and isinstance(slices, tuple) and sum(item is ... for item in slices) > 1:
        raise ValueError("an index may have only one Ellipsis")
    return tuple(map(_unwrapped, slices)) if type(slices) is tuple else _unwrapped(slices)


def _unwrapped(index: Any) -> Any:
    """A Variable's array, which then need not pass through the host."""
    return index.array if isinstance(index, Variable) else index


@function("GetItem", "x", tags="moves linear")
def get_item(x: Array, slices: Any) -> Array:
    """``x[slices]``, with any NumPy index. An element selected twice gets both gradients."""
    return x[_key(slices)]


@function("ScatterAdd", "a", "b")
def scatter_add(a: Array, slices: Any, b: Array) -> Array:
    """A copy of a with b, which has the shape of ``a[slices]``, added there. Repeated indices accumulate."""
    key = _key(slices)
    if isinstance(key, tuple) and sum(item is not None and item is not ... for item in key) > a.ndim:
        fail(f"the index {slices} has too many axes for a of shape {a.shape}")
    selected = selected_shape(a, key)
    if selected != b.shape:
        raise ValueError(f"b has shape {b.shape}, but the index selects {selected}; use broadcast_to")
    return cx.add_at_index(a, key, b.astype(a.dtype, copy=False))


@function("SelectItem", "x", "t", tags="moves")
def select_item(x: Array, t: Array) -> Array:
    """One element of each row: ``x[i, t[i]]``.

    x has the shape (N, classes), and t and the result (N,).

    >>> x = np.array([[1.0, 2.0], [3.0, 6.0]])
    >>> F.select_item(x, np.array([1, 0]))
    variable([2., 3.])
    """
    require_int(t=t)
    require_ndim(2, x=x)
    if t.shape != x.shape[:1]:
        fail(f"t must have one index for each row, but has shape {t.shape} while x has {x.shape}")
    if config.debug and ((t < 0) | (t >= x.shape[1])).any():
        raise ValueError(f"each index in t must be in the range [0, {x.shape[1]})")
    return cx.take_along_axis(x, t[:, None], 1).reshape(t.shape)


@function("TakeAlongAxis", "x", "indices")
def take_along_axis(x: Array, indices: Array, axis: int | None = -1) -> Array:
    """Picks from each line of x along ``axis`` the elements that the matching line of ``indices`` names.

    ``indices`` has as many axes as x. With ``axis=None`` it is a vector, and x is flattened.

    >>> x = np.array([[1.0, 2.0], [3.0, 6.0]])
    >>> F.take_along_axis(x, np.array([[1, 1], [1, 0]]))
    variable([[2., 2.],
              [6., 3.]])
    """
    require_int(indices=indices)
    return cx.take_along_axis(x, indices, axis)


@function("Permutate", "x", tags="moves")
def permutate(x: Array, indices: Any, axis: int = 0, inv: bool = False) -> Array:
    """Reorders ``axis`` so that ``y[i]`` is ``x[indices[i]]``, or with ``inv`` that ``y[indices[i]]`` is ``x[i]``."""
    axis, order = one_axis(x, axis), constant(indices, x)
    if order.ndim != 1 or order.dtype.kind != "i":
        raise ValueError(f"indices must be a vector of signed integers, not {order.dtype} of shape {order.shape}")
    if (inv or config.debug) and sorted(order.tolist()) != list(range(x.shape[axis])):
        raise ValueError(f"indices must hold each number in [0, {x.shape[axis]}) once")
    return _core.take(x, cx.argsort(order, 0) if inv else order, axis)


@function("Diagonal", "x", tags="moves linear")
def diagonal(x: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """The elements whose index along ``axis2`` is that along ``axis1`` plus ``offset``.

    The result lacks those two axes, and has the diagonal as its last.
    """
    return cx.diagonal(x, offset, *distinct_axes(x, (axis1, axis2), "(axis1, axis2)"))


@function("Where", "condition", "x", "y", tags="joins selects")
def where(condition: Array, x: Array | float, y: Array | float) -> Array:
    """x where the boolean condition holds, and y elsewhere. All three broadcast; x and y may be scalars.

    >>> F.where(np.array([True, False]), np.array([1.0, 2.0]), 0.0)
    variable([1., 0.])
    """
    if condition.dtype.kind != "b":
        fail(f"condition must hold booleans, but has dtype {condition.dtype}")
    if isinstance(x, Array) and isinstance(y, Array):
        require_same_dtype(x=x, y=y)
    elif not isinstance(x, Array) and not isinstance(y, Array):
        x = cx.full((), x, get_dtype(), device=condition.device)
    return cx.where(condition, x, y)


def _positions(shape: Sequence[int], strides: Sequence[int], offset: int) -> numpy.ndarray:
    """Where each element of a strided array lies in its buffer."""
    positions = numpy.array(offset, numpy.int64)
    for size, stride in zip(shape, strides):
        positions = positions[..., None] + stride * numpy.arange(size)
    return positions


@function("AsStrided", "x", tags="moves")
@operation("as_strided", "view", "linear", primitive=True)
def _as_strided(x: Array, owner: Any, shape: Sequence[int], strides: Sequence[int], offset: int | None) -> Array:
    if len(shape) != len(strides):
        raise ValueError(f"shape {shape} and strides {strides} must have the same length")
    whole, unit = constant(x if owner is None else owner, x), x.itemsize
    start, length = (x.data_ptr + x.offset - whole.data_ptr) // unit, whole.data_size // unit
    source = _positions(x.shape, [stride // unit for stride in x.strides], start)
    offset = start if offset is None else offset
    target = _positions(shape, strides, offset)
    if target.size and not 0 <= target.min() <= target.max() < length:
        raise ValueError(f"the view reaches from element {target.min()} to {target.max()} of a buffer of {length}")

    def gradient(gys: list[Any], saved: _core.Saved) -> list[Array]:
        gy = gys[0]
        totals = _core.add_at(cx.zeros(length, gy.dtype, device=gy.device), constant(target, gy), 0, gy)
        # Elements of x that lie at one place share its gradient.
        sharers = numpy.asarray(numpy.bincount(source.ravel())[source], gy.dtype)
        return [_core.take(totals, constant(source, gy), 0) / constant(sharers, gy)]

    y = _core.strided_view(whole, shape, [stride * unit for stride in strides], offset * unit)
    return _core.define("as_strided", [x], [y], gradient, (), ())[0] if is_float(x.dtype) else y


def as_strided(
    x: VariableLike, shape: Sequence[int], strides: Sequence[int], storage_offset: int | None = None
) -> Variable:
    """A view of the given shape into the buffer that holds x. One that leaves the buffer raises ValueError.

    ``strides`` and ``storage_offset`` count elements, not bytes. By default the view starts where x does.
    """
    array, owner = as_variable(x).array, None
    base = getattr(array, "base", None)
    while base is not None:
        if type(base) is type(array) and base.dtype == array.dtype and array.dtype in DTYPES:
            owner = base
        base = getattr(base, "base", None)
    return _as_strided(x, owner, shape, strides, storage_offset)
