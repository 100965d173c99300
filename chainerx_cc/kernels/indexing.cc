#include "kernels/indexing.h"

#include <cstring>
#include <vector>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/copy.h"
#include "kernels/elementwise.h"
#include "kernels/isa.h"
#include "kernels/reduction.h"

namespace chainerx {
namespace {

// Rows at random places are fetched this many turns before their use.
constexpr int64_t kAhead = 16;

void FetchRow(const void* row, int64_t bytes) {
  for (int64_t i = 0; i < std::min<int64_t>(bytes, 512); i += 64) __builtin_prefetch(static_cast<const char*>(row) + i);
}

[[noreturn]] void RefuseIndex(int64_t index, int64_t length) {
  throw IndexError("index ", index, " is out of range for an axis of length ", length);
}

// Each index is read once, and checked as it is used, so another thread that changes it can do no harm.
inline int64_t Checked(int64_t index, int64_t length) {
  if (static_cast<uint64_t>(index) < static_cast<uint64_t>(length)) [[likely]]
    return index;
  if (index >= 0 || index < -length) RefuseIndex(index, length);
  return index + length;
}

// Calls f with a pointer to the indices. The two common dtypes are read where they lie.
template <class F>
void VisitIndices(const Array& indices, F f) {
  const Array dense = Dense(indices, indices.dtype() == Dtype::kInt32 ? Dtype::kInt32 : Dtype::kInt64);
  dense.dtype() == Dtype::kInt32 ? f(dense.data<const int32_t>()) : f(dense.data<const int64_t>());
}

void CheckAll(const Array& indices, int64_t length) {
  VisitIndices(indices, [&](const auto* index) {
    for (int64_t j = 0; j < indices.size(); ++j) Checked(index[j], length);
  });
}

// `from` has `length` rows of n items.
template <class T, class I>
void TakeRows(const T* from, int64_t length, int64_t n, const I* index, int64_t count, T* to) {
  if (n == 1) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < count; ++j) to[j] = from[Checked(index[j], length)];
    return;
  }
  for (int64_t j = 0; j < count; ++j) {
    if (j + kAhead < count) FetchRow(from + std::clamp<int64_t>(index[j + kAhead], 0, length) * n, n * sizeof(T));
    std::memcpy(to + j * n, from + Checked(index[j], length) * n, n * sizeof(T));
  }
}

// Adds row j of `from` to row index[j] of `to`, if that is in [begin, end). For n = 1, every row is.
template <class T, class I>
void AddRows(const T* from, int64_t n, const I* index, int64_t count, T* to, int64_t length, int64_t begin, int64_t end,
             Loop add) {
  const auto is_own = [&](int64_t row) {
    return static_cast<uint64_t>(row - begin) < static_cast<uint64_t>(end - begin);
  };
  if (n == 1) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < count; ++j) to[Checked(index[j], length)] += from[j];
    return;
  }
  // Listing a thread's own rows first needs no branch, which would be guessed wrongly half the time.
  constexpr int64_t kListed = 1024;
  int64_t sources[kListed], targets[kListed];
  for (int64_t j = 0; j < count;) {
    int64_t listed = 0;
    for (; j < count && listed < kListed; ++j) {
      sources[listed] = j, targets[listed] = Checked(index[j], length);
      listed += is_own(targets[listed]);
    }
    for (int64_t i = 0; i < listed; ++i) {
      if (i + kAhead < listed) {
        FetchRow(from + sources[i + kAhead] * n, n * sizeof(T));
        FetchRow(to + targets[i + kAhead] * n, n * sizeof(T));
      }
      const void* operands[] = {to + targets[i] * n, from + sources[i] * n};
      add(n, to + targets[i] * n, operands);
    }
  }
}

void RunTake(const KernelCall& call) {
  const Array &out = call.out[0], a = Dense(call.in[0]);
  const AroundAxis axis(a.shape(), call.attrs[0].as_int());
  if (out.size() == 0 || axis.n == 0) return CheckAll(call.in[1], axis.n);
  const int64_t count = call.in[1].size(), inner = axis.inner;
  VisitIndices(call.in[1], [&](const auto* index) {
    VisitBits(a.dtype(), [&]<class T>(T) {
      ParallelFor(axis.outer * count, GrainFor(inner + 4), [&](int64_t begin, int64_t end) {
        const T* from = a.data<T>() + begin / count * axis.n * inner;
        for (int64_t first = begin % count; begin < end; first = 0, from += axis.n * inner) {
          const int64_t length = std::min(count - first, end - begin);
          TakeRows(from, axis.n, inner, index + first, length, out.data<T>() + begin * inner);
          begin += length;
        }
      });
    });
  });
}

