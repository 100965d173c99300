#include "kernels/indexing.h"

#include <cstring>

#include "base/parallel.h"
#include "kernels/copy.h"
#include "kernels/elementwise.h"
#include "kernels/reduction.h"

namespace chainerx {
namespace {

// A private copy, so that no other thread can change an index after it has been checked.
Array CheckedIndices(const Array& indices, int64_t length) {
  Array checked = DenseCopy(indices, Dtype::kInt64);
  for (int64_t& index : std::span(checked.data<int64_t>(), checked.size())) {
    if (index < -length || index >= length)
      throw IndexError("index ", index, " is out of range for an axis of length ", length);
    if (index < 0) index += length;
  }
  return checked;
}

template <class T>
void TakeRows(const T* from, const int64_t* index, int64_t count, int64_t n, T* to) {
  if (n == 1) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < count; ++j) to[j] = from[index[j]];
  } else {
    for (int64_t j = 0; j < count; ++j) std::memcpy(to + j * n, from + index[j] * n, n * sizeof(T));
  }
}

// Adds row j of `from` to row index[j] of `to`, if that is in [begin, end).
template <class T>
void AddRows(const T* from, const int64_t* index, int64_t count, int64_t n, T* to, int64_t begin, int64_t end,
             Loop add) {
  if (n == 1) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < count; ++j) {
      if (static_cast<uint64_t>(index[j] - begin) < static_cast<uint64_t>(end - begin)) to[index[j]] += from[j];
    }
    return;
  }
  for (int64_t j = 0; j < count; ++j) {
    if (index[j] < begin || index[j] >= end) continue;
    const void* operands[] = {to + index[j] * n, from + j * n};
    add(n, to + index[j] * n, operands);
  }
}

void RunTake(const KernelCall& call) {
  const Array &out = call.out[0], a = Dense(call.in[0]);
  const AroundAxis axis(a.shape(), call.attrs[0].as_int());
  const Array indices = CheckedIndices(call.in[1], axis.n);
  if (out.size() == 0) return;
  const int64_t count = indices.size(), inner = axis.inner, *index = indices.data<int64_t>();
  VisitBits(a.dtype(), [&]<class T>(T) {
    ParallelFor(axis.outer * count, GrainFor(inner + 4), [&](int64_t begin, int64_t end) {
      const T* from = a.data<T>() + begin / count * axis.n * inner;
      T* to = out.data<T>() + begin * inner;
      for (int64_t first = begin % count; begin < end; first = 0, from += axis.n * inner) {
        const int64_t length = std::min(count - first, end - begin);
        TakeRows(from, index + first, length, inner, to);
        to += length * inner;
        begin += length;
      }
    });
  });
}

void RunAddAt(const KernelCall& call) {
  const Array& out = call.out[0];
  const AroundAxis axis(out.shape(), call.attrs[0].as_int());
  const Array indices = CheckedIndices(call.in[1], axis.n);
  if (call.in[2].size() == 0) return;
  const Dtype dtype = ComputeType(out.dtype());
  const Array total = Dense(out, dtype), addends = Dense(call.in[2], dtype);
  const int64_t count = indices.size(), inner = axis.inner, *index = indices.data<int64_t>();
  const Loop add = LoopOf(Elementwise::kAdd, dtype);
  VisitCompute(dtype, [&]<class T>(T) {
    // Each thread owns a range of the output's rows, so that repeats add up in a fixed order.
    const int64_t work = inner < 16 && axis.outer == 1 ? 0 : count * (inner + 4) / axis.n;
    ParallelFor(axis.outer * axis.n, work > 0 ? GrainFor(work) : INT64_MAX, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin / axis.n; i * axis.n < end; ++i) {
        AddRows(addends.data<T>() + i * count * inner, index, count, inner, total.data<T>() + i * axis.n * inner,
                begin - i * axis.n, end - i * axis.n, add);
      }
    });
  });
  if (total.body() != out.body()) CopyInto(out, total);
}

}  // namespace

const Kernel kTake{"take", RunTake};
const Kernel kAddAt{"add_at", RunAddAt};

}  // namespace chainerx
