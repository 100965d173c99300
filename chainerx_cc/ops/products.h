#pragma once

#include "array/array.h"
#include "kernels/epilogue.h"

namespace chainerx {

// As NumPy's functions of these names.
Array Matmul(const Array& a, const Array& b);
Array Dot(const Array& a, const Array& b);

// x w^T + b, where the axes of x after the batch axes count as one. b may be null.
Array Linear(const Array& x, const Array& w, const Array& b = {}, int64_t n_batch_axes = 1);
// activation(x w^T + b + residual), in one pass where it can be. A trace sees the three operations.
Array FusedLinear(const Array& x, const Array& w, const Array& b, const Array& residual, Activation activation,
                  int64_t n_batch_axes = 1);

}  // namespace chainerx
