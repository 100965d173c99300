"""How each operation runs on a batch, given how it was called for one example.

A rule takes the operation, the size of the batch and the arguments, of which at least one is a ``Batch``
if any is an array. It gives the results with the batch first, or NotImplemented to have the examples run in a loop.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from chainerx import _core, _program
from chainerx._core import Device, Window, ndarray

NOISY = ("random_key",)
CHECKING = ("softmax_cross_entropy",)  # Its gradient alone would not refuse a wrong label.


class Op(_program.Op, Protocol):
    """An operation that has all its results."""

    def __call__(self, *arguments: object) -> Sequence[ndarray]: ...


class Batch:
    """An array that differs between examples, which lie along its first axis."""

    __slots__ = ("array",)

    def __init__(self, array: ndarray) -> None:
        self.array = array


Operand = Batch | ndarray
Shape = tuple[int, ...]
Results = ndarray | Sequence[Any]
Rule = Callable[..., Results]

_RULES: dict[str, Rule] = {}
_R = TypeVar("_R", bound=Rule)


@functools.cache
def rule_for(op: Op) -> Rule | None:
    """The rule of that name, or else the one that the operation's tags allow."""
    if op.name in _RULES:
        return _RULES[op.name]
    if not op.tags.isdisjoint(("elementwise", "vectors", "matrices")):
        return _elementwise
    return _along_axes if "reduction" in op.tags else None


def _rule(names: str) -> Callable[[_R], _R]:
    def register(rule: _R) -> _R:
        _RULES.update(dict.fromkeys(names.split(), rule))
        return rule

    return register


def _is_few(size: int, limit: int) -> bool:
    """Chooses the faster of two ways. A program gets the same one at every size, as a dynamic axis in ONNX needs."""
    return size < limit or _core.is_listening()


def _shape(a: Operand) -> Shape:
    """That of one example."""
    return a.array.shape[1:] if isinstance(a, Batch) else a.shape


def _spread(a: Operand, n: int) -> ndarray:
    """The array with a batch axis, along which a shared one is repeated."""
    return a.array if isinstance(a, Batch) else _core.broadcast_to(a, (n, *a.shape))


def _aligned(a: Any, ndim: int) -> Any:
    """The argument as it must be to broadcast against a batch of examples with that many axes."""
    if type(a) is not Batch:
        return a
    missing = ndim + 1 - a.array.ndim
    return a.array[(slice(None),) + (None,) * missing] if missing else a.array


def _moved(a: ndarray, source: int, destination: int) -> ndarray:
    if source == destination:
        return a
    order = [axis for axis in range(a.ndim) if axis != source]
    order.insert(destination, source)
    return a.transpose(order)


def _folded(a: Operand, n: int, axis: int = 0) -> ndarray:
    """The examples joined along one of their axes."""
    shape = _shape(a)
    return _moved(_spread(a, n), 0, axis).reshape((*shape[:axis], n * shape[axis], *shape[axis + 1 :]))


def _unfolded(a: ndarray, n: int, length: int, axis: int = 0) -> ndarray:
    """Undoes ``_folded``, for examples of this length along the axis."""
    return _moved(a.reshape((*a.shape[:axis], n, length, *a.shape[axis + 1 :])), axis, 0)


def _shifted(axes: int | Shape) -> int | Shape:
    return axes + (axes >= 0) if isinstance(axes, int) else tuple(axis + (axis >= 0) for axis in axes)


# Elementwise operations, reductions and views


def _elementwise(op: Op, n: int, *arguments: Any) -> Results:
    """Also for routines of vectors or matrices, whose leading axes broadcast."""
    ndim = max([a.array.ndim - 1 if type(a) is Batch else a.ndim if type(a) is ndarray else 0 for a in arguments])
    return op(*[_aligned(a, ndim) for a in arguments])


@_rule("softmax log_softmax cumsum squeeze expand_dims unstack split")
def _along_axes(op: Op, n: int, a: Operand, *options: Any) -> Results:
    named = dict(zip(op.parameters[1:], options))
    name = "axes" if "axes" in named else "axis"
    if not isinstance(a, Batch) or named.get(name) is None or any(type(option) is Batch for option in options):
        return NotImplemented
    named[name] = _shifted(named[name])
    return op(a.array, *named.values())


@_rule("reshape")
def _reshape(op: Op, n: int, a: Batch, shape: Shape) -> Results:
    return a.array.reshape((n, *shape))


@_rule("transpose")
def _transpose(op: Op, n: int, a: Batch, axes: Shape) -> Results:
    return a.array.transpose((0, *(axis + 1 for axis in axes)))


