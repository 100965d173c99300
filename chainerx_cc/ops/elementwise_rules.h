#pragma once

#include "autograd/node.h"
#include "kernels/elementwise.h"

// What the definitions of elementwise operations share: dtype rules, and joining a kernel to its gradient.

namespace chainerx {

// A scalar decides only the kind of the result, never its width.
Dtype ResultType(const Operand& a, const Operand& b);
// The dtype that a binary operation calculates in; throws if it does not take these operands.
Dtype BinaryType(Elementwise op, const Operand& a, const Operand& b);

inline Array Constant(Elementwise op, const Operand& a, const Operand& b) {
  return Map(op, BinaryType(op, a, b), {a, b});
}

using UnaryRule = Array (*)(const Saved& s);
// Integers become float32, unless `dtype` is given.
Array Unary(Elementwise op, const Array& x, Keep keep, UnaryRule rule, std::optional<Dtype> dtype = std::nullopt);

// Gives the gradient of a if i is 0, and of b if it is 1. An array operand is there only if it was kept.
using BinaryRule = Array (*)(const Saved& s, int i, const Operand& a, const Operand& b);
Array Binary(Elementwise op, const Operand& a, const Operand& b, Keep keep, BinaryRule rule);

}  // namespace chainerx
