#pragma once

#include <optional>

#include "array/array.h"
#include "base/scalar.h"

// Operations that make an array from nothing, or from a key.

namespace chainerx {

// Without a value, its items are not set. Unlike Empty and Full, it is an operation, so each run of a trace makes its
// own.
Array NewArray(const Shape& shape, std::optional<Scalar> value, Dtype dtype, Device& device);

// 0, 1, ..., count - 1, as int64.
Array Arange(int64_t count, Device& device);

// The key is an int64 array of one item, and equal keys give equal values. It is an array so that a recorded program
// can be given a fresh one.

// Uniform in [0, 1).
Array RandomUniform(const Array& key, const Shape& shape, Dtype dtype);
// 0 with probability `ratio`, otherwise 1 / (1 - ratio).
Array DropoutMask(const Array& key, const Shape& shape, Dtype dtype, double ratio);

}  // namespace chainerx