@_rule("broadcast_to")
def _broadcast_to(op: Op, n: int, a: Batch, shape: Shape) -> Results:
    return _core.broadcast_to(_aligned(a, len(shape)), (n, *shape))


@_rule("sum_to")
def _sum_to(op: Op, n: int, a: Batch, shape: Shape) -> Results:
    ones = (1,) * (a.array.ndim - 1 - len(shape))
    return _core.sum_to(a.array, (n, *ones, *shape)).reshape((n, *shape))


@_rule("diagonal")
def _diagonal(op: Op, n: int, a: Batch, offset: int, axis1: int, axis2: int) -> Results:
    return op(a.array, offset, _shifted(int(axis1)), _shifted(int(axis2)))


@_rule("concatenate stack")
def _join(op: Op, n: int, arrays: list[Operand], axis: int) -> Results:
    return op([_spread(a, n) for a in arrays], axis + 1)


@_rule("argsort")
def _argsort(op: Op, n: int, a: Batch, axis: int | None) -> Results:
    if axis is None or not _shape(a):
        return op(a.array.reshape((n, math.prod(_shape(a)))), 1)
    return op(a.array, _shifted(int(axis)))


@_rule("argtopk fft")
def _along_last_axis(op: Op, n: int, *arguments: Any) -> Results:
    return op(*[_spread(a, n) if isinstance(a, Operand) else a for a in arguments])


# Noise. Each example has a key, for an operation that runs in a loop; a rule draws for all of them from the first.


def _counting(count: int, device: Device) -> ndarray:
    return _core.full((count,), 1, "int64", device).cumsum(0) - 1


@_rule("random_key")
def _random_key(op: Op, n: int, device: Device) -> Results:
    return op(device)[0] ^ _counting(n, device)


@_rule("dropout_mask random_uniform")
def _noise(op: Op, n: int, keys: Batch, shape: Shape, *options: Any) -> Results:
    return op(keys.array[0], (n, *shape), *options) if n else NotImplemented


# Indexing


def _region_ndim(ndim: int, key: tuple[Any, ...]) -> int:
    return ndim + sum((index is None) - isinstance(index, int) for index in key)


@_rule("get_item")
def _get_item(op: Op, n: int, a: Batch, key: tuple[Any, ...]) -> Results:
    return a.array[(slice(None), *key)]


@_rule("embed")
def _embed(op: Op, n: int, b: Batch, shape: Shape, key: tuple[Any, ...]) -> Results:
    return _core.embed(_aligned(b, _region_ndim(len(shape), key)), (n, *shape), (slice(None), *key))


@_rule("replace")
def _replace(op: Op, n: int, a: Operand, key: tuple[Any, ...], b: Operand) -> Results:
    return _core.replace(_spread(a, n), (slice(None), *key), _aligned(b, _region_ndim(len(_shape(a)), key)))


def _into_folded(indices: Batch, n: int, length: int) -> ndarray:
    """Each example's indices into its own part of a folded axis. Taking them from a table checks their range."""
    counts = _counting(max(n, length), indices.array.device)
    starts = Batch(counts[:n] * length)
    return _core.take(counts[:length], indices.array, 0) + _aligned(starts, indices.array.ndim - 1)


@_rule("take")
def _take(op: Op, n: int, a: Operand, indices: Operand, axis: int) -> Results:
    if not isinstance(indices, Batch):
        return _core.take(_spread(a, n), indices, axis + 1)
    if not isinstance(a, Batch):
        return _moved(_core.take(a, indices.array, axis), axis, 0)
    return _moved(_core.take(_folded(a, n, axis), _into_folded(indices, n, _shape(a)[axis]), axis), axis, 0)


def _folded_addends(b: Operand, n: int, ndim: int, axis: int) -> ndarray:
    return _moved(_aligned(Batch(_spread(b, n)), ndim), 0, axis)


@_rule("scatter_add")
def _scatter_add(op: Op, n: int, b: Operand, indices: Operand, axis: int, shape: Shape) -> Results:
    ndim, length = len(shape) - 1 + len(_shape(indices)), shape[axis]
    if not isinstance(indices, Batch):
        return op(_aligned(b, ndim), indices, axis + 1, (n, *shape))
    folded = (*shape[:axis], n * length, *shape[axis + 1 :])
    (total,) = op(_folded_addends(b, n, ndim, axis), _into_folded(indices, n, length), axis, folded)
    return _unfolded(total, n, length, axis)


