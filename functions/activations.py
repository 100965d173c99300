"""Activation functions."""

from typing import Any, Never

import chainerx as cx
from chainer.builtin import constant, function, note
from chainer.configuration import config
from chainer.functions._axes import aligned, integer, one_axis
from chainer.functions._checks import (
    fail,
    require_choice,
    require_float,
    require_same_dtype,
    require_same_shape_and_float_dtype,
)
from chainer.functions._precision import narrow, widen
from chainer.types import VariableLike
from chainer.utils import argument
from chainer.variable import Variable
from chainerx import _core
from chainerx import ndarray as Array
from chainerx._host import draw_key

__all__ = [
    "clipped_relu",
    "crelu",
    "elu",
    "gelu",
    "hard_sigmoid",
    "leaky_relu",
    "log_softmax",
    "maxout",
    "prelu",
    "relu",
    "relu6",
    "rrelu",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "swish",
    "tanh",
]


@function("ReLU", "x")
def relu(x: Array) -> Array:
    """``max(x, 0)``. The gradient at zero is 0."""
    require_float(x=x)
    return _core.strict_relu(x)


ReLU = relu.node_type


@function("ClippedReLU", "x")
def clipped_relu(x: Array, z: float = 20.0) -> Array:
    """``min(max(x, 0), z)``. The gradient at both corners is 0."""
    require_float(x=x)
    if not z > 0:
        raise ValueError(f"z must be positive, not {z}")
    return _core.strict_clipped_relu(x, z)


def relu6(x: VariableLike) -> Variable:
    """``min(max(x, 0), 6)``."""
    return clipped_relu(x, 6.0)


@function("CReLU", "x")
def crelu(x: Array, axis: int = 1) -> Array:
    """``relu(x)`` and ``relu(-x)``, joined along the axis."""
    require_float(x=x)
    return _core.strict_relu(cx.concatenate([x, -x], one_axis(x, axis)))


@function("LeakyReLU", "x")
def leaky_relu(x: Array, slope: float = 0.2) -> Array:
    """x where it is positive, and ``slope * x`` elsewhere. The gradient at zero is ``slope``."""
    require_float(x=x)
    return _core.strict_leaky_relu(x, slope)


def _per_channel(x: Array, name: str, parameter: Array) -> Array:
    """A parameter that covers the axes after the batch axis, ready to broadcast."""
    require_float(x=x)
    require_same_dtype(x=x, **{name: parameter})
    if x.ndim == 0 or parameter.shape != x.shape[1 : 1 + parameter.ndim]:
        fail(f"{name} has shape {parameter.shape}, which must follow the batch axis in x's shape {x.shape}")
    return aligned(parameter, x, 1)


@function("PReLUFunction", "x", "W")
def prelu(x: Array, W: Array) -> Array:
    """A leaky ReLU with learned slopes W, whose axes are those of x from the second on."""
    return x * cx.where(x >= 0, 1, _per_channel(x, "W", W))


@function("RReLU", "x", noise="r")
def _rrelu(x: Array, lower: float, upper: float, r: Any, return_r: bool) -> Array | tuple[Array, Array]:
    require_float(x=x)
    if not config.train:
        r = cx.full_like(x, (lower + upper) / 2, device=x.device)
    elif r is None:
        r = lower + (upper - lower) * _core.random_uniform(draw_key(x.device), x.shape, x.dtype)
    else:
        r = constant(r, x)
        require_same_shape_and_float_dtype(x=x, r=r)
    note(r=r)
    y = x * cx.where(x >= 0, 1, r)
    return (y, r) if return_r else y


