"""Elementary functions, applied to each element."""

from collections.abc import Callable
from typing import Any

import chainerx as cx
from chainer.builtin import function
from chainer.configuration import config
from chainer.functions._axes import aligned
from chainer.functions._checks import fail, require_elementwise, require_float, require_same_dtype
from chainer.functions._precision import narrow, widen
from chainer.types import VariableLike
from chainer.variable import Variable
from chainerx import ndarray as Array
from chainerx._dtypes import is_float

__all__ = [
    "arccos",
    "arcsin",
    "arctan",
    "arctan2",
    "arctanh",
    "bias",
    "ceil",
    "clip",
    "cos",
    "cosh",
    "exp",
    "expm1",
    "fix",
    "floor",
    "fmod",
    "linear_interpolate",
    "log",
    "log1p",
    "log2",
    "log10",
    "maximum",
    "minimum",
    "rsqrt",
    "scale",
    "sign",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "tan",
]


@function("exp", "x", name="Exp")
def exp(x: Array) -> Array:
    """``e`` to the power x.

    >>> F.exp(np.array([0.0, 1.0])).array.round(3)
    array([1.   , 2.718])
    """
    require_float(x=x)
    return cx.exp(x)


@function("expm1", "x", name="Expm1")
def expm1(x: Array) -> Array:
    """``exp(x) - 1``, accurate near zero."""
    require_float(x=x)
    return cx.expm1(x)


@function("log", "x", name="Log")
def log(x: Array) -> Array:
    """The natural logarithm: minus infinity at zero, and NaN below it.

    >>> F.log(np.array([1.0, np.e]))
    variable([0., 1.])
    """
    require_float(x=x)
    return cx.log(x)


@function("log2", "x", name="Log2")
def log2(x: Array) -> Array:
    """The logarithm to base 2."""
    require_float(x=x)
    return cx.log2(x)


@function("log10", "x", name="Log10")
def log10(x: Array) -> Array:
    """The logarithm to base 10."""
    require_float(x=x)
    return cx.log10(x)


@function("log1p", "x", name="Log1p")
def log1p(x: Array) -> Array:
    """``log(1 + x)``, accurate near zero."""
    require_float(x=x)
    return cx.log1p(x)


@function("square", "x", name="Square")
def square(x: Array) -> Array:
    """``x * x``.

    >>> F.square(np.array([-3.0, 2.0]))
    variable([9., 4.])
    """
    require_float(x=x)
    return cx.square(x)


@function("sqrt", "x", name="Sqrt")
def sqrt(x: Array) -> Array:
    """The square root. Its gradient at zero is infinite.

    >>> F.sqrt(np.array([4.0, 9.0]))
    variable([2., 3.])
    """
    require_float(x=x)
    return cx.sqrt(x)


@function("sin", "x", name="Sin")
def sin(x: Array) -> Array:
    """The sine of an angle in radians."""
    require_float(x=x)
    return cx.sin(x)


@function("cos", "x", name="Cos")
def cos(x: Array) -> Array:
    """The cosine of an angle in radians."""
    require_float(x=x)
    return cx.cos(x)


@function("tan", "x", name="Tan")
def tan(x: Array) -> Array:
    """The tangent of an angle in radians."""
    require_float(x=x)
    return cx.tan(x)


@function("arcsin", "x", name="Arcsin")
def arcsin(x: Array) -> Array:
    """The inverse sine, in [-pi/2, pi/2]."""
    require_float(x=x)
    return cx.arcsin(x)


@function("arccos", "x", name="Arccos")
def arccos(x: Array) -> Array:
    """The inverse cosine, in [0, pi]."""
    require_float(x=x)
    return cx.arccos(x)


@function("arctan", "x", name="Arctan")
def arctan(x: Array) -> Array:
    """The inverse tangent, in [-pi/2, pi/2]."""
    require_float(x=x)
    return cx.arctan(x)


@function("sinh", "x", name="Sinh")
def sinh(x: Array) -> Array:
    """The hyperbolic sine."""
    require_float(x=x)
    return cx.sinh(x)


@function("cosh", "x", name="Cosh")
def cosh(x: Array) -> Array:
    """The hyperbolic cosine."""
    require_float(x=x)
    return cx.cosh(x)


@function("Arctanh", "x")
def arctanh(x: Array) -> Array:
    """The inverse hyperbolic tangent."""
    require_float(x=x)
    return cx.arctanh(x)


@function("rsqrt", "x", name="Rsqrt")
def rsqrt(x: Array) -> Array:
    """``1 / sqrt(x)``."""
    require_float(x=x)
    return narrow(1 / cx.sqrt(widen(x)), x)


