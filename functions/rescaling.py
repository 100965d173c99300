"""Normalization by length and by neighbouring channels, batch renormalization, and whitening."""

import functools
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy

import chainerx as cx
from chainer.builtin import constant, function
from chainer.configuration import config
from chainer.functions._checks import (
    fail,
    require_float,
    require_min_ndim,
    require_same_dtype,
    require_same_shape_and_float_dtype,
)
from chainer.functions._precision import narrow, widen
from chainer.functions.batch_norms import fixed_batch_normalization
from chainer.types import VariableLike
from chainer.variable import Variable
from chainerx import _core
from chainerx import ndarray as Array
from chainerx._host import on_host
from chainerx._tracing import operation

__all__ = [
    "batch_renormalization",
    "decorrelated_batch_normalization",
    "fixed_batch_renormalization",
    "fixed_decorrelated_batch_normalization",
    "local_response_normalization",
    "normalize",
]


def euclidean_norm(x: Array, axis: int | Sequence[int] | None) -> Array:
    """The norm, with the axes kept. Its squares cannot overflow, and its gradient at the origin is 0."""
    if x.size == 0:
        return x.sum(axis, True)
    largest = abs(x.as_grad_stopped()).max(axis, True)
    at_origin = narrow(largest == 0, x)
    return largest * cx.sqrt(cx.square(x / (largest + at_origin)).sum(axis, True) + at_origin)


@function("NormalizeL2", "x")
def normalize(x: Array, eps: float = 1e-5, axis: int | Sequence[int] | None = 1) -> Array:
    """``x / (norm + eps)``, with the Euclidean norm along ``axis``: one axis, several, or None for all.

    >>> F.normalize(np.array([[3.0, 4.0]])).array.round(3)
    array([[0.6, 0.8]])
    """
    require_float(x=x)
    wide = widen(x)
    return narrow(wide / (euclidean_norm(wide, axis) + eps), x)


def _centre(x: Array, axes: tuple[int, ...]) -> Array:
    """The mean, with its axes kept and its rounding error removed, so that a constant is normalized to zero."""
    rough = x.mean(axes, keepdims=True)
    return rough + (x - rough).mean(axes, keepdims=True)


@operation("sum_of_neighbours", "linear", primitive=True)
def _sum_of_neighbours(x: Array, reach: int) -> Array:
    """Sums the channels up to ``reach`` away. The map is symmetric, so it is its own gradient."""
    channels = x.shape[1]
    shape = (len(x), channels + 2 * reach, *x.shape[2:])
    padded = _core.embed(x.as_grad_stopped(), shape, (slice(None), slice(reach, reach + channels)))
    total = functools.reduce(cx.add, [padded[:, start : start + channels] for start in range(2 * reach + 1)])

    def gradient(gys: list[Any], _: _core.Saved) -> list[Array]:
        return [_sum_of_neighbours(gys[0], reach)]

    return _core.define("sum_of_neighbours", [x], [total], gradient, (), ())[0]


