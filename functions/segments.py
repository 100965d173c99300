"""Functions of rows that are grouped by integer labels, as the edges of a graph are by the node that they reach."""

import chainerx as cx
from chainer.builtin import function
from chainer.configuration import get_dtype
from chainer.functions._axes import integer
from chainer.functions._checks import require_int
from chainer.types import DTypeSpec
from chainerx import _core
from chainerx import ndarray as Array

__all__ = ["one_hot", "segment_max", "segment_mean", "segment_softmax", "segment_sum"]


def _count(name: str, count: int | None, labels: Array) -> int:
    if count is None:
        return max(int(labels.max()) + 1, 0) if labels.size else 0
    if integer(name, count) < 0:
        raise ValueError(f"{name} cannot be negative, but is {count}")
    return int(count)


def _segments(segment_ids: Array, num_segments: int | None) -> int:
    require_int(segment_ids=segment_ids)
    return _count("num_segments", num_segments, segment_ids)


@function("SegmentSum", "x", "segment_ids")
def segment_sum(x: Array, segment_ids: Array, num_segments: int | None = None) -> Array:
    """The sum of the rows in each segment, of shape (num_segments, ...). An empty segment gives 0.

    Args:
        x: Floats of shape (N, ...).
        segment_ids: Integers of shape (N,), in any order: the segment of each row. One that is negative or not below
            ``num_segments`` raises IndexError.
        num_segments: By default the largest id plus one. That is read on the host, so give it under ``static_graph``,
            ``vmap`` and export.

    >>> F.segment_sum(np.array([1.0, 2.0, 4.0]), np.array([2, 0, 2]), 3).array
    array([2., 0., 5.])
    """
    return _core.segment_sum(x, segment_ids, _segments(segment_ids, num_segments))


@function("SegmentMean", "x", "segment_ids")
def segment_mean(x: Array, segment_ids: Array, num_segments: int | None = None) -> Array:
    """The mean of the rows in each segment, of shape (num_segments, ...). An empty segment gives 0.

    x is (N, ...), and ``segment_ids`` and ``num_segments`` are as in ``segment_sum``.

    >>> F.segment_mean(np.array([1.0, 2.0, 4.0]), np.array([2, 0, 2]), 3)
    variable([2. , 0. , 2.5])
    """
    return _core.segment_mean(x, segment_ids, _segments(segment_ids, num_segments))


@function("SegmentMax", "x", "segment_ids")
def segment_max(
    x: Array, segment_ids: Array, num_segments: int | None = None, *, fill_value: float | None = None
) -> Array:
    """The largest element in each column of each segment. Elements that tie share the gradient equally.

    x is (N, ...), and ``segment_ids`` and ``num_segments`` are as in ``segment_sum``. An empty segment gives
    ``fill_value``, by default minus infinity.

    >>> F.segment_max(np.array([1.0, 2.0, 4.0]), np.array([2, 0, 2]), 3, fill_value=0)
    variable([2., 0., 4.])
    """
    count = _segments(segment_ids, num_segments)
    y = _core.segment_max(x, segment_ids, count)
    if fill_value is None:
        return y
    sizes = _core.segment_sum(cx.ones((len(x),) + (1,) * (x.ndim - 1), "float32", x.device), segment_ids, count)
    return cx.where(sizes == 0, fill_value, y)


@function("SegmentSoftmax", "x", "segment_ids")
def segment_softmax(x: Array, segment_ids: Array, num_segments: int | None = None) -> Array:
    """``exp(x)``, scaled so that the rows of each segment sum to one in every column, without overflow.

    x is (N, ...), and ``segment_ids`` and ``num_segments`` are as in ``segment_sum``. The result has the shape of x.

    >>> F.segment_softmax(np.log([1.0, 2.0, 4.0]), np.array([1, 0, 1]), 2)
    variable([0.2, 1. , 0.8])
    """
    return _core.segment_softmax(x, segment_ids, _segments(segment_ids, num_segments))


@function("OneHot", "t", tags="positions")
def one_hot(t: Array, num_classes: int | None = None, dtype: DTypeSpec | None = None) -> Array:
    """For each label, a vector along a new last axis with 1 at the label and 0 elsewhere.

    Args:
        t: Integers of any shape. -1, the label that losses ignore, gives all zeros; any other that is out of range
            raises IndexError.
        num_classes: The length of the vectors. By default the largest label plus one, which is read on the host.
        dtype: That of the result; by default ``chainer.config.dtype``.

    >>> F.one_hot(np.array([2, -1]), 3)
    variable([[0., 0., 1.],
              [0., 0., 0.]])
    """
    require_int(t=t)
    count = _count("num_classes", num_classes, t)
    labels, places = t.astype("int64", copy=False), cx.arange(-1, count, dtype="int64", device=t.device)
    try:
        # Taking checks the range without leaving the device.
        labels = cx.take(places, cx.where(labels < -1, count, cx.minimum(labels, count)) + 1, 0)
    except IndexError:
        raise IndexError(f"one_hot: labels must be from -1 to {count - 1}, but t holds others") from None
    return (labels[..., None] == places[1:]).astype(get_dtype(dtype))
