#pragma once

#include <cstdint>

#include "base/dtype.h"

// clang-format off
// X(identifier, name, cost): the cost of one item, in additions, decides when a second thread pays.
#define CHAINERX_PREDICATES(X) \
  X(Equal, "equal", 1) X(NotEqual, "not_equal", 1) X(Less, "less", 1) X(LessEqual, "less_equal", 1) \
  X(LogicalAnd, "logical_and", 1) X(LogicalOr, "logical_or", 1) X(LogicalXor, "logical_xor", 1) \
  X(LogicalNot, "logical_not", 1) X(IsNan, "isnan", 1) X(IsInf, "isinf", 1) X(IsFinite, "isfinite", 1)

#define CHAINERX_ELEMENTWISE(X) \
  CHAINERX_PREDICATES(X) \
  X(Add, "add", 1) X(Subtract, "subtract", 1) X(Multiply, "multiply", 1) X(Divide, "divide", 1) \
  X(FloorDivide, "floor_divide", 32) X(Mod, "mod", 32) X(Fmod, "fmod", 32) X(Power, "power", 32) \
  X(Maximum, "maximum", 1) X(Minimum, "minimum", 1) X(Copysign, "copysign", 1) X(Where, "where", 1) \
  X(BitwiseAnd, "bitwise_and", 1) X(BitwiseOr, "bitwise_or", 1) X(BitwiseXor, "bitwise_xor", 1) \
  X(LeftShift, "left_shift", 1) X(RightShift, "right_shift", 1) \
  X(Negative, "negative", 1) X(Absolute, "absolute", 1) X(Sign, "sign", 1) X(Square, "square", 1) X(Sqrt, "sqrt", 2) \
  X(Ceil, "ceil", 1) X(Floor, "floor", 1) X(Trunc, "trunc", 1) X(Rint, "rint", 1) \
  X(Exp, "exp", 4) X(Exp2, "exp2", 32) X(Expm1, "expm1", 32) \
  X(Log, "log", 4) X(Log2, "log2", 32) X(Log10, "log10", 32) X(Log1p, "log1p", 4) \
  X(Sin, "sin", 32) X(Cos, "cos", 32) X(Tan, "tan", 32) \
  X(Arcsin, "arcsin", 32) X(Arccos, "arccos", 32) X(Arctan, "arctan", 32) X(Arctan2, "arctan2", 32) \
  X(Sinh, "sinh", 32) X(Cosh, "cosh", 32) X(Tanh, "tanh", 4) X(TanhGrad, "tanh_grad", 1) \
  X(Arcsinh, "arcsinh", 32) X(Arccosh, "arccosh", 32) X(Arctanh, "arctanh", 32) X(Erf, "erf", 8) X(Erfc, "erfc", 32) \
  X(Sigmoid, "sigmoid", 4) X(SigmoidGrad, "sigmoid_grad", 1) X(Softplus, "softplus", 8) \
  X(Relu, "relu", 1) X(PassPositive, "pass_positive", 1) X(PassNonnegative, "pass_nonnegative", 1) \
  X(LeakyRelu, "leaky_relu", 1) X(LeakyReluGrad, "leaky_relu_grad", 1) X(LeakyRectifyGrad, "leaky_rectify_grad", 1) \
  X(ClippedRelu, "clipped_relu", 1) X(PassUnclipped, "pass_unclipped", 1) \
  X(Gelu, "gelu", 8) X(GeluGrad, "gelu_grad", 8) X(GeluTanh, "gelu_tanh", 4) X(GeluTanhGrad, "gelu_tanh_grad", 4)
// clang-format on

namespace chainerx {

enum class Elementwise {
#define CHAINERX_ENUMERATOR(id, name, cost) k##id,
  CHAINERX_ELEMENTWISE(CHAINERX_ENUMERATOR)
#undef CHAINERX_ENUMERATOR
      kCount
};
inline constexpr int kElementwiseCount = static_cast<int>(Elementwise::kCount);

// A predicate writes bools; the others write the type that they calculate in.
constexpr bool IsPredicate(Elementwise op) { return op < Elementwise::kAdd; }

// Maps n contiguous items of each input to n of the output, which may be one of the inputs.
using Loop = void (*)(int64_t n, void* out, const void* const* in);

struct ElementwiseLoops {
  Loop map[kElementwiseCount][kDtypeCount];  // Filled in for the compute types that the operation takes.
  // For the commonest operations, the loop in which the first or the second input is one item that repeats.
  Loop repeating[kElementwiseCount][kDtypeCount][2];
};

struct CastLoops {
  Loop cast[kDtypeCount][kDtypeCount];  // [from][to], where one of the two is a compute type.

  [[gnu::always_inline]] void Cast(int64_t n, Dtype from_type, const void* from, Dtype to_type, void* to) const {
    cast[static_cast<int>(from_type)][static_cast<int>(to_type)](n, to, &from);
  }
};

// Rows of items anywhere in memory. Steps are in bytes, and nothing need be aligned.
struct Plane {
  char* data;
  int64_t row_step, step;
};

struct MoveLoops {
  void (*move[9])(int64_t rows, int64_t n, Plane to, Plane from);  // By item size.
};

}  // namespace chainerx
