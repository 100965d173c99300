#pragma once

#include "kernels/lanes.h"

namespace chainerx {

// The transforms for filters of r = 2, 3, 4 or 5 taps along an axis, which make m = 4, 4, 3 or 2 outputs from m + r - 1
// components.
struct WinogradForms {
  WinogradLoops square[4];  // F(m x m, r x r), by r - 2
  WinogradLoops column[4];  // F(m x 1, r x 1)
};

}  // namespace chainerx
