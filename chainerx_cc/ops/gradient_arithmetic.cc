#include "autograd/engine.h"
#include "kernels/elementwise.h"
#include "ops/elementwise.h"
#include "ops/reduction.h"
#include "ops/views.h"

namespace chainerx {

void Accumulate(Array& total, Array gradient) {
  if (!total) {
    total = std::move(gradient);
    return;
  }
  if (!total.is_exclusive()) std::swap(total, gradient);
  if (total.is_exclusive() && !total.body()->vertex && !WouldRecord({gradient}) && !IsTracing()) {
    MapInto(total, Elementwise::kAdd, total.dtype(), {total, gradient});
  } else {
    total = total + gradient;
  }
}

Array Conform(Array gradient, const Shape& shape, Dtype dtype) {
  if (!(gradient.shape() == shape) && BroadcastsTo(shape, gradient.shape())) gradient = SumTo(gradient, shape);
  return gradient.dtype() == dtype ? std::move(gradient) : AsType(gradient, dtype);
}

Array Own(Array gradient) { return gradient.is_exclusive() ? std::move(gradient) : Copy(gradient); }

Array Scale(const Array& gradient, double factor) { return gradient * factor; }

}  // namespace chainerx
