"""Fully connected layers."""

import chainerx as cx
from chainer.builtin import function
from chainer.functions._checks import require_float
from chainerx import ndarray as Array

__all__ = ["linear"]


@function("LinearFunction", "x", "W", "b")
def linear(x: Array, W: Array, b: Array | None = None, n_batch_axes: int = 1) -> Array:
    """``x @ W.T + b``, where the axes of x after the first ``n_batch_axes`` count as one."""
    require_float(x=x, W=W)
    if n_batch_axes <= 0:
        raise ValueError(f"n_batch_axes must be positive, not {n_batch_axes}")
    y = cx.linear(x, W, b, n_batch_axes)
    return y if y.dtype is x.dtype else y.astype(x.dtype)
