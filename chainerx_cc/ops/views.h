#pragma once

#include "array/array.h"

// Operations that rearrange or convert an array without calculating.

namespace chainerx {

Array Identity(const Array& a);
// A view that is in no graph.
Array StopGradient(const Array& a);
Array Copy(const Array& a);
// Returns the array itself if it has the dtype already.
Array AsType(const Array& a, Dtype dtype);
// A view if the array is there already.
Array ToDevice(const Array& a, Device& device);

// A view where the strides allow, otherwise a copy. One dimension may be -1.
Array Reshape(const Array& a, Shape shape);
Array Transpose(const Array& a, const OptionalAxes& axes = std::nullopt);
Array Swapaxes(const Array& a, int64_t axis1, int64_t axis2);
Array Squeeze(const Array& a, const OptionalAxes& axes = std::nullopt);
Array ExpandDims(const Array& a, int64_t axis);
Array BroadcastTo(const Array& a, const Shape& shape);

}  // namespace chainerx
