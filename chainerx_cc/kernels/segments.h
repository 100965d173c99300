#pragma once

#include "kernels/launch.h"

namespace chainerx {

// in: floats x, and for each row of x the number of its segment; one that is out of range throws IndexError.
// attrs: the number of segments. All are optional.

// out: a row for each segment.
extern const Kernel kSegmentSum;
extern const Kernel kSegmentMean;
extern const Kernel kSegmentMax;

// out: shaped as x.
extern const Kernel kSegmentSoftmax;

}  // namespace chainerx
