#pragma once

#include "kernels/launch.h"

namespace chainerx {

// Concatenates or stacks in one launch, for devices where a launch costs more than a small copy.
// in: the arrays, of the output's dtype. out: contiguous. attrs: the axis.
extern const Kernel kJoin;

}  // namespace chainerx
