#include "kernels/noise.h"

#include "base/parallel.h"
#include "kernels/copy.h"
#include "kernels/isa.h"
#include "kernels/noise_loops.h"

namespace chainerx {
namespace {

// in: the key. out: contiguous floats. attrs: for dropout, the ratio.
void RunNoise(const KernelCall& call) {
  const Dtype dtype = call.out[0].dtype();
  const DenseOutput out(call.out[0], ComputeType(dtype));
  const uint64_t key = Item(call.in[0]).as_int();
  const int bits = dtype == Dtype::kFloat16 ? 11 : dtype == Dtype::kFloat32 ? 24 : 53;
  VisitFloat(dtype, [&]<class T>(T) {
    const NoiseLoops<T>& loops = Loops<NoiseLoops<T>>();
    ParallelFor(out.array().size(), GrainFor(2), [&](int64_t begin, int64_t end) {
      if (call.attrs.empty()) return loops.uniform(key, begin, end, bits, out.data<T>());
      loops.dropout(key, begin, end, call.attrs[0].as_double(), out.data<T>());
    });
  });
  out.Commit();
}

const Kernel kRandomUniform{"random_uniform", RunNoise};
const Kernel kDropoutMask{"dropout_mask", RunNoise};

Array Draw(const Kernel& kernel, const Array& key, const Shape& shape, Dtype dtype, List<Scalar> attrs) {
  if (key.size() != 1) throw DimensionError(kernel.name, ": the key must be one number, but has shape ", key.shape());
  if (key.dtype() != Dtype::kInt64) throw DtypeError(kernel.name, ": the key must be int64, not ", key.dtype());
  if (!IsFloat(dtype)) throw DtypeError(kernel.name, ": the result must be of a float dtype, not ", dtype);
  Array out = Empty(shape, dtype, key.device());
  Launch(kernel, {key}, {out}, attrs);
  return out;
}

}  // namespace

Array RandomUniform(const Array& key, const Shape& shape, Dtype dtype) {
  return Draw(kRandomUniform, key, shape, dtype, {});
}

Array DropoutMask(const Array& key, const Shape& shape, Dtype dtype, double ratio) {
  if (!(ratio >= 0 && ratio < 1)) throw ValueError("the dropout ratio must be in [0, 1), not ", ratio);
  return Draw(kDropoutMask, key, shape, dtype, {ratio});
}

}  // namespace chainerx
