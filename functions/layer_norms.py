"""Normalizations within each sample, which need no statistics of the batch."""

import numbers

from chainer.builtin import function
from chainer.functions._checks import require_float, require_min_ndim, require_same_dtype
from chainer.functions._precision import require_weight_dtype
from chainerx import _core
from chainerx import ndarray as Array

__all__ = ["group_normalization", "layer_normalization", "rms_normalization"]


@function("LayerNormalization", "x", "gamma", "beta")
def layer_normalization(x: Array, gamma: Array | None = None, beta: Array | None = None, eps: float = 1e-5) -> Array:
    """``(x - mean) / sqrt(variance + eps) * gamma + beta`` over the last axis of x.

    gamma and beta have the length of that axis. Either may be None, to leave out the scale or the shift.

    >>> F.layer_normalization(np.array([[1.0, 5.0]])).array.round(3)
    array([[-1.,  1.]])
    """
    require_float(x=x)
    require_weight_dtype(x, gamma=gamma, beta=beta)
    return _core.layer_norm(x, gamma, beta, -1, 1, eps, True)


@function("RMSNormalization", "x", "gamma")
def rms_normalization(x: Array, gamma: Array | None = None, eps: float = 1e-6) -> Array:
    """``x / sqrt(mean(x ** 2) + eps) * gamma`` over the last axis of x.

    gamma has the length of that axis, or is None for no scale.

    >>> F.rms_normalization(np.array([[1.0, 7.0]])).array.round(3)
    array([[0.2, 1.4]])
    """
    require_float(x=x)
    require_weight_dtype(x, gamma=gamma)
    return _core.layer_norm(x, gamma, None, -1, 1, eps, False)


@function("GroupNormalization", "x", "gamma", "beta")
def group_normalization(
    x: Array, groups: int, gamma: Array | None = None, beta: Array | None = None, eps: float = 1e-5
) -> Array:
    """``(x - mean) / sqrt(variance + eps) * gamma + beta``, in each of ``groups`` equal sets of a sample's channels.

    x has the shape (batch, channels, ...). gamma and beta have an item for each channel, and either may be None. They
    may be of another float type; the result has x's.
    """
    require_float(x=x, gamma=gamma, beta=beta)
    require_same_dtype(gamma=gamma, beta=beta)
    require_min_ndim(2, x=x)
    if not isinstance(groups, numbers.Integral):
        raise TypeError(f"groups must be an integer, not {groups!r}")
    if groups < 1 or x.shape[1] % groups:
        raise ValueError(f"{x.shape[1]} channels cannot be divided into {groups} groups")
    return _core.layer_norm(x, gamma, beta, 1, groups, eps, True)


LayerNormalization, GroupNormalization = layer_normalization.node_type, group_normalization.node_type
