#pragma once

#include "kernels/epilogue.h"
#include "ops/window.h"

// The bias may be null, and the result has the common dtype of the arrays.

namespace chainerx {

// x is (N, C, *image), w is (O, C / groups, *ksize) and b is (O). The result is (N, O, *grid).
Array Conv(const Array& x, const Array& w, const Array& b, const Window& window, int64_t groups = 1);
// The adjoint: x is (N, C, *grid), w is (C, O / groups, *ksize) and b is (O). The result is (N, O, *image).
Array ConvTranspose(const Array& x, const Array& w, const Array& b, const Window& window, int64_t groups = 1);

// activation(either of those + residual), in one pass where it can be. A trace sees the three operations.
Array FusedConv(bool transpose, const Array& x, const Array& w, const Array& b, const Array& residual,
                Activation activation, const Window& window, int64_t groups = 1);

}  // namespace chainerx
