#pragma once

#include "base/dtype.h"

// Every elementwise primitive is one row here, and one gradient in ops/elementwise_gradients.cc. Its enumerator, loops,
// CUDA kernel, C++ function, Python function and stub all follow from the row.
//
//   X(identifier, name, what it takes, cost, (operands), formula, docstring)
//
// - The cost of one item, in additions, decides when a second thread pays.
// - The formula is C++ for one item of type T, and may call the C library and the rows above it. It runs on whole
//   vectors if all that it calls has an overload for them; such overloads are in simd/maths.h.
// - A row with a docstring is a public function of chainerx.

// clang-format off
#define CHAINERX_ELEMENTWISE(X) \
  X(Equal, "equal", kPredicate, 1, (x1, x2), x1 == x2, "x1 == x2.") \
  X(NotEqual, "not_equal", kPredicate, 1, (x1, x2), x1 != x2, "x1 != x2.") \
  X(Less, "less", kPredicate, 1, (x1, x2), x1 < x2, "x1 < x2.") \
  X(LessEqual, "less_equal", kPredicate, 1, (x1, x2), x1 <= x2, "x1 <= x2.") \
  X(Greater, "greater", kPredicate, 1, (x1, x2), x1 > x2, "x1 > x2.") \
  X(GreaterEqual, "greater_equal", kPredicate, 1, (x1, x2), x1 >= x2, "x1 >= x2.") \
  X(LogicalAnd, "logical_and", kPredicate, 1, (x1, x2), (x1 != 0) & (x2 != 0), "Whether both are nonzero.") \
  X(LogicalOr, "logical_or", kPredicate, 1, (x1, x2), (x1 != 0) | (x2 != 0), "Whether either is nonzero.") \
  X(LogicalXor, "logical_xor", kPredicate, 1, (x1, x2), (x1 != 0) != (x2 != 0), "Whether exactly one is nonzero.") \
  X(LogicalNot, "logical_not", kPredicate, 1, (x), x == 0, "Whether each item is zero.") \
  X(IsNan, "isnan", kPredicate, 1, (x), x != x, "Whether each item is NaN.") \
  X(IsInf, "isinf", kPredicate, 1, (x), (x == x) & (x - x != 0), "Whether each item is infinite.") \
  X(IsFinite, "isfinite", kPredicate, 1, (x), x - x == 0, "Whether each item is neither infinite nor NaN.") \
  \
  X(BitwiseAnd, "bitwise_and", kIntegers, 1, (x1, x2), x1 & x2, "x1 & x2.") \
  X(BitwiseOr, "bitwise_or", kIntegers, 1, (x1, x2), x1 | x2, "x1 | x2.") \
  X(BitwiseXor, "bitwise_xor", kIntegers, 1, (x1, x2), x1 ^ x2, "x1 ^ x2.") \
  X(LeftShift, "left_shift", kIntegers, 1, (x1, x2), x2 & -64 ? 0 : x1 << x2, "x1 << x2.") \
  X(RightShift, "right_shift", kIntegers, 1, (x1, x2), x1 >> (x2 & -64 ? 63 : x2), "x1 >> x2.") \
  \
  X(Add, "add", kNumbers, 1, (x1, x2), x1 + x2, "x1 + x2.") \
  X(Subtract, "subtract", kNumbers, 1, (x1, x2), x1 - x2, "x1 - x2.") \
  X(Multiply, "multiply", kNumbers, 1, (x1, x2), x1 * x2, "x1 * x2.") \
  X(Divide, "divide", kFloats, 1, (x1, x2), x1 / x2, "x1 / x2, as floats.") \
  X(Fmod, "fmod", kNumbers, 32, (x1, x2), fmod(x1, x2), "The remainder with the sign of x1.") \
  X(Mod, "mod", kNumbers, 32, (x1, x2), \
    Fmod(x1, x2) != 0 && (Fmod(x1, x2) < 0) != (x2 < 0) ? Fmod(x1, x2) + x2 : Fmod(x1, x2), \
    "x1 % x2, with the sign of x2.") \
  X(FloorDivide, "floor_divide", kNumbers, 32, (x1, x2), \
    x2 == 0 ? x1 / x2 : rint((x1 - Fmod(x1, x2)) / x2) - (Mod(x1, x2) != Fmod(x1, x2)), \
    "x1 // x2; an integer divided by zero gives zero.") \
  X(Power, "power", kNumbers, 32, (x1, x2), pow(x1, x2), "x1 ** x2.") \
  X(Maximum, "maximum", kNumbers, 1, (x1, x2), x1 != x1 ? x1 : x1 > x2 ? x1 : x2, \
    "The larger, or NaN; a tie gives the gradient to x1.") \
  X(Minimum, "minimum", kNumbers, 1, (x1, x2), x1 != x1 ? x1 : x1 < x2 ? x1 : x2, \
    "The smaller, or NaN; a tie gives the gradient to x1.") \
  X(Where, "where", kNumbers, 1, (condition, x, y), condition != 0 ? x : y, nullptr) \
  X(Negative, "negative", kNumbers, 1, (x), -x, "-x.") \
  X(Absolute, "absolute", kNumbers, 1, (x), fabs(x), "|x|.") \
  X(Fabs, "fabs", kFloats, 1, (x), Absolute(x), "|x|, as floats.") \
  X(Sign, "sign", kNumbers, 1, (x), x > 0 ? T(1) : x < 0 ? T(-1) : x, "-1, 0 or 1, by the sign of x.") \
  X(Copysign, "copysign", kFloats, 1, (x1, x2), copysign(x1, x2), "The size of x1 with the sign of x2.") \
  X(Square, "square", kNumbers, 1, (x), x * x, "x squared.") \
  X(Ceil, "ceil", kFloats, 1, (x), ceil(x), "The nearest whole number at or above x.") \
  X(Floor, "floor", kFloats, 1, (x), floor(x), "The nearest whole number at or below x.") \
  X(Trunc, "trunc", kFloats, 1, (x), trunc(x), "The nearest whole number towards zero.") \
  X(Rint, "rint", kFloats, 1, (x), rint(x), "The nearest whole number; halves go to the even one.") \
  \
  X(Sqrt, "sqrt", kFloats, 2, (x), sqrt(x), "The square root.") \
  X(Exp, "exp", kFloats, 4, (x), exp(x), "e to the power x.") \
  X(Exp2, "exp2", kFloats, 32, (x), exp2(x), "2 to the power x.") \
  X(Expm1, "expm1", kFloats, 32, (x), expm1(x), "exp(x) - 1, accurate near zero.") \
  X(Log, "log", kFloats, 4, (x), log(x), "The natural logarithm.") \
  X(Log2, "log2", kFloats, 32, (x), log2(x), "The logarithm to base 2.") \
  X(Log10, "log10", kFloats, 32, (x), log10(x), "The logarithm to base 10.") \
  X(Log1p, "log1p", kFloats, 4, (x), log1p(x), "log(1 + x), accurate near zero.") \
  X(Sin, "sin", kFloats, 32, (x), sin(x), "The sine.") \
  X(Cos, "cos", kFloats, 32, (x), cos(x), "The cosine.") \
  X(Tan, "tan", kFloats, 32, (x), tan(x), "The tangent.") \
  X(Arcsin, "arcsin", kFloats, 32, (x), asin(x), "The inverse sine.") \
  X(Arccos, "arccos", kFloats, 32, (x), acos(x), "The inverse cosine.") \
  X(Arctan, "arctan", kFloats, 32, (x), atan(x), "The inverse tangent.") \
  X(Arctan2, "arctan2", kFloats, 32, (x1, x2), atan2(x1, x2), "The angle of the point (x2, x1).") \
  X(Sinh, "sinh", kFloats, 32, (x), sinh(x), "The hyperbolic sine.") \
  X(Cosh, "cosh", kFloats, 32, (x), cosh(x), "The hyperbolic cosine.") \
  X(Tanh, "tanh", kFloats, 4, (x), tanh(x), "The hyperbolic tangent.") \
  X(Arcsinh, "arcsinh", kFloats, 32, (x), asinh(x), "The inverse hyperbolic sine.") \
  X(Arccosh, "arccosh", kFloats, 32, (x), acosh(x), "The inverse hyperbolic cosine.") \
  X(Arctanh, "arctanh", kFloats, 32, (x), atanh(x), "The inverse hyperbolic tangent.") \
  X(Erf, "erf", kFloats, 8, (x), erf(x), "The error function.") \
  X(Erfc, "erfc", kFloats, 32, (x), erfc(x), "1 - erf(x), accurate for large x.") \
  X(NormalCdf, "normal_cdf", kFloats, 8, (x), erfc(x * T(-0.7071067811865476)) / 2, nullptr) \
  \
  /* Activations. Their gradients are rows too, so that a backward pass reads its arrays only once. */ \
  X(TanhGrad, "tanh_grad", kFloats, 1, (gy, y), gy * (1 - y * y), nullptr) \
  X(Sigmoid, "sigmoid", kFloats, 4, (x), (x < 0 ? Exp(x) : 1) / (1 + Exp(-Absolute(x))), "1 / (1 + exp(-x)).") \
  X(SigmoidGrad, "sigmoid_grad", kFloats, 1, (gy, y), gy * y * (1 - y), nullptr) \
  X(Relu, "relu", kFloats, 1, (x), x < 0 ? T(0) : x, "max(x, 0), with gradient 1 at zero.") \
  X(ReluGrad, "relu_grad", kFloats, 1, (gy, x), x >= 0 ? gy : T(0), nullptr) \
  X(LeakyRelu, "leaky_relu", kFloats, 1, (x, slope), x >= 0 ? x : x * slope, nullptr) \
  X(LeakyReluGrad, "leaky_relu_grad", kFloats, 1, (gy, x, slope), x >= 0 ? gy : gy * slope, nullptr) \
  /* The strict forms, which chainer.functions uses, give a corner the slope of its flatter side. */ \
  X(StrictRelu, "strict_relu", kFloats, 1, (x), Relu(x), nullptr) \
  X(StrictReluGrad, "strict_relu_grad", kFloats, 1, (gy, x), x > 0 ? gy : T(0), nullptr) \
  X(StrictLeakyRelu, "strict_leaky_relu", kFloats, 1, (x, slope), LeakyRelu(x, slope), nullptr) \
  X(StrictLeakyReluGrad, "strict_leaky_relu_grad", kFloats, 1, (gy, x, slope), x > 0 ? gy : gy * slope, nullptr) \
  X(StrictClippedRelu, "strict_clipped_relu", kFloats, 1, (x, top), top < Relu(x) ? top : Relu(x), nullptr) \
  X(StrictClippedReluGrad, "strict_clipped_relu_grad", kFloats, 1, (gy, x, top), \
    x < top ? StrictReluGrad(gy, x) : T(0), nullptr) \
  X(Softplus, "softplus", kFloats, 8, (x, beta), (Relu(x * beta) + Log1p(Exp(-Absolute(x * beta)))) / beta, nullptr) \
  X(Elu, "elu", kFloats, 8, (x, alpha), x > 0 ? x : alpha * Expm1(x), nullptr) \
  X(EluGrad, "elu_grad", kFloats, 4, (gy, x, alpha), x > 0 ? gy : gy * alpha * Exp(x), nullptr) \
  /* Beyond this bound every gate is 0 or 1, and an infinity times its zero would be NaN. */ \
  X(Bounded, "bounded", kFloats, 1, (x), x < -800 ? T(-800) : x > 800 ? T(800) : x, nullptr) \
  X(Silu, "silu", kFloats, 4, (x), (x < -800 ? T(0) : x) * Sigmoid(x), nullptr) \
  X(SiluGrad, "silu_grad", kFloats, 4, (gy, x), gy * Sigmoid(x) * (1 + Bounded(x) * (1 - Sigmoid(x))), nullptr) \
  X(Gelu, "gelu", kFloats, 8, (x), (x < -800 ? T(0) : x) * NormalCdf(x), nullptr) \
  X(GeluGrad, "gelu_grad", kFloats, 8, (gy, x), \
    gy * (NormalCdf(x) + Bounded(x) * Exp(x * x / -2) * T(0.3989422804014327)), nullptr) \
  /* tanh(u) is 2 sigmoid(2u) - 1. */ \
  X(GeluGate, "gelu_gate", kFloats, 4, (x), \
    Sigmoid(x * (T(1.5957691216057308) + T(0.07135481627260025) * x * x)), nullptr) \
  X(GeluTanh, "gelu_tanh", kFloats, 4, (x), (x < -800 ? T(0) : x) * GeluGate(x), nullptr) \
  X(GeluTanhGrad, "gelu_tanh_grad", kFloats, 4, (gy, x), \
    gy * (GeluGate(x) + SigmoidGrad(Bounded(x), GeluGate(x)) * \
          (T(1.5957691216057308) + T(0.21406444881780075) * Square(Bounded(x)))), nullptr)

