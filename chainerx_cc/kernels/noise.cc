#include "kernels/noise.h"

#include "base/parallel.h"
#include "kernels/copy.h"
#include "kernels/isa.h"
#include "kernels/noise_loops.h"

namespace chainerx {
namespace {

void RunNoise(const KernelCall& call) {
  const Dtype dtype = call.out[0].dtype();
  const DenseOutput out(call.out[0], ComputeType(dtype));
  const uint64_t key = Item(call.in[0]).as_int();
  const int bits = InfoOf(dtype).digits;
  VisitFloat(dtype, [&]<class T>(T) {
    const NoiseLoops<T>& loops = Loops<NoiseLoops<T>>();
    ParallelFor(out.array().size(), GrainFor(2), [&](int64_t begin, int64_t end) {
      if (call.attrs.empty()) return loops.uniform(key, begin, end, bits, out.data<T>() + begin);
      loops.dropout(key, begin, end, call.attrs[0].as_double(), out.data<T>() + begin);
    });
  });
  out.Commit();
}

}  // namespace

const Kernel kRandomUniform{"random_uniform", RunNoise};
const Kernel kDropoutMask{"dropout_mask", RunNoise};

}  // namespace chainerx
