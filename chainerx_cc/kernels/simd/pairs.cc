#include "kernels/pairs_loops.h"
#include "kernels/simd/narrow.h"
#include "kernels/simd/transpose.h"

namespace chainerx {
namespace {

using Floats = Vec<float>;
constexpr int kWidth = kLanes<float>;

template <class T, int... kLane>
inline T Zipped(T halves, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(halves, halves, (kLane / 2 + kLane % 2 * kWidth)...);
}

// Pairs the lanes of two vectors: each of `first` with that of `second`, or if kAlong each with its neighbour.
template <bool kNative, bool kAlong>
inline Floats Joined(Floats first, Floats second) {
  if constexpr (kNative) {
    Vec<uint16_t> halves{};
#ifdef __AVX512F__
    asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(halves) : "v"(first), "v"(second));
#endif
    return (Floats)(kAlong ? halves : Zipped(halves, std::make_integer_sequence<int, 2 * kWidth>()));
  } else if constexpr (kAlong) {
    constexpr auto kAll = std::make_integer_sequence<int, kWidth>();
    return Joined<false, false>(EveryOther<0>(first, second, kAll), EveryOther<1>(first, second, kAll));
  } else {
    return (Floats)(RoundToBFloat16(first) >> 16 | RoundToBFloat16(second));
  }
}

template <bool kNative, class T>
void JoinDown(Pairing p, Matrix<T> from) {
  for (; p.rows > 0; p.rows -= 2, from.data += 2 * from.stride, p.to += p.to_stride) {
    ForEachVector<float>(p.columns, [&](auto at) {
      const Floats second = p.rows > 1 ? LoadFloats(from.data + from.stride, at) : Floats{};
      at.store(p.to, Joined<kNative, false>(LoadFloats(from.data, at), second));
    });
  }
}

template <bool kNative, class T>
void JoinAlong(Pairing p, Matrix<T> from) {
  for (; p.rows > 0; --p.rows, from.data += from.stride, p.to += p.to_stride) {
    int64_t i = 0;
    for (; i + 2 * kWidth <= p.columns; i += 2 * kWidth) {
      Store(p.to + i / 2, Joined<kNative, true>(LoadFloats(from.data + i), LoadFloats(from.data + i + kWidth)));
    }
    if (i == p.columns) continue;
    const auto rest = [&](int64_t j) {
      return j < p.columns ? LoadFloats(from.data, Lanes<float, false>{j, Min<int64_t>(kWidth, p.columns - j)})
                           : Floats{};
    };
    Store(p.to + i / 2, Joined<kNative, true>(rest(i), rest(i + kWidth)), (p.columns - i + 1) / 2);
  }
}

template <bool kAlong>
void Join(const Pairing& p) {
  VisitItems(p.from, [&](auto from) {
    if constexpr (kPairInstruction == Arithmetic::kNativePairs) {
      if (p.arithmetic == kPairInstruction) return kAlong ? JoinAlong<true>(p, from) : JoinDown<true>(p, from);
    }
    kAlong ? JoinAlong<false>(p, from) : JoinDown<false>(p, from);
  });
}

}  // namespace

CHAINERX_DEFINE_LOOPS(PairLoops, {Join<false>, Join<true>})

}  // namespace chainerx
