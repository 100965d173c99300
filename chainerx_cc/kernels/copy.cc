#include "kernels/copy.h"

#include <bit>
#include <cstring>

#include "base/parallel.h"
#include "kernels/iterator.h"

namespace chainerx {
namespace {

void RunCopy(const KernelCall& call) {
  const Array &from = call.in[0], &to = call.out[0];
  // Every cast has a compute type on one side, so others take two steps.
  const bool one_step = from.dtype() == to.dtype() || ComputeType(to.dtype()) == to.dtype();
  const Dtype through = one_step ? to.dtype() : ComputeType(from.dtype());
  StridedIterator iterator(to, through, through);
  iterator.AddInput(from);
  iterator.Run(nullptr, 1);
}

void RunFill(const KernelCall& call) {
  const Array& to = call.out[0];
  // The C library clears whole cache lines without first reading them.
  if (to.is_contiguous() && to.size() > 0 && std::bit_cast<uint64_t>(call.attrs[0].as_double()) == 0) {
    return ParallelFor(to.nbytes(), 8 * GrainFor(1),
                       [&](int64_t i, int64_t end) { std::memset(to.data() + i, 0, end - i); });
  }
  StridedIterator iterator(to, to.dtype(), to.dtype());
  iterator.AddInput(call.attrs[0]);
  iterator.Run(nullptr, 1);
}

}  // namespace

const Kernel kCopy{"copy", RunCopy};
const Kernel kFill{"fill", RunFill};

Array Full(const Shape& shape, Scalar value, Dtype dtype, Device& device) {
  Array out = Empty(shape, dtype, device);
  Fill(out, value);
  return out;
}

Array DenseCopy(const Array& a, Dtype dtype) {
  Array out = Empty(a.shape(), dtype, a.device());
  CopyInto(out, a);
  return out;
}

Array Transfer(const Array& a, Device& device) {
  if (&a.device() == &device) return DenseCopy(a, a.dtype());
  if (!a.device().is_native() && !device.is_native()) return Transfer(Transfer(a, device.context().host()), device);
  NoteHostAccess(a);
  const Array dense = Dense(a);
  Array out = Empty(a.shape(), a.dtype(), device);
  if (out.size() == 0) return out;
  if (device.is_native()) {
    a.device().backend().CopyToHost(*dense.storage(), dense.offset(), out.data(), out.nbytes());
  } else {
    device.backend().CopyFromHost(dense.data(), *out.storage(), out.nbytes());
  }
  return out;
}

Scalar Item(const Array& a) {
  if (a.size() != 1) throw DimensionError("only an array of one item is a scalar, not one of shape ", a.shape());
  if (!a.device().is_native()) return Item(Transfer(a, a.device().context().host()));
  NoteHostAccess(a);
  const Array value = Dense(a, ComputeType(a.dtype()));
  if (a.dtype() == Dtype::kBool) return *value.data<int64_t>() != 0;
  return VisitCompute(a.dtype(), [&]<class T>(T) { return Scalar(*value.data<T>()); });
}

}  // namespace chainerx
