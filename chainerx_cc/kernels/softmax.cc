#include "kernels/softmax.h"

#include <numeric>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/copy.h"
#include "kernels/elementwise_loops.h"
#include "kernels/isa.h"
#include "kernels/softmax_loops.h"

namespace chainerx {
namespace {

void ForRows(int64_t rows, int64_t n, FunctionRef<void(int64_t, int64_t)> body) {
  ParallelFor(rows, GrainFor(4 * n + 64), body);
}

// Widens a few rows at a time, which stay in the cache.
void SoftmaxOfHalves(const Array& x, const DenseOutput& y, bool log) {
  const int64_t n = x.dim(-1);
  const CastLoops& casts = Loops<CastLoops>();
  ForRows(x.size() / n, n, [&](int64_t begin, int64_t end) {
    const int64_t step = std::min(CeilDiv(2048, n), end - begin);
    const Scratch<float> wide(step * n), result(step * n);
    for (int64_t row = begin; row < end; row += step) {
      const int64_t rows = std::min(step, end - row);
      casts.Cast(rows * n, x.dtype(), x.data<uint16_t>() + row * n, Dtype::kFloat32, wide.data());
      Loops<SoftmaxLoops<float>>().softmax(rows, n, wide.data(), result.data(), log);
      casts.Cast(rows * n, Dtype::kFloat32, result.data(), x.dtype(), y.data<uint16_t>() + row * n);
    }
  });
  y.Commit();
}

void RunSoftmax(const KernelCall& call) {
  if (call.out[0].size() == 0) return;
  if (call.in[0].item_size() == 2) {
    return SoftmaxOfHalves(Dense(call.in[0]), DenseOutput(call.out[0], call.in[0].dtype()), call.attrs[0].as_bool());
  }
  const Array x = Dense(call.in[0], ComputeType(call.in[0].dtype()));
  const DenseOutput y(call.out[0], x.dtype());
  const int64_t n = x.dim(-1);
  VisitFloat(x.dtype(), [&]<class T>(T) {
    ForRows(x.size() / n, n, [&](int64_t begin, int64_t end) {
      Loops<SoftmaxLoops<T>>().softmax(end - begin, n, x.data<T>() + begin * n, y.data<T>() + begin * n,
                                       call.attrs[0].as_bool());
    });
  });
  y.Commit();
}

void RunSoftmaxGrad(const KernelCall& call) {
  if (call.out[0].size() == 0) return;
  const Array y = Dense(call.in[0], ComputeType(call.in[0].dtype())), gy = Dense(call.in[1], y.dtype());
  const DenseOutput gx(call.out[0], y.dtype());
  const int64_t n = y.dim(-1);
  VisitFloat(y.dtype(), [&]<class T>(T) {
    ForRows(y.size() / n, n, [&](int64_t begin, int64_t end) {
      const int64_t at = begin * n;
      Loops<SoftmaxLoops<T>>().gradient(end - begin, n, y.data<T>() + at, gy.data<T>() + at, gx.data<T>() + at,
                                        call.attrs[0].as_bool());
    });
  });
  gx.Commit();
}

template <class T>
void CrossEntropy(const KernelCall& call, const Array& x) {
  const int64_t rows = x.dim(0), n = x.dim(1);
  const Array labels = DenseCopy(call.in[1], Dtype::kInt64);
  int64_t counted = 0;
  for (int64_t& label : std::span(labels.data<int64_t>(), rows)) {
    if (!call.attrs.empty() && label == call.attrs[0].as_int()) {
      label = -1;
    } else if (++counted; label < 0 || label >= n) {
      throw ValueError("softmax_cross_entropy: label ", label, " is neither one of the ", n,
                       " classes nor the ignored label");
    }
  }

  const bool mean = call.out[0].ndim() == 0;
  const double scale = mean ? 1.0 / std::max<int64_t>(counted, 1) : 1;
  const Array losses = Empty({rows}, x.dtype(), x.device());
  T* slope = call.out[1] ? call.out[1].data<T>() : nullptr;
  ForRows(rows, n, [&](int64_t begin, int64_t end) {
    Loops<SoftmaxLoops<T>>().cross_entropy(end - begin, n, x.data<T>() + begin * n, labels.data<int64_t>() + begin,
                                           losses.data<T>() + begin, slope != nullptr ? slope + begin * n : nullptr,
                                           scale);
  });
  if (!mean) return CopyInto(call.out[0], losses);
  Fill(call.out[0], std::accumulate(losses.data<T>(), losses.data<T>() + rows, 0.0) * scale);
}

void RunCrossEntropy(const KernelCall& call) {
  const Array x = Dense(call.in[0], ComputeType(call.in[0].dtype()));
  VisitFloat(x.dtype(), [&]<class T>(T) { CrossEntropy<T>(call, x); });
}

}  // namespace

const Kernel kSoftmax{"softmax", RunSoftmax, Kernel::Always};
const Kernel kSoftmaxGrad{"softmax_grad", RunSoftmaxGrad, Kernel::Always};
const Kernel kCrossEntropy{"cross_entropy", RunCrossEntropy};

}  // namespace chainerx
