#pragma once

#include "array/array.h"

namespace chainerx {

// The key is an int64 array of one item, and equal keys give equal values. It is an array so that a recorded program
// can be given a fresh one.

// Uniform in [0, 1).
Array RandomUniform(const Array& key, const Shape& shape, Dtype dtype);
// 0 with probability `ratio`, otherwise 1 / (1 - ratio).
Array DropoutMask(const Array& key, const Shape& shape, Dtype dtype, double ratio);

}  // namespace chainerx
