"""Encodings of a token's position."""

import functools
import operator

import numpy

import chainerx as cx
from chainer.builtin import constant, function
from chainer.functions._checks import fail, require_float, require_min_ndim
from chainer.functions._precision import narrow, widen
from chainerx import ndarray as Array

__all__ = ["rotary_embedding"]


def _rates(features: int, base: float, interleaved: bool) -> numpy.ndarray:
    """The angle for each feature and unit of position. It is negative for the first of a pair, which signs its sine."""
    rates = base ** (numpy.arange(0, features, 2) / -max(features, 1))
    return numpy.stack([-rates, rates], axis=-1 if interleaved else 0)


@functools.lru_cache(maxsize=4)  # The queries and keys of every layer share one table.
def _table(start: int, length: int, features: int, base: float, interleaved: bool, dtype: str) -> numpy.ndarray:
    angles = numpy.arange(start, start + length)[:, None, None] * _rates(features, base, interleaved)
    return numpy.stack([numpy.cos(angles), numpy.sin(angles)]).astype(dtype)


@function("RotaryEmbedding", "x", "positions")
def rotary_embedding(
    x: Array, positions: Array | int | None = None, base: float = 10000.0, interleaved: bool = False
) -> Array:
    """Rotates pairs of features by angles that grow with position, so that attention sees only distances (RoPE).

    Pair i at position p turns by ``p * base ** (-2 * i / features)`` radians.

    Args:
        x: Queries or keys of shape (..., length, features), with an even number of features.
        positions: The first token's position, by default 0. Or an array with each token's, which broadcasts to
            (..., length): for x of (batch, heads, length, features), that is (length,) or (batch, 1, length).
        base: Sets the longest wavelength. Published models call it ``rope_theta``.
        interleaved: Whether a pair is two neighbours, as in GPT-J. By default it is features i and
            ``i + features / 2``, as in the ``transformers`` library's Llama.

    >>> x = np.array([[1.0, 0.0], [1.0, 0.0]])
    >>> F.rotary_embedding(x).array.round(2).tolist()
    [[1.0, 0.0], [0.54, 0.84]]
    """
    require_float(x=x)
    require_min_ndim(2, x=x)
    *leading, features = x.shape
    if features % 2:
        fail(f"x must have an even number of features, but has shape {x.shape}")
    if not base > 0:
        raise ValueError(f"base must be positive, not {base}")
    pairs = widen(x).reshape(*leading, *((features // 2, 2) if interleaved else (2, features // 2)))
    if isinstance(positions, Array):
        if 1 < positions.ndim < len(leading):  # (batch, length) would line up with the heads.
            fail(f"positions of shape {positions.shape} must have one axis or {len(leading)}, for x of shape {x.shape}")
        cx.broadcast_to(positions, leading)  # Refuses positions that would enlarge x.
        angles = positions.astype("float64")[..., None, None] * constant(_rates(features, base, interleaved), x)
        cos, sin = narrow(cx.cos(angles), pairs), narrow(cx.sin(angles), pairs)
    else:
        start = 0 if positions is None else operator.index(positions)
        table = constant(_table(start, leading[-1], features, base, interleaved, pairs.dtype.char), x)
        cos, sin = table[0], table[1]
    partners = pairs[..., ::-1] if interleaved else pairs[..., ::-1, :]
    return narrow((pairs * cos + partners * sin).reshape(x.shape), x)
