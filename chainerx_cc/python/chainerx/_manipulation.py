"""Routines that rearrange, split, join and repeat arrays. All are differentiable."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy

from chainerx import _core
from chainerx._arguments import Ints, as_axes, as_axis, as_ints, require_arrays, require_ndim, require_sane_count
from chainerx._core import DimensionError, ndarray


def reshape(a: ndarray, newshape: Ints, *lengths: int) -> ndarray:
    """The same elements in another shape, given whole or length by length. It is a view where the strides allow."""
    return _core.reshape(a, (newshape, *lengths) if lengths else newshape)  # type: ignore[arg-type]


def ravel(a: ndarray) -> ndarray:
    """The elements as a contiguous vector, copied only if they must be."""
    require_arrays("ravel", a)
    return (a if a.is_contiguous else a.copy()).reshape(a.size)


def moveaxis(a: ndarray, source: Ints | None = None, destination: Ints | None = None) -> ndarray:
    """A view with the source axes at the destinations and the others in their old order."""
    require_arrays("moveaxis", a)
    sources, destinations = as_axes(source, a.ndim), as_axes(destination, a.ndim)
    if len(sources) != len(destinations):
        raise DimensionError(f"moveaxis: source {source} and destination {destination} differ in length")
    moved = dict(zip(destinations, sources))
    others = (axis for axis in range(a.ndim) if axis not in sources)
    return _core.transpose(a, [moved[axis] if axis in moved else next(others) for axis in range(a.ndim)])


def rollaxis(a: ndarray, axis: int, start: int = 0) -> ndarray:
    """A view with ``axis`` moved to just before the axis that is now ``start``."""
    require_arrays("rollaxis", a)
    axis = as_axis(axis, a.ndim)
    start = start if start == a.ndim else as_axis(start, a.ndim)
    return moveaxis(a, axis, start - (axis < start))


def flip(m: ndarray, axes: Ints | None = None) -> ndarray:
    """A view reversed along the axes, by default all."""
    require_arrays("flip", m)
    flipped = as_axes(axes, m.ndim)
    return m[tuple(slice(None, None, -1 if axis in flipped else 1) for axis in range(m.ndim))]


def fliplr(m: ndarray) -> ndarray:
    """A view reversed along axis 1."""
    return flip(m, 1)


def flipud(m: ndarray) -> ndarray:
    """A view reversed along axis 0."""
    return flip(m, 0)


def atleast_1d(a: ndarray) -> ndarray:
    """A view of shape (1,) if a has no dimensions, otherwise a."""
    require_arrays("atleast_1d", a)
    return a if a.ndim else a.reshape(1)


def atleast_2d(a: ndarray) -> ndarray:
    """A view with leading axes added until there are two."""
    require_arrays("atleast_2d", a)
    return a if a.ndim >= 2 else a[None] if a.ndim else a.reshape(1, 1)


def atleast_3d(a: ndarray) -> ndarray:
    """A view with at least three axes: (N,) becomes (1, N, 1), and (M, N) becomes (M, N, 1)."""
    require_arrays("atleast_3d", a)
    return a if a.ndim >= 3 else atleast_2d(a)[..., None] if a.ndim else a.reshape(1, 1, 1)


def broadcast_arrays(*args: ndarray) -> list[ndarray]:
    """Views of the arrays in their common shape."""
    require_arrays("broadcast_arrays", *args)
    shapes = [a.shape for a in args]
    try:
        shape = numpy.broadcast_shapes(*shapes)
    except ValueError:
        raise DimensionError(f"shapes {', '.join(map(str, shapes))} cannot be broadcast together") from None
    return [a if a.shape == shape else _core.broadcast_to(a, shape) for a in args]


def meshgrid(*xi: ndarray, indexing: str = "xy") -> list[ndarray]:
    """Coordinate grids from vectors. Vector i runs along axis i, except that ``"xy"`` swaps the first two."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing must be 'xy' or 'ij', got {indexing!r}")
    require_arrays("meshgrid", *xi)
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    lines = [x.reshape([x.size if i == axis else 1 for i in range(len(xi))]) for x, axis in zip(xi, axes)]
    return [grid.copy() for grid in broadcast_arrays(*lines)]


