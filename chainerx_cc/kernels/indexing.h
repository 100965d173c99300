#pragma once

#include "kernels/launch.h"

namespace chainerx {

// Both count negative indices from the end, and throw IndexError for one that is out of range. attrs: the axis.

// in: a, indices. out: contiguous, shaped as a with the indices' axes in place of the axis.
extern const Kernel kTake;

// in: the output, indices, and the addends, shaped as kTake's result. out: a contiguous array to add to.
extern const Kernel kAddAt;

}  // namespace chainerx
