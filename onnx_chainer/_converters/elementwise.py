"""The elementwise primitives: those that ONNX has, and formulas for the others."""

import functools
import math
from collections.abc import Callable

import numpy

import chainerx
from onnx_chainer._converters.table import Call, converts
from onnx_chainer._graph import (
    Operand,
    Tensor,
    as_tensor,
    cast,
    computable,
    constant,
    each,
    gather,
    require_opset,
    settings,
    test,
    where,
)

_OPERATORS = {
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow", "maximum": "Max",
    "minimum": "Min", "negative": "Neg", "absolute": "Abs", "fabs": "Abs", "sign": "Sign", "ceil": "Ceil",
    "floor": "Floor", "rint": "Round", "sqrt": "Sqrt", "exp": "Exp", "log": "Log", "sin": "Sin", "cos": "Cos",
    "tan": "Tan", "arcsin": "Asin", "arccos": "Acos", "arctan": "Atan", "sinh": "Sinh", "cosh": "Cosh", "tanh": "Tanh",
    "arcsinh": "Asinh", "arccosh": "Acosh", "arctanh": "Atanh", "erf": "Erf", "sigmoid": "Sigmoid", "relu": "Relu",
    "strict_relu": "Relu",
}  # fmt: skip
_COMPARISONS = {
    "equal": "Equal", "less": "Less", "less_equal": "LessOrEqual", "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
}  # fmt: skip
_LOGICAL = {"logical_and": "And", "logical_or": "Or", "logical_xor": "Xor", "logical_not": "Not"}


def _is_float(x: Tensor) -> bool:
    return chainerx.is_float(x.dtype)


def _equal(x: Tensor, y: Operand) -> Tensor:
    return test("Equal", x, y)


def _is_infinite(x: Tensor) -> Tensor:
    return _equal(abs(x), math.inf) if _is_float(x) else x < x


def _is_negative(x: Tensor) -> Tensor:
    """Also for -0."""
    return (x < 0) | (each("Reciprocal", x) < 0)


def _bitwise(name: str, x: Tensor, y: Tensor) -> Tensor:
    require_opset(18)
    return each(f"Bitwise{name}", x, y)


def _fmod(x: Tensor, y: Tensor) -> Tensor:
    if _is_float(x):
        return each("Mod", x, y, fmod=1)
    y = where(_equal(y, 0), 1, y)
    return x - x / y * y


def _mod(x: Tensor, y: Tensor) -> Tensor:
    rest = _fmod(x, y)
    return where(~_equal(rest, 0) & each("Xor", rest < 0, y < 0), rest + y, rest)


def _floor_divide(x: Tensor, y: Tensor) -> Tensor:
    by_zero = _equal(y, 0)
    if _is_float(x):
        return where(by_zero, x / y, each("Round", (x - _mod(x, y)) / y))
    return where(by_zero, 0, (x - _mod(x, y)) / where(by_zero, 1, y))


def _power_of_two(n: Tensor) -> Tensor:
    """As int64, with 0 for an exponent outside 0 to 63."""
    table = constant([*(2**i for i in range(63)), -(2**63), 0], "int64")
    return gather(table, where((n < 0) | (n > 63), 64, n), 0)


def _right_shift(x: Tensor, n: Tensor) -> Tensor:
    x, beyond = cast(x, "int64"), (n < 0) | (n > 62)
    return where(beyond, -cast(x < 0, "int64"), _floor_divide(x, _power_of_two(n)))


def _log1p(x: Tensor) -> Tensor:
    # The quotient undoes the rounding of 1 + x.
    u = x + 1
    return where(_equal(u, 1) | _equal(u, math.inf), x, each("Log", u) * (x / (u - 1)))


def _arctan2(y: Tensor, x: Tensor) -> Tensor:
    slope = where(_equal(abs(y), abs(x)), each("Sign", abs(y)), abs(y / x))
    angle = each("Atan", slope)
    return _copysign(where(_is_negative(x), math.pi - angle, angle), y)


def _copysign(x: Tensor, y: Tensor) -> Tensor:
    return abs(x) * where(_is_negative(y), constant(-1, x.dtype), 1)


def _normal_cdf(x: Tensor) -> Tensor:
    return (each("Erf", x / math.sqrt(2)) + 1) * 0.5


def _gelu_gate(x: Tensor) -> Tensor:
    return each("Sigmoid", x * (x * x * 0.07135481627260025 + 1.5957691216057308))


def _leaky_relu(x: Tensor, slope: Tensor) -> Tensor:
    if slope.array is not None and slope.name is None and slope.ndim == 0 and x.dtype != "float64":
        return each("LeakyRelu", x, alpha=float(slope.array))
    return where(x < 0, x * slope, x)


def _softplus(x: Tensor, beta: Tensor) -> Tensor:
    if x.dtype == "float64":  # ONNX Runtime has no such kernel.
        return (each("Relu", x * beta) + _log1p(each("Exp", -abs(x * beta)))) / beta
    is_plain = beta.array is not None and beta.ndim == 0 and beta.array == 1
    return each("Softplus", x) if is_plain else each("Softplus", x * beta) / beta


def _gated_grad(gy: Tensor, x: Tensor, gate: Callable[[Tensor], Tensor], slope: Callable[..., Tensor]) -> Tensor:
    """The gradient of ``x * gate(x)``. ``slope`` gives the gate's derivative from x and the gate's value."""
    x = each("Clip", x, -800, 800)
    value = gate(x)
    return gy * (value + x * slope(x, value))


