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
    """``max(x, 0)``. The gradient at zero is 0.

    >>> F.relu(np.array([-1.0, 0.0, 2.0]))
    variable([0., 0., 2.])
    """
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
    """``relu(x)`` and ``relu(-x)``, joined along ``axis``, which becomes twice as long."""
    require_float(x=x)
    return _core.strict_relu(cx.concatenate([x, -x], one_axis(x, axis)))


@function("LeakyReLU", "x")
def leaky_relu(x: Array, slope: float = 0.2) -> Array:
    """x where it is positive, and ``slope * x`` elsewhere. The gradient at zero is ``slope``.

    >>> F.leaky_relu(np.array([-1.0, 2.0]), slope=0.1)
    variable([-0.1,  2. ])
    """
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
    """x where it is not negative, and ``W * x`` elsewhere: a leaky ReLU with learned slopes.

    The axes of W line up with those of x after the batch axis. So for images (N, C, H, W), the shape (C,) gives a slope
    for each channel, and () one for all.
    """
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
    """A leaky ReLU with a random slope for each element in training, and the slope ``(l + u) / 2`` otherwise.

    Args:
        x: Floats of any shape.
        l, u: The slopes are uniform from l to u, where ``0 <= l < u < 1``.
        r: Slopes of the shape of x, to use in training instead of drawing them.
        return_r: Whether to return the pair of the output and the array of slopes.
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
    """x where it is positive, and ``alpha * (exp(x) - 1)`` elsewhere.

    >>> F.elu(np.array([-1.0, 2.0])).array.round(2)
    array([-0.63,  2.  ])
    """
    require_float(x=x)
    return cx.elu(x, alpha)


@function("SELU", "x")
def selu(x: Array, alpha: float = 1.6732632423543772, scale: float = 1.0507009873554805) -> Array:
    """``scale * elu(x, alpha)``. The defaults preserve a mean of 0 and a variance of 1."""
    require_float(x=x)
    return scale * cx.elu(x, alpha)


@function("GELU", "x")
def gelu(x: Array, approximate: str = "none") -> Array:
    """``x * ndtr(x)``, where ``ndtr`` is the distribution function of the standard normal.

    ``approximate="tanh"`` gives ``x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2`` instead, as GPT-2 has it.

    >>> F.gelu(np.array([0.0, 1.0])).array.round(3)
    array([0.   , 0.841])
    """
    require_float(x=x)
    require_choice("approximate", approximate, "none", "tanh")
    return _core.gelu(x, approximate == "tanh")


@function("Tanh", "x")
def tanh(x: Array) -> Array:
    """The hyperbolic tangent of each element, between -1 and 1.

    >>> F.tanh(np.array([-1.0, 0.0, 20.0])).array.round(2)
    array([-0.76,  0.  ,  1.  ])
    """
    require_float(x=x)
    return cx.tanh(x)


@function("Sigmoid", "x")
def sigmoid(x: Array) -> Array:
    """``1 / (1 + exp(-x))`` of each element, between 0 and 1.

    >>> F.sigmoid(np.array([-2.0, 0.0, 2.0])).array.round(2)
    array([0.12, 0.5 , 0.88])
    """
    require_float(x=x)
    return cx.sigmoid(x)


@function("HardSigmoid", "x")
def hard_sigmoid(x: Array) -> Array:
    """``0.2 * x + 0.5``, clipped to [0, 1]. The gradient at both corners is 0."""
    require_float(x=x)
    return narrow(cx.minimum(1, _core.strict_relu(0.2 * widen(x) + 0.5)), x)


@function("SiLU", "x")
def silu(x: Array) -> Array:
    """``x * sigmoid(x)``.

    >>> F.silu(np.array([-1.0, 0.0, 2.0])).array.round(2)
    array([-0.27,  0.  ,  1.76])
    """
    require_float(x=x)
    return _core.silu(x)


@function("Swish", "x", "beta")
def swish(x: Array, beta: Array) -> Array:
    """``x * sigmoid(beta * x)``, where the axes of beta are those of x from the second on."""
    beta, wide = widen(_per_channel(x, "beta", beta)), widen(x)
    return narrow(wide * cx.sigmoid(beta * wide), x)


@function("Softplus", "x")
def softplus(x: Array, beta: float = 1.0) -> Array:
    """``log(1 + exp(beta * x)) / beta``, without overflow: a smooth ReLU, which a larger ``beta`` makes sharper.

    >>> F.softplus(np.array([0.0, 1000.0])).array.round(2).tolist()
    [0.69, 1000.0]
    """
    require_float(x=x)
    return cx.softplus(x, beta)


@function("Softmax", "x", tags="indexes")
def softmax(x: Array, axis: int = 1) -> Array:
    """``exp(x) / sum(exp(x))`` along ``axis``, without overflow. The result has the shape of x.

    The default is axis 1, where classes lie, and not the last.

    >>> F.softmax(np.log([[1.0, 3.0], [2.0, 2.0]]))
    variable([[0.25, 0.75],
              [0.5 , 0.5 ]])
    """
    require_float(x=x)
    return cx.softmax(x, integer("axis", axis))


@function("LogSoftmax", "x", tags="indexes")
def log_softmax(x: Array, axis: int = 1) -> Array:
    """``x - logsumexp(x)`` along ``axis``: the logarithm of ``softmax``, accurate even where that underflows.

    >>> F.log_softmax(np.array([[0.0, -1000.0]])).array.tolist()
    [[0.0, -1000.0]]
    """
    require_float(x=x)
    return cx.log_softmax(x, integer("axis", axis))


@function("Maxout", "x", tags="indexes")
def maxout(x: Array, pool_size: int, axis: int = 1) -> Array:
    """The maximum of each run of ``pool_size`` neighbours along ``axis``, whose length it must divide."""
    if pool_size <= 0:
        raise ValueError(f"pool_size must be positive, not {pool_size}")
    require_float(x=x)
    axis = one_axis(x, axis)
    pools, left_over = divmod(x.shape[axis], pool_size)
    if left_over:
        fail(f"pool_size {pool_size} does not divide axis {axis} of x's shape {x.shape}")
    return x.reshape(*x.shape[:axis], pools, pool_size, *x.shape[axis + 1 :]).max(axis + 1)
