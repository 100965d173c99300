#include "kernels/reduction.h"

#include <algorithm>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/copy.h"
#include "kernels/elementwise_loops.h"
#include "kernels/isa.h"
#include "kernels/reduction_loops.h"

namespace chainerx {
namespace {

// A narrower dtype is widened a block at a time: a copy of all of it could take eight times its memory.
constexpr int64_t kWidenedItems = 4096, kWidenedColumns = 256;

// Rows of a dense array, `stride` items apart.
struct Block {
  int64_t first, rows, stride, width;

  Block Rows(int64_t begin, int64_t end) const { return {first + begin * stride, end - begin, stride, width}; }
};

template <class T>
void Widen(const Array& x, const Block& block, T* wide) {
  const bool whole = block.width == block.stride;
  for (int64_t i = 0; i < (whole ? 1 : block.rows); ++i) {
    Loops<CastLoops>().Cast(whole ? block.rows * block.width : block.width, x.dtype(),
                            x.data() + (block.first + i * block.stride) * x.item_size(), ComputeType(x.dtype()),
                            wide + i * block.width);
  }
}

template <class T>
void ReduceColumns(Reduction op, const T* x, const Block& block, T* out) {
  const ReductionLoops<T>& loops = Loops<ReductionLoops<T>>();
  if (block.stride == 1) return loops.rows[static_cast<int>(op)](x + block.first, 1, block.rows, out);
  loops.columns[static_cast<int>(op)](x + block.first, block.rows, block.stride, block.width, out);
}

// At most kWidenedColumns columns. Halving keeps a sum's error small.
template <class T>
void ReduceNarrowColumns(Reduction op, const Array& x, const Block& block, T* wide, T* out) {
  const int64_t width = block.width;
  if (block.rows * width <= kWidenedItems) {
    Widen(x, block, wide);
    return ReduceColumns(op, wide, {0, block.rows, width, width}, out);
  }
  T halves[2 * kWidenedColumns];
  ReduceNarrowColumns(op, x, block.Rows(0, block.rows / 2), wide, halves);
  ReduceNarrowColumns(op, x, block.Rows(block.rows / 2, block.rows), wide, halves + width);
  ReduceColumns(op, halves, {0, 2, width, width}, out);
}

template <class T>
void ReduceBlock(Reduction op, const Array& x, const Block& block, T* out) {
  if (x.dtype() == ComputeType(x.dtype())) return ReduceColumns(op, x.data<T>(), block, out);
  alignas(64) T wide[kWidenedItems];
  for (int64_t j = 0; j < block.width; j += kWidenedColumns) {
    const Block strip{block.first + j, block.rows, block.stride, std::min(kWidenedColumns, block.width - j)};
    ReduceNarrowColumns(op, x, strip, wide, out + j);
  }
}

// Each of the contiguous rows from `begin` to `end`, of n items, gives one result.
template <class T>
void ReduceRows(Reduction op, const Array& x, int64_t begin, int64_t end, int64_t n, T* out) {
  const auto rows = Loops<ReductionLoops<T>>().rows[static_cast<int>(op)];
  if (x.dtype() == ComputeType(x.dtype())) return rows(x.data<T>() + begin * n, end - begin, n, out + begin);
  if (n > kWidenedItems) {
    for (int64_t i = begin; i < end; ++i) ReduceBlock(op, x, {i * n, n, 1, 1}, out + i);
    return;
  }
  alignas(64) T wide[kWidenedItems];
  for (int64_t count; begin < end; begin += count) {
    count = std::min(kWidenedItems / n, end - begin);
    Widen(x, {begin * n, count, n, n}, wide);
    rows(wide, count, n, out + begin);
  }
}

template <class T>
void ReduceAxis(Reduction op, const Array& x, AroundAxis axis, T* out) {
  const auto [outer, n, inner] = axis;
  const auto reduce = [&](int64_t first, int64_t length, int64_t width, T* to) {
    ReduceBlock(op, x, {first, length, axis.inner, width}, to);
  };

  // With few results, threads share the reduced axis instead. The parts do not depend on the number of threads.
  constexpr int64_t kParts = 8, kLine = 64;
  if (outer == 1 && n >= 16 * kParts && n * inner >= 4 * GrainFor(1)) {
    const Scratch<T> parts(kParts * inner);
    ParallelFor(kParts, 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = axis.n * i / kParts, last = axis.n * (i + 1) / kParts;
        reduce(first * axis.inner, last - first, axis.inner, parts.data() + i * axis.inner);
      }
    });
    ReduceColumns(op, parts.data(), {0, kParts, inner, inner}, out);
  } else if (inner == 1) {
    ParallelFor(outer, GrainFor(n), [&](int64_t begin, int64_t end) { ReduceRows(op, x, begin, end, axis.n, out); });
  } else if (outer == 1) {
    ParallelFor(CeilDiv(inner, kLine), GrainFor(n * kLine), [&](int64_t begin, int64_t end) {
      reduce(begin * kLine, axis.n, std::min(end * kLine, axis.inner) - begin * kLine, out + begin * kLine);
    });
  } else {
    ParallelFor(outer, GrainFor(n * inner), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) reduce(i * axis.n * axis.inner, axis.n, axis.inner, out + i * axis.inner);
    });
  }
}

