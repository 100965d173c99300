"""Elementwise functions, and matmul."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy

import chainerx as cx
from chainerx import _core
from chainerx._host import on_host
from chainerx.tensor._apply import apply
from chainerx.tensor._graph import Trace, to_core
from chainerx.tensor._updates import store
from chainerx.tensor.errors import Unsupported
from chainerx.tensor.tensor_base import Tensor, asarray

_MIRRORED = ("identity", "nargs", "nin", "nout", "ntypes", "signature", "types")


class _UfuncType(type):
    """As in MyGrad, each ufunc is a subclass of ``ufunc``, and calling it applies it."""

    nin: int
    _numpy: Any
    _trace: Trace

    def __call__(
        cls, *args: Any, out: Any = None, where: Any = True, dtype: Any = None, constant: Any = None, **options: Any
    ) -> Tensor:
        if len(args) == cls.nin + 1 and out is None:
            args, out = args[:-1], args[-1]
        if len(args) != cls.nin:
            raise TypeError(f"{cls.__name__} takes {cls.nin} operands and an optional out, not {len(args)} arguments")
        compute, trace = cls._numpy, cls._trace
        if cls is absolute and not options.pop("nan_to_num", True):
            trace = absolute_with_nan_at_zero
        if options or (cls is matmul and where is not True):
            raise TypeError(f"{cls.__name__} has no argument {next(iter(options), 'where')!r}")
        if dtype is not None:
            compute = functools.partial(compute, dtype=dtype)
        if where is not True:
            where = numpy.array(where) if hasattr(where, "dtype") else numpy.array(where, bool)
            compute, trace = _masked(compute, trace, where)
        if isinstance(out, Tensor):
            constant = None
        exact, product = dtype is not None or where is not True, cls is matmul
        result = apply(
            cls.__name__, compute, trace, args, constant, scalars=not product, exact=exact, any_order=product
        )
        return result if out is None else store(result, out, where)

    def _refuse(cls, *args: Any, **kwargs: Any) -> Any:
        raise Unsupported(f"of {cls.__name__}'s methods, only a plain call has a gradient")

    accumulate = at = outer = reduce = reduceat = _refuse

    def __repr__(cls) -> str:
        return f"<tensor ufunc {cls.__name__!r}>"


class ufunc(metaclass=_UfuncType):
    """The base of the differentiable ufuncs: ``f(*operands, out=None, *, where=True, dtype=None, constant=None)``."""


DIFFERENTIABLE: dict[numpy.ufunc, Any] = {}


def _ufunc(name: str, trace: Trace | None = None) -> Any:
    original = getattr(numpy, name)
    members = {attribute: getattr(original, attribute) for attribute in _MIRRORED}
    trace, product = trace or getattr(cx, name), original is numpy.matmul

    def plain(*operands: Any) -> Tensor:
        """The call without options, which the operators use."""
        return apply(name, original, trace, operands, None, not product, product)

    members.update(_numpy=original, _trace=staticmethod(trace), _plain=staticmethod(plain))
    members["__doc__"] = f"``numpy.{name}`` with a gradient. ``constant=True`` makes a result without one."
    DIFFERENTIABLE[original] = _UfuncType(name, (ufunc,), members)
    return DIFFERENTIABLE[original]


def _is_variable(x: Any) -> bool:
    return isinstance(x, cx.ndarray) and x.is_backprop_required()


def stopped_at(condition: cx.ndarray, x: cx.ndarray) -> cx.ndarray:
    """x, with a gradient of exactly 0 where the condition holds, even if an infinite one arrives."""
    return cx.where(condition, x.as_grad_stopped(), x)


def _masked(compute: Callable[..., Any], trace: Trace, mask: numpy.ndarray) -> tuple[Callable[..., Any], Trace]:
    """The operation where the mask holds, and 0 elsewhere."""

    def masked_compute(*arrays: Any) -> numpy.ndarray:
        result = numpy.asarray(compute(*arrays, out=None, where=mask))
        numpy.copyto(result, result.dtype.type(0), where=~mask)
        return result

    def masked_trace(*values: Any) -> cx.ndarray:
        skipped = to_core(~mask)
        return cx.where(skipped, 0, trace(*[stopped_at(skipped, x) if _is_variable(x) else x for x in values]))

    return masked_compute, masked_trace


def _with_slopes(compute: Callable[..., Any], *slopes: Trace) -> Trace:
    """An operation that the core lacks. ``slopes[i](*inputs, output)`` is its derivative in input i."""

    def gradient(gys: list[Any], saved: _core.Saved) -> list[cx.ndarray | None]:
        return [
            cx.sum_to(gys[0] * slope(*saved.inputs, *saved.outputs), x.shape) if needed else None
            for slope, x, needed in zip(slopes, saved.inputs, saved.needed)
        ]

    def trace(*values: Any) -> cx.ndarray:
        dtype = next(x.dtype for x in values if isinstance(x, cx.ndarray))
        xs = [x if isinstance(x, cx.ndarray) else to_core(x, dtype) for x in values]
        with numpy.errstate(all="ignore"):
            y = on_host(compute, *xs).astype(dtype, copy=False)
        return _core.define(compute.__name__, xs, [y], gradient)[0]

    return trace


def _without_ties(extreme: Trace) -> Trace:
    """A tie gives neither operand a gradient. The core gives it to the first, so a constant goes there."""

    def trace(a: Any, b: Any) -> cx.ndarray:
        if _is_variable(a) and _is_variable(b):
            return stopped_at(a == b, extreme(a, b))
        return extreme(b, a) if _is_variable(a) else extreme(a, b)

    return trace


def _flat_at_ends(inverse: Trace) -> Trace:
    return lambda x: inverse(stopped_at(abs(x) == 1, x))


def _log_add(compute: numpy.ufunc, exp: Trace) -> Trace:
    return _with_slopes(compute, lambda a, b, y: exp(a - y), lambda a, b, y: exp(b - y))


absolute_with_nan_at_zero = _with_slopes(numpy.absolute, lambda x, y: cx.where(x == 0, math.nan, cx.sign(x)))

absolute = _ufunc("absolute")
add = _ufunc("add")
arccos = _ufunc("arccos", _flat_at_ends(cx.arccos))
arccosh = _ufunc("arccosh")
arcsin = _ufunc("arcsin", _flat_at_ends(cx.arcsin))
arcsinh = _ufunc("arcsinh")
arctan = _ufunc("arctan")
arctan2 = _ufunc("arctan2")
arctanh = _ufunc("arctanh")
cbrt = _ufunc("cbrt", _with_slopes(numpy.cbrt, lambda x, y: 1 / (3 * y * y)))
cos = _ufunc("cos")
cosh = _ufunc("cosh")
divide = true_divide = _ufunc("divide")
exp = _ufunc("exp")
exp2 = _ufunc("exp2")
expm1 = _ufunc("expm1")
log = _ufunc("log")
log10 = _ufunc("log10")
log1p = _ufunc("log1p")
log2 = _ufunc("log2")
logaddexp = _ufunc("logaddexp", _log_add(numpy.logaddexp, cx.exp))
logaddexp2 = _ufunc("logaddexp2", _log_add(numpy.logaddexp2, cx.exp2))
matmul = _ufunc("matmul")
maximum = _ufunc("maximum", _without_ties(cx.maximum))
minimum = _ufunc("minimum", _without_ties(cx.minimum))
multiply = _ufunc("multiply")
negative = _ufunc("negative")
positive = _ufunc("positive", cx.copy)
power = _ufunc("power")
reciprocal = _ufunc("reciprocal")
sin = _ufunc("sin")
sinh = _ufunc("sinh")
sqrt = _ufunc("sqrt")
square = _ufunc("square")
subtract = _ufunc("subtract")
tan = _ufunc("tan")
tanh = _ufunc("tanh")


def _elementwise(name: str, doc: str, compute: Callable[..., Any], trace: Trace) -> Callable[..., Tensor]:
    def function(a: Any, *, constant: bool | None = None) -> Tensor:
        return apply(name, compute, trace, [a], constant)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _one_over(name: str, f: Any) -> Callable[..., Tensor]:
    return _elementwise(name, f"``1 / {f.__name__}(a)``.", lambda a: 1 / f._numpy(a), lambda a: 1 / f._trace(a))


def _of_reciprocal(name: str, f: Any) -> Callable[..., Tensor]:
    return _elementwise(name, f"``{f.__name__}(1 / a)``.", lambda a: f._numpy(1 / a), lambda a: f._trace(1 / a))


def _arccot(a: numpy.ndarray) -> Any:
    with numpy.errstate(divide="ignore", over="ignore"):
        return numpy.arctan(1 / (a + 0))  # adding 0 turns -0.0 into 0.0


def _sinc_slope(x: cx.ndarray, y: cx.ndarray) -> cx.ndarray:
    # Near zero the exact formula cancels, so the series takes over.
    t = math.pi * x.astype("float64")
    near = -math.pi * t / 3 * (1 - t * t / 10)
    return cx.where(abs(t) < 1e-2, near, math.pi * (cx.cos(t) - cx.sin(t) / t) / t).astype(x.dtype)


cot, csc, sec = _one_over("cot", tan), _one_over("csc", sin), _one_over("sec", cos)
coth, csch, sech = _one_over("coth", tanh), _one_over("csch", sinh), _one_over("sech", cosh)
arccsc, arcsec = _of_reciprocal("arccsc", arcsin), _of_reciprocal("arcsec", arccos)
arccoth, arccsch = _of_reciprocal("arccoth", arctanh), _of_reciprocal("arccsch", arcsinh)
arccot = _elementwise("arccot", "``arctan(1 / a)``.", _arccot, _with_slopes(_arccot, lambda x, y: -1 / (1 + x * x)))
sinc = _elementwise("sinc", "``sin(pi * a) / (pi * a)``.", numpy.sinc, _with_slopes(numpy.sinc, _sinc_slope))


def clip(a: Any, a_min: Any, a_max: Any, out: Any = None, *, constant: bool | None = None) -> Tensor:
    """Limits a to a range, whose ends may be None. The gradient at the ends is 0."""
    if a_min is None and a_max is None:
        return a if isinstance(a, Tensor) and out is None and constant is None else positive(a, out, constant=constant)
    if a_max is None:
        return maximum(a, a_min, out, constant=constant)
    return minimum(a if a_min is None else maximum(a, a_min), a_max, out, constant=constant)


def where(condition: Any, x: Any = None, y: Any = None, *, constant: bool | None = None) -> Any:
    """x where the condition holds and y elsewhere. Without them, the indices at which it holds."""
    mask = asarray(condition).astype(bool)
    if x is None and y is None:
        return numpy.where(mask)
    if x is None or y is None:
        raise ValueError("where needs both x and y, or neither")
    compute, trace = functools.partial(numpy.where, mask), functools.partial(cx.where, to_core(mask))
    return apply("where", compute, trace, [x, y], constant, scalars=True)


def _fold(operation: Any, variables: tuple[Any, ...], constant: bool | None) -> Tensor:
    if len(variables) < 2:
        raise ValueError(f"at least two operands are needed, not {len(variables)}")
    return operation(functools.reduce(operation, variables[:-1]), variables[-1], constant=constant)


def add_sequence(*variables: Any, constant: bool | None = None) -> Tensor:
    """The sum of two or more operands."""
    return _fold(add, variables, constant)


def multiply_sequence(*variables: Any, constant: bool | None = None) -> Tensor:
    """The product of two or more operands."""
    return _fold(multiply, variables, constant)
