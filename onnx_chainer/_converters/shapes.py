"""Views, joins and new arrays."""

import itertools
from collections.abc import Sequence

import numpy

from onnx_chainer import _sequences
from onnx_chainer._converters.table import Call, converts
from onnx_chainer._graph import (
    Row,
    Shape,
    Tensor,
    cast,
    constant,
    expand,
    full,
    ints,
    op,
    reshape,
    sliced,
    transpose,
)


@converts("view", "stop_gradient", "copy", "to_device", "astype")
def _same(call: Call, a: Tensor, *_: object) -> Tensor:
    return a


@converts("reshape", "squeeze", "expand_dims")
def _reshape(call: Call, a: Tensor, _: object) -> Tensor:
    shape = call.shape
    return _sequences.lift(reshape(a, shape), a, f"shape {shape}", lambda rows: reshape(rows, (rows.shape[0], *shape)))


@converts("transpose")
def _transpose(call: Call, a: Tensor, axes: Sequence[int] | None) -> Tensor:
    return transpose(a, range(a.ndim)[::-1] if axes is None else [axis % a.ndim for axis in axes])


@converts("broadcast_to")
def _broadcast_to(call: Call, a: Tensor, shape: Shape) -> Tensor:
    return expand(a, shape)


@converts("F.tile")
def _tile(call: Call, x: Tensor, reps: int | Sequence[int]) -> Tensor:
    counts, ndim = numpy.ravel(reps).tolist(), len(call.shape)
    return (
        op("Tile", reshape(x, (1,) * (ndim - x.ndim) + x.shape), ints([1] * (ndim - len(counts)) + counts))
        if ndim
        else x
    )


@converts("concatenate")
def _concatenate(call: Call, arrays: Sequence[Tensor], axis: int) -> Tensor:
    return _sequences.concatenate([cast(a, call.dtype) for a in arrays], axis % len(call.shape))


@converts("stack")
def _stack(call: Call, arrays: Sequence[Tensor], axis: int) -> Tensor:
    return _sequences.stack([cast(a, call.dtype) for a in arrays], axis % len(call.shape))


@converts("unstack")
def _unstack(call: Call, a: Tensor, axis: int) -> list[Tensor]:
    return _sequences.rows(a, axis % a.ndim)


@converts("split")
def _split(call: Call, a: Tensor, indices: Sequence[int], axis: int) -> list[Tensor]:
    axis %= a.ndim
    pieces = [sliced(a, [slice(*bounds)], axis) for bounds in itertools.pairwise([None, *indices, None])]
    size = pieces[0].shape[axis]
    if list(indices) == [size * i for i in range(1, len(pieces))] and size * len(pieces) == a.shape[axis]:
        whole = reshape(a, (*a.shape[:axis], len(pieces), size, *a.shape[axis + 1 :]))
        for position, piece in enumerate(pieces):
            piece.rows.append(Row(whole, axis, position))
    return pieces


@converts("F.transpose_sequence", when=lambda given: len({x.shape for x in given["xs"]}) == 1)
def _transpose_sequence(call: Call, xs: Sequence[Tensor]) -> list[Tensor]:
    return _sequences.rows(_sequences.stack(xs, 1), 0)


@converts("full")
def _full(call: Call, shape: Shape, value: float | None, *_: object) -> Tensor:
    return full(shape, value or 0, call.dtype)


@converts("random_key")
def _random_key(call: Call, device: object) -> Tensor:
    return constant(0, "int64")  # The runtime has a generator of its own.


@converts("random_uniform")
def _random_uniform(call: Call, key: Tensor, shape: Shape, dtype: object) -> Tensor:
    return op("RandomUniformLike", full(shape, 0, "float32"), shape=shape, dtype="float32")


def dropout(x: Tensor, ratio: float) -> Tensor:
    return op("Dropout", x, constant(ratio, "float32"), constant(True), shape=x.known_shape)


@converts("dropout_mask")
def _dropout_mask(call: Call, key: Tensor, shape: Shape, dtype: object, ratio: float) -> Tensor:
    return dropout(full(shape, 1, call.dtype), ratio)


@converts("F.dropout", when=lambda given: given["mask"] is None and not given["return_mask"])
def _dropout(call: Call, x: Tensor, ratio: float, *_: object) -> Tensor:
    return dropout(x, ratio)
