"""Functions that add noise. Each draws one key from ``numpy.random``, so its seed decides the noise."""

import math
from typing import Any, Never

import chainerx as cx
from chainer.builtin import constant, function, note
from chainer.configuration import config
from chainer.functions._checks import fail, require_float, require_same_shape_and_float_dtype
from chainer.functions._precision import narrow, widen
from chainer.functions.dense import require_linear_operands
from chainer.types import VariableLike
from chainer.utils.argument import parse_kwargs
from chainer.variable import Variable, as_variable
from chainerx import _core
from chainerx import ndarray as Array
from chainerx._host import draw_key

__all__ = ["dropout", "gaussian", "gumbel_softmax", "simplified_dropconnect", "zoneout"]

_NO_TRAIN = "train is not an argument: use chainer.using_config('train', ...)"


def _uniform(shape: tuple[int, ...], like: Array) -> Array:
    return _core.random_uniform(draw_key(like.device), shape, "float64" if like.itemsize == 8 else "float32")


def _require_ratio(ratio: float) -> None:
    if not 0 <= ratio < 1:
        raise ValueError(f"ratio must be at least 0 and less than 1, not {ratio}")


@function(
    "Dropout",
    "x",
    noise="mask",
    constructor="dropout_ratio=ratio mask return_mask",
    members={"dropout_ratio": property(lambda node: node.ratio)},
)
def _dropout(x: Array, ratio: float, mask: Any = None, return_mask: bool = False) -> Array | tuple[Array, Array]:
    _require_ratio(ratio)
    require_float(x=x)
    if mask is None:
        mask = _core.dropout_mask(draw_key(x.device), x.shape, x.dtype, ratio)
    else:
        mask = constant(mask, x).astype(x.dtype, False)
    note(mask=mask)
    return (x * mask, mask) if return_mask else x * mask


def dropout(
    x: VariableLike, ratio: float = 0.5, *, mask: Any = None, return_mask: bool = False, **removed: Never
) -> Variable | tuple[Variable, Any]:
    """In training, zeroes elements at random and scales the rest by ``1 / (1 - ratio)``. Otherwise it returns x.

    Args:
        x: Floats of any shape.
        ratio: The probability that an element is zeroed, at least 0 and less than 1.
        mask: Factors to multiply x by in training, instead of drawing them. They are not scaled.
        return_mask: Whether to return ``(y, mask)``. The mask is None outside training.

    >>> x = np.ones(100)
    >>> np.unique(F.dropout(x, 0.5).array)
    array([0., 2.])
    >>> with chainer.using_config("train", False):
    ...     np.unique(F.dropout(x, 0.5).array)
    array([1.])
    """
    if removed:
        parse_kwargs(removed, train=_NO_TRAIN)
    if not config.train:
        return (as_variable(x), None) if return_mask else as_variable(x)
    if not return_mask:
        return _dropout(x, ratio, mask)
    if mask is not None:
        return _dropout(x, ratio, mask), mask
    y, drawn = _dropout(x, ratio, None, True)
    return y, drawn.array


@function("Gaussian", "mean", "ln_var", noise="eps")
def _gaussian(mean: Array, ln_var: Array, eps: Any = None, return_eps: bool = False) -> Array | tuple[Array, Array]:
    require_same_shape_and_float_dtype(mean=mean, ln_var=ln_var)
    if eps is None:
        radius, turn = _core.unstack(_uniform((2, *mean.shape), mean))
        eps = cx.sqrt(-2 * cx.log1p(-radius)) * cx.cos(2 * math.pi * turn)  # the Box-Muller transform
    eps = narrow(constant(eps, mean), mean)
    note(eps=eps)
    y = narrow(mean + eps * cx.exp(0.5 * widen(ln_var)), mean)
    return (y, eps) if return_eps else y


def gaussian(
    mean: VariableLike, ln_var: VariableLike, *, eps: Any = None, return_eps: bool = False
) -> Variable | tuple[Variable, Any]:
    """A draw from ``N(mean, exp(ln_var))`` that is differentiable in both: ``mean + eps * exp(ln_var / 2)``.

    ``eps`` is standard normal noise unless it is given. With ``return_eps`` the result is ``(y, eps)``.
    """
    if not return_eps:
        return _gaussian(mean, ln_var, eps)
    if eps is not None:
        return _gaussian(mean, ln_var, eps), eps
    y, drawn = _gaussian(mean, ln_var, None, True)
    return y, drawn.array


@function("GumbelSoftmax", "log_pi")
def gumbel_softmax(log_pi: Array, tau: float = 0.1, axis: int = 1) -> Array:
    """``softmax((log_pi + g) / tau)`` along ``axis``, with Gumbel noise g.

    It is a differentiable draw from the classes with log-probabilities ``log_pi``, and nears one-hot as ``tau`` nears
    0.
    """
    require_float(log_pi=log_pi)
    if log_pi.ndim == 0:
        return cx.ones_like(log_pi, log_pi.device)
    gumbel = -cx.log(-cx.log(cx.maximum(_uniform(log_pi.shape, log_pi), 1e-30)))
    return narrow(cx.softmax((log_pi + gumbel) / tau, axis), log_pi)


@function("Zoneout", "h", "x", constructor="zoneout_ratio=ratio")
def _zoneout(h: Array, x: Array, ratio: float) -> Array:
    stays = _uniform(x.shape, x) < ratio
    note(flag_h=stays, flag_x=cx.logical_not(stays))
    return cx.where(stays, h, x)


def zoneout(h: VariableLike, x: VariableLike, ratio: float = 0.5, **removed: Never) -> Variable:
    """The new state x. In training, each element keeps its old value from h with probability ``ratio``."""
    parse_kwargs(removed, train=_NO_TRAIN)
    return _zoneout(h, x, ratio) if config.train else as_variable(x)


@function("SimplifiedDropconnect", "x", "W", "b", noise="mask", constructor="ratio mask use_batchwise_mask")
def simplified_dropconnect(
    x: Array,
    W: Array,
    b: Array | None = None,
    ratio: float = 0.5,
    train: bool = True,
    mask: Any = None,
    use_batchwise_mask: bool = True,
) -> Array:
    """``linear`` with dropout on the weights: those that are kept are scaled by ``1 / (1 - ratio)``.

    Args:
        x, W, b: As in ``linear``.
        ratio: The probability that a weight is dropped.
        train: If false, the ratio counts as 0. ``config.train`` is not consulted.
        mask: True for the weights to keep, instead of drawing them: (batch, *W.shape), or W's shape if rows share it.
        use_batchwise_mask: Whether each row of x has a mask of its own.
    """
    ratio = ratio if train else 0.0
    _require_ratio(ratio)
    require_linear_operands(x, W, b)
    shape = (len(x), *W.shape) if use_batchwise_mask else W.shape
    if mask is None and ratio == 0:
        note(mask=cx.broadcast_to(cx.ones((), "bool", x.device), shape))
        return narrow(cx.linear(x, W, b), x)
    mask = _uniform(shape, x) >= ratio if mask is None else constant(mask, x)
    if mask.shape != shape:
        fail(f"mask must have shape {shape}, but has {mask.shape}")
    note(mask=mask)
    columns = widen(x).reshape(len(x), math.prod(x.shape[1:]), 1)
    y = cx.matmul(W * narrow(mask, W), columns)[..., 0] / (1 - ratio)
    return narrow(y if b is None else y + b, x)