// X(identifier, (operands), statements), for the rows whose formula does not serve integers. Dividing by 0 or -1 traps.
#define CHAINERX_INTEGER_FORMS(X) \
  X(Absolute, (x), return x < 0 ? -x : x;) \
  X(Fmod, (x1, x2), return x2 == 0 || x2 == -1 ? 0 : x1 % x2;) \
  X(FloorDivide, (x1, x2), return x2 == 0 ? 0 : x2 == -1 ? -x1 : x1 / x2 - (x1 % x2 != 0 && (x1 ^ x2) < 0);) \
  X(Power, (x1, x2), \
    if (x2 < 0) return x1 == 1 || x1 == -1 ? (x2 & 1 ? x1 : 1) : 0; \
    T y = 1; \
    for (; x2 > 0; x2 >>= 1, x1 *= x1) y *= x2 & 1 ? x1 : 1; \
    return y;)

// CHAINERX_DECLARE(float, (a, b)) is `float a, float b`, and `CHAINERX_NAMES (a, b)` is `a, b`.
#define CHAINERX_NAMES(...) __VA_ARGS__
#define CHAINERX_DECLARE(Type, operands) CHAINERX_DECLARE_EACH(Type, CHAINERX_NAMES operands)
#define CHAINERX_DECLARE_EACH(Type, ...) CHAINERX_DECLARE_THREE(Type, __VA_ARGS__)
#define CHAINERX_DECLARE_THREE(Type, a, ...) Type a __VA_OPT__(, CHAINERX_DECLARE_TWO(Type, __VA_ARGS__))
#define CHAINERX_DECLARE_TWO(Type, a, ...) Type a __VA_OPT__(, Type __VA_ARGS__)
// clang-format on

