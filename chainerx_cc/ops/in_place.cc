#include "ops/in_place.h"

#include "kernels/copy.h"
#include "kernels/elementwise.h"
#include "ops/elementwise.h"
#include "ops/op.h"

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

void UpdateByName(const Array& a, const Operand& b, const std::string& name) {
  const auto row = std::ranges::find(kElementwiseRows, name, &ElementwiseInfo::name);
  if (row == std::end(kElementwiseRows) || row->arity() != 2) throw ValueError("no binary operation is named ", name);
  ApplyInPlace(static_cast<Elementwise>(row - kElementwiseRows), a, b);
}

const OpDef kAssignOp = Describe<Assign>("assign", "dst src", OpDef::kWrites);
const OpDef kUpdateOp = Describe<UpdateByName>("update", "dst src by", OpDef::kWrites);

}  // namespace

void Assign(const Array& to, const Operand& from) {
  OpScope op(kAssignOp, to, from);
  CheckWrite(to, from);
  from.array ? CopyInto(to, Apart(from, to).array) : Fill(to, from.scalar);
  op.Done();
}

void ApplyInPlace(Elementwise op, const Array& a, const Operand& b) {
  OpScope scope(kUpdateOp, a, b, InfoOf(op).name);
  const Dtype dtype = OperandType(op, {a, b});
  if ((IsFloat(dtype) && !IsFloat(a.dtype())) || (a.dtype() == Dtype::kBool && dtype != Dtype::kBool)) {
    throw DtypeError(KernelOf(op).name, " gives ", dtype, ", which cannot be stored in place in ", a.dtype());
  }
  CheckWrite(a, b);
  MapInto(a, op, dtype, {MayOverlapItself(a) ? DenseCopy(a, a.dtype()) : a, Apart(b, a)});
  scope.Done();
}

}  // namespace chainerx
