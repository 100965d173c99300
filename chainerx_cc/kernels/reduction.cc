#include "kernels/reduction.h"

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/copy.h"
#include "kernels/elementwise_loops.h"
#include "kernels/isa.h"
#include "kernels/reduction_loops.h"

namespace chainerx {
namespace {

constexpr int64_t kWidenedItems = 4096;

template <class T>
void ReduceAxis(Reduction op, const T* x, AroundAxis axis, T* out) {
  const auto [outer, n, inner] = axis;
  const ReductionLoops<T>& loops = Loops<ReductionLoops<T>>();
  const auto reduce = [&](const T* from, int64_t length, int64_t width, T* to) {
    const int i = static_cast<int>(op);
    axis.inner == 1 ? loops.rows[i](from, 1, length, to) : loops.columns[i](from, length, axis.inner, width, to);
  };

  // With few results, threads share the reduced axis instead. The parts do not depend on the number of threads.
  constexpr int64_t kParts = 8, kLine = 64;
  if (outer == 1 && n >= 16 * kParts && n * inner >= 4 * GrainFor(1)) {
    const Scratch<T> parts(kParts * inner);
    ParallelFor(kParts, 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = axis.n * i / kParts, last = axis.n * (i + 1) / kParts;
        reduce(x + first * axis.inner, last - first, axis.inner, parts.data() + i * axis.inner);
      }
    });
    reduce(parts.data(), kParts, inner, out);
  } else if (inner == 1) {
    ParallelFor(outer, GrainFor(n), [&](int64_t begin, int64_t end) {
      loops.rows[static_cast<int>(op)](x + begin * axis.n, end - begin, axis.n, out + begin);
    });
  } else if (outer == 1) {
    ParallelFor(CeilDiv(inner, kLine), GrainFor(n * kLine), [&](int64_t begin, int64_t end) {
      reduce(x + begin * kLine, axis.n, std::min(end * kLine, axis.inner) - begin * kLine, out + begin * kLine);
    });
  } else {
    ParallelFor(outer, GrainFor(n * inner), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        reduce(x + i * axis.n * axis.inner, axis.n, axis.inner, out + i * axis.inner);
    });
  }
}

// Reduces the contiguous rows of an array of a narrower dtype, widening only as many at a time as stay in the cache.
template <class T>
void ReduceNarrowRows(Reduction op, const Array& x, int64_t n, T* out) {
  const CastLoops& casts = Loops<CastLoops>();
  ParallelFor(x.size() / n, GrainFor(n), [&](int64_t begin, int64_t end) {
    alignas(64) T wide[kWidenedItems];
    for (int64_t count; begin < end; begin += count) {
      count = std::min(kWidenedItems / n, end - begin);
      casts.Cast(count * n, x.dtype(), x.data() + begin * n * x.item_size(), ComputeType(x.dtype()), wide);
      Loops<ReductionLoops<T>>().rows[static_cast<int>(op)](wide, count, n, out + begin);
    }
  });
}

template <Reduction kOp>
void RunReduction(const KernelCall& call) {
  if (call.in[0].size() == 0) return Fill(call.out[0], 0);
  const Dtype dtype = ComputeType(call.in[0].dtype());
  Array x = Dense(call.in[0]);

  // Join neighbouring axes of the same kind, then remove the reduced groups from the last to the first.
  Shape groups;
  Axes reduced;
  for (int axis = 0, next = 0, previous = -1; axis < x.ndim(); ++axis) {
    const bool is_reduced = next < call.attrs.size() && call.attrs[next].as_int() == axis;
    next += is_reduced;
    if (x.dim(axis) == 1) continue;
    if (std::exchange(previous, is_reduced) != is_reduced) {
      if (is_reduced) reduced.push_back(groups.size());
      groups.push_back(1);
    }
    groups.back() *= x.dim(axis);
  }
  if (reduced.empty()) return CopyInto(call.out[0], x.Reshaped(call.out[0].shape()));

  const DenseOutput out(call.out[0], dtype);
  for (int i = reduced.size() - 1; i >= 0; --i) {
    const AroundAxis axis(groups, reduced[i]);
    groups[reduced[i]] = 1;
    const Array y = i == 0 ? out.array() : Empty(groups, dtype, x.device());
    VisitCompute(dtype, [&]<class T>(T) {
      if (x.dtype() != dtype && axis.inner == 1 && axis.n <= kWidenedItems)
        return ReduceNarrowRows(kOp, x, axis.n, y.data<T>());
      ReduceAxis(kOp, Dense(x, dtype).data<T>(), axis, y.data<T>());
    });
    x = y;
  }
  out.Commit();
}

template <Reduction kOp>
void RunArgExtreme(const KernelCall& call) {
  if (call.out[0].size() == 0) return;
  const Array x = Dense(call.in[0], ComputeType(call.in[0].dtype()));
  const AroundAxis axis(x.shape(), call.attrs[0].as_int());
  int64_t* out = call.out[0].data<int64_t>();
  VisitCompute(x.dtype(), [&]<class T>(T) {
    // Finding the value first lets vectors do the comparing.
    const Scratch<T> extremes(axis.outer * axis.inner);
    ReduceAxis(kOp, x.data<T>(), axis, extremes.data());
    ParallelFor(axis.outer * axis.inner, GrainFor(4 * axis.n), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const T* item = x.data<T>() + i / axis.inner * axis.n * axis.inner + i % axis.inner;
        int64_t index = 0;
        for (; index + 1 < axis.n && *item != extremes[i] && *item == *item; ++index) item += axis.inner;
        out[i] = index;
      }
    });
  });
}

void RunCumsum(const KernelCall& call) {
  if (call.out[0].size() == 0) return;
  const Array x = Dense(call.in[0], ComputeType(call.in[0].dtype()));
  const DenseOutput out(call.out[0], x.dtype());
  const AroundAxis axis(x.shape(), call.attrs[0].as_int());
  VisitCompute(x.dtype(), [&]<class T>(T) {
    const int64_t strips = CeilDiv(axis.inner, kRunningColumns);
    ParallelFor(axis.outer * strips, GrainFor(4 * axis.n * axis.inner / strips), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t column = i % strips * kRunningColumns, first = i / strips * axis.n * axis.inner + column;
        Loops<ReductionLoops<T>>().cumsum(x.data<T>() + first, axis.n, axis.inner,
                                          std::min(kRunningColumns, axis.inner - column), out.data<T>() + first);
      }
    });
  });
  out.Commit();
}

}  // namespace

const Kernel kSum{"sum", RunReduction<Reduction::kSum>};
const Kernel kMax{"amax", RunReduction<Reduction::kMax>};
const Kernel kMin{"amin", RunReduction<Reduction::kMin>};
const Kernel kArgMax{"argmax", RunArgExtreme<Reduction::kMax>};
const Kernel kArgMin{"argmin", RunArgExtreme<Reduction::kMin>};
const Kernel kCumsum{"cumsum", RunCumsum};

}  // namespace chainerx