def split(ary: ndarray, indices_or_sections: Any, axis: int = 0) -> list[ndarray]:
    """Views of a number of equal parts of an axis, or of the parts between the given indices."""
    require_arrays("split", ary)
    axis = as_axis(axis, ary.ndim)
    where = indices_or_sections.tolist() if hasattr(indices_or_sections, "tolist") else indices_or_sections
    if isinstance(where, Sequence):
        return _core.split_at(ary, [operator.index(i) for i in where], axis)
    count = int(where) if isinstance(where, float) and where.is_integer() else operator.index(where)
    length = ary.shape[axis]
    if count <= 0 or length % count:
        raise DimensionError(f"split: axis {axis} of shape {ary.shape} cannot be split into {count} equal parts")
    require_sane_count("split", "parts", count)
    return _core.split_at(ary, [length // count * i for i in range(1, count)], axis)


def hsplit(ary: ndarray, indices_or_sections: Any) -> list[ndarray]:
    """``split`` along axis 1, or along a vector's only axis."""
    require_ndim("hsplit", ary, 1)
    return split(ary, indices_or_sections, min(1, ary.ndim - 1))


def vsplit(ary: ndarray, indices_or_sections: Any) -> list[ndarray]:
    """``split`` along axis 0 of an array of at least two dimensions."""
    require_ndim("vsplit", ary, 2)
    return split(ary, indices_or_sections, 0)


def dsplit(ary: ndarray, indices_or_sections: Any) -> list[ndarray]:
    """``split`` along axis 2."""
    require_ndim("dsplit", ary, 3)
    return split(ary, indices_or_sections, 2)


def hstack(arrays: Sequence[ndarray]) -> ndarray:
    """Joins along axis 1, or vectors end to end."""
    parts = [atleast_1d(a) for a in arrays]
    return _core.concatenate(parts, 1 if parts and parts[0].ndim > 1 else 0)


def vstack(arrays: Sequence[ndarray]) -> ndarray:
    """Joins along axis 0, taking vectors as rows."""
    return _core.concatenate([atleast_2d(a) for a in arrays], 0)


def dstack(arrays: Sequence[ndarray]) -> ndarray:
    """Joins along axis 2, after ``atleast_3d``."""
    return _core.concatenate([atleast_3d(a) for a in arrays], 2)


def repeat(a: ndarray, repeats: Ints, axis: int | None = None) -> ndarray:
    """Repeats each slice along an axis, all equally or each by its own count. With no axis, a is flattened."""
    require_arrays("repeat", a)
    if axis is None or a.ndim == 0:
        a = a.reshape(a.size)
    axis = as_axis(axis or 0, a.ndim)
    counts = as_ints(repeats)
    before, length, after = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    if len(counts) not in (1, length) or min(counts, default=0) < 0:
        raise DimensionError(f"repeat: needs one count or {length}, none negative; got {repeats}")
    if len(counts) != 1:
        return _core.take(a, _core.from_numpy(numpy.arange(length).repeat(counts), a.device), axis)
    spread = _core.broadcast_to(_core.expand_dims(a, axis + 1), (*before, length, counts[0], *after))
    return spread.copy().reshape(*before, length * counts[0], *after)


def tile(a: ndarray, reps: Ints) -> ndarray:
    """Lays copies of a side by side, ``reps[i]`` of them along axis i. The shorter of the two gains leading ones."""
    require_arrays("tile", a)
    counts = as_ints(reps)
    if min(counts, default=0) < 0:
        raise DimensionError(f"tile: counts must not be negative, got {reps}")
    counts = (1,) * (a.ndim - len(counts)) + counts
    shape = (1,) * (len(counts) - a.ndim) + a.shape
    # Each repeated axis is split in two, and the outer half is broadcast.
    source = [n for count, length in zip(counts, shape) for n in ((length,) if count == 1 else (1, length))]
    spread = [n for count, length in zip(counts, shape) for n in ((length,) if count == 1 else (count, length))]
    return _core.broadcast_to(a.reshape(source), spread).copy().reshape(tuple(map(operator.mul, counts, shape)))
