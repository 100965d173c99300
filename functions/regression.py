"""Losses between real-valued predictions and targets, and the terms of a variational autoencoder's loss."""

import math

import chainerx as cx
from chainer.builtin import function
from chainer.functions._checks import (
    require_choice,
    require_elementwise,
    require_float,
    require_min_ndim,
)
from chainer.functions._precision import narrow, widen
from chainerx import ndarray as Array
from chainerx._losses import logistic_loss

__all__ = [
    "absolute_error",
    "bernoulli_nll",
    "gaussian_kl_divergence",
    "gaussian_nll",
    "huber_loss",
    "mean_absolute_error",
    "mean_squared_error",
    "squared_difference",
    "squared_error",
]


def _error(**arrays: Array) -> Array:
    require_elementwise(**arrays)
    prediction, target = arrays.values()
    return widen(prediction) - widen(target)


@function("AbsoluteError", "x0", "x1")
def absolute_error(x0: Array, x1: Array) -> Array:
    """``|x0 - x1|`` for each element."""
    return narrow(abs(_error(x0=x0, x1=x1)), x0)


@function("SquaredError", "x0", "x1")
def squared_error(x0: Array, x1: Array) -> Array:
    """``(x0 - x1) ** 2`` for each element."""
    return narrow(cx.square(_error(x0=x0, x1=x1)), x0)


@function("SquaredError", "x1", "x2")
def squared_difference(x1: Array, x2: Array) -> Array:
    """Another name for ``squared_error``."""
    return narrow(cx.square(_error(x1=x1, x2=x2)), x1)


@function("MeanAbsoluteError", "x0", "x1")
def mean_absolute_error(x0: Array, x1: Array) -> Array:
    """The mean of ``|x0 - x1|`` over all elements. The two have one shape and dtype: they do not broadcast.

    >>> F.mean_absolute_error(np.array([1.0, 5.0]), np.array([2.0, 2.0]))
    variable(2.)
    """
    return narrow(abs(_error(x0=x0, x1=x1)).mean(), x0)


@function("MeanSquaredError", "x0", "x1")
def mean_squared_error(x0: Array, x1: Array) -> Array:
    """The mean of ``(x0 - x1) ** 2`` over all elements. The two have one shape and dtype: they do not broadcast.

    >>> F.mean_squared_error(np.array([1.0, 5.0]), np.array([2.0, 2.0]))
    variable(5.)
    """
    return narrow(cx.square(_error(x0=x0, x1=x1)).mean(), x0)


@function("HuberLoss", "x", "t")
def huber_loss(x: Array, t: Array, delta: float, reduce: str = "sum_along_second_axis") -> Array:
    """With ``d = |x - t|``: ``d**2 / 2`` up to ``delta``, and ``delta * (d - delta / 2)`` beyond it.

    x and t have one shape. By default the losses are summed along axis 1; ``reduce="no"`` gives each element's.

    >>> F.huber_loss(np.array([[0.5, 3.0]]), np.zeros((1, 2)), delta=1, reduce="no")
    variable([[0.125, 2.5  ]])
    """
    require_choice("reduce", reduce, "sum_along_second_axis", "no")
    require_elementwise(x=x, t=t)
    loss = cx.huber_loss(widen(x), widen(t), delta)
    if reduce == "no":
        return narrow(loss, x)
    require_min_ndim(2, x=x)
    return narrow(loss.sum(1), x)


def _reduced(loss: Array, reduce: str, like: Array) -> Array:
    require_choice("reduce", reduce, "sum", "mean", "no")
    return narrow(loss if reduce == "no" else loss.sum() if reduce == "sum" else loss.mean(), like)


def _operand(value: Array | float, like: Array) -> Array:
    """Data may be a number or have any dtype, as an operand of a Variable may."""
    return narrow(value, like) if isinstance(value, Array) else cx.full((), value, like.dtype, like.device)


@function("GaussianKLDivergence", "mean", "ln_var")
def gaussian_kl_divergence(mean: Array, ln_var: Array, reduce: str = "sum") -> Array:
    """The KL divergence of ``N(mean, exp(ln_var))`` from ``N(0, 1)``: ``(mean**2 + exp(ln_var) - ln_var - 1) / 2``.

    ``reduce`` is "sum" or "mean" over all elements, or "no" for each element's term.
    """
    require_float(ln_var=ln_var)
    v = widen(ln_var)
    return _reduced(0.5 * (cx.square(_operand(mean, v)) + cx.expm1(v) - v), reduce, ln_var)


@function("GaussianNLL", "x", "mean", "ln_var")
def gaussian_nll(x: Array, mean: Array, ln_var: Array, reduce: str = "sum") -> Array:
    """The negative log-density of a normal: ``((x - mean)**2 / exp(ln_var) + ln_var + log(2 * pi)) / 2``.

    ``reduce`` is "sum" or "mean" over all elements, or "no" for each element's term.
    """
    require_float(ln_var=ln_var)
    v = widen(ln_var)
    distance = cx.square(_operand(x, v) - _operand(mean, v)) * cx.exp(-v)
    return _reduced(0.5 * (distance + v + math.log(2 * math.pi)), reduce, ln_var)


@function("BernoulliNLL", "x", "y")
def bernoulli_nll(x: Array, y: Array, reduce: str = "sum") -> Array:
    """The negative log-likelihood of x when a 1 has probability ``sigmoid(y)``: ``softplus(y) - x * y``.

    ``reduce`` is "sum" or "mean" over all elements, or "no" for each element's term.
    """
    require_float(y=y)
    logits = widen(y)
    return _reduced(logistic_loss(logits, _operand(x, logits)), reduce, y)