@function("arctan2", "x1", "x2", name="Arctan2")
def arctan2(x1: Array, x2: Array) -> Array:
    """The angle of the point ``(x2, x1)``, in [-pi, pi]."""
    require_float(x1=x1, x2=x2)
    return cx.arctan2(x1, x2)


def _require_one_float_dtype(**operands: Array | float) -> None:
    arrays = {name: x for name, x in operands.items() if isinstance(x, Array)}
    require_float(**arrays)
    require_same_dtype(**arrays)


@function("fmod", "x", "divisor", name="Fmod")
def fmod(x: Array, divisor: Array | float) -> Array:
    """The remainder of ``x / divisor``, with the sign of x."""
    _require_one_float_dtype(x=x, divisor=divisor)
    return cx.fmod(x, divisor)


@function("Maximum", "x1", "x2")
def maximum(x1: Array | float, x2: Array | float) -> Array:
    """The larger of two operands, one of which may be a scalar. A tie sends the gradient to x1."""
    _require_one_float_dtype(x1=x1, x2=x2)
    return cx.maximum(x1, x2)


@function("Minimum", "x1", "x2")
def minimum(x1: Array | float, x2: Array | float) -> Array:
    """The smaller of two operands, one of which may be a scalar. A tie sends the gradient to x1."""
    _require_one_float_dtype(x1=x1, x2=x2)
    return cx.minimum(x1, x2)


@function("Clip", "x")
def clip(x: Array, x_min: float | None, x_max: float | None) -> Array:
    """Limits x to the range from ``x_min`` to ``x_max``, one of which may be None. The gradient at the ends is 1.

    >>> F.clip(np.array([-2.0, 0.5, 2.0]), 0, 1)
    variable([0. , 0.5, 1. ])
    """
    if x_min is None and x_max is None:
        raise ValueError("clip needs x_min, x_max or both")
    if x_min is not None and x_max is not None and x_min >= x_max:
        raise ValueError(f"x_min must be less than x_max, but they are {x_min} and {x_max}")
    require_float(x=x)
    if x_min is not None:
        x = cx.maximum(x, float(x_min))
    return x if x_max is None else cx.minimum(x, float(x_max))


@function("LinearInterpolate", "p", "x", "y")
def linear_interpolate(p: Array, x: Array, y: Array) -> Array:
    """``p * x + (1 - p) * y``, for three arrays of one shape."""
    require_elementwise(p=p, x=x, y=y)
    share = widen(p)
    return narrow(share * x + (1 - share) * y, x)


def _spread(y: Array, x: Array, axis: int) -> Array:
    require_same_dtype(x=x, y=y)
    start = axis + x.ndim if axis < 0 else axis
    covered = x.shape[start : start + y.ndim]
    if start < 0 or y.shape != covered:
        problem = f"y has shape {y.shape}, which must start at axis {axis} of x's shape {x.shape}"
        if config.debug:  # which also refuses sizes of 1
            raise AssertionError(problem)
        if start < 0 or len(covered) != y.ndim or any(m not in (1, n) for m, n in zip(y.shape, covered)):
            fail(problem)
    return aligned(y, x, start)


@function("Bias", "x", "y")
def bias(x: Array, y: Array, axis: int = 1) -> Array:
    """``x + y``, where the axes of y are those of x from ``axis`` on."""
    return x + _spread(y, x, axis)


@function("Scale", "x", "y")
def scale(x: Array, y: Array, axis: int = 1) -> Array:
    """``x * y``, where the axes of y are those of x from ``axis`` on.

    >>> F.scale(np.ones((1, 2, 3)), np.array([2.0, 5.0]))
    variable([[[2., 2., 2.],
               [5., 5., 5.]]])
    """
    require_float(x=x)
    return x * _spread(y, x, axis)


@function("Step", "x")
def _step(x: Array, routine: Callable[[Array], Array]) -> Array:
    return routine(x) if is_float(x.dtype) or routine is cx.sign else x.copy()


def _without_gradient(routine: Callable[[Array], Array], x: Any) -> Variable:
    return Variable(_step(x, routine).array, requires_grad=False)


def ceil(x: VariableLike) -> Variable:
    """Rounds up. The result has no gradient."""
    return _without_gradient(cx.ceil, x)


def floor(x: VariableLike) -> Variable:
    """Rounds down. The result has no gradient."""
    return _without_gradient(cx.floor, x)


def fix(x: VariableLike) -> Variable:
    """Rounds towards zero. The result has no gradient."""
    return _without_gradient(cx.trunc, x)


def sign(x: VariableLike) -> Variable:
    """-1, 0 or 1. The result has no gradient."""
    return _without_gradient(cx.sign, x)
