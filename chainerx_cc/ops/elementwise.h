#pragma once

#include "kernels/iterator.h"

// Arithmetic, comparisons and mathematical functions. Arrays broadcast, and an operand may be a scalar.

namespace chainerx {

Array Add(const Operand& a, const Operand& b);
Array Subtract(const Operand& a, const Operand& b);
Array Multiply(const Operand& a, const Operand& b);
Array Divide(const Operand& a, const Operand& b);
Array FloorDivide(const Operand& a, const Operand& b);
Array Mod(const Operand& a, const Operand& b);
Array Fmod(const Operand& a, const Operand& b);
Array Power(const Operand& a, const Operand& b);
// At a tie the gradient goes to a.
Array Maximum(const Operand& a, const Operand& b);
Array Minimum(const Operand& a, const Operand& b);
Array Copysign(const Operand& a, const Operand& b);
Array Arctan2(const Operand& a, const Operand& b);
Array Where(const Array& condition, const Operand& a, const Operand& b);

Array BitwiseAnd(const Operand& a, const Operand& b);
Array BitwiseOr(const Operand& a, const Operand& b);
Array BitwiseXor(const Operand& a, const Operand& b);
Array LeftShift(const Operand& a, const Operand& b);
Array RightShift(const Operand& a, const Operand& b);

Array Equal(const Operand& a, const Operand& b);
Array NotEqual(const Operand& a, const Operand& b);
Array Less(const Operand& a, const Operand& b);
Array LessEqual(const Operand& a, const Operand& b);
Array Greater(const Operand& a, const Operand& b);
Array GreaterEqual(const Operand& a, const Operand& b);
Array LogicalAnd(const Operand& a, const Operand& b);
Array LogicalOr(const Operand& a, const Operand& b);
Array LogicalXor(const Operand& a, const Operand& b);
Array LogicalNot(const Array& x);
Array IsNan(const Array& x);
Array IsInf(const Array& x);
Array IsFinite(const Array& x);

Array Negative(const Array& x);
Array Absolute(const Array& x);
Array Fabs(const Array& x);
Array Sign(const Array& x);
Array Square(const Array& x);
Array Reciprocal(const Array& x);
Array Sqrt(const Array& x);
Array Ceil(const Array& x);
Array Floor(const Array& x);
Array Trunc(const Array& x);
Array Rint(const Array& x);
Array Exp(const Array& x);
Array Exp2(const Array& x);
Array Expm1(const Array& x);
Array Log(const Array& x);
Array Log2(const Array& x);
Array Log10(const Array& x);
Array Log1p(const Array& x);
Array Sin(const Array& x);
Array Cos(const Array& x);
Array Tan(const Array& x);
Array Arcsin(const Array& x);
Array Arccos(const Array& x);
Array Arctan(const Array& x);
Array Sinh(const Array& x);
Array Cosh(const Array& x);
Array Tanh(const Array& x);
Array Arcsinh(const Array& x);
Array Arccosh(const Array& x);
Array Arctanh(const Array& x);
Array Erf(const Array& x);
Array Erfc(const Array& x);

Array Sigmoid(const Array& x);
Array Softplus(const Array& x, double beta);
// These two differ only in the gradient at zero, which is 1 for Relu and 0 for Rectify.
Array Relu(const Array& x);
Array Rectify(const Array& x);
// Likewise 1 for LeakyRelu, and the slope for LeakyRectify.
Array LeakyRelu(const Array& x, double slope);
Array LeakyRectify(const Array& x, double slope);
// min(max(x, 0), top), with gradient 0 at both corners.
Array ClippedRectify(const Array& x, double top);
Array Gelu(const Array& x, bool tanh_form);

inline Array operator+(const Operand& a, const Operand& b) { return Add(a, b); }
inline Array operator-(const Operand& a, const Operand& b) { return Subtract(a, b); }
inline Array operator*(const Operand& a, const Operand& b) { return Multiply(a, b); }
inline Array operator/(const Operand& a, const Operand& b) { return Divide(a, b); }
inline Array operator-(const Array& x) { return Negative(x); }

}  // namespace chainerx
