#include "kernels/host_routines.h"

#include <algorithm>
#include <atomic>
#include <bit>

#include "base/allocator.h"
#include "base/parallel.h"
#include "base/shape.h"
#include "kernels/isa.h"
#include "kernels/reduction_loops.h"

namespace chainerx {
namespace {

template <class T>
void Map(void (*loop)(int64_t, const T*, T*), int64_t n, const T* x, T* y) {
  ParallelFor(n, GrainFor(32), [&](int64_t begin, int64_t end) { loop(end - begin, x + begin, y + begin); });
}

// One of the two results is null.
template <class T>
bool EliminateEach(int64_t count, int64_t n, const T* a, T* determinants, T* inverses) {
  const HostLoops<T>& loops = Loops<HostLoops<T>>();
  std::atomic<bool> regular = true;
  ParallelFor(count, GrainFor(n * n * n + 256), [&](int64_t begin, int64_t end) {
    const int64_t stride = CeilDiv(n, 8) * 8 | 8;
    const Scratch<double> work(n * stride + 1);
    const Scratch<int64_t> swaps(n + 1);
    for (int64_t i = begin; i < end; ++i) {
      if (determinants != nullptr) {
        determinants[i] = loops.determinant(n, a + i * n * n, work.data(), stride);
      } else if (!loops.invert(n, a + i * n * n, work.data(), stride, swaps.data(), inverses + i * n * n)) {
        regular = false;
      }
    }
  });
  return regular;
}

// An integer that is ordered as the item is, with one rank for both zeros, and NaN last.
template <class T>
int64_t Rank(T item) {
  if constexpr (std::is_integral_v<T>) {
    return item;
  } else {
    const int64_t bits = std::bit_cast<int64_t>(item + 0.0);
    return item != item ? INT64_MAX : bits < 0 ? bits ^ INT64_MAX : bits;
  }
}

// Candidates sort with the most extreme first.
using Candidate = std::pair<int64_t, int64_t>;

void SortFirst(Candidate* candidates, int64_t count, int64_t k) {
  if (k > 4) {
    if (count > 2 * k) std::nth_element(candidates, candidates + k, candidates + count), count = k;
    return std::sort(candidates, candidates + count);
  }
  // A few are picked faster one by one, which takes no branches.
  for (int64_t i = 0; i < k; ++i) {
    int64_t key = INT64_MAX, best = INT64_MAX, index = i;
    for (int64_t j = i; j < count; ++j) key = std::min(key, candidates[j].first);
    for (int64_t j = i; j < count; ++j) {
      const bool better = (candidates[j].first == key) & (candidates[j].second < best);
      const int64_t chosen = -int64_t{better};
      best ^= (best ^ candidates[j].second) & chosen, index ^= (index ^ j) & chosen;
    }
    std::swap(candidates[i], candidates[index]);
  }
}

// The kth most extreme among the extremes of many parts of a row is a bound that at least k items reach, and seldom
// many more. Vectors find those extremes, so that only the parts that reach it need be looked into.
template <class T>
void TopOfRow(int64_t n, int64_t k, bool largest, const T* x, T* extremes, Candidate* candidates, int64_t* places) {
  const auto key = [flip = -int64_t{largest}](T item) { return Rank(item) ^ flip; };
  const int64_t parts = std::max<int64_t>(CeilDiv(2 * k, 8) * 8, n >= 1024 ? 32 : 16), rows = n / parts;
  int64_t count = 0;
  const auto consider = [&](int64_t place, int64_t bound) {
    candidates[count] = {key(x[place]), place};
    count += candidates[count].first <= bound;
  };
  if (rows < 2) {
    for (int64_t j = 0; j < n; ++j) consider(j, INT64_MAX);
  } else {
    const Reduction op = largest ? Reduction::kMax : Reduction::kMin;
    Loops<ReductionLoops<T>>().columns[static_cast<int>(op)](x, rows, parts, parts, extremes);
    for (int64_t part = 0; part < parts; ++part) candidates[part].first = key(extremes[part]);
    std::nth_element(candidates, candidates + k - 1, candidates + parts,
                     [](auto a, auto b) { return a.first < b.first; });
    const int64_t bound = candidates[k - 1].first;
    for (int64_t part = 0; part < parts; ++part) {
      // A NaN hides the smallest of its part.
      if (key(extremes[part]) > bound && extremes[part] == extremes[part]) continue;
      for (int64_t j = part; j < rows * parts; j += parts) consider(j, bound);
    }
    for (int64_t j = rows * parts; j < n; ++j) consider(j, bound);
  }
  SortFirst(candidates, count, k);
  for (int64_t j = 0; j < k; ++j) places[j] = candidates[j].second;
}

}  // namespace

template <class T>
void LogGamma(int64_t n, const T* x, T* y) {
  Map(Loops<HostLoops<T>>().log_gamma, n, x, y);
}

template <class T>
void Digamma(int64_t n, const T* x, T* y) {
  Map(Loops<HostLoops<T>>().digamma, n, x, y);
}

template <class T>
void Determinants(int64_t count, int64_t n, const T* a, T* y) {
  EliminateEach<T>(count, n, a, y, nullptr);
}

template <class T>
bool Invert(int64_t count, int64_t n, const T* a, T* y) {
  return n == 0 || EliminateEach<T>(count, n, a, nullptr, y);
}

template <class T>
void ArgTopK(int64_t count, int64_t n, int64_t k, bool largest, const T* x, int64_t* places) {
  if (k == 0) return;
  ParallelFor(count, GrainFor(n + 64 * k), [&](int64_t begin, int64_t end) {
    const Scratch<T> extremes(n);
    const Scratch<Candidate> candidates(n);
    for (int64_t i = begin; i < end; ++i) {
      TopOfRow(n, k, largest, x + i * n, extremes.data(), candidates.data(), places + i * k);
    }
  });
}

#define CHAINERX_INSTANTIATE(T)                               \
  template void LogGamma(int64_t, const T*, T*);              \
  template void Digamma(int64_t, const T*, T*);               \
  template void Determinants(int64_t, int64_t, const T*, T*); \
  template bool Invert(int64_t, int64_t, const T*, T*);       \
  template void ArgTopK(int64_t, int64_t, int64_t, bool, const T*, int64_t*);
CHAINERX_INSTANTIATE(float)
CHAINERX_INSTANTIATE(double)
template void ArgTopK(int64_t, int64_t, int64_t, bool, const int64_t*, int64_t*);

}  // namespace chainerx