_FORMULAS: dict[str, Callable[..., Tensor]] = {
    **{name: functools.partial(each, operator) for name, operator in _OPERATORS.items()},
    **{f"bitwise_{name.lower()}": functools.partial(_bitwise, name) for name in ("And", "Or", "Xor")},
    "left_shift": lambda x, n: cast(x, "int64") * _power_of_two(n),
    "right_shift": _right_shift,
    "fmod": _fmod,
    "mod": _mod,
    "floor_divide": _floor_divide,
    "copysign": _copysign,
    "square": lambda x: x * x,
    "trunc": lambda x: where(x < 0, each("Ceil", x), each("Floor", x)),
    "exp2": lambda x: each("Pow", 2, x),
    "expm1": lambda x: each("Tanh", x * 0.5) * (each("Exp", x) + 1),
    "log2": lambda x: each("Log", x) / math.log(2),
    "log10": lambda x: each("Log", x) / math.log(10),
    "log1p": _log1p,
    "arctan2": _arctan2,
    "erfc": lambda x: 1 - each("Erf", x),
    "normal_cdf": _normal_cdf,
    "leaky_relu": _leaky_relu,
    "strict_leaky_relu": _leaky_relu,
    "strict_clipped_relu": lambda x, top: each("Min", each("Relu", x), top) if top.ndim else each("Clip", x, 0, top),
    "softplus": _softplus,
    "elu": lambda x, alpha: where(x > 0, x, alpha * _FORMULAS["expm1"](x)),
    "bounded": lambda x: each("Clip", x, -800, 800),
    "silu": lambda x: x * each("Sigmoid", x),
    "gelu": lambda x: each("Gelu", x) if settings.opset >= 20 else x * _normal_cdf(x),
    "gelu_gate": _gelu_gate,
    "gelu_tanh": lambda x: each("Gelu", x, approximate="tanh") if settings.opset >= 20 else x * _gelu_gate(x),
    # A model may differentiate itself, as one that gives forces from an energy does.
    "tanh_grad": lambda gy, y: gy * (1 - y * y),
    "sigmoid_grad": lambda gy, y: gy * y * (1 - y),
    "relu_grad": lambda gy, x: where(x < 0, 0, gy),
    "leaky_relu_grad": lambda gy, x, slope: where(x < 0, gy * slope, gy),
    "strict_relu_grad": lambda gy, x: where(x > 0, gy, 0),
    "strict_leaky_relu_grad": lambda gy, x, slope: where(x > 0, gy, gy * slope),
    "strict_clipped_relu_grad": lambda gy, x, top: where((x > 0) & (x < top), gy, 0),
    "elu_grad": lambda gy, x, alpha: where(x > 0, gy, gy * alpha * each("Exp", x)),
    "silu_grad": lambda gy, x: _gated_grad(gy, x, _FORMULAS["sigmoid"], lambda x, s: s * (1 - s)),
    "gelu_grad": lambda gy, x: _gated_grad(
        gy, x, _normal_cdf, lambda x, _: each("Exp", x * x * -0.5) / math.sqrt(2 * math.pi)
    ),
    "gelu_tanh_grad": lambda gy, x: _gated_grad(
        gy, x, _gelu_gate, lambda x, s: s * (1 - s) * (x * x * 0.21406444881780075 + 1.5957691216057308)
    ),
}
_PREDICATES: dict[str, Callable[..., Tensor]] = {
    **{name: functools.partial(test, operator) for name, operator in _COMPARISONS.items()},
    "not_equal": lambda x, y: ~_equal(x, y),
    "isnan": lambda x: test("IsNaN", x) if _is_float(x) else x < x,
    "isinf": _is_infinite,
    "isfinite": lambda x: abs(x) < math.inf if _is_float(x) else _equal(x, x),
}


def calculate(name: str, dtype: numpy.dtype, *operands: Operand) -> Tensor:
    if dtype.kind == "b" and name.startswith("bitwise"):
        return each(_LOGICAL[name.replace("bitwise", "logical")], *(as_tensor(x, bool) for x in operands))
    return _FORMULAS[name](*(as_tensor(x, computable(dtype)) for x in operands))


@converts(*_FORMULAS)
def _formula(call: Call, *operands: Operand) -> Tensor:
    return calculate(call.operation.name, call.dtype, *operands)


@converts(*_PREDICATES)
def _predicate(call: Call, *operands: Operand) -> Tensor:
    samples = [chainerx.empty((), x.dtype) if isinstance(x, Tensor) else x for x in operands]
    dtype = computable(chainerx.where(chainerx.ones((), bool), samples[0], samples[-1]).dtype)
    return _PREDICATES[call.operation.name](*(as_tensor(x, dtype) for x in operands))


@converts(*_LOGICAL)
def _logical(call: Call, *operands: Operand) -> Tensor:
    return each(_LOGICAL[call.operation.name], *(as_tensor(x, bool) for x in operands))


@converts("where")
def _where(call: Call, condition: Operand, x: Operand, y: Operand) -> Tensor:
    return where(as_tensor(condition, bool), as_tensor(x, call.dtype), as_tensor(y, call.dtype))


@converts("F.elu", when=lambda given: given["x"].dtype != "float64")
def _elu(call: Call, x: Tensor, alpha: float) -> Tensor:
    return each("Elu", x, alpha=float(alpha))


@converts("F.hard_sigmoid", when=lambda given: given["x"].dtype != "float64")
def _hard_sigmoid(call: Call, x: Tensor) -> Tensor:
    return each("HardSigmoid", x, alpha=0.2, beta=0.5)
