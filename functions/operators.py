"""Variable's arithmetic and array methods. Importing this module attaches them to the class."""

from collections.abc import Callable
from typing import Any

import numpy

import chainerx as cx
from chainer._graph.effects import as_float
from chainer.backend import get_array_types
from chainer.builtin import function
from chainer.functions._checks import fail, require_float, require_same_dtype
from chainer.functions.indexing import get_item
from chainer.functions.products import matmul
from chainer.functions.reductions import average, sum
from chainer.functions.shapes import cast, reshape, transpose
from chainer.types import VariableLike
from chainer.variable import Variable
from chainerx import ndarray as Array
from chainerx._dtypes import is_float

__all__ = ["absolute", "add"]

_Operation = Callable[[Any, Any], Variable]


def _require_float_pair(lhs: Array, rhs: Array) -> None:
    require_float(lhs=lhs, rhs=rhs)
    require_same_dtype(lhs=lhs, rhs=rhs)


def _as_element(value: Any, x: Array) -> Any:
    """A constant for arithmetic with integers or booleans, which keep their dtype."""
    if isinstance(value, float) and not value.is_integer():
        fail(f"x has dtype {x.dtype}, which cannot hold {value}; cast x to a float dtype first")
    return bool(value) if x.dtype.kind == "b" else int(value)


def _with_constant(template: str, name: str, tags: str = "") -> Callable[[Callable[..., Array]], Any]:
    """Declares a function of a Variable and a constant, whose label shows the constant."""

    def label(node: Any) -> str:
        value = getattr(node, "value", None)
        if value is None or not numpy.isscalar(value):
            return template.format("constant" if value is None else "constant array")
        text = str(value)
        return template.format(f"({text})" if text.startswith("-") else text)

    return function(template.format("constant"), "x", name=name, tags=tags, members={"label": property(label)})


# These run more often than any other function, so each tests inline and calls a check only to fail.


@function("_ + _", "lhs", "rhs", name="Add", tags="modular linear")
def _add(lhs: Array, rhs: Array) -> Array:
    if lhs.dtype is not rhs.dtype:
        require_same_dtype(lhs=lhs, rhs=rhs)
    return lhs + rhs


@function("_ - _", "lhs", "rhs", name="Sub", tags="modular linear")
def _subtract(lhs: Array, rhs: Array) -> Array:
    if lhs.dtype is not rhs.dtype:
        require_same_dtype(lhs=lhs, rhs=rhs)
    return lhs - rhs


@function("_ * _", "lhs", "rhs", name="Mul")
def _multiply(lhs: Array, rhs: Array) -> Array:
    if lhs.dtype is not rhs.dtype or not is_float(lhs.dtype):
        _require_float_pair(lhs, rhs)
    return lhs * rhs


@function("_ / _", "lhs", "rhs", name="Div")
def _divide(lhs: Array, rhs: Array) -> Array:
    if lhs.dtype is not rhs.dtype or not is_float(lhs.dtype):
        _require_float_pair(lhs, rhs)
    return lhs / rhs


@function("_ ** _", "lhs", "rhs", name="PowVarVar")
def _power(lhs: Array, rhs: Array) -> Array:
    _require_float_pair(lhs, rhs)
    return lhs**rhs


@_with_constant("_ + {}", "AddConstant", tags="modular linear")
def _add_constant(x: Array, value: float) -> Array:
    return x + (value if is_float(x.dtype) else _as_element(value, x))


@_with_constant("{} - _", "SubFromConstant", tags="modular linear")
def _subtract_from_constant(x: Array, value: float) -> Array:
    return (value if is_float(x.dtype) else _as_element(value, x)) - x


@_with_constant("_ * {}", "MulConstant", tags="modular linear")
def _multiply_constant(x: Array, value: float) -> Array:
    return x * (value if is_float(x.dtype) else _as_element(value, x))


@_with_constant("{} / _", "DivFromConstant")
def _divide_constant(x: Array, value: float) -> Array:
    require_float(x=x)
    return value / x


@_with_constant("_ ** {}", "PowVarConst")
def _raise_to_constant(x: Array, value: float) -> Array:
    require_float(x=x)
    return cx.square(x) if value == 2 else x**value


@_with_constant("{} ** _", "PowConstVar")
def _raise_constant(x: Array, value: float) -> Array:
    require_float(x=x)
    return value**x


@function("__neg__", "x", name="Neg", tags="linear")
def neg(x: Array) -> Array:
    """``-x``."""
    return -x


@function("|_|", "x", name="Absolute")
def absolute(x: Array) -> Array:
    """The absolute value. The gradient at zero is 0.

    >>> F.absolute(np.array([-2.0, 3.0]))
    variable([2., 3.])
    """
    require_float(x=x)
    return abs(x)


@function("_ // _", "lhs", "rhs", name="FloorDiv")
def _floor_quotient(lhs: Any, rhs: Any) -> Array:
    if isinstance(lhs, Array) and isinstance(rhs, Array):
        require_same_dtype(lhs=lhs, rhs=rhs)
    return cx.floor_divide(lhs, rhs)


def _floor_divide(lhs: Any, rhs: Any) -> Variable:
    return Variable(_floor_quotient(lhs, rhs).array, requires_grad=False)


@function("MultiAdd", "*xs", tags="modular linear")
def _add_many(*xs: Array) -> Array:
    require_same_dtype(**{f"x{i}": x for i, x in enumerate(xs)})
    total = xs[0]
    for x in xs[1:]:
        total = total + x
    return total


