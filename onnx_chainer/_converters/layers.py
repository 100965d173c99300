"""Normalization and attention."""

import math
from collections.abc import Sequence
from typing import Any

import numpy

import chainerx
from chainer.functions.positions import _rates as rotation_rates
from chainerx._program import Value
from onnx_chainer._converters.reductions import any_of
from onnx_chainer._converters.shapes import dropout
from onnx_chainer._converters.table import Call, converts
from onnx_chainer._graph import (
    Tensor,
    arange,
    cast,
    constant,
    each,
    expand,
    full,
    gather,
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
    call: Call, x: Tensor, gamma: Tensor | None, beta: Tensor | None, axis: int, groups: int, eps: float, centred: bool
) -> Tensor:
    x, beta, eps = cast(x, call.dtype), beta and cast(beta, call.dtype), float(eps)
    gamma = full((x.shape[axis],), 1, x.dtype) if gamma is None else cast(gamma, x.dtype)
    if axis == x.ndim - 1 and groups == 1:
        if centred and settings.opset >= 17:
            return op("LayerNormalization", x, gamma, beta, axis=-1, epsilon=eps)
        if not centred and beta is None and settings.opset >= 23:
            return op("RMSNormalization", x, gamma, axis=-1, epsilon=eps)
    if axis == 1 and centred and settings.opset >= 21 and x.ndim > 2:
        beta = beta or full(gamma.shape, 0, x.dtype)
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


def _fused_attention(call: Call, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, **attributes: Any) -> Tensor:
    """ONNX's operator takes four axes, which do not broadcast, though there too heads may share keys and values."""
    *outer, heads = call.shape[:-2] or (1,)
    shared = max(x.shape[-3] if x.ndim > 2 else 1 for x in (k, v))

    def with_four_axes(x: Tensor, heads: int) -> Tensor:
        return reshape(expand(x, (*outer, heads, *x.shape[-2:])), (math.prod(outer), heads, *x.shape[-2:]))

    if mask is not None:
        mask = with_four_axes(mask, heads) if len(outer) > 1 else reshape(mask, (1,) * (4 - mask.ndim) + mask.shape)
    operands = with_four_axes(q, heads), with_four_axes(k, shared), with_four_axes(v, shared), mask
    return reshape(op("Attention", *operands, **attributes), call.shape)


@converts("attention")
def _attention(
    call: Call,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    causal: str | None,
    scale: float,
    ratio: float,
    key: Tensor | None,
) -> Tensor:
    *batch, queries, _ = call.shape
    keys, scale, may_see_nothing = k.shape[-2], float(scale), mask is not None or causal == "end"
    if v.size == 0 or 0 in call.shape:
        return full(call.shape, 0, call.dtype)
    is_fused = settings.opset >= 23 and scale > 0 and not ratio and q.dtype != "float64" and q.size > 0
    needs_no_mask = is_fused and not may_see_nothing
    if mask is not None and mask.dtype != bool:
        mask = cast(mask, q.dtype)
    if causal and not needs_no_mask:
        last = reshape(arange(queries), (queries, 1))
        mask = _hiding(~(arange(keys) > (last + (keys - queries) if causal == "end" else last)), mask)
    if mask is not None:
        mask = expand(mask, (*mask.shape[:-2], queries, keys))

    if is_fused:
        y = _fused_attention(call, q, k, v, mask, scale=scale, is_causal=int(needs_no_mask and bool(causal)))
    else:
        scores = op("MatMul", q * scale, moveaxis(_for_each_head(k, batch), -1, -2))
        if mask is not None:
            scores = where(mask, scores, -math.inf) if mask.dtype == bool else scores + mask
        weights = each("Softmax", scores, axis=-1)
        y = op("MatMul", dropout(weights, ratio) if ratio else weights, _for_each_head(v, batch), shape=call.shape)
    if mask is None or not may_see_nothing:
        return y
    # A query that sees no key gives zeros, on which runtimes do not agree.
    return where(any_of(mask if mask.dtype == bool else ~test("Equal", mask, -math.inf), (-1,), True), y, 0)


def _for_each_head(x: Tensor, batch: Sequence[int]) -> Tensor:
    """Repeats the keys or values that a group of heads shares."""
    if x.ndim < 3 or x.shape[-3] in (1, batch[-1]):
        return x
    *outer, groups, length, width = x.shape
    repeated = expand(
        reshape(x, (*outer, groups, 1, length, width)), (*outer, groups, batch[-1] // groups, length, width)
    )
    return reshape(repeated, (*outer, batch[-1], length, width))


@converts("F.rotary_embedding", when=lambda given: not isinstance(given["positions"], Value))
def _rotary_embedding(call: Call, x: Tensor, start: int | None, base: float, interleaved: bool) -> Tensor:
    """The function keeps its angles in a table for one length. The graph calculates them, to suit any."""
    *leading, length, features = x.shape
    halves = (features // 2, 2) if interleaved else (2, features // 2)
    positions = reshape(cast(arange(length) + (start or 0), "float64"), (length, 1, 1))
    angles, pairs = (
        positions * constant(rotation_rates(features, base, interleaved)),
        reshape(x, (*leading, length, *halves)),
    )
    partners = gather(pairs, [1, 0], pairs.ndim - (1 if interleaved else 2))
    return reshape(pairs * each("Cos", angles) + partners * each("Sin", angles), x.shape)
