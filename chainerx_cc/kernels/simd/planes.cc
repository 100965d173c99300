#include <utility>

#include "kernels/lanes.h"
#include "kernels/simd/transpose.h"

namespace chainerx {
namespace {

using Floats = Vec<float>;
constexpr int kWidth = kLanes<float>;
constexpr auto kAllLanes = std::make_integer_sequence<int, kWidth>();

// Stops the compiler from repeating a load at each use, which is dear when it straddles two cache lines.
Floats InRegister(Floats v) {
#if defined(__x86_64__) && !defined(CHAINERX_WIDE_PORTABLE)
  asm("" : "+v"(v));
#endif
  return v;
}

template <int kFirst, int... kLane>
Floats WithZerosBetween(Floats v, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(v, Floats{}, (kLane % 2 * kWidth + kFirst + kLane / 2)...);
}

void Copy(const Planes<const float>& given, float* to, int64_t to_stride) {
  Planes<const float> rows = given;
  for (int64_t row = 0; row < rows.count; ++row, rows.data += rows.stride, to += to_stride) {
    ForEachVector<float>(rows.length, [&](auto at) { Store(to + at.index, at.load(rows.data)); });
  }
}

void Spread(const Planes<const float>& given, float* to, int64_t to_stride) {
  Planes<const float> rows = given;
  for (int64_t row = 0; row < rows.count; ++row, rows.data += rows.stride, to += to_stride) {
    ForEachVector<float>(rows.length, [&](auto at) {
      const Floats v = at.load(rows.data);
      Store(to + 2 * at.index, WithZerosBetween<0>(v, kAllLanes));
      Store(to + 2 * at.index + kWidth, WithZerosBetween<kWidth / 2>(v, kAllLanes));
    });
  }
}

void Split(const Planes<const float>& given, float* even, float* odd, int64_t to_stride) {
  Planes<const float> rows = given;
  for (int64_t row = 0; row < rows.count; ++row, rows.data += rows.stride, even += to_stride, odd += to_stride) {
    const auto load = [&](int64_t i) {
      return i + kWidth <= rows.length ? Load(rows.data + i) : Load(rows.data + i, Max<int64_t>(rows.length - i, 0));
    };
    for (int64_t i = 0; i < rows.length; i += 2 * kWidth) {
      // A large plane is more than the last slide could fetch.
      for (int j = 0; j < 2 * kWidth; j += 16) __builtin_prefetch(rows.data + i + j + 1024);
      const Floats a = load(i), b = load(i + kWidth);
      Store(even + i / 2, EveryOther<0>(a, b, kAllLanes));
      Store(odd + i / 2, EveryOther<1>(a, b, kAllLanes));
    }
  }
}

// Works on a block of rows, so that each vector of pixels is loaded once for all the taps in a column.
template <int kStride, int kHeight, int kRows>
void SlideBlocks(const PlaneFilter& given, const Planes<float>& given_rows) {
  const PlaneFilter filter = given;
  const Planes<float> rows = given_rows;
  const float* upcoming = filter.upcoming;
  for (int64_t next = 0; next < rows.count; next += kRows) {
    const int64_t top = Min(next, rows.count - kRows);  // The last block may overlap the one before.
    ForEachVector<float>(rows.length, [&](auto at) {
      for (int i = 0; i < kRows * kStride * kStride * kWidth; i += 16, upcoming += 16)
        __builtin_prefetch(upcoming, 0, 2);
      Floats sums[kRows];
      for (Floats& sum : sums) sum = Splat(filter.bias);
      for (int64_t column = 0; column < filter.columns.count; ++column) {
        const float* first = filter.plane + top * kStride * filter.row_stride + filter.columns.data[column] + at.index;
#pragma GCC unroll 16
        for (int row = 0; row < (kRows - 1) * kStride + kHeight; ++row) {
          const Floats pixels = InRegister(Load(first + row * filter.row_stride));
#pragma GCC unroll 8
          for (int i = 0; i < kRows; ++i) {
            const int tap = row - i * kStride;
            if (tap >= 0 && tap < kHeight) sums[i] += pixels * filter.taps[tap * filter.columns.count + column];
          }
        }
      }
      for (int i = 0; i < kRows; ++i) at.store(rows.data + (top + i) * rows.stride, sums[i]);
    });
  }
}

// Four sums wait on one another, so twice as many are made where few of them would be made twice.
template <int kStride, int kHeight>
void Slide(const PlaneFilter& filter, const Planes<float>& rows) {
  constexpr int kFew = PlaneFilter::kBlockRows, kMany = 2 * kFew;
  if constexpr (kStride == 1 && kHeight > 3) {
    if (rows.count >= kMany && 4 * (-rows.count & (kMany - 1)) <= rows.count)
      return SlideBlocks<1, kHeight, kMany>(filter, rows);
  }
  SlideBlocks<kStride, kHeight, kFew>(filter, rows);
}

template <int... kIndex>
constexpr PlaneLoops MakeLoops(std::integer_sequence<int, kIndex...>) {
  return {Copy, Spread, Split, {{Slide<1, kIndex + 1>...}, {Slide<2, kIndex + 1>...}}};
}

}  // namespace

CHAINERX_DEFINE_LOOPS(PlaneLoops, MakeLoops(std::make_integer_sequence<int, PlaneFilter::kMostHeight>()))

}  // namespace chainerx
