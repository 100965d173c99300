#pragma once

#include "array/array.h"

// Operations on groups of rows. Row i of the floats x is in segment ids[i], which is from 0 to count - 1, in any order.

namespace chainerx {

// These give a row for each segment. That of an empty one is 0, or for SegmentMax minus infinity.
Array SegmentSum(const Array& x, const Array& ids, int64_t count);
Array SegmentMean(const Array& x, const Array& ids, int64_t count);
// Items that tie share the gradient equally.
Array SegmentMax(const Array& x, const Array& ids, int64_t count);

// exp(x), scaled so that each segment's rows sum to one.
Array SegmentSoftmax(const Array& x, const Array& ids, int64_t count);

}  // namespace chainerx
