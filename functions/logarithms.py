"""Logarithms of exponentials, in forms that neither overflow nor lose small values."""

import chainerx as cx
from chainer.builtin import function
from chainer.functions._checks import require_float, require_same_dtype
from chainer.functions._precision import narrow, widen
from chainerx import ndarray as Array

__all__ = ["log_sigmoid", "logaddexp"]


@function("LogSigmoid", "x")
def log_sigmoid(x: Array) -> Array:
    """``log(sigmoid(x))`` of each element, accurate for any x.

    >>> F.log_sigmoid(np.array([-1000.0, 0.0])).array.round(2).tolist()
    [-1000.0, -0.69]
    """
    require_float(x=x)
    return -cx.softplus(-x)


@function("LogAddExp", "x1", "x2")
def logaddexp(x1: Array, x2: Array) -> Array:
    """``log(exp(x1) + exp(x2))``, without overflow. The two have one dtype, and shapes that broadcast.

    >>> F.logaddexp(np.array([1000.0]), np.array([1000.0])).array.round(2)
    array([1000.69])
    """
    require_float(x1=x1, x2=x2)
    require_same_dtype(x1=x1, x2=x2)
    a, b = widen(x1), widen(x2)
    is_first = a > b
    high, low = cx.where(is_first, a, b), cx.where(is_first, b, a)
    # Two equal infinities have no difference.
    return narrow(high + cx.softplus(low - cx.where(cx.isinf(high), 0, high)), x1)
