#include <utility>

#include "kernels/planes_loops.h"
#include "kernels/simd/transpose.h"

#define CHAINERX_UNROLL _Pragma("GCC unroll 8")

namespace chainerx {
namespace {

using Floats = Vec<float>;
using Mask = Vec<int32_t>;
constexpr int kWidth = kLanes<float>;
constexpr auto kAllLanes = std::make_integer_sequence<int, kWidth>();

#if defined(__aarch64__)
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = kVectorBytes == 64 ? 32 : 16;
#endif

// The items kStep apart, from row[column] on. Neighbouring columns share their loads.
template <int kStep, class T>
[[gnu::always_inline]] inline Vec<T> LoadEvery(const T* row, int64_t column) {
  if constexpr (kStep == 1) return Load(row + column);
  const Vec<T> a = Load(row + (column & ~1)), b = Load(row + (column & ~1) + kWidth);
  return column & 1 ? EveryOther<1>(a, b, kAllLanes) : EveryOther<0>(a, b, kAllLanes);
}

Floats Masked(Floats v, Mask mask) { return (Floats)((Mask)v & mask); }

template <int kItems>
[[gnu::always_inline]] inline void Fetch(const float*& next) {
  CHAINERX_UNROLL for (int i = 0; i < kItems; i += 16) __builtin_prefetch(next + i, 0, 2);
  next += kItems;
}

bool IsWithin(int64_t row, int64_t height) { return static_cast<uint64_t>(row) < static_cast<uint64_t>(height); }

// Each step reads kIn rows of the source, adds them to all the rows of the target that they reach, and writes the kOut
// rows that are then complete. One of the two is the stride, and the other 1. If kColumns is 0, the window gives it.
template <bool kTranspose, int kStride, int kHeight, int kColumns>
void Slide(const PlaneWindow& window, const RowSet& rows, const PlaneCall& call) {
  constexpr int kIn = kTranspose ? 1 : kStride, kOut = kTranspose ? kStride : 1;
  constexpr int kSlots = kHeight < kOut ? kOut : (kHeight + kIn - 1) / kIn;
  constexpr bool kHoldsTaps = kColumns > 0 && kHeight * kColumns <= 25;
  const int64_t source_height = rows.source_height, source_step = window.source_step, left = window.left;
  const int64_t height = rows.target_height, width = window.target_width, target_step = window.target_step;
  const int64_t dilate = kStride > 1 ? 1 : window.dilate;
  const int64_t columns = kColumns > 0 ? kColumns : window.columns;
  const int64_t first_target = kTranspose ? -rows.top : 1 - kSlots;
  const int64_t first_source = kTranspose ? 0 : kIn * first_target + kHeight - 1 - rows.top;
  const float *taps = call.taps, *next_source = call.next_source, *next_target = call.next_target;
  const bool accumulate = call.accumulate;
  const Floats start = Splat(accumulate ? 0 : call.bias);

  Floats held[kHeight * kColumns + 1];
  if constexpr (kHoldsTaps) {
    _Pragma("GCC unroll 25") for (int i = 0; i < kHeight * kColumns; ++i) held[i] = Splat(taps[i]);
  }
  const auto column_of = [&](int64_t tap) {
    return kTranspose ? (left - tap * dilate + kOut - 1) >> (kOut - 1) : tap * dilate;
  };
  const auto write = [&](float* to, Floats v, int64_t count) __attribute__((always_inline)) {
    if (count >= kWidth) return Store(to, accumulate ? v + Load(to) : v);
    if (count > 0) Store(to, accumulate ? v + Load(to, count) : v, count);
  };

  for (int64_t strip = 0; strip < width; strip += kOut * kWidth) {
    const int64_t shift = kTranspose ? strip / kOut : strip * kIn - left, count = width - strip;
    const int32_t* inside = window.inside + shift;
    Mask masks[kColumns > 0 ? kColumns : PlaneLoops::kMostColumns];
    CHAINERX_UNROLL for (int j = 0; j < columns; ++j) masks[j] = LoadEvery<kIn>(inside, column_of(j));
    Floats sums[kSlots][kOut];
    _Pragma("GCC unroll 16") for (int i = 0; i < kSlots * kOut; ++i) sums[i / kOut][i % kOut] = start;
    const float* source = call.source + rows.source_start + first_source * source_step + shift;
    float* target = call.target + rows.target_start + first_target * target_step + strip;

    for (int64_t from = first_source, to = first_target; to < height; from += kIn, to += kOut) {
      Fetch<kIn * kIn * kWidth>(next_source);
      Fetch<kOut * kOut * kWidth>(next_target);
      CHAINERX_UNROLL for (int back = Min(kIn, kHeight) - 1; back >= 0; --back) {
        if (!IsWithin(from - back, source_height)) continue;
        const auto add = [&](int64_t j, int phase) __attribute__((always_inline)) {
          const Floats pixels = Masked(LoadEvery<kIn>(source - back * source_step, column_of(j)), masks[j]);
          CHAINERX_UNROLL for (int i = back; i < kHeight; i += kIn) {
            const int64_t tap = (kTranspose ? i : kHeight - 1 - i) * columns + j;
            sums[i / kIn][phase] += pixels * (kHoldsTaps ? held[tap] : Splat(taps[tap]));
          }
        };
        CHAINERX_UNROLL for (int j = 0; j < kColumns; ++j) add(j, j % kOut);
        for (int64_t j = 0; kColumns == 0 && j < columns; j += kOut) {
          add(j, 0);
          if (kOut > 1 && j + 1 < columns) add(j + 1, kOut - 1);
        }
      }
      CHAINERX_UNROLL for (int i = 0; i < kOut; ++i, target += target_step) {
        if (!IsWithin(to + i, height)) continue;
        if constexpr (kOut == 1) {
          write(target, sums[i][0], count);
        } else {
          const Floats even = left & 1 ? sums[i][1] : sums[i][0], odd = left & 1 ? sums[i][0] : sums[i][1];
          write(target, Alternate<0>(even, odd, kAllLanes), count);
          write(target + kWidth, Alternate<1>(even, odd, kAllLanes), count - kWidth);
        }
      }
      CHAINERX_UNROLL for (int i = 0; i < kSlots; ++i) {
        CHAINERX_UNROLL for (int j = 0; j < kOut; ++j) sums[i][j] = i + kOut < kSlots ? sums[i + kOut][j] : start;
      }
      source += kIn * source_step;
    }
  }
}

template <bool kTranspose, int kStride, int kHeight>
void SlideAny(const PlaneWindow& window, const PlaneCall& call) {
  // Filters are usually square, or else strips of 7.
  constexpr int kUsual = kHeight > 1 ? kHeight : 7;
  for (int64_t i = 0; i < window.set_count; ++i) {
    if (window.columns == kUsual) {
      Slide<kTranspose, kStride, kHeight, kUsual>(window, window.sets[i], call);
    } else {
      Slide<kTranspose, kStride, kHeight, 0>(window, window.sets[i], call);
    }
  }
}

// The gradient of kColumns columns of taps, from `first` on. The steps are those of the forward pass.
template <int kStride, int kHeight, int kColumns>
void Correlate(const PlaneWindow& window, const RowSet& rows, const PlaneCall& call, int64_t first, float* totals) {
  constexpr int kSlots = (kHeight + kStride - 1) / kStride;
  const int64_t source_height = rows.source_height, source_step = window.source_step;
  const int64_t height = rows.target_height, width = window.target_width, target_step = window.target_step;
  const int64_t dilate = kStride > 1 ? 1 : window.dilate;
  const int64_t first_source = kStride * (1 - kSlots) + kHeight - 1 - rows.top;
  const float *next_source = call.next_source, *next_target = call.next_target;

  for (int64_t strip = 0; strip < width; strip += kWidth) {
    const int64_t shift = strip * kStride - window.left + first * dilate, count = Min<int64_t>(width - strip, kWidth);
    Mask masks[kColumns];
    CHAINERX_UNROLL for (int j = 0; j < kColumns; ++j) {
      masks[j] = LoadEvery<kStride>(window.inside + shift, j * dilate) & FirstLanes<float>(count);
    }
    Floats sums[kHeight][kColumns] = {}, grads[kSlots] = {};
    const float* source = call.source + rows.source_start + first_source * source_step + shift;
    const float* target = call.target + rows.target_start + strip;

    for (int64_t from = first_source, to = 0; to < height + kSlots - 1; from += kStride, ++to, target += target_step) {
      Fetch<kStride * kStride * kWidth>(next_source);
      Fetch<kWidth>(next_target);
      CHAINERX_UNROLL for (int i = 0; i + 1 < kSlots; ++i) grads[i] = grads[i + 1];
      grads[kSlots - 1] = to >= height ? Floats{} : count == kWidth ? Load(target) : Load(target, count);
      CHAINERX_UNROLL for (int back = Min(kStride, kHeight) - 1; back >= 0; --back) {
        if (!IsWithin(from - back, source_height)) continue;
        CHAINERX_UNROLL for (int j = 0; j < kColumns; ++j) {
          const Floats pixels = Masked(LoadEvery<kStride>(source - back * source_step, j * dilate), masks[j]);
          CHAINERX_UNROLL for (int i = back; i < kHeight; i += kStride) sums[i][j] += pixels * grads[i / kStride];
        }
      }
      source += kStride * source_step;
    }
    const int64_t columns = window.columns;
    CHAINERX_UNROLL for (int i = 0; i < kHeight; ++i) {
      float* total = totals + ((kHeight - 1 - i) * columns + first) * kWidth;
      CHAINERX_UNROLL for (int j = 0; j < kColumns; ++j)
          Store(total + j * kWidth, Load(total + j * kWidth) + sums[i][j]);
    }
  }
}

// Takes as many columns at a time as the registers hold, up to three.
template <int kStride, int kHeight, int kColumns = (kRegisters - 1) / kHeight < 4 ? (kRegisters - 1) / kHeight - 1 : 3>
void CorrelateFrom(const PlaneWindow& window, const RowSet& rows, const PlaneCall& call, int64_t first, float* sums) {
  for (; first + kColumns <= window.columns; first += kColumns)
    Correlate<kStride, kHeight, kColumns>(window, rows, call, first, sums);
  if constexpr (kColumns > 1) CorrelateFrom<kStride, kHeight, kColumns - 1>(window, rows, call, first, sums);
}

template <int kStride, int kHeight>
void FilterGrad(const PlaneWindow& window, const RowSet& rows, const PlaneCall& call, float* sums) {
  CorrelateFrom<kStride, kHeight>(window, rows, call, 0, sums);
}

void SumEachVector(float* vectors, int64_t count, float* sums) {
  for (int64_t i = 0; i < count; ++i, vectors += kWidth) sums[i] = SumLanes(Load(vectors)), Store(vectors, Floats{});
}

template <int kStride, int kHeight>
constexpr PlaneLoops::Form kForm{SlideAny<false, kStride, kHeight>, SlideAny<true, kStride, kHeight>,
                                 FilterGrad<kStride, kHeight>};

template <int... kIndex>
constexpr PlaneLoops MakeLoops(std::integer_sequence<int, kIndex...>) {
  return {{{kForm<1, kIndex + 1>...}, {kForm<2, kIndex + 1>...}}, SumEachVector};
}

}  // namespace

CHAINERX_DEFINE_LOOPS(PlaneLoops, MakeLoops(std::make_integer_sequence<int, PlaneLoops::kMostHeight>()))

}  // namespace chainerx