// An array's axes, with neighbours of the same kind joined and those of length one left out.
struct Groups {
  Groups(const Array& x, List<Scalar> axes) {
    for (int axis = 0, next = 0, previous = -1; axis < x.ndim(); ++axis) {
      const bool is_reduced = next < axes.size() && axes[next].as_int() == axis;
      next += is_reduced;
      if (x.dim(axis) == 1) continue;
      if (std::exchange(previous, is_reduced) != is_reduced) {
        if (is_reduced) reduced.push_back(lengths.size());
        lengths.push_back(1);
      }
      lengths.back() *= x.dim(axis);
    }
  }

  Shape lengths;
  Axes reduced;
};

template <Reduction kOp>
void RunReduction(const KernelCall& call) {
  if (call.in[0].size() == 0) return Fill(call.out[0], 0);
  const Dtype dtype = ComputeType(call.in[0].dtype());
  Array x = Dense(call.in[0]);

  // The reduced groups are removed from the last to the first.
  auto [groups, reduced] = Groups(x, call.attrs);
  if (reduced.empty()) return CopyInto(call.out[0], x.Reshaped(call.out[0].shape()));

  const DenseOutput out(call.out[0], dtype);
  for (int i = reduced.size() - 1; i >= 0; --i) {
    const AroundAxis axis(groups, reduced[i]);
    groups[reduced[i]] = 1;
    const Array y = i == 0 ? out.array() : Empty(groups, dtype, x.device());
    VisitCompute(dtype, [&]<class T>(T) { ReduceAxis(kOp, x, axis, y.data<T>()); });
    x = y;
  }
  out.Commit();
}

// Besides one group of axes in the middle, the first may be reduced if the last is, as in the statistics of images.
bool AcceptsVar(const KernelCall& call) {
  const Groups groups(call.in[0], call.attrs);
  return call.in[0].size() > 0 &&
         (groups.reduced.size() == 1 || (groups.reduced.size() == 2 && groups.lengths.size() == 3));
}

