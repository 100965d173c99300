"""Attention."""

import math

import chainerx as cx
from chainer.builtin import function
from chainer.functions._checks import fail, require_float, require_min_ndim, require_same_dtype
from chainer.functions._precision import narrow, widen
from chainerx import ndarray as Array

__all__ = ["scaled_dot_product_attention"]


def _offsets(allowed: Array, scores: Array) -> Array:
    return cx.where(allowed, cx.zeros((), scores.dtype, scores.device), -math.inf)


@function("ScaledDotProductAttention", "q", "k", "v", "mask")
def scaled_dot_product_attention(
    q: Array, k: Array, v: Array, mask: Array | None = None, causal: bool = False, scale: float | None = None
) -> Array:
    """``softmax(scale * q @ k.T) @ v`` for q (..., queries, d), k (..., keys, d) and v (..., keys, values).

    Leading axes broadcast, and ``scale`` is ``1 / sqrt(d)`` by default. ``mask`` broadcasts to (..., queries, keys).
    If it is boolean, True lets a query see a key; if it holds floats, it is added to the scores. With ``causal``, query
    i also sees no key after the ith. A query that may see no key gives zeros.
    """
    require_float(q=q)
    require_same_dtype(q=q, k=k, v=v)
    require_min_ndim(2, q=q, k=k, v=v)
    if scale is None:
        scale = 1 / math.sqrt(max(q.shape[-1], 1))
    scores = cx.matmul(widen(q) * scale, widen(k).swapaxes(-1, -2))
    queries, keys = scores.shape[-2:]

    offsets = blind = None
    if causal:
        rows, columns = (cx.arange(n, dtype="int32", device=q.device) for n in (queries, keys))
        offsets = _offsets(rows[:, None] >= columns, scores)
    if mask is not None:
        if mask.dtype.kind not in "bf":
            fail(f"mask must hold booleans or floats, but has dtype {mask.dtype}")
        cx.broadcast_to(mask, scores.shape)  # Refuses a mask that would enlarge the scores.
        added = _offsets(mask, scores) if mask.dtype.kind == "b" else mask.astype(scores.dtype, False)
        offsets = added if offsets is None else added + offsets
        # The softmax of nothing but -inf is NaN, which would spread to every gradient.
        blind = (offsets == -math.inf).all(-1 if offsets.ndim else None, keepdims=True)
        offsets = cx.where(blind, 0.0, offsets)
    y = cx.matmul(cx.softmax(scores if offsets is None else scores + offsets, -1), widen(v))
    return narrow(y if blind is None else cx.where(blind, 0.0, y), q)