def _cast_like(array: Any, x: Any) -> Any:
    """An array operand takes the dtype of the Variable beside it."""
    if not isinstance(array, get_array_types()):
        raise TypeError(f"the other operand must be a Variable, an array or a real scalar, not {type(array)}")
    converted = array.astype(x.dtype, copy=False)
    if is_float(array.dtype) and not is_float(x.dtype) and (converted != array).any():
        fail(f"the Variable has dtype {x.dtype}, which cannot hold the other operand; cast it to a float dtype first")
    return converted


def _operator(with_variable: _Operation, with_constant: _Operation) -> _Operation:
    def method(self: Any, rhs: Any) -> Variable:
        if isinstance(rhs, Variable):
            return with_variable(self, rhs)
        if type(rhs) is float or type(rhs) is int:
            return with_constant(self, rhs)
        if isinstance(rhs, float | numpy.floating | cx.bfloat16):
            return with_constant(self, as_float(rhs))
        if isinstance(rhs, int | numpy.integer | numpy.bool_):
            return with_constant(self, int(rhs))
        return with_variable(self, _cast_like(rhs, self))

    return method


def _reflected(operation: _Operation) -> _Operation:
    return lambda self, other: operation(other, self)


_plus = _operator(_add, _add_constant)


def add(*xs: VariableLike | float) -> Variable:
    """The sum of any number of Variables or arrays, which broadcast against each other."""
    if not xs:
        raise TypeError("add needs at least one operand")
    return _plus(*xs) if len(xs) == 2 else _add_many(*xs)


def _reshape(self: Variable, *shape: Any) -> Variable:
    """The same elements in another shape, given as one sequence or as separate sizes."""
    return reshape(self, shape[0] if len(shape) == 1 and isinstance(shape[0], (tuple, list)) else shape)


def _transpose(self: Variable, *axes: Any) -> Variable:
    """Permutes the axes, given as one sequence or one by one. With none, reverses them."""
    if len(axes) == 1 and (axes[0] is None or isinstance(axes[0], (tuple, list))):
        return transpose(self, axes[0])
    return transpose(self, axes or None)


def _for_reduction(x: Variable, dtype: Any, out: None) -> Variable:
    """Deals with the arguments that ``numpy.sum`` and ``numpy.mean`` pass."""
    if out is not None:
        raise TypeError("the sum or mean of a Variable cannot be written to out")
    return x if dtype is None else cast(x, dtype)


def _mean(
    self: Variable,
    axis: Any = None,
    *,
    weights: Any = None,
    keepdims: bool = False,
    dtype: Any = None,
    out: None = None,
) -> Variable:
    """The mean: ``axis``, ``weights`` and ``keepdims`` are as in ``functions.average``.

    For NumPy's callers, ``dtype`` casts the Variable first, and ``out`` must be None.
    """
    return average(_for_reduction(self, dtype, out), axis, weights, keepdims)


def _sum(self: Variable, axis: Any = None, *, keepdims: bool = False, dtype: Any = None, out: None = None) -> Variable:
    """The sum over ``axis``, by default all. With ``keepdims`` those axes remain, with size 1.

    For NumPy's callers, ``dtype`` casts the Variable first, and ``out`` must be None.
    """
    return sum(_for_reduction(self, dtype, out), axis, keepdims)


def _astype(self: Variable, dtype: Any) -> Variable:
    """The Variable in another dtype. Gradients pass between float dtypes."""
    return cast(self, dtype)


def _getitem(x: Variable, slices: Any) -> Variable:
    """NumPy's indexing: see ``functions.get_item``."""
    return get_item(x, slices)


# Chainer's basic_math module offers these by name.
sub = _operator(_subtract, lambda x, value: _add_constant(x, -value))
rsub = _operator(_reflected(_subtract), _subtract_from_constant)
mul = _operator(_multiply, _multiply_constant)
div = _operator(_divide, lambda x, value: _multiply_constant(x, 1.0 / value))
rdiv = _operator(_reflected(_divide), _divide_constant)
floordiv = _operator(_floor_divide, _floor_divide)
rfloordiv = _operator(_reflected(_floor_divide), _reflected(_floor_divide))
pow = _operator(_power, _raise_to_constant)
rpow = _operator(_reflected(_power), _raise_constant)
rmatmul = _operator(_reflected(matmul), lambda x, value: NotImplemented)

_METHODS = {
    "__add__": _plus,
    "__radd__": _plus,
    "__sub__": sub,
    "__rsub__": rsub,
    "__mul__": mul,
    "__rmul__": mul,
    "__truediv__": div,
    "__rtruediv__": rdiv,
    "__floordiv__": floordiv,
    "__rfloordiv__": rfloordiv,
    "__pow__": pow,
    "__rpow__": rpow,
    "__matmul__": _operator(matmul, lambda x, value: NotImplemented),
    "__rmatmul__": rmatmul,
    "__neg__": lambda self: neg(self),
    "__pos__": lambda self: self,
    "__abs__": lambda self: absolute(self),
    "__getitem__": _getitem,
    "reshape": _reshape,
    "transpose": _transpose,
    "T": property(_transpose, doc="The Variable with its axes reversed."),
    "mean": _mean,
    "sum": _sum,
    "astype": _astype,
}
for _name, _method in _METHODS.items():
    setattr(Variable, _name, _method)
