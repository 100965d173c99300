#include "kernels/layer_norm.h"

#include <algorithm>

#include "base/parallel.h"
#include "kernels/copy.h"
#include "kernels/isa.h"
#include "kernels/layer_norm_loops.h"

namespace chainerx {
namespace {

template <class T>
NormalizedRows<T> RowsOf(const Array& x, const Array& gamma, const Array& statistics, List<Scalar> attrs) {
  const int64_t groups = attrs[0].as_int();
  return {groups,      gamma.size() / groups, attrs[1].as_int(),   attrs[2].as_bool(),
          x.data<T>(), gamma.data<T>(),       statistics.data<T>()};
}

void RunLayerNorm(const KernelCall& call) {
  const Array x = Dense(call.in[0]), gamma = Dense(call.in[1]), beta = call.in[2] ? Dense(call.in[2]) : Array();
  const Array &y = call.out[0], &statistics = call.out[1];
  const int64_t count = statistics.dim(0);
  VisitFloat(x.dtype(), [&]<class T>(T) {
    ParallelFor(count, GrainFor(3 * x.size() / count), [&](int64_t begin, int64_t end) {
      Loops<LayerNormLoops<T>>().forward(RowsOf<T>(x, gamma, statistics, call.attrs), begin, end,
                                         beta ? beta.data<T>() : nullptr, call.attrs[3].as_double(), y.data<T>());
    });
  });
}

void RunLayerNormGrad(const KernelCall& call) {
  const Array x = Dense(call.in[0]), gamma = Dense(call.in[1]), statistics = Dense(call.in[2]), gy = Dense(call.in[3]);
  const Array &gx = call.out[0], &partial = call.out[1];
  const int64_t count = statistics.dim(0), parts = partial.dim(0), channels = gamma.size();
  VisitFloat(x.dtype(), [&]<class T>(T) {
    ParallelFor(parts, GrainFor(4 * x.size() / parts), [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        T* sums = partial.data<T>() + 2 * part * channels;
        std::fill_n(sums, 2 * channels, T{0});
        Loops<LayerNormLoops<T>>().backward(RowsOf<T>(x, gamma, statistics, call.attrs), count * part / parts,
                                            count * (part + 1) / parts, gy.data<T>(), gx.data<T>(), sums,
                                            sums + channels);
      }
    });
  });
}

}  // namespace

const Kernel kLayerNorm{"layer_norm", RunLayerNorm, [](const KernelCall& call) { return call.in[0].size() > 0; }};
const Kernel kLayerNormGrad{"layer_norm_grad", RunLayerNormGrad, Kernel::Always};

}  // namespace chainerx