@function("LocalResponseNormalization", "x")
def local_response_normalization(x: Array, n: int = 5, k: float = 2, alpha: float = 1e-4, beta: float = 0.75) -> Array:
    """``x / (k + alpha * s) ** beta``, where s sums the squares of the channels up to ``n // 2`` away.

    x has the shape (batch, channels, ...). ``alpha`` is not divided by ``n``, as it is in PyTorch.

    >>> F.local_response_normalization(np.array([[3.0, 4.0]]), n=3, k=0, alpha=1, beta=0.5)
    variable([[0.6, 0.8]])
    """
    require_float(x=x)
    require_min_ndim(2, x=x)
    wide = widen(x)
    scale = k + alpha * _sum_of_neighbours(cx.square(wide), min(n // 2, x.shape[1]))
    return narrow(wide * cx.exp(-beta * cx.log(scale)), x)  # several times faster than a power


def _statistic(name: str, value: Any, shape: tuple[int, ...], like: Array) -> Array:
    """A running statistic as a core array that shares the caller's memory."""
    array = constant(value, like)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, but has {array.shape}")
    return array


def _update(running: Array, batch: Array, decay: float) -> None:
    if not config.in_recomputing:
        _core.assign(running, decay * widen(running) + (1 - decay) * batch.as_grad_stopped().reshape(running.shape))


def _unbiased(count: int) -> float:
    return count / max(count - 1, 1)


@function(
    "BatchRenormalizationFunction",
    "x",
    "gamma",
    "beta",
    constructor="eps mean=running_mean var=running_var decay rmax dmax update_statistics",
)
def batch_renormalization(
    x: Array,
    gamma: Array,
    beta: Array,
    rmax: float,
    dmax: float,
    eps: float = 2e-5,
    running_mean: Any = None,
    running_var: Any = None,
    decay: float = 0.9,
    update_statistics: bool = False,
) -> Array:
    """Batch normalization, corrected towards what the running statistics would give.

    The result is ``((x - mean) / std * r + d) * gamma + beta``, with ``r = std / running_std`` and
    ``d = (mean - running_mean) / running_std``. The gradient treats r and d as constants.

    Args:
        x: A batch. The result has its shape.
        gamma, beta: The scale and the shift, whose axes line up with those of x after the first.
        rmax, dmax: r is kept between ``1 / rmax`` and ``rmax``, and d within ``dmax`` of zero.
        eps: Added to each variance before its root is taken.
        running_mean, running_var: Arrays of gamma's shape. Both are required.
        decay: The share of the running statistics that an update keeps.
        update_statistics: Whether to update them in place afterwards.
    """
    if running_mean is None or running_var is None:
        raise TypeError("batch_renormalization needs both running_mean and running_var")
    require_float(x=x)
    require_same_shape_and_float_dtype(gamma=gamma, beta=beta)
    if x.ndim == 0 or x.shape[1 : 1 + gamma.ndim] != gamma.shape:
        fail(f"gamma of shape {gamma.shape} must match the axes after the first of x, which has shape {x.shape}")
    old_mean = _statistic("running_mean", running_mean, gamma.shape, x)
    old_var = _statistic("running_var", running_var, gamma.shape, x)
    axes = (0, *range(1 + gamma.ndim, x.ndim))
    shape = gamma.shape + (1,) * (len(axes) - 1)

    wide = widen(x)
    mean, var = _centre(wide, axes).reshape(gamma.shape), wide.var(axes)
    std, old_std = cx.sqrt(var + eps), cx.sqrt(widen(old_var) + eps)
    scale = (std.as_grad_stopped() / old_std).clip(1 / rmax, rmax)
    shift = ((mean.as_grad_stopped() - old_mean) / old_std).clip(-dmax, dmax)
    y = (wide - mean.reshape(shape)) * (gamma * scale / std).reshape(shape) + (gamma * shift + beta).reshape(shape)
    if update_statistics:
        _update(old_mean, mean, decay)
        _update(old_var, var * _unbiased(math.prod(x.shape[axis] for axis in axes)), decay)
    return narrow(y, x)


def fixed_batch_renormalization(
    x: VariableLike, gamma: VariableLike, beta: VariableLike, mean: VariableLike, var: VariableLike, eps: float = 2e-5
) -> Variable:
    """``(x - mean) / sqrt(var + eps) * gamma + beta``: a deprecated name for ``fixed_batch_normalization``."""
    message = "fixed_batch_renormalization is deprecated: use fixed_batch_normalization"
    warnings.warn(message, DeprecationWarning, stacklevel=2)
    return fixed_batch_normalization(x, gamma, beta, mean, var, eps)


def _solve_sylvester(p: Array, b: Array) -> Array:
    """The x for which ``p @ x + x @ p == b``, for stacks of positive definite p."""

    def solve(p: numpy.ndarray, b: numpy.ndarray) -> numpy.ndarray:
        values, vectors = numpy.linalg.eigh(p.astype("float64"))
        inverse = vectors.swapaxes(1, 2)
        return (vectors @ (inverse @ b @ vectors / (values[:, None] + values[:, :, None])) @ inverse).astype(b.dtype)

    def gradient(gys: list[Any], saved: _core.Saved) -> list[Array]:
        gb, transposed = _solve_sylvester(saved.inputs[0], gys[0]), saved.outputs[0].swapaxes(1, 2)
        return [-(gb @ transposed + transposed @ gb), gb]

    return _core.define("solve_sylvester", [p, b], [on_host(solve, p, b)], gradient)[0]


def _whitening(covariance: Array, eps: float) -> Array:
    """``(covariance + eps * I) ** -0.5``. Unlike that of eigenvectors, its gradient is finite if eigenvalues repeat."""

    def inverse_root(matrices: numpy.ndarray) -> numpy.ndarray:
        values, vectors = numpy.linalg.eigh(matrices.astype("float64"))
        scales = (values.clip(0) + eps) ** -0.5
        return (vectors * scales[:, None] @ vectors.swapaxes(1, 2)).astype(matrices.dtype)

    def gradient(gys: list[Any], saved: _core.Saved) -> list[Array]:
        p = saved.outputs[0]
        inverse = p @ p
        return [-(inverse @ _solve_sylvester(p, gys[0]) @ inverse)]

    return _core.define("whitening", [covariance], [on_host(inverse_root, covariance)], gradient)[0]


def _grouped(x: Array, groups: int) -> Array:
    """x as (group, channel in the group, sample)."""
    require_float(x=x)
    require_min_ndim(2, x=x)
    if groups <= 0 or x.shape[1] % groups:
        fail(f"the {x.shape[1]} channels of x (shape {x.shape}) cannot be split into {groups} groups")
    return widen(x).swapaxes(0, 1).reshape(groups, x.shape[1] // groups, len(x) * math.prod(x.shape[2:]))


def _ungrouped(y: Array, x: Array) -> Array:
    return y.reshape(x.shape[1], len(x), *x.shape[2:]).swapaxes(0, 1).astype(x.dtype)


@function(
    "DecorrelatedBatchNormalization",
    "x",
    constructor="groups eps mean=running_mean projection=running_projection decay",
)
def decorrelated_batch_normalization(
    x: Array,
    *,
    groups: int = 16,
    eps: float = 2e-5,
    running_mean: Any = None,
    running_projection: Any = None,
    decay: float = 0.9,
) -> Array:
    """Whitens each group of channels over the batch: zero mean and identity covariance, by the symmetric (ZCA) map.

    Args:
        x: A batch of shape (N, C, ...).
        groups: The number of groups, each of ``k = C / groups`` neighbouring channels.
        eps: Added to the diagonal of each covariance.
        running_mean, running_projection: Arrays of shapes (groups, k) and (groups, k, k), updated in place if given.
        decay: The share of them that an update keeps.
    """
    samples = _grouped(x, groups)
    count = samples.shape[2]
    mean = _centre(samples, (2,))[:, :, 0]
    centred = samples - mean[:, :, None]
    projection = _whitening(centred @ centred.swapaxes(1, 2) / count, eps)
    statistics = [
        ("running_mean", running_mean, mean),
        ("running_projection", running_projection, projection * _unbiased(count)),
    ]
    checked = [(_statistic(name, old, new.shape, x), new) for name, old, new in statistics if old is not None]
    for old, new in checked:
        _update(old, new, decay)
    return _ungrouped(projection @ centred, x)


@function("FixedDecorrelatedBatchNormalization", "x", "mean", "projection")
def fixed_decorrelated_batch_normalization(x: Array, mean: Array, projection: Array, groups: int = 16) -> Array:
    """``projection @ (x - mean)`` in each group of channels: ``decorrelated_batch_normalization`` at test time.

    With ``groups`` groups of k channels, mean has the shape (groups, k) and projection (groups, k, k).
    """
    samples = _grouped(x, groups)
    require_same_dtype(x=x, mean=mean, projection=projection)
    k = samples.shape[1]
    if (mean.shape, projection.shape) != ((groups, k), (groups, k, k)):
        fail(f"mean and projection must have shapes {(groups, k), (groups, k, k)}, not {mean.shape, projection.shape}")
    return _ungrouped(widen(projection) @ (samples - mean[:, :, None]), x)
