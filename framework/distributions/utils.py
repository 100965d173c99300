"""Arithmetic that stays defined, and keeps finite gradients, at the edges of a support."""

from typing import Any

from numpy import inf

import chainerx as cx
from chainer.builtin import function
from chainer.utils import force_array
from chainer.variable import Variable
from chainerx import ndarray as Array


@function("Where", "condition", "value", "x")
def _where(condition: Array, value: Array | float, x: Array) -> Array:
    return cx.where(condition, value, x)


def replace(x: Variable, condition: Any, value: Variable | float) -> Variable:
    """x, but the value wherever a raw boolean array is true. All three broadcast."""
    return _where(force_array(condition), value, x)


@function("Log", "x")
def log(x: Array) -> Array:
    """The logarithm, with a gradient of 0 where it is -inf."""
    return cx.where(x == 0, -inf, cx.log(cx.where(x == 0, 1, x)))


@function("LogComplement", "x")
def log_complement(x: Array) -> Array:
    """``log(1 - x)``, accurate for small x."""
    return cx.where(x == 1, -inf, cx.log1p(-cx.where(x == 1, 0, x)))


@function("Weigh", "weight", "x")
def weigh(weight: Array, x: Array) -> Array:
    """``weight * x``, where a weight of 0 cancels even an infinity."""
    return weight * cx.where(cx.logical_and(weight == 0, cx.isinf(x)), 0, x)


def _modified_xlogx(x: Any) -> Variable:
    """``x * log(x)``, which is 0 at 0."""
    return weigh(x, log(x))