namespace chainerx {

enum class Elementwise { CHAINERX_ELEMENTWISE(CHAINERX_ENUMERATOR) };

struct ElementwiseInfo {
  enum Takes {
    kFloats,     // Anything, which is cast to floats.
    kNumbers,    // Floats or integers, and the result is of their kind.
    kIntegers,   // Integers or bools.
    kPredicate,  // Anything, and the result is bool.
  };

  constexpr int arity() const {
    int count = 1;
    for (const char* c = operands; *c != 0; ++c) count += *c == ',';
    return count;
  }

  const char *id, *name;
  Takes takes;
  int cost;
  const char *operands, *formula, *doc;
};

#define CHAINERX_ELEMENTWISE_INFO(id, name, takes, cost, operands, formula, doc) \
  {#id, name, ElementwiseInfo::takes, cost, #operands, #formula, doc},
inline constexpr ElementwiseInfo kElementwiseRows[] = {CHAINERX_ELEMENTWISE(CHAINERX_ELEMENTWISE_INFO)};
inline constexpr int kElementwiseCount = sizeof(kElementwiseRows) / sizeof(ElementwiseInfo);

constexpr const ElementwiseInfo& InfoOf(Elementwise op) { return kElementwiseRows[static_cast<int>(op)]; }
constexpr bool IsPredicate(Elementwise op) { return InfoOf(op).takes == ElementwiseInfo::kPredicate; }

}  // namespace chainerx
