#pragma once

#include "kernels/launch.h"

namespace chainerx {

// All count negative indices from the end, and throw IndexError for one that is out of range. attrs: the axis.

// in: a, indices. out: contiguous, shaped as a with the indices' axes in place of the axis.
extern const Kernel kTake;

// in: the output, indices, and the addends, shaped as kTake's result. out: a contiguous array to add to.
extern const Kernel kAddAt;

// in: a, and indices whose other axes are a's. out: contiguous, shaped as the indices.
extern const Kernel kTakeAlongAxis;

// in: indices along an axis. out: contiguous int64 of their shape, with the place of each in a flattened array whose
// other axes are theirs. attrs: the axis, and its length in that array.
extern const Kernel kFlatIndices;

}  // namespace chainerx
