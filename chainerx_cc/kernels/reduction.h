#pragma once

#include "kernels/launch.h"

namespace chainerx {

// in: any array. out: contiguous, of any dtype, with or without the reduced axes. attrs: those axes, in order.
// Only a sum may be over no items.
extern const Kernel kSum, kMax, kMin;

// in: float32 or float64. out: the variance and the mean, contiguous and of that dtype. attrs: as above.
extern const Kernel kVar;

// in: any array. out: contiguous int64, without the axis. attrs: the axis. The first NaN wins, or else the first tie.
extern const Kernel kArgMax, kArgMin;

// in: any array. out: contiguous, of the same shape. attrs: the axis.
extern const Kernel kCumsum;

// A contiguous array seen as three axes, with one of its own in the middle.
struct AroundAxis {
  AroundAxis(const Shape& shape, int axis)
      : outer(Product(shape, 0, axis)), n(shape[axis]), inner(Product(shape, axis + 1, shape.size())) {}
  int64_t outer, n, inner;
};

}  // namespace chainerx
