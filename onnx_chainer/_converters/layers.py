"""Normalization and attention."""

import math
from collections.abc import Sequence

import numpy

import chainerx
from onnx_chainer._converters.reductions import any_of
from onnx_chainer._converters.table import Call, converts
from onnx_chainer._graph import (
    Tensor,
    arange,
    cast,
    each,
    expand,
    full,
    moveaxis,
    op,
    pad,
    reduce,
    reshape,
    settings,
    sliced,
    test,
    where,
)


def _standardized(x: Tensor, axes: Sequence[int], eps: float, centred: bool = True) -> Tensor:
    x = cast(x, "float32") if chainerx.is_narrow(x.dtype) else x
    x = x - reduce("ReduceMean", x, axes) if centred else x
    return x / each("Sqrt", reduce("ReduceMean", x * x, axes) + eps)


def _aligned(x: Tensor, axes: Sequence[int], statistic: Tensor) -> Tensor:
    return reshape(statistic, [1 if axis in axes else size for axis, size in enumerate(x.shape)])


@converts("batch_norm")
def _batch_norm(
    call: Call,
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    _: object,
    __: object,
    eps: float,
    ___: float,
    axes: Sequence[int],
) -> Tensor:
    return _standardized(x, axes, eps) * _aligned(x, axes, gamma) + _aligned(x, axes, beta)


@converts("fixed_batch_norm")
def _fixed_batch_norm(
    call: Call, x: Tensor, gamma: Tensor, beta: Tensor, mean: Tensor, var: Tensor, eps: float, axes: Sequence[int]
) -> Tensor:
    x = cast(x, numpy.promote_types(x.dtype, gamma.dtype) if x.dtype != gamma.dtype else x.dtype)
    statistics = [cast(a, x.dtype) for a in (gamma, beta, mean, var)]
    if x.ndim > 1 and list(axes) == [0, *range(2, x.ndim)]:
        return op("BatchNormalization", x, *(reshape(a, (a.size,)) for a in statistics), epsilon=float(eps))
    gamma, beta, mean, var = (_aligned(x, axes, a) for a in statistics)
    return (x - mean) * (gamma / each("Sqrt", var + eps)) + beta


@converts("layer_norm")
def _layer_norm(
    call: Call, x: Tensor, gamma: Tensor, beta: Tensor | None, axis: int, groups: int, eps: float, centred: bool
) -> Tensor:
    x, gamma, beta, eps = cast(x, call.dtype), cast(gamma, call.dtype), beta and cast(beta, call.dtype), float(eps)
    if axis == x.ndim - 1 and groups == 1:
        if centred and settings.opset >= 17:
            return op("LayerNormalization", x, gamma, beta, axis=-1, epsilon=eps)
        if not centred and beta is None and settings.opset >= 23:
            return op("RMSNormalization", x, gamma, axis=-1, epsilon=eps)
    if axis == 1 and centred and beta is not None and settings.opset >= 21 and x.ndim > 2:
        return op("GroupNormalization", x, gamma, beta, num_groups=groups, epsilon=eps)
    grouped = reshape(x, (math.prod(x.shape[:axis]), groups, math.prod(x.shape[axis:]) // groups))
    if centred:
        ones, zeros = full((groups,), 1, x.dtype), full((groups,), 0, x.dtype)
        y = op("InstanceNormalization", grouped, ones, zeros, epsilon=eps)
    else:
        y = _standardized(grouped, (2,), eps, False)
    others = [i for i in range(x.ndim) if i != axis]
    y = reshape(y, x.shape) * _aligned(x, others, gamma)
    return y if beta is None else y + _aligned(x, others, beta)


@converts(
    "F.local_response_normalization",
    when=lambda given: len(given["x"].shape) == 4 and given["beta"] > 0 < given["alpha"],
)
def _local_response(call: Call, x: Tensor, n: int, k: float, alpha: float, beta: float) -> Tensor:
    size = n // 2 * 2 + 1
    return op("LRN", x, size=size, bias=float(k), alpha=float(alpha * size), beta=float(beta))


@converts("sum_of_neighbours")
def _sum_of_neighbours(call: Call, x: Tensor, reach: int) -> Tensor:
    widths = [reach] + [0] * (x.ndim - 2)
    padded = pad(x, widths, widths)
    return each("Sum", *(sliced(padded, [slice(start, start + x.shape[1])], 1) for start in range(2 * reach + 1)))


def _hiding(allowed: Tensor, mask: Tensor | None) -> Tensor:
    if mask is None:
        return allowed
    return allowed & mask if mask.dtype == bool else where(allowed, mask, -math.inf)


@converts("F.scaled_dot_product_attention")
def _attention(
    call: Call, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool | str, scale: float | None
) -> Tensor:
    *batch, queries, _ = call.shape
    keys, scale = k.shape[-2], 1 / math.sqrt(max(q.shape[-1], 1)) if scale is None else float(scale)
    if q.size == 0 or v.size == 0:
        return full(call.shape, 0, call.dtype)
    is_native = settings.opset >= 23 and scale > 0 and q.dtype != "float64"
    is_plain_causal = is_native and bool(causal) and causal != "end" and mask is None
    may_see_nothing = mask is not None or causal == "end"
    if mask is not None and mask.dtype != bool:
        mask = cast(mask, q.dtype)
    if causal and not is_plain_causal:
        last = reshape(arange(queries), (queries, 1))
        mask = _hiding(~(arange(keys) > (last + (keys - queries) if causal == "end" else last)), mask)
    if mask is not None:
        mask = expand(mask, (*mask.shape[:-2], queries, keys))
    if mask is not None and may_see_nothing:
        # Such a query gives zeros, and runtimes do not agree on that.
        sees = any_of(mask if mask.dtype == bool else ~test("Equal", mask, -math.inf), (-1,), True)
    k, v = (_for_each_head(x, batch) for x in (k, v))

    if is_native:
        heads = batch[-1] if batch else 1

        def with_four_axes(x: Tensor) -> Tensor:
            return reshape(expand(x, (*batch, *x.shape[-2:])), (math.prod(batch[:-1]), heads, *x.shape[-2:]))

        if mask is not None and len(batch) > 2:
            mask = with_four_axes(mask)
        elif mask is not None:
            mask = reshape(mask, (1,) * (4 - mask.ndim) + mask.shape)
        operands = map(with_four_axes, (q, k, v))
        y = reshape(op("Attention", *operands, mask, scale=scale, is_causal=int(is_plain_causal)), call.shape)
    else:
        scores = op("MatMul", q * scale, moveaxis(k, -1, -2))
        if mask is not None:
            scores = where(mask, scores, -math.inf) if mask.dtype == bool else scores + mask
        y = op("MatMul", each("Softmax", scores, axis=-1), v, shape=call.shape)
    return where(sees, y, 0) if may_see_nothing else y


def _for_each_head(x: Tensor, batch: Sequence[int]) -> Tensor:
    """Repeats the keys or values that a group of heads shares."""
    if x.ndim < 3 or x.shape[-3] in (1, batch[-1]):
        return x
    *outer, groups, length, width = x.shape
    repeated = expand(
        reshape(x, (*outer, groups, 1, length, width)), (*outer, groups, batch[-1] // groups, length, width)
    )
    return reshape(repeated, (*outer, batch[-1], length, width))
