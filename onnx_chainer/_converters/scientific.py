"""Sorting, segments, determinants and Fourier transforms."""

import math
from collections.abc import Callable

import numpy

import chainerx
from onnx_chainer._converters.indexing import scatter
from onnx_chainer._converters.reductions import along
from onnx_chainer._converters.table import Call, converts
from onnx_chainer._graph import (
    Node,
    Tensor,
    arange,
    cast,
    concat,
    constant,
    each,
    full,
    gather,
    ints,
    op,
    require_opset,
    reshape,
    sliced,
    test,
    where,
    widened,
)


def _order(x: Tensor, axis: int, k: int, largest: bool) -> Tensor:
    if x.size == 0 or k == 0:
        return full((*x.shape[:axis], k, *x.shape[axis:][1:]), 0, "int64")
    x = where(test("IsNaN", x), math.inf, x) if chainerx.is_float(x.dtype) else widened(x)
    return Tensor(
        numpy.dtype("int64"), None, Node("TopK", [x, ints([k])], {"axis": axis, "largest": int(largest)}, 2), 1
    )


@converts("argsort")
def _argsort(call: Call, a: Tensor, axis: int | None) -> Tensor:
    a, axis = along(a, axis)
    return _order(a, axis, a.shape[axis], False)


@converts("argtopk")
def _argtopk(call: Call, a: Tensor, k: int, largest: bool) -> Tensor:
    return _order(a, -1, k, largest)


def _segment_sum(x: Tensor, ids: Tensor, count: int) -> Tensor:
    return scatter(full((count, *x.shape[1:]), 0, x.dtype), ids, x)


def _segment_max(x: Tensor, ids: Tensor, count: int) -> Tensor:
    return scatter(full((count, *x.shape[1:]), -math.inf, x.dtype), ids, x, "max")


def _segment_mean(x: Tensor, ids: Tensor, count: int) -> Tensor:
    sizes = _segment_sum(full((x.shape[0],) + (1,) * (x.ndim - 1), 1, x.dtype), ids, count)
    return _segment_sum(x, ids, count) / each("Max", sizes, 1)


def _segment_softmax(x: Tensor, ids: Tensor, count: int) -> Tensor:
    powers = each("Exp", x - gather(_segment_max(x, ids, count), ids, 0))
    return powers / gather(_segment_sum(powers, ids, count), ids, 0)


_SEGMENTS = {f.__name__[1:]: f for f in (_segment_sum, _segment_max, _segment_mean, _segment_softmax)}


@converts(*_SEGMENTS)
def _segments(call: Call, x: Tensor, ids: Tensor, count: int) -> Tensor:
    return _SEGMENTS[call.operation.name](cast(x, "float32") if chainerx.is_narrow(x.dtype) else x, ids, count)


@converts("det")
def _det(call: Call, a: Tensor) -> Tensor:
    return op("Det", a)


def _fourier(real: Tensor, imag: Tensor, inverse: bool) -> list[Tensor]:
    """With three axes, the default axis is the same in every version of the operator."""
    require_opset(17)
    shape = (math.prod(real.shape[:-1]), real.shape[-1])
    pairs = concat([reshape(part, (*shape, 1)) for part in (real, imag)], 2)
    z = op("DFT", pairs, shape=pairs.shape, inverse=int(inverse))
    return [reshape(gather(z, part, 2), real.shape) for part in (0, 1)]


@converts("F.fft")
def _fft(call: Call, real: Tensor, imag: Tensor, transform: Callable[..., object]) -> list[Tensor]:
    return _fourier(real, imag, transform is numpy.fft.ifft)


@converts("rfft")
def _rfft(call: Call, x: Tensor) -> list[Tensor]:
    parts = _fourier(x, full(x.shape, 0, x.dtype), False)
    return [sliced(part, [slice(call.shape[-1])], x.ndim - 1) for part in parts]


@converts("irfft")
def _irfft(call: Call, real: Tensor, imag: Tensor, n: int) -> Tensor:
    # The negative frequencies are the conjugates of the positive ones.
    frequencies, axis = arange(n), real.ndim - 1
    mirrored = each("Min", frequencies, n - frequencies)
    signs = where(mirrored < frequencies, constant(-1, imag.dtype), 1)
    return _fourier(gather(real, mirrored, axis), gather(imag, mirrored, axis) * signs, True)[0]
