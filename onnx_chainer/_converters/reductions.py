"""Reductions, softmax and products."""

from collections.abc import Sequence

import numpy

from onnx_chainer._converters.table import Call, converts
from onnx_chainer._graph import (
    Shape,
    Tensor,
    cast,
    computable,
    each,
    full,
    ints,
    moveaxis,
    op,
    reduce,
    reshape,
    test,
    transpose,
    where,
    widened,
)

_Axes = Sequence[int] | None
_REDUCTIONS = {"sum": "ReduceSum", "mean": "ReduceMean", "amax": "ReduceMax", "amin": "ReduceMin"}


def _operand(call: Call, x: Tensor) -> Tensor:
    return cast(x, computable(call.dtype))


@converts(*_REDUCTIONS)
def _reduction(call: Call, a: Tensor, axes: _Axes, keepdims: bool) -> Tensor:
    return reduce(_REDUCTIONS[call.operation.name], _operand(call, a), axes, keepdims)


@converts("F.prod")
def _prod(call: Call, x: Tensor, axis: int | Sequence[int] | None, keepdims: bool) -> Tensor:
    return reduce("ReduceProd", x, None if axis is None or x.ndim == 0 else numpy.ravel(axis).tolist(), keepdims)


@converts("var")
def _var(call: Call, a: Tensor, axes: _Axes, keepdims: bool) -> Tensor:
    a = _operand(call, a)
    centred = a - reduce("ReduceMean", a, axes)
    return reduce("ReduceMean", centred * centred, axes, keepdims)


@converts("F.var", "F.std", when=lambda given: given["ddof"] != 0)
def _unbiased(call: Call, x: Tensor, axis: int | Sequence[int] | None, ddof: int, keepdims: bool) -> Tensor:
    y = _var(call, x, None if axis is None else numpy.ravel(axis).tolist(), keepdims)
    count = cast(ints(x.size // max(y.size, 1)), "float64")
    y = y * (count / (count - ddof))
    return y if call.operation.name == "var" else each("Sqrt", y)


def any_of(a: Tensor, axes: _Axes, keepdims: bool) -> Tensor:
    return reduce("ReduceSum", cast(cast(a, bool), "int32"), axes, keepdims) > 0


@converts("any", "all")
def _any_or_all(call: Call, a: Tensor, axes: _Axes, keepdims: bool) -> Tensor:
    return any_of(a, axes, keepdims) if call.operation.name == "any" else ~any_of(~cast(a, bool), axes, keepdims)


@converts("sum_to")
def _sum_to(call: Call, a: Tensor, shape: Shape) -> Tensor:
    aligned = (1,) * (a.ndim - len(shape)) + tuple(shape)
    return reshape(reduce("ReduceSum", _operand(call, a), [i for i, size in enumerate(aligned) if size == 1]), shape)


def along(a: Tensor, axis: int | None) -> tuple[Tensor, int]:
    return (reshape(a, (a.size,)), 0) if axis is None or a.ndim == 0 else (a, axis)


@converts("argmax", "argmin")
def _position(call: Call, a: Tensor, axis: int | None) -> Tensor:
    a, axis = along(widened(a), axis)
    return op("ArgMax" if call.operation.name == "argmax" else "ArgMin", a, dtype="int64", axis=axis, keepdims=0)


@converts("cumsum")
def _cumsum(call: Call, a: Tensor, axis: int | None) -> Tensor:
    a, axis = along(_operand(call, a), axis)
    return op("CumSum", a, ints(axis))


@converts("logsumexp")
def _logsumexp(call: Call, x: Tensor, axes: _Axes, keepdims: bool) -> Tensor:
    return reduce("ReduceLogSumExp", _operand(call, x), axes, keepdims)


@converts("softmax", "log_softmax")
def _softmax(call: Call, x: Tensor, axes: _Axes) -> Tensor:
    x, axes, is_log = _operand(call, x), (1,) if axes is None else axes, call.operation.name == "log_softmax"
    if len(axes) == 1:
        return each("LogSoftmax" if is_log else "Softmax", x, axis=axes[0])
    logarithm = x - reduce("ReduceLogSumExp", x, axes)
    return logarithm if is_log else each("Exp", logarithm)


@converts("softmax_cross_entropy")
def _cross_entropy(call: Call, x: Tensor, t: Tensor, ignore_label: int | None, mean: bool) -> Tensor:
    x, t = _operand(call, x), cast(t, "int64")
    counts = test("Equal", t, t) if ignore_label is None else ~test("Equal", t, ignore_label)
    labels = reshape(where(counts, t, 0), (t.size, 1))
    picked = op("GatherElements", each("LogSoftmax", x, axis=1), labels, axis=1)
    losses = where(counts, -reshape(picked, t.shape), 0)
    if not mean:
        return losses
    return reduce("ReduceSum", losses, None, False) / each(
        "Max", reduce("ReduceSum", cast(counts, x.dtype), None, False), 1
    )


@converts("matmul")
def _matmul(call: Call, a: Tensor, b: Tensor) -> Tensor:
    if a.size == 0 or b.size == 0:
        return full(call.shape, 0, call.dtype)
    return op("MatMul", _operand(call, a), _operand(call, b))


@converts("transposed_matmul")
def _transposed_matmul(call: Call, a: Tensor, transpose_a: bool, b: Tensor, transpose_b: bool) -> Tensor:
    return _matmul(call, moveaxis(a, -1, -2) if transpose_a else a, moveaxis(b, -1, -2) if transpose_b else b)


@converts("linear")
def _linear(call: Call, x: Tensor, w: Tensor, b: Tensor | None, n_batch_axes: int) -> Tensor:
    x, w, b = reshape(_operand(call, x), (*call.shape[:-1], w.shape[1])), _operand(call, w), b and _operand(call, b)
    if x.ndim == 2 and x.dtype.kind not in "iu" and x.size:
        return op("Gemm", x, w, b, shape=call.shape, transB=1)
    y = op("MatMul", x, transpose(w, (1, 0)), shape=call.shape) if x.size else full(call.shape, 0, x.dtype)
    return y if b is None else y + b
