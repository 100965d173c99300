#pragma once

#include "array/array.h"

namespace chainerx {

// Divides an axis into groups, and normalizes each together with all the later axes. gamma and beta lie along the
// axis, and either may be null. Unless `centred`, the mean is taken to be zero. The result has x's dtype.
Array LayerNorm(const Array& x, const Array& gamma, const Array& beta, int64_t axis, int64_t groups, double eps,
                bool centred);

}  // namespace chainerx
