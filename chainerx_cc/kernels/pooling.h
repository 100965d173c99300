#pragma once

#include "kernels/window.h"

namespace chainerx {

// x is (N, C, *image) and y is (N, C, *grid), both float32. The indices are int32 and shaped as y: each is a tap of its
// window. attrs: the window's.

// in: x. out: y, and the indices of the first largest taps, or of the first NaN. The padding is minus infinity.
extern const Kernel kMaxPool;
// in: y, indices. out: zeros like x, with each item of y added under its tap. An index that is no tap adds nothing.
extern const Kernel kMaxUnpool;

}  // namespace chainerx
