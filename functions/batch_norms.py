"""Normalization by the statistics of a batch.

``axis`` names the axes that the statistics are taken over, in ascending order, and gamma has the shape of the others.
By default gamma lines up with the axes of x from the second on, so that gamma (C,) suits images (N, C, H, W). The
parameters may be of another float dtype than x; the result has x's.
"""

import functools
import itertools
import warnings
from typing import Any, Never

import chainerx as cx
from chainer.builtin import constant, function
from chainer.configuration import config
from chainer.functions._axes import Axes, integers
from chainer.functions._checks import fail, require_same_dtype, require_same_shape
from chainer.utils.argument import parse_kwargs
from chainerx import _core
from chainerx import ndarray as Array

__all__ = ["batch_normalization", "fixed_batch_normalization"]


@functools.lru_cache(maxsize=1024)
def _reduced_axes(x_shape: tuple[int, ...], gamma_shape: tuple[int, ...], axis: Axes) -> tuple[int, ...]:
    ndim = len(x_shape)
    axes = (0, *range(len(gamma_shape) + 1, ndim)) if axis is None else integers("axis", axis)
    if any(a >= b for a, b in itertools.pairwise(axes)):
        raise RuntimeError(f"axis must be in ascending order, but is {axis}")
    if not all(-ndim <= a < ndim for a in axes):
        fail(f"axis is {axes}, but x has shape {x_shape}")
    expected = tuple(size for a, size in enumerate(x_shape) if a not in axes and a - ndim not in axes)
    if gamma_shape != expected:
        fail(f"gamma has shape {gamma_shape}, but x of shape {x_shape} over axes {axes} needs {expected}")
    return axes


@function("BatchNormalization", "x", "gamma", "beta", constructor="eps mean=running_mean var=running_var decay axis")
def batch_normalization(
    x: Array,
    gamma: Array,
    beta: Array,
    *,
    eps: float = 2e-5,
    running_mean: Any = None,
    running_var: Any = None,
    decay: float = 0.9,
    axis: Axes = None,
    **retired: Never,
) -> Array:
    """``(x - mean) / sqrt(variance + eps) * gamma + beta``, with the mean and variance of this batch.

    Args:
        x: A batch. The result has its shape and dtype.
        gamma, beta: The scale and the shift, with the shape of the axes that are not averaged: (C,) for images
            (N, C, H, W). They may have another float dtype than x.
        eps: Keeps the divisor from zero.
        running_mean, running_var: Arrays of gamma's shape. If given, they are updated in place to
            ``decay * old + (1 - decay) * new``, where the new variance is the unbiased one.
        decay: The share of the running statistics that is kept.
        axis: The axes to average over, in ascending order. By default gamma lines up with the axes after the first, and
            all the others are averaged.

    >>> x = np.array([[1.0, 10.0], [3.0, 50.0]])
    >>> F.batch_normalization(x, np.ones(2), np.zeros(2)).array.round(3)
    array([[-1., -1.],
           [ 1.,  1.]])
    """
    if retired:
        parse_kwargs(retired, train="train is no longer an argument; use fixed_batch_normalization for inference")
    if beta.shape != gamma.shape or beta.dtype is not gamma.dtype:
        require_same_shape(gamma=gamma, beta=beta)
        require_same_dtype(gamma=gamma, beta=beta)
    axes = _reduced_axes(x.shape, gamma.shape, axis)
    if x.size == gamma.size and not _core.batchers():  # There it may be refused instead.
        warnings.warn(
            f"A batch with no more than one sample, of shape {x.shape}, was given to batch_normalization, so the "
            "output is beta whatever the input. Is chainer.config.train still True, or is this a last, short batch?",
            stacklevel=3,
        )
    mean = None if running_mean is None or config.in_recomputing else constant(running_mean, x)
    var = None if running_var is None or config.in_recomputing else constant(running_var, x)
    return cx.batch_norm(x, gamma, beta, mean, var, eps, decay, axes)


@function("FixedBatchNormalization", "x", "gamma", "beta", "mean", "var")
def fixed_batch_normalization(
    x: Array, gamma: Array, beta: Array, mean: Array, var: Array, eps: float = 2e-5, axis: Axes = None
) -> Array:
    """``(x - mean) / sqrt(var + eps) * gamma + beta``, with given statistics: batch normalization at test time.

    gamma, beta, mean and var have one shape and dtype. ``axis`` names the axes of x that they lack; by default they
    line up with those after the first, so that (C,) suits images (N, C, H, W).
    """
    shape = gamma.shape
    if not (shape == beta.shape == mean.shape == var.shape and gamma.dtype is beta.dtype is mean.dtype is var.dtype):
        require_same_shape(gamma=gamma, beta=beta, mean=mean, var=var)
        require_same_dtype(gamma=gamma, beta=beta, mean=mean, var=var)
    return cx.fixed_batch_norm(x, gamma, beta, mean, var, eps, _reduced_axes(x.shape, shape, axis))


BatchNormalization, FixedBatchNormalization = batch_normalization.node_type, fixed_batch_normalization.node_type