@_rule("add_at")
def _add_at(op: Op, n: int, a: Operand, indices: Operand, axis: int, b: Operand) -> Results:
    ndim, length = len(_shape(a)) - 1 + len(_shape(indices)), _shape(a)[axis]
    if not isinstance(indices, Batch):
        return _core.add_at(_spread(a, n), indices, axis + 1, _aligned(b, ndim))
    addends = _folded_addends(b, n, ndim, axis)
    return _unfolded(
        _core.add_at(_folded(a, n, axis), _into_folded(indices, n, length), axis, addends), n, length, axis
    )


@_rule("segment_sum segment_mean segment_max segment_softmax")
def _segments(op: Op, n: int, x: Operand, ids: Operand, count: int) -> Results:
    if not isinstance(ids, Batch):
        return op(_spread(x, n).swapaxes(0, 1), ids, count)[0].swapaxes(0, 1)
    wide = ids.array.astype("int64", copy=False)
    folded = _into_folded(Batch(_core.where(wide < 0, count, wide)), n, count)  # No id counts from the end.
    (y,) = op(_folded(x, n), folded.reshape(folded.size), n * count)
    return _unfolded(y, n, _shape(x)[0] if op.name == "segment_softmax" else count)


# Products


def _transposed(a: Operand) -> Operand:
    return Batch(a.array.swapaxes(-1, -2)) if isinstance(a, Batch) else a.swapaxes(-1, -2)


def _indexed(a: Operand, key: tuple[Any, ...]) -> Operand:
    return Batch(a.array[key]) if isinstance(a, Batch) else a[key]


@_rule("matmul")
def _matmul(op: Op, n: int, a: Operand, b: Operand) -> ndarray:
    left, right = _shape(a), _shape(b)
    if len(right) == 1:
        return _matmul(op, n, a, _indexed(b, (..., None)))[..., 0]
    if len(left) == 1:
        return _matmul(op, n, _indexed(a, (..., None, slice(None))), b)[..., 0, :]
    if isinstance(b, Batch) and not isinstance(a, Batch) and len(left) == 2 and _is_few(right[-1], 16):
        # One large product, where there would be many that are too narrow to be fast.
        return (b.array.swapaxes(-1, -2) @ a.T).swapaxes(-1, -2)
    ndim = max(len(left), len(right))
    x, y = _aligned(a, ndim), _aligned(b, ndim)
    # An outer product, as of each example's gradient, only writes memory, which long rows do twice as fast this way.
    return x * y if left[-1] == 1 and not _is_few(right[-1], 128) else x @ y


@_rule("transposed_matmul")
def _transposed_matmul(op: Op, n: int, a: Operand, transpose_a: bool, b: Operand, transpose_b: bool) -> Results:
    return _matmul(op, n, _transposed(a) if transpose_a else a, _transposed(b) if transpose_b else b)


@_rule("linear")
def _linear(op: Op, n: int, x: Operand, w: Operand, b: Operand | None, n_batch_axes: int) -> Results:
    leading, (outputs, inputs) = _shape(x)[:n_batch_axes], _shape(w)
    if not isinstance(w, Batch) and not isinstance(b, Batch):
        return _core.linear(_spread(x, n), w, b, n_batch_axes + 1)
    rows = math.prod(leading)
    if not isinstance(x, Batch) and _is_few(rows, 16):
        y = _core.linear(x, _folded(w, n), None if b is None else _folded(b, n), n_batch_axes)
        return _unfolded(y, n, outputs, n_batch_axes)
    y = _matmul(op, n, Batch(_spread(x, n).reshape((n, rows, inputs))), _transposed(w))
    return (y if b is None else y + _aligned(b, 2)).reshape((n, *leading, outputs))


@_rule("attention")
def _attention(op: Op, n: int, q: Operand, k: Operand, v: Operand, mask: Operand | None, *options: Any) -> Results:
    *settings, keys = options
    if keys is not None and not (isinstance(keys, Batch) and n):
        return NotImplemented
    ndim = max(len(_shape(a)) for a in (q, k, v))
    operands = [_aligned(Batch(_spread(a, n)), ndim) for a in (q, k, v)]
    return op(*operands, _aligned(mask, ndim), *settings, None if keys is None else keys.array[0])


