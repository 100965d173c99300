"""Sorting and rotating the elements along an axis."""

import chainerx as cx
from chainer.builtin import function
from chainer.functions._axes import integers, one_axis
from chainer.functions.reductions import _as_indices
from chainerx import _core
from chainerx import ndarray as Array

__all__ = ["argsort", "roll", "sort"]

Ints = int | tuple[int, ...] | list[int]


def _along(x: Array, axis: int | None) -> tuple[Array, int]:
    return (x.reshape(x.size), 0) if axis is None else (x, one_axis(x, axis))


def _order(x: Array, axis: int, descending: bool) -> Array:
    if not descending:
        return cx.argsort(x, axis)
    # Reversed twice, so that equal elements keep their order.
    return x.shape[axis] - 1 - cx.flip(cx.argsort(cx.flip(x, axis), axis), axis)


@function("Sort", "x")
def sort(x: Array, axis: int | None = -1, descending: bool = False) -> Array:
    """x sorted along ``axis``, or flattened and sorted if that is None. Each gradient goes back to its element.

    The smallest comes first, unless ``descending``. Equal elements keep their order, and NaN counts as largest.

    >>> F.sort(np.array([2.0, 9.0, 4.0]), descending=True)
    variable([9., 4., 2.])
    """
    x, axis = _along(x, axis)
    return cx.take_along_axis(x, _order(x, axis, descending), axis)


@function("ArgSort", "x", tags="positions")
def argsort(x: Array, axis: int | None = -1, descending: bool = False) -> Array:
    """The int32 indices at which ``sort``, with the same ``axis`` and ``descending``, finds its elements.

    >>> F.argsort(np.array([2.0, 9.0, 4.0])).array.tolist()
    [0, 2, 1]
    """
    x, axis = _along(x, axis)
    return _as_indices(_order(x, axis, descending), x, axis)


def _rolled(x: Array, shift: int, axis: int) -> Array:
    size = x.shape[axis]
    return cx.concatenate(_core.split_at(x, [-shift % (size or 1)], axis)[::-1], axis)


@function("Roll", "x", tags="moves linear")
def roll(x: Array, shift: Ints, axis: Ints | None = None) -> Array:
    """Moves the elements ``shift`` places up the axis; those that pass the end come in at the start.

    ``shift`` and ``axis`` may be tuples of one length, or one may be an int that serves for each item of the other.
    With no axis, the flattened array is rolled and gets its shape back.

    >>> F.roll(np.arange(4.0), 1)
    variable([3., 0., 1., 2.])
    """
    shifts = integers("shift", tuple(shift) if isinstance(shift, list) else shift)
    if axis is None:
        return _rolled(x.reshape(x.size), sum(shifts), 0).reshape(x.shape)
    axes = integers("axis", tuple(axis) if isinstance(axis, list) else axis)
    count = max(len(shifts), len(axes))
    if not {len(shifts), len(axes)} <= {1, count} or count == 0:
        raise ValueError(f"shift and axis must have one length, but are {shift} and {axis}")
    for each_shift, each_axis in zip(shifts * (count // len(shifts)), axes * (count // len(axes))):
        x = _rolled(x, each_shift, one_axis(x, each_axis))
    return x