// The deviations from a rough mean add up to its rounding error, which corrects both it and their squares.
template <class T>
void Variance(const KernelCall& call) {
  const Array x = Dense(call.in[0]);
  const Groups groups(x, call.attrs);
  const bool twice = groups.reduced.size() == 2;
  const AroundAxis axis(Part(groups.lengths, twice, groups.lengths.size()), groups.reduced.back() - twice);
  const int64_t results = axis.outer * axis.inner, count = x.size() / results, repeats = count / axis.n;
  T *variances = call.out[0].data<T>(), *means = call.out[1].data<T>();
  Launch(kSum, {x}, {call.out[1]}, call.attrs);
  for (int64_t i = 0; i < results; ++i) means[i] /= count;

  // As in ReduceAxis, the parts do not depend on the number of threads.
  const int64_t parts = axis.outer == 1 && axis.n >= 128 ? 8 : 1;
  const Scratch<double> sums(2 * parts * results);
  ParallelFor(parts * axis.outer, GrainFor(2 * x.size() / (parts * axis.outer)), [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t i = task / parts, first = axis.n * (task % parts) / parts,
                    last = axis.n * (task % parts + 1) / parts;
      double *own = &sums[2 * task * axis.inner], *squares = own + axis.inner;
      std::fill_n(own, 2 * axis.inner, 0);
      for (int64_t repeat = 0; repeat < repeats; ++repeat) {
        Loops<ReductionLoops<T>>().deviations(x.data<T>() + ((repeat * axis.outer + i) * axis.n + first) * axis.inner,
                                              last - first, axis.inner, axis.inner, means + i * axis.inner, own,
                                              squares);
      }
    }
  });
  const double share = 1.0 / count;
  for (int64_t i = 0; i < axis.outer; ++i, variances += axis.inner, means += axis.inner) {
    for (int64_t j = 0; j < axis.inner; ++j) {
      double error = 0, square = 0;
      for (int64_t task = i * parts; task < (i + 1) * parts; ++task) {
        error += sums[2 * task * axis.inner + j], square += sums[(2 * task + 1) * axis.inner + j];
      }
      error *= share;
      variances[j] = std::max(square * share - error * error, 0.0);
      means[j] += error;
    }
  }
}

void RunVar(const KernelCall& call) {
  VisitFloat(call.in[0].dtype(), [&]<class T>(T) { Variance<T>(call); });
}

// The index of the first of n items that is the extreme, or else n. If any item is NaN, so is the extreme.
template <class T>
int64_t FindExtreme(const T* item, int64_t n, int64_t stride, T extreme) {
  if (stride == 1 && extreme == extreme) return std::find(item, item + n, extreme) - item;
  int64_t index = 0;
  for (; index < n && *item != extreme && *item == *item; ++index) item += stride;
  return index;
}

// The same for each of at most kWidenedColumns columns of a narrower dtype.
template <class T>
void FindNarrowExtremes(const Array& x, const Block& block, const T* extremes, int64_t* out) {
  alignas(64) T wide[kWidenedItems];
  std::fill_n(out, block.width, 0);
  for (int64_t begin = 0, rows; begin < block.rows; begin += rows) {
    rows = std::min(kWidenedItems / block.width, block.rows - begin);
    Widen(x, block.Rows(begin, begin + rows), wide);
    for (int64_t j = 0; j < block.width; ++j) {
      if (out[j] == begin) out[j] += FindExtreme(wide + j, rows, block.width, extremes[j]);
    }
  }
  for (int64_t j = 0; j < block.width; ++j) out[j] = std::min(out[j], block.rows - 1);
}

template <Reduction kOp>
void RunArgExtreme(const KernelCall& call) {
  if (call.out[0].size() == 0) return;
  const Array x = Dense(call.in[0]);
  const Dtype dtype = ComputeType(x.dtype());
  const AroundAxis axis(x.shape(), call.attrs[0].as_int());
  int64_t* out = call.out[0].data<int64_t>();
  VisitCompute(dtype, [&]<class T>(T) {
    // Finding the value first lets vectors do the comparing.
    const Scratch<T> extremes(axis.outer * axis.inner);
    ReduceAxis(kOp, x, axis, extremes.data());
    ParallelFor(axis.outer * axis.inner, GrainFor(4 * axis.n), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin, width = 1; i < end; i += width) {
        const int64_t column = i % axis.inner, first = (i - column) * axis.n + column;
        if (x.dtype() == dtype) {
          out[i] = FindExtreme(x.data<T>() + first, axis.n - 1, axis.inner, extremes[i]);
        } else {
          width = std::min({kWidenedColumns, axis.inner - column, end - i});
          FindNarrowExtremes(x, {first, axis.n, axis.inner, width}, &extremes[i], out + i);
        }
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
const Kernel kVar{"var", RunVar, AcceptsVar};
const Kernel kArgMax{"argmax", RunArgExtreme<Reduction::kMax>};
const Kernel kArgMin{"argmin", RunArgExtreme<Reduction::kMin>};
const Kernel kCumsum{"cumsum", RunCumsum};

}  // namespace chainerx
