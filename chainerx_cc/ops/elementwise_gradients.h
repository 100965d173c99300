#pragma once

#include <array>

#include "autograd/node.h"
#include "kernels/iterator.h"

namespace chainerx {

// What the gradient of an elementwise operation is written in.
struct Terms {
  const Array& gy() const { return saved.gy(); }
  Operand x(int i = 0) const { return saved.x(i) ? Operand(saved.x(i)) : scalars[i]; }
  Array y() const { return saved.y(); }

  const Saved& saved;
  const std::array<Scalar, 3>& scalars;
  int input;  // The operand whose gradient is wanted.
};

// The gradient for one operand, and the arrays that it reads. An operand without a rule counts as a constant.
struct Partial {
  enum Reads : unsigned { kNone = 0, kX = 1, kX0 = 1, kX1 = 2, kX2 = 4, kY = 8 };
  unsigned reads = kNone;
  Array (*rule)(const Terms& s) = nullptr;
};
using Partials = std::array<Partial, 3>;

Partials GradientOf(Elementwise op);

}  // namespace chainerx
