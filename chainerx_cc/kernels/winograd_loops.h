#pragma once

#include "kernels/lanes.h"

namespace chainerx {

// The transforms for filters of r = 2 or 3 taps along an axis, which make 4 outputs from r + 3 components.
struct WinogradForms {
  WinogradLoops square[2];  // F(4x4, r x r), by r - 2
  WinogradLoops column[2];  // F(4x1, r x 1)
};

}  // namespace chainerx
