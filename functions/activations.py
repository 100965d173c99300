"""Activation functions."""

import chainerx as cx
from chainer.builtin import function
from chainer.functions._checks import require_float
from chainerx import _core
from chainerx import ndarray as Array

__all__ = ["relu", "tanh"]


@function("ReLU", "x")
def relu(x: Array) -> Array:
    """``max(x, 0)``. The gradient at zero is 0."""
    require_float(x=x)
    return _core.rectify(x)


@function("Tanh", "x")
def tanh(x: Array) -> Array:
    """The hyperbolic tangent."""
    require_float(x=x)
    return cx.tanh(x)
