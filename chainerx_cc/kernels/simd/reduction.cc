#include "kernels/reduction_loops.h"
#include "kernels/simd/vec.h"

// Long runs are halved recursively, so that a sum's error grows with the logarithm of its length.

namespace chainerx {
namespace {

template <Reduction kOp>
constexpr auto kCombine = [](auto a, auto b) {
  if constexpr (kOp == Reduction::kSum) return a + b;
  if constexpr (kOp == Reduction::kMax) return a != a ? a : Max(a, b);
  if constexpr (kOp == Reduction::kMin) return a != a ? a : Min(a, b);
};

template <Reduction kOp, class T>
[[gnu::always_inline]] inline T ShortRow(const T* x, int64_t n) {
  constexpr auto combine = kCombine<kOp>;
  constexpr int kStep = kLanes<T>;
  const T neutral = kOp == Reduction::kSum ? 0 : x[0];
  Vec<T> a = Splat(neutral), b = a, c = a, d = a;
  int64_t i = 0;
  for (; i + 4 * kStep <= n; i += 4 * kStep) {
    a = combine(a, Load(x + i));
    b = combine(b, Load(x + i + kStep));
    c = combine(c, Load(x + i + 2 * kStep));
    d = combine(d, Load(x + i + 3 * kStep));
  }
  if (i > 0) a = combine(combine(a, b), combine(c, d));
  ForEachVector<T>(n - i, [&](auto at) { a = combine(a, at.pad(at.load(x + i), neutral)); });
  return ReduceLanes(a, combine);
}

template <class T>
constexpr int64_t kShortRow = 128 * kLanes<T>;

template <Reduction kOp, class T>
T Row(const T* x, int64_t n) {
  if (n <= kShortRow<T>) return ShortRow<kOp>(x, n);
  const int64_t half = n / 128 * 64;
  const T first = Row<kOp>(x, half);
  return kCombine<kOp>(first, Row<kOp>(x + half, n - half));
}

template <Reduction kOp, class T>
void Rows(const T* x, int64_t count, int64_t n, T* out) {
  for (int64_t i = 0; i < count; ++i) out[i] = n <= kShortRow<T> ? ShortRow<kOp>(x + i * n, n) : Row<kOp>(x + i * n, n);
}

constexpr int64_t kTile = 1024;

template <Reduction kOp, class T>
void Tile(const T* x, int64_t n, int64_t stride, int64_t width, T* out) {
  constexpr auto combine = kCombine<kOp>;
  if (n > 128) {
    T second[kTile];
    Tile<kOp>(x, n / 2, stride, width, out);
    Tile<kOp>(x + n / 2 * stride, n - n / 2, stride, width, second);
    return ForEachVector<T>(width, [&](auto at) { at.store(out, combine(at.load(out), at.load(second))); });
  }
  // Eight rows at a time: few enough for the prefetcher to follow.
  for (int64_t first = 0; first < n; first += 8) {
    const int64_t end = Min(first + 8, n);
    ForEachVector<T>(width, [&](auto at) {
      Vec<T> total = at.load(x + first * stride);
      for (int64_t i = first + 1; i < end; ++i) total = combine(total, at.load(x + i * stride));
      at.store(out, first == 0 ? total : combine(at.load(out), total));
    });
  }
}

template <Reduction kOp, class T>
void Columns(const T* x, int64_t n, int64_t stride, int64_t width, T* out) {
  for (int64_t j = 0; j < width; j += kTile) Tile<kOp>(x + j, n, stride, Min(kTile, width - j), out + j);
}

template <class T>
void Cumsum(const T* __restrict x, int64_t n, int64_t stride, int64_t width, T* __restrict out) {
  if (width == 1) {
    RunningTotal<T> total = 0;
    for (int64_t i = 0; i < n; ++i) out[i * stride] = static_cast<T>(total += x[i * stride]);
    return;
  }
  RunningTotal<T> totals[kRunningColumns];
  for (int64_t j = 0; j < width; ++j) totals[j] = 0;
  for (int64_t i = 0; i < n; ++i, x += stride, out += stride) {
    for (int64_t j = 0; j < width; ++j) out[j] = static_cast<T>(totals[j] += x[j]);
  }
}

// Only short runs are summed in T.
template <class T>
void Deviations(const T* x, int64_t n, int64_t stride, int64_t width, const T* guesses, double* sums, double* squares) {
  using V = Vec<T>;
  if (stride == 1) {
    for (int64_t first = 0; first < n; first += 32 * kLanes<T>) {
      V sum{}, square{};
      ForEachVector<T>(Min<int64_t>(32 * kLanes<T>, n - first), [&](auto at) {
        const V deviation = at.pad(at.load(x + first) - *guesses, 0);
        sum += deviation, square += deviation * deviation;
      });
      *sums += SumLanes(sum), *squares += SumLanes(square);
    }
    return;
  }
  for (int64_t first = 0; first < n; first += 8) {
    ForEachVector<T>(width, [&](auto at) {
      V sum{}, square{};
      for (int64_t i = first; i < Min(first + 8, n); ++i) {
        const V deviation = at.load(x + i * stride) - at.load(guesses);
        sum += deviation, square += deviation * deviation;
      }
      for (int j = 0; j < at.count; ++j) sums[at.index + j] += sum[j];
      for (int j = 0; j < at.count; ++j) squares[at.index + j] += square[j];
    });
  }
}

template <class T>
ReductionLoops<T> MakeLoops() {
  using enum Reduction;
  return {{Rows<kSum, T>, Rows<kMax, T>, Rows<kMin, T>},
          {Columns<kSum, T>, Columns<kMax, T>, Columns<kMin, T>},
          Cumsum<T>,
          Deviations<T>};
}

}  // namespace

CHAINERX_DEFINE_LOOPS(ReductionLoops<float>, MakeLoops<float>())
CHAINERX_DEFINE_LOOPS(ReductionLoops<double>, MakeLoops<double>())
CHAINERX_DEFINE_LOOPS(ReductionLoops<int64_t>, MakeLoops<int64_t>())

}  // namespace chainerx
