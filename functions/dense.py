"""Fully connected layers and embeddings."""

import math

import chainerx as cx
from chainer.builtin import function
from chainer.configuration import config
from chainer.functions._checks import (
    fail,
    require_float,
    require_int,
    require_min_ndim,
    require_ndim,
    require_same_dtype,
)
from chainer.functions._labels import require_between
from chainer.functions._precision import narrow, require_bias_dtype, widen
from chainerx import _core
from chainerx import ndarray as Array
from chainerx._dtypes import COMPUTE_TYPE, is_float

__all__ = ["bilinear", "embed_id", "fused_linear", "linear"]


def require_linear_operands(x: Array, W: Array, b: Array | None) -> None:
    require_float(x=x, W=W)
    require_bias_dtype(x, W, b)
    require_min_ndim(2, x=x)
    require_ndim(2, W=W)
    if b is not None and b.shape != W.shape[:1]:
        fail(f"b must have an element for each row of W, but b has shape {b.shape} and W has {W.shape}")


@function("LinearFunction", "x", "W", "b")
def linear(x: Array, W: Array, b: Array | None = None, n_batch_axes: int = 1) -> Array:
    """``x @ W.T + b``, in the dtype of x.

    Args:
        x: Inputs of shape (batch, ...).
        W: Weights of shape (outputs, features). In float16 or bfloat16 they are read as they are, whatever the dtype of
            x, and summed in float32.
        b: A bias of shape (outputs,), or None.
        n_batch_axes: How many leading axes of x the result keeps. The others are flattened into the features.

    >>> x, W = np.array([[1.0, 2.0]]), np.array([[1.0, 1.0], [0.0, -1.0], [2.0, 0.0]])
    >>> F.linear(x, W, np.full(3, 10.0))
    variable([[13.,  8., 12.]])
    """
    dtype, weights = x.dtype, W.dtype
    usual = is_float(dtype) and (weights is dtype or COMPUTE_TYPE[weights] is dtype)
    if usual and 0 < n_batch_axes < x.ndim and (b is None or b.dtype is weights):
        return _core.linear(x, W, b, n_batch_axes)
    if n_batch_axes <= 0:
        raise ValueError(f"n_batch_axes must be positive, not {n_batch_axes}")
    require_linear_operands(x, W, b)
    features = x[..., None] if x.ndim == n_batch_axes else x
    return narrow(_core.linear(features, W, b, n_batch_axes), x)


@function("FusedLinear", "x", "W", "b", "residual")
def fused_linear(
    x: Array,
    W: Array,
    b: Array | None = None,
    residual: Array | None = None,
    activation: str | None = None,
    n_batch_axes: int = 1,
) -> Array:
    """``activation(linear(x, W, b, n_batch_axes) + residual)``, finishing each block while it is in the cache.

    ``residual`` has the shape and dtype of the result. ``activation`` is "relu", "sigmoid", "tanh", "silu", "gelu",
    "gelu_tanh" (the tanh approximation) or None.

    >>> x, W = np.array([[1.0, 2.0]]), np.array([[1.0, 1.0], [-1.0, -2.0]])
    >>> F.fused_linear(x, W, residual=x, activation="relu")
    variable([[4., 0.]])
    """
    if n_batch_axes <= 0:
        raise ValueError(f"n_batch_axes must be positive, not {n_batch_axes}")
    require_linear_operands(x, W, b)
    require_same_dtype(x=x, residual=residual)
    return narrow(_core.fused_linear(x, W, b, residual, activation, n_batch_axes), x)


@function("BilinearFunction", "e1", "e2", "W", "V1", "V2", "b")
def bilinear(
    e1: Array, e2: Array, W: Array, V1: Array | None = None, V2: Array | None = None, b: Array | None = None
) -> Array:
    """``einsum("ij,ik,jkl->il", e1, e2, W) + e1 @ V1 + e2 @ V2 + b``, of shape (batch, L).

    Args:
        e1, e2: Inputs of shapes (batch, J) and (batch, K). Further axes are flattened.
        W: Weights of shape (J, K, L).
        V1, V2, b: Of shapes (J, L), (K, L) and (L,). They are given together or not at all.
    """
    if len({V1 is None, V2 is None, b is None}) > 1:
        raise ValueError("V1, V2 and b must be given together or not at all")
    require_float(e1=e1)
    require_same_dtype(e1=e1, e2=e2, W=W, V1=V1, V2=V2, b=b)
    require_min_ndim(2, e1=e1, e2=e2)
    require_ndim(3, W=W)
    if len(e1) != len(e2) or (math.prod(e1.shape[1:]), math.prod(e2.shape[1:])) != W.shape[:2]:
        fail(f"e1 of shape {e1.shape} and e2 of shape {e2.shape} do not fit W of shape {W.shape}")
    rows, (j, k, l) = len(e1), W.shape
    left, right = widen(e1).reshape(rows, j), widen(e2).reshape(rows, k)
    y = ((left @ W.reshape(j, k * l)).reshape(rows, k, l) * right[:, :, None]).sum(1)
    if V1 is not None and V2 is not None and b is not None:
        if (V1.shape, V2.shape, b.shape) != ((j, l), (k, l), (l,)):
            fail(f"V1, V2 and b must have shapes {(j, l), (k, l), (l,)}, but have {V1.shape, V2.shape, b.shape}")
        y = y + left @ V1 + right @ V2 + b
    return narrow(y, e1)


@function("EmbedIDFunction", "x", "W")
def embed_id(x: Array, W: Array, ignore_label: int | None = None) -> Array:
    """``W[x]``: the row of W for each id, along a new last axis.

    Args:
        x: Integer ids of any shape but (). Negative ones count from the end, except in debug mode, which refuses them.
        W: A table of shape (ids, features).
        ignore_label: An id that gives zeros, and no gradient.

    >>> F.embed_id(np.array([1, -1]), np.array([[1.0, 2.0], [3.0, 4.0]]), ignore_label=-1)
    variable([[3., 4.],
              [0., 0.]])
    """
    require_int(x=x)
    require_float(W=W)
    require_min_ndim(1, x=x)
    require_ndim(2, W=W)
    ignored = None if ignore_label is None else x.astype("int64", False) == ignore_label
    ids = x if ignored is None else cx.where(ignored, 0, x)
    if config.debug:
        require_between(0, len(W) - 1, x=ids)
    rows = _core.take(W, ids, 0)
    return rows if ignored is None else cx.where(ignored[..., None], 0, rows)