def rrelu(
    x: VariableLike, l: float = 1 / 8, u: float = 1 / 3, *, r: Any = None, return_r: Any = None, **kwargs: Never
) -> Variable | tuple[Variable, Any]:
    """A leaky ReLU whose slopes are uniform in [l, u) during training, and their mean otherwise.

    ``r`` gives the training slopes instead. With ``return_r``, the result is the output and the array of slopes.
    """
    argument.check_unexpected_kwargs(kwargs, train="train is not an argument: use chainer.using_config('train', ...)")
    argument.assert_kwargs_empty(kwargs)
    if not 0 <= l < u < 1:
        raise ValueError(f"the slopes need 0 <= l < u < 1, but l is {l} and u is {u}")
    result = _rrelu(x, l, u, r, bool(return_r))
    if not return_r:
        return result
    return result[0], r if r is not None and config.train else result[1].array


@function("ELU", "x")
def elu(x: Array, alpha: float = 1.0) -> Array:
    """x where it is positive, and ``alpha * (exp(x) - 1)`` elsewhere."""
    require_float(x=x)
    return cx.elu(x, alpha)


@function("SELU", "x")
def selu(x: Array, alpha: float = 1.6732632423543772, scale: float = 1.0507009873554805) -> Array:
    """``scale * elu(x, alpha)``. The defaults preserve a mean of 0 and a variance of 1."""
    require_float(x=x)
    return scale * cx.elu(x, alpha)


@function("GELU", "x")
def gelu(x: Array, approximate: str = "none") -> Array:
    """x times the normal distribution function of x, or with ``approximate="tanh"`` its tanh approximation."""
    require_float(x=x)
    require_choice("approximate", approximate, "none", "tanh")
    return _core.gelu(x, approximate == "tanh")


@function("Tanh", "x")
def tanh(x: Array) -> Array:
    """The hyperbolic tangent."""
    require_float(x=x)
    return cx.tanh(x)


@function("Sigmoid", "x")
def sigmoid(x: Array) -> Array:
    """``1 / (1 + exp(-x))``."""
    require_float(x=x)
    return cx.sigmoid(x)


@function("HardSigmoid", "x")
def hard_sigmoid(x: Array) -> Array:
    """``0.2 * x + 0.5``, clipped to [0, 1]. The gradient at both corners is 0."""
    require_float(x=x)
    return narrow(cx.minimum(1, _core.strict_relu(0.2 * widen(x) + 0.5)), x)


@function("SiLU", "x")
def silu(x: Array) -> Array:
    """``x * sigmoid(x)``."""
    require_float(x=x)
    return _core.silu(x)


@function("Swish", "x", "beta")
def swish(x: Array, beta: Array) -> Array:
    """``x * sigmoid(beta * x)``, where the axes of beta are those of x from the second on."""
    beta, wide = widen(_per_channel(x, "beta", beta)), widen(x)
    return narrow(wide * cx.sigmoid(beta * wide), x)


@function("Softplus", "x")
def softplus(x: Array, beta: float = 1.0) -> Array:
    """``log(1 + exp(beta * x)) / beta``, a smooth ReLU."""
    require_float(x=x)
    return cx.softplus(x, beta)


@function("Softmax", "x", tags="indexes")
def softmax(x: Array, axis: int = 1) -> Array:
    """``exp(x)``, scaled to sum to 1 along the axis."""
    require_float(x=x)
    return cx.softmax(x, integer("axis", axis))


@function("LogSoftmax", "x", tags="indexes")
def log_softmax(x: Array, axis: int = 1) -> Array:
    """The logarithm of ``softmax``, accurate even where that is too small to represent."""
    require_float(x=x)
    return cx.log_softmax(x, integer("axis", axis))


@function("Maxout", "x", tags="indexes")
def maxout(x: Array, pool_size: int, axis: int = 1) -> Array:
    """The maximum of each run of ``pool_size`` elements along the axis."""
    if pool_size <= 0:
        raise ValueError(f"pool_size must be positive, not {pool_size}")
    require_float(x=x)
    axis = one_axis(x, axis)
    pools, left_over = divmod(x.shape[axis], pool_size)
    if left_over:
        fail(f"pool_size {pool_size} does not divide axis {axis} of x's shape {x.shape}")
    return x.reshape(*x.shape[:axis], pools, pool_size, *x.shape[axis + 1 :]).max(axis + 1)
