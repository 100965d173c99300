#include "ops/in_place.h"

#include "kernels/copy.h"
#include "ops/elementwise_rules.h"

namespace chainerx {
namespace {

void CheckWrite(const Array& to, const Operand& from) {
  if (to.body()->vertex || WouldRecord({from.array})) {
    throw ChainerxError("an in-place operation cannot involve an array that is in a graph: use as_grad_stopped()");
  }
  if (!to.storage()->writable) throw ValueError("the array is read-only");
  if (from.array && !BroadcastsTo(from.array.shape(), to.shape())) {
    throw DimensionError("shape ", from.array.shape(), " does not broadcast to the target's shape ", to.shape());
  }
}

// True also for some interleaved layouts that do not overlap.
bool MayOverlapItself(const Array& a) {
  if (a.is_contiguous()) return false;
  Axes axes = Range(a.ndim());
  std::ranges::sort(axes, {}, [&](int64_t axis) { return std::abs(a.strides()[axis]); });
  int64_t extent = a.item_size();
  for (int64_t axis : axes) {
    const int64_t step = std::abs(a.strides()[axis]);
    if (a.dim(axis) > 1 && step < extent) return true;
    extent += step * (a.dim(axis) - 1);
  }
  return false;
}

Operand Apart(const Operand& x, const Array& from) {
  return x.array && MayOverlap(x.array, from) ? DenseCopy(x.array, x.array.dtype()) : x;
}

}  // namespace

void Assign(const Array& to, const Operand& from) {
  CheckWrite(to, from);
  from.array ? CopyInto(to, Apart(from, to).array) : Fill(to, from.scalar);
}

void ApplyInPlace(Elementwise op, const Array& a, const Operand& b) {
  const Dtype dtype = BinaryType(op, a, b);
  if ((IsFloat(dtype) && !IsFloat(a.dtype())) || (a.dtype() == Dtype::kBool && dtype != Dtype::kBool)) {
    throw DtypeError(KernelOf(op).name, " gives ", dtype, ", which cannot be stored in place in ", a.dtype());
  }
  CheckWrite(a, b);
  MapInto(a, op, dtype, {MayOverlapItself(a) ? DenseCopy(a, a.dtype()) : a, Apart(b, a)});
}

}  // namespace chainerx