@_rule("conv conv_transpose")
def _conv(op: Op, n: int, x: Operand, w: Operand, b: Operand | None, window: Window, groups: int) -> Results:
    if not isinstance(w, Batch) and not isinstance(b, Batch):
        return _on_more_images(op, n, x, w, b, window, groups)
    if n == 0:
        return NotImplemented
    # Each example is a group of its own, unless they can all read one image.
    images, groups = (
        (x, 1) if op.name == "conv" and groups == 1 and type(x) is ndarray else (_folded(x, n, 1), n * groups)
    )
    (y,) = op(images, _folded(w, n), None if b is None else _folded(b, n), window, groups)
    return _unfolded(y, n, y.shape[1] // n, 1)


@_rule("conv_filter_grad")
def _conv_filter_grad(op: Op, n: int, x: Operand, y: Operand, window: Window, groups: int) -> Results:
    if n == 0:
        return NotImplemented
    images, groups = (x, 1) if groups == 1 and type(x) is ndarray else (_folded(x, n, 1), n * groups)
    return _unfolded(op(images, _folded(y, n, 1), window, groups)[0], n, _shape(y)[1])


@_rule("max_pool average_pool sum_unpool im2col col2im sum_of_neighbours")
def _on_more_images(op: Op, n: int, x: Operand, *options: Any) -> Results:
    return [_unfolded(y, n, _shape(x)[0]) for y in op(_folded(x, n), *options)]


@_rule("max_unpool")
def _max_unpool(op: Op, n: int, y: Operand, indices: Operand, window: Window) -> Results:
    return _on_more_images(op, n, y, _folded(indices, n), window)


# Normalization and losses


@_rule("layer_norm")
def _layer_norm(op: Op, n: int, x: Operand, gamma: Any, beta: Any, axis: int, *options: Any) -> Results:
    if not isinstance(gamma, Batch) and not isinstance(beta, Batch):
        return op(_spread(x, n), gamma, beta, axis + 1, *options)

    def per_channel(a: Operand) -> ndarray:
        return _spread(a, n).reshape((n, *(size if i == axis else 1 for i, size in enumerate(_shape(x)))))

    array, along = (x.array, axis + 1) if isinstance(x, Batch) else (x, axis)
    (plain,) = op(array, None, None, along, *options)
    y = plain if gamma is None else plain * per_channel(gamma)
    return (y if beta is None else y + per_channel(beta)).astype(plain.dtype, copy=False)


@_rule("batch_norm fixed_batch_norm")
def _batch_norm(op: Op, n: int, x: Operand, *others: Any) -> Results:
    *arguments, axes = others
    if op.name == "fixed_batch_norm" and not any(type(a) is Batch for a in arguments):
        return op(_spread(x, n), *arguments, (0, *(axis + 1 for axis in axes)))
    # The examples are further channels, so each has its own statistics.
    first = next((i for i, axis in enumerate(axes) if axis != i), len(axes))
    spread = [_spread(a, n) if isinstance(a, Operand) else a for a in arguments]
    (y,) = op(_moved(_spread(x, n), 0, first), *spread, tuple(axis + (axis >= first) for axis in axes))
    return _moved(y, first, 0)


@_rule("softmax_cross_entropy")
def _cross_entropy(op: Op, n: int, x: Operand, t: Operand, ignore_label: int | None, mean: bool) -> Results:
    logits, (rows,) = _folded(x, n), _shape(t)
    wide = logits if logits.itemsize > 2 else logits.astype("float32")
    losses = _core.cross_entropy(wide, _folded(t, n), ignore_label, False).reshape((n, rows))
    if mean and rows != 1 and ignore_label is not None:
        counts = (_spread(t, n).astype("int64", copy=False) != ignore_label).sum(1)
        losses = losses.sum(1) / _core.maximum(counts, 1).astype(losses.dtype)
    elif mean:
        losses = losses.sum(1) / max(rows, 1)
    return losses.astype(logits.dtype, copy=False)


# Recurrences. A step may have fewer rows than the state, so the examples of each row are kept together.


def _interleaved(a: Operand, n: int) -> ndarray:
    rows, *rest = _shape(a)
    return _spread(a, n).swapaxes(0, 1).reshape((rows * n, *rest))


def _separated(a: ndarray, n: int) -> ndarray:
    return a.reshape((len(a) // n, n, *a.shape[1:])).swapaxes(0, 1)


@_rule("lstm")
def _lstm(op: Op, n: int, c: Operand, x: Operand) -> Results:
    return [_separated(y, n) for y in op(_interleaved(c, n), _interleaved(x, n))] if n else NotImplemented


@_rule("recurrence")
def _recurrence(
    op: Op, n: int, cell: str, terms: Operand, w: Operand, b: Operand, states: list[Operand], sizes: Shape, back: bool
) -> Results:
    if n == 0 or isinstance(w, Batch) or isinstance(b, Batch):
        return NotImplemented
    wider = [_interleaved(state, n) for state in states], [size * n for size in sizes]
    return [_separated(y, n) for y in op(cell, _interleaved(terms, n), w, b, *wider, back)]
