"""Attention."""

import math

import chainerx as cx
from chainer.builtin import function
from chainer.functions._checks import fail, require_float, require_min_ndim, require_same_dtype
from chainer.functions._precision import narrow, widen
from chainerx import is_float
from chainerx import ndarray as Array

__all__ = ["scaled_dot_product_attention"]


def _finite_part(x: Array) -> tuple[Array, Array]:
    """x with zeros for NaN and infinities, and which rows had none."""
    finite = cx.isfinite(x)
    return cx.where(finite, x, 0), finite.all(-1, keepdims=True)


@function("ScaledDotProductAttention", "q", "k", "v", "mask")
def scaled_dot_product_attention(
    q: Array, k: Array, v: Array, mask: Array | None = None, causal: bool = False, scale: float | None = None
) -> Array:
    """``softmax(scale * q @ k.T) @ v`` for q (..., queries, d), k (..., keys, d) and v (..., keys, values).

    Leading axes broadcast, and ``scale`` is ``1 / sqrt(d)`` by default. ``mask`` broadcasts to (..., queries, keys).
    If it is boolean, True lets a query see a key; if it holds floats, it is added to the scores. With ``causal``, query
    i also sees no key after the ith. A query that may see no key gives zeros. What a hidden key or its value
    holds, even NaN, changes neither the result nor a gradient.
    """
    require_float(q=q)
    require_same_dtype(q=q, k=k, v=v)
    require_min_ndim(2, q=q, k=k, v=v)
    if scale is None:
        scale = 1 / math.sqrt(max(q.shape[-1], 1))
    wide, k, v = widen(q) * scale, widen(k), widen(v)
    if mask is None and not causal:
        return narrow(cx.matmul(cx.softmax(cx.matmul(wide, k.swapaxes(-1, -2)), -1), v), q)

    # A weight of zero does not hide a NaN in a product, so those are taken out, and put back for queries that see them.
    (k, finite_key), (v, finite_value) = _finite_part(k), _finite_part(v)
    scores = cx.matmul(wide, k.swapaxes(-1, -2))
    rows, columns = (cx.arange(n, dtype="int32", device=q.device) for n in scores.shape[-2:])
    allowed = rows[:, None] >= columns if causal else columns[None] >= 0
    if mask is not None:
        if mask.dtype != "bool" and not cx.is_float(mask.dtype):
            fail(f"mask must hold booleans or floats, but has dtype {mask.dtype}")
        cx.broadcast_to(mask, scores.shape)  # Refuses a mask that would enlarge the scores.
        if is_float(mask.dtype):
            added = mask.astype(scores.dtype, False)
            mask = added != -math.inf
            scores = scores + cx.where(mask, added, 0)
        allowed = cx.logical_and(allowed, mask)
    sees = allowed.any(-1, keepdims=True)
    # The softmax of nothing but -inf is NaN, which would spread to every gradient.
    kept = cx.logical_or(allowed, cx.logical_not(sees))
    y = cx.matmul(cx.softmax(cx.where(kept, scores, -math.inf), -1), v)
    faulty = cx.logical_not(cx.logical_and(finite_key, finite_value))
    spoiled = cx.matmul(narrow(allowed, y), narrow(faulty, y)) > 0
    return narrow(y * cx.where(spoiled, math.nan, narrow(sees, y)), q)