// Adds rows of n floats to a few rows of a dense, narrow table. Only those are widened, and each is rounded once.
void AddToNarrowRows(const Array& table, int64_t n, const Array& indices, const float* addends) {
  std::vector<std::pair<int64_t, int64_t>> terms(indices.size());  // A row of the table, and one of the addends.
  VisitIndices(indices, [&](const auto* index) {
    for (int64_t j = 0; j < indices.size(); ++j) terms[j] = {Checked(index[j], table.size() / n), j};
  });
  std::ranges::sort(terms);
  ParallelFor(indices.size(), GrainFor(3 * n), [&](int64_t begin, int64_t end) {
    const Scratch<float> sum(n);
    for (int64_t first = begin; first < end; ++first) {
      const int64_t row = terms[first].first;
      if (first > 0 && terms[first - 1].first == row) continue;
      uint16_t* items = table.data<uint16_t>() + row * n;
      Loops<CastLoops>().Cast(n, table.dtype(), items, Dtype::kFloat32, sum.data());
      for (int64_t i = first; i < indices.size() && terms[i].first == row; ++i) {
        const void* operands[] = {sum.data(), addends + terms[i].second * n};
        LoopOf(Elementwise::kAdd, Dtype::kFloat32)(n, sum.data(), operands);
      }
      Loops<CastLoops>().Cast(n, Dtype::kFloat32, sum.data(), table.dtype(), items);
    }
  });
}

void RunAddAt(const KernelCall& call) {
  const Array& out = call.out[0];
  const AroundAxis axis(out.shape(), call.attrs[0].as_int());
  if (call.in[2].size() == 0 || axis.n == 0) return CheckAll(call.in[1], axis.n);
  const Dtype dtype = ComputeType(out.dtype());
  const Array addends = Dense(call.in[2], dtype);
  const int64_t count = call.in[1].size(), inner = axis.inner;
  if (IsFloat(dtype) && out.dtype() != dtype && out.is_dense() && axis.outer == 1 && inner >= 16 && count < axis.n) {
    return AddToNarrowRows(out, inner, call.in[1], addends.data<float>());
  }
  const Array total = Dense(out, dtype);
  const Loop add = LoopOf(Elementwise::kAdd, dtype);
  // Each thread owns a range of the output's rows, so that repeats add up in a fixed order. It reads all the indices,
  // which pays only if the rows are wide.
  const int64_t rows = axis.outer * axis.n, unit = inner < 16 ? axis.n : 1, work = axis.outer * count * (inner + 4);
  VisitIndices(call.in[1], [&](const auto* index) {
    VisitCompute(dtype, [&]<class T>(T) {
      ParallelFor(rows / unit, CeilDiv(rows / unit, CeilDiv(work, GrainFor(1))), [&](int64_t begin, int64_t end) {
        begin *= unit, end *= unit;
        for (int64_t i = begin / axis.n; i * axis.n < end; ++i) {
          AddRows(addends.data<T>() + i * count * inner, inner, index, count, total.data<T>() + i * axis.n * inner,
                  axis.n, begin - i * axis.n, end - i * axis.n, add);
        }
      });
    });
  });
  if (total.body() != out.body()) CopyInto(out, total);
}

// Calls visit(i, place) for each index, with its place in a flattened array whose axis has this length.
template <class Visit>
void ForEachPlace(const Array& indices, int64_t along, int64_t length, Visit visit) {
  if (indices.size() == 0) return;
  const AroundAxis axis(indices.shape(), along);
  const int64_t inner = axis.inner, line = axis.n * inner;
  VisitIndices(indices, [&](const auto* index) {
    ParallelFor(indices.size(), GrainFor(2), [&](int64_t at, int64_t end) {
      // Copies, which the stores cannot change.
      const auto run = [=](int64_t at, int64_t stop, int64_t first, int64_t step) {
#pragma GCC unroll 4
        for (; at < stop; ++at, first += step) visit(at, first + Checked(index[at], length) * (step == 0 ? 1 : inner));
      };
      for (int64_t stop; at < end; at = stop) {
        const int64_t i = at / line, column = at % inner;
        stop = std::min(end, inner == 1 ? (i + 1) * line : at - column + inner);
        inner == 1 ? run(at, stop, i * length, 0) : run(at, stop, i * length * inner + column, 1);
      }
    });
  });
}

void RunFlatIndices(const KernelCall& call) {
  ForEachPlace(call.in[0], call.attrs[0].as_int(), call.attrs[1].as_int(),
               [to = call.out[0].data<int64_t>()](int64_t i, int64_t place) { to[i] = place; });
}

void RunTakeAlongAxis(const KernelCall& call) {
  const Array a = Dense(call.in[0]);
  const int axis = call.attrs[0].as_int();
  VisitBits(a.dtype(), [&]<class T>(T) {
    ForEachPlace(call.in[1], axis, a.dim(axis),
                 [from = a.data<T>(), to = call.out[0].data<T>()](int64_t i, int64_t place) { to[i] = from[place]; });
  });
}

}  // namespace

const Kernel kTake{"take", RunTake};
const Kernel kAddAt{"add_at", RunAddAt};
const Kernel kTakeAlongAxis{"take_along_axis", RunTakeAlongAxis, Kernel::Always};
const Kernel kFlatIndices{"flat_indices", RunFlatIndices, Kernel::Always};

}  // namespace chainerx
