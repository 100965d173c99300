#pragma once

#include "ops/elementwise.h"
#include "ops/reduction.h"

namespace chainerx {

// The mean to subtract from x, with the axes kept. A second pass removes the rounding error of the first, which a
// normalization would magnify where the deviation is small: a constant must become zero.
inline Array Centre(const Array& x, const Axes& axes) {
  const Array rough = Mean(x, axes, true);
  return rough + Mean(x - rough, axes, true);
}

}  // namespace chainerx
