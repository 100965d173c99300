"""Written by tools/stubs.py from kernels/elementwise_table.h."""

from chainerx._core import _Operand, ndarray

def equal(x1: _Operand, x2: _Operand) -> ndarray:
    """x1 == x2."""

def not_equal(x1: _Operand, x2: _Operand) -> ndarray:
    """x1 != x2."""

def less(x1: _Operand, x2: _Operand) -> ndarray:
    """x1 < x2."""

def less_equal(x1: _Operand, x2: _Operand) -> ndarray:
    """x1 <= x2."""

def greater(x1: _Operand, x2: _Operand) -> ndarray:
    """x1 > x2."""

def greater_equal(x1: _Operand, x2: _Operand) -> ndarray:
    """x1 >= x2."""

def logical_and(x1: _Operand, x2: _Operand) -> ndarray:
    """Whether both are nonzero."""

def logical_or(x1: _Operand, x2: _Operand) -> ndarray:
    """Whether either is nonzero."""

def logical_xor(x1: _Operand, x2: _Operand) -> ndarray:
    """Whether exactly one is nonzero."""

def logical_not(x: ndarray) -> ndarray:
    """Whether each item is zero."""

def isnan(x: ndarray) -> ndarray:
    """Whether each item is NaN."""

def isinf(x: ndarray) -> ndarray:
    """Whether each item is infinite."""

def isfinite(x: ndarray) -> ndarray:
    """Whether each item is neither infinite nor NaN."""

def bitwise_and(x1: _Operand, x2: _Operand) -> ndarray:
    """x1 & x2."""

def bitwise_or(x1: _Operand, x2: _Operand) -> ndarray:
    """x1 | x2."""

def bitwise_xor(x1: _Operand, x2: _Operand) -> ndarray:
    """x1 ^ x2."""

def left_shift(x1: _Operand, x2: _Operand) -> ndarray:
    """x1 << x2."""

def right_shift(x1: _Operand, x2: _Operand) -> ndarray:
    """x1 >> x2."""

def add(x1: _Operand, x2: _Operand) -> ndarray:
    """x1 + x2."""

def subtract(x1: _Operand, x2: _Operand) -> ndarray:
    """x1 - x2."""

def multiply(x1: _Operand, x2: _Operand) -> ndarray:
    """x1 * x2."""

def divide(x1: _Operand, x2: _Operand) -> ndarray:
    """x1 / x2, as floats."""

def fmod(x1: _Operand, x2: _Operand) -> ndarray:
    """The remainder with the sign of x1."""

def mod(x1: _Operand, x2: _Operand) -> ndarray:
    """x1 % x2, with the sign of x2."""

def floor_divide(x1: _Operand, x2: _Operand) -> ndarray:
    """x1 // x2; an integer divided by zero gives zero."""

def power(x1: _Operand, x2: _Operand) -> ndarray:
    """x1 ** x2."""

def maximum(x1: _Operand, x2: _Operand) -> ndarray:
    """The larger, or NaN; a tie gives the gradient to x1."""

def minimum(x1: _Operand, x2: _Operand) -> ndarray:
    """The smaller, or NaN; a tie gives the gradient to x1."""

def negative(x: ndarray) -> ndarray:
    """-x."""

def absolute(x: ndarray) -> ndarray:
    """|x|."""

def fabs(x: ndarray) -> ndarray:
    """|x|, as floats."""

def sign(x: ndarray) -> ndarray:
    """-1, 0 or 1, by the sign of x."""

def copysign(x1: _Operand, x2: _Operand) -> ndarray:
    """The size of x1 with the sign of x2."""

def square(x: ndarray) -> ndarray:
    """x squared."""

def ceil(x: ndarray) -> ndarray:
    """The nearest whole number at or above x."""

def floor(x: ndarray) -> ndarray:
    """The nearest whole number at or below x."""

def trunc(x: ndarray) -> ndarray:
    """The nearest whole number towards zero."""

def rint(x: ndarray) -> ndarray:
    """The nearest whole number; halves go to the even one."""

def sqrt(x: ndarray) -> ndarray:
    """The square root."""

def exp(x: ndarray) -> ndarray:
    """e to the power x."""

def exp2(x: ndarray) -> ndarray:
    """2 to the power x."""

def expm1(x: ndarray) -> ndarray:
    """exp(x) - 1, accurate near zero."""

def log(x: ndarray) -> ndarray:
    """The natural logarithm."""

def log2(x: ndarray) -> ndarray:
    """The logarithm to base 2."""

def log10(x: ndarray) -> ndarray:
    """The logarithm to base 10."""

def log1p(x: ndarray) -> ndarray:
    """log(1 + x), accurate near zero."""

def sin(x: ndarray) -> ndarray:
    """The sine."""

def cos(x: ndarray) -> ndarray:
    """The cosine."""

def tan(x: ndarray) -> ndarray:
    """The tangent."""

def arcsin(x: ndarray) -> ndarray:
    """The inverse sine."""

def arccos(x: ndarray) -> ndarray:
    """The inverse cosine."""

def arctan(x: ndarray) -> ndarray:
    """The inverse tangent."""

def arctan2(x1: _Operand, x2: _Operand) -> ndarray:
    """The angle of the point (x2, x1)."""

def sinh(x: ndarray) -> ndarray:
    """The hyperbolic sine."""

def cosh(x: ndarray) -> ndarray:
    """The hyperbolic cosine."""

def tanh(x: ndarray) -> ndarray:
    """The hyperbolic tangent."""

def arcsinh(x: ndarray) -> ndarray:
    """The inverse hyperbolic sine."""

def arccosh(x: ndarray) -> ndarray:
    """The inverse hyperbolic cosine."""

def arctanh(x: ndarray) -> ndarray:
    """The inverse hyperbolic tangent."""

def erf(x: ndarray) -> ndarray:
    """The error function."""

def erfc(x: ndarray) -> ndarray:
    """1 - erf(x), accurate for large x."""

def sigmoid(x: ndarray) -> ndarray:
    """1 / (1 + exp(-x))."""

def relu(x: ndarray) -> ndarray:
    """max(x, 0), with gradient 1 at zero."""
