"""Attention."""

import math
import numbers
from typing import Literal

from chainer.builtin import function
from chainer.configuration import config
from chainer.functions._checks import require_choice, require_float, require_min_ndim, require_same_dtype
from chainer.functions._precision import narrow, widen
from chainerx import _core
from chainerx import ndarray as Array
from chainerx._host import draw_key

__all__ = ["scaled_dot_product_attention"]


@function("ScaledDotProductAttention", "q", "k", "v", "mask")
def scaled_dot_product_attention(
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None = None,
    causal: bool | Literal["end"] = False,
    scale: float | None = None,
    dropout: float = 0.0,
) -> Array:
    """``softmax(scale * q @ k.T) @ v`` for q (..., queries, d), k (..., keys, d) and v (..., keys, values).

    Leading axes broadcast. The last of them holds the heads, of which k and v may have fewer than q: with 8 and 2,
    query heads 0 to 3 use the first. ``scale`` is ``1 / sqrt(d)`` by default.

    ``mask`` broadcasts to (..., queries, keys). If it is boolean, True lets a query see a key; if it holds floats, it
    is added to the scores. With ``causal=True``, query i also sees no key after the ith. ``causal="end"`` aligns the
    last query with the last key instead, as a cache of earlier keys needs. A query that may see no key gives zeros.
    What a hidden key or its value holds, even NaN, changes neither the result nor a gradient.

    In training, each weight is zeroed with probability ``dropout``, and the rest are scaled to keep the mean.

    On the CPU the scores are made a block at a time, so memory grows with the lengths and not with their product. Only
    the gradient of a mask and higher derivatives need them all at once.

    >>> q, k = np.zeros((2, 4), "f"), np.zeros((3, 4), "f")
    >>> v = np.array([[2], [4], [9]], "f")
    >>> F.scaled_dot_product_attention(q, k, v, causal="end").array.round(3).tolist()
    [[3.0], [5.0]]
    """
    require_float(q=q)
    require_same_dtype(q=q, k=k, v=v)
    require_min_ndim(2, q=q, k=k, v=v)
    if isinstance(causal, str):
        require_choice("causal", causal, False, True, "end")
    if not 0 <= dropout < 1:
        raise ValueError(f"dropout must be at least 0 and less than 1, not {dropout}")
    if scale is None:
        scale = 1 / math.sqrt(max(q.shape[-1], 1))
    elif not isinstance(scale, numbers.Real):  # An array may need a gradient.
        q, scale = narrow(widen(q) * scale, q), 1.0
    alignment = "end" if causal == "end" else "start" if causal else None
    if dropout and config.train:
        return _core.attention(q, k, v, mask, alignment, scale, dropout, draw_key(q.device))
    return _core.attention(q, k, v, mask, alignment, scale, 0.0, None)
