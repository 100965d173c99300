#pragma once

#include <utility>

#include "kernels/simd/vec.h"

namespace chainerx {
namespace {

template <int kFirst, class V, int... kLane>
inline V EveryOther(V x, V y, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(x, y, (kFirst + 2 * kLane)...);
}

// The reverse: the low or high halves of x and y, item by item in turn.
template <int kHalf, class V, int... kLane>
inline V Alternate(V x, V y, std::integer_sequence<int, kLane...>) {
  constexpr int kCount = sizeof...(kLane);
  return __builtin_shufflevector(x, y, (kLane % 2 * kCount + kHalf * kCount / 2 + kLane / 2)...);
}

// Interleaves the low or high halves of x and y: items within each 16 bytes, or else whole groups of 16 bytes. Both are
// single cheap instructions everywhere.
template <bool kGroups, int kHalf, class V, int... kLane>
inline V Interleave(V x, V y, std::integer_sequence<int, kLane...>) {
  constexpr int kCount = sizeof...(kLane), kGroup = 16 / sizeof(x[0]);
  constexpr int kUnit = kGroups ? kGroup : 1, kSpan = kGroups ? kCount : kGroup;
  return __builtin_shufflevector(x, y,
                                 (kLane / kSpan * kSpan + kHalf * kSpan / 2 + kLane % kSpan / (2 * kUnit) * kUnit +
                                  kLane % kUnit + kLane / kUnit % 2 * kCount)...);
}

// Transposes the square of kCount vectors that are kStep apart, by rounds of perfect shuffles.
template <bool kGroups, int kCount, int kStep, class V>
[[gnu::always_inline]] inline void TransposeSquare(V* v) {
  constexpr auto kAllLanes = std::make_integer_sequence<int, kLanes<LaneOf<V>>>();
#pragma GCC unroll 4
  for (int round = 1; round < kCount; round *= 2) {
    V mixed[kCount];
#pragma GCC unroll 4
    for (int i = 0; i < kCount / 2; ++i) {
      mixed[2 * i] = Interleave<kGroups, 0>(v[i * kStep], v[(i + kCount / 2) * kStep], kAllLanes);
      mixed[2 * i + 1] = Interleave<kGroups, 1>(v[i * kStep], v[(i + kCount / 2) * kStep], kAllLanes);
    }
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) v[i * kStep] = mixed[i];
  }
}

// Transposes as many vectors as one has lanes, in registers.
template <class V>
[[gnu::always_inline]] inline void TransposeVectors(V* v) {
  constexpr int kGroup = 16 / sizeof(LaneOf<V>), kGroups = kVectorBytes / 16;
#pragma GCC unroll 4
  for (int i = 0; i < kGroups; ++i) TransposeSquare<false, kGroup, 1>(v + i * kGroup);
  if constexpr (kGroups > 1) {
#pragma GCC unroll 4
    for (int i = 0; i < kGroup; ++i) TransposeSquare<true, kGroups, kGroup>(v + i);
  }
}

}  // namespace
}  // namespace chainerx
