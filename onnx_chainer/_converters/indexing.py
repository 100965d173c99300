"""Reading and writing at indices."""

from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import TypeAlias

import numpy
from numpy.typing import ArrayLike

from onnx_chainer import _sequences
from onnx_chainer._converters.table import Call, converts
from onnx_chainer._graph import (
    Shape,
    Tensor,
    arange,
    cast,
    each,
    expand,
    full,
    gather,
    ints,
    moveaxis,
    op,
    pad,
    require_opset,
    reshape,
    sliced,
    widened,
)

Key: TypeAlias = Sequence[int | slice | EllipsisType | None]


def _spelled_out(key: Key, ndim: int) -> list[int | slice | None]:
    """With an item for every axis."""
    rest = [slice(None)] * (ndim - sum(item is not None and item is not ... for item in key))
    items: list[int | slice | None] = []
    for item in key if ... in key else [*key, ...]:
        items += rest if isinstance(item, EllipsisType) else [item]
    return items


def getitem(a: Tensor, key: Key) -> Tensor:
    items = _spelled_out(key, a.ndim)
    along = [item for item in items if item is not None]
    if any(isinstance(item, slice) and item != slice(None) for item in along):
        a = sliced(a, [item if isinstance(item, slice) else slice(None) for item in along])
    for axis, item in reversed(list(enumerate(along))):
        if isinstance(item, int):
            a = _sequences.row(a, axis, item)
    sizes = iter(a.shape)
    shape = [1 if item is None else next(sizes) for item in items if not isinstance(item, int)]
    return reshape(a, shape) if None in items else a


@converts("get_item")
def _getitem(call: Call, a: Tensor, key: Key) -> Tensor:
    y = getitem(a, key)
    return y if y is a else _sequences.lift(y, a, f"item {key}", lambda rows: getitem(rows, (slice(None), *key)))


def replace(a: Tensor, key: Key, b: Tensor) -> Tensor:
    places = getitem(reshape(arange(a.size), a.shape), key)
    if places.size == 0:
        return a
    updates = reshape(expand(cast(b, a.dtype), places.shape), (places.size,))
    return reshape(op("ScatterElements", reshape(a, (a.size,)), reshape(places, (places.size,)), updates), a.shape)


@converts("replace")
def _replace(call: Call, a: Tensor, key: Key, b: Tensor) -> Tensor:
    return replace(a, key, b)


@converts("embed")
def _embed(call: Call, b: Tensor, shape: Shape, key: Key) -> Tensor:
    items = _spelled_out(key, len(shape))
    slices = [item for item in items if isinstance(item, slice) and item.step in (None, 1)]
    if len(slices) < len(items) or b.size == 0 or not shape:
        return replace(full(shape, 0, b.dtype), key, b)
    spans = [range(size)[item] for size, item in zip(shape, slices)]
    b = expand(b, [len(span) for span in spans])
    return pad(b, [span.start for span in spans], [size - span.stop for size, span in zip(shape, spans)])


_REPEATING: dict[str, Callable[[Tensor, int], Tensor]] = {
    "edge": lambda i, n: each("Min", each("Max", i, 0), n - 1),
    "wrap": lambda i, n: each("Mod", i, n),
    "reflect": lambda i, n: _mirrored(i, each("Max", ints(2 * n - 2), 1), 2 * n - 2),
    "symmetric": lambda i, n: _mirrored(i, ints(2 * n), 2 * n - 1),
}


def _mirrored(positions: Tensor, period: Tensor, last: int) -> Tensor:
    positions = each("Mod", positions, period)
    return each("Min", positions, last - positions)


@converts("F.pad", when=lambda given: given["mode"] in _REPEATING and not given["keywords"])
def _pad(call: Call, x: Tensor, widths: ArrayLike, mode: str, _: object) -> Tensor:
    """Unlike Pad, this allows any width."""
    for axis, (before, after) in enumerate(numpy.broadcast_to(widths, (x.ndim, 2)).tolist()):
        if before or after:
            x = gather(x, _REPEATING[mode](arange(call.shape[axis]) - before, x.shape[axis]), axis)
    return x


@converts("take")
def _take(call: Call, a: Tensor, indices: Tensor, axis: int) -> Tensor:
    axis %= a.ndim
    y, name = gather(a, indices, axis), f"take from {a.serial} along {axis}"
    return _sequences.lift(y, indices, name, lambda rows: moveaxis(gather(a, rows, axis), axis, 0))


def scatter(target: Tensor, indices: Tensor, updates: Tensor, reduction: str = "add") -> Tensor:
    """Combines each row of ``updates`` with the row of ``target`` that its index names."""
    require_opset(16 if reduction == "add" else 18)
    places = reshape(cast(indices, "int64"), (indices.size, 1))
    return op("ScatterND", target, places, updates, shape=target.shape, reduction=reduction) if updates.size else target


@converts("add_at")
def _add_at(call: Call, a: Tensor, indices: Tensor, axis: int, b: Tensor) -> Tensor:
    axis %= a.ndim
    before, after = a.shape[:axis], a.shape[axis + 1 :]
    b = reshape(expand(widened(cast(b, a.dtype)), (*before, *indices.shape, *after)), (*before, indices.size, *after))
    return moveaxis(scatter(moveaxis(widened(a), axis, 0), indices, moveaxis(b, axis, 0)), 0, axis)


@converts("scatter_add")
def _scatter_add(call: Call, b: Tensor, indices: Tensor, axis: int, shape: Shape) -> Tensor:
    return _add_at(call, full(shape, 0, b.dtype), indices, axis, b)


@converts("diagonal")
def _diagonal(call: Call, a: Tensor, offset: int, axis1: int, axis2: int) -> Tensor:
    first, second = axis1 % a.ndim, axis2 % a.ndim
    a = moveaxis(moveaxis(a, first, -1), second - (second > first), -1)
    *batch, rows, columns = a.shape
    start = offset if offset >= 0 else -offset * columns
    return gather(reshape(a, (*batch, rows * columns)), arange(call.shape[-1]) * (columns + 1) + start, len(batch))
