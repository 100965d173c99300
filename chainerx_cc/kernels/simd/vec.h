#pragma once

// Vectors as wide as the instruction set that this file is being compiled for.
//
// Code in this folder stays in anonymous namespaces and avoids library templates: the linker keeps one copy of an
// inline function, and might choose the one built for instructions that the processor lacks.

#include <cstdint>
#include <cstring>
#include <type_traits>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#include "kernels/isa.h"

// Defines a family's table for this instruction set, from an expression.
#define CHAINERX_DEFINE_LOOPS(Family, ...)   \
  template <>                                \
  const Family& LoopsFor<Family, kIsa>() {   \
    static const Family loops = __VA_ARGS__; \
    return loops;                            \
  }

// Put before a loop whose output may be exactly one of its inputs, which would otherwise stop vectorization.
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed"  // Clang takes the hint for an order, which some formulas cannot obey.
#define CHAINERX_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define CHAINERX_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace chainerx {
namespace {

#if defined(__AVX512F__)
constexpr Isa kIsa = Isa::kAvx512;
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr Isa kIsa = Isa::kAvx2;
constexpr int kVectorBytes = 32;
#elif defined(CHAINERX_WIDE_PORTABLE)  // Slow, but any processor can then test the loops at the width of AVX-512.
constexpr Isa kIsa = Isa::kPortable;
constexpr int kVectorBytes = 64;
#else
constexpr Isa kIsa = Isa::kPortable;
constexpr int kVectorBytes = 16;
#endif

template <class T>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kVectorBytes)));
};

template <class T>
using Vec = typename VectorOf<T>::Type;
static_assert(!std::is_convertible_v<Vec<double>, Vec<float>>, "compile with -fno-lax-vector-conversions");

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class V>
using LaneOf = std::remove_cvref_t<decltype(V{}[0])>;

template <class T>
inline T Min(T a, T b) {
  return a < b ? a : b;
}

template <class T>
inline T Max(T a, T b) {
  return a > b ? a : b;
}

template <class T>
inline Vec<T> Splat(T value) {
  return value - Vec<T>{};  // Unlike adding, subtracting zero keeps -0.0, so it compiles to nothing.
}

template <class T>
inline Vec<T> Load(const T* from) {
  Vec<T> v;
  std::memcpy(&v, from, sizeof(v));
  return v;
}

template <class T>
inline void Store(T* to, Vec<T> v) {
  std::memcpy(to, &v, sizeof(v));
}

template <class T>
inline auto LaneIndices() {
  using Int = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  Vec<Int> indices{};
  for (int i = 0; i < kLanes<T>; ++i) indices[i] = i;
  return indices;
}

// True in the first `count` lanes.
template <class T>
inline auto FirstLanes(int64_t count) {
  const auto indices = LaneIndices<T>();
  return indices < static_cast<LaneOf<decltype(indices)>>(count);
}

// Loads `count` items, at most a vector, and zeroes the other lanes. Memory beyond them is not touched.
template <class T>
inline Vec<T> Load(const T* from, int64_t count) {
#if defined(__AVX512F__)
  return (Vec<T>)_mm512_maskz_loadu_epi32((1u << (count * (sizeof(T) / 4))) - 1, from);
#elif defined(__AVX2__)
  return (Vec<T>)_mm256_maskload_epi32(reinterpret_cast<const int*>(from), (__m256i)FirstLanes<T>(count));
#else
  Vec<T> v{};
  for (int i = 0; i < kLanes<T> && i < count; ++i) v[i] = from[i];
  return v;
#endif
}

template <class T>
inline void Store(T* to, Vec<T> v, int64_t count) {
#if defined(__AVX512F__)
  _mm512_mask_storeu_epi32(to, (1u << (count * (sizeof(T) / 4))) - 1, (__m512i)v);
#elif defined(__AVX2__)
  // In pieces: a masked store takes some forty operations on AMD's processors before Zen 4.
  const int64_t bytes = count * static_cast<int64_t>(sizeof(T));
  if (bytes >= 32) return Store(to, v);
  if (bytes <= 0) return;
  char* at = reinterpret_cast<char*>(to);
  __m128i rest = _mm256_castsi256_si128((__m256i)v);
  if (bytes & 16) _mm_storeu_si128((__m128i*)at, rest), rest = _mm256_extracti128_si256((__m256i)v, 1), at += 16;
  if (bytes & 8) _mm_storeu_si64(at, rest), rest = _mm_unpackhi_epi64(rest, rest), at += 8;
  if (bytes & 4) _mm_storeu_si32(at, rest);
#else
  for (int i = 0; i < kLanes<T> && i < count; ++i) to[i] = v[i];
#endif
}

// The position of one vector in a loop, so that a body is written once for whole vectors and for the tail.
template <class T, bool kWhole>
struct Lanes {
  int64_t index;
  int64_t count;

  Vec<T> load(const T* from) const { return kWhole ? Load(from + index) : Load(from + index, count); }
  void store(T* to, Vec<T> v) const { kWhole ? Store(to + index, v) : Store(to + index, v, count); }
  // Replaces the lanes beyond the end.
  Vec<T> pad(Vec<T> v, T filler) const {
    if constexpr (kWhole) return v;
    return FirstLanes<T>(count) ? v : Splat(filler);
  }
};

// ForEachVector<T>(n, [&](auto at) { at.store(y, 2 * at.load(x)); });
// kUnrolled suits a body so short that counting would cost as much.
template <class T, bool kUnrolled = false, class Body>
[[gnu::always_inline, gnu::flatten]] inline void ForEachVector(int64_t n, Body body) {
  int64_t i = 0;
  if constexpr (kUnrolled) {
    for (; i + 4 * kLanes<T> <= n; i += 4 * kLanes<T>) {
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j) body(Lanes<T, true>{i + j * kLanes<T>, kLanes<T>});
    }
  }
  for (; i + kLanes<T> <= n; i += kLanes<T>) body(Lanes<T, true>{i, kLanes<T>});
  if (i < n) body(Lanes<T, false>{i, n - i});
}

// Combines all the lanes, in halves. `combine` takes vectors of any width, and scalars.
template <class V, class Combine>
inline LaneOf<V> ReduceLanes(V v, Combine combine) {
  if constexpr (sizeof(V) == 2 * sizeof(v[0])) {
    return combine(v[0], v[1]);
  } else {
    typedef LaneOf<V> Half __attribute__((vector_size(sizeof(V) / 2)));
    Half halves[2];
    std::memcpy(halves, &v, sizeof(v));
    return ReduceLanes(combine(halves[0], halves[1]), combine);
  }
}

template <class V>
inline LaneOf<V> SumLanes(V v) {
  return ReduceLanes(v, [](auto a, auto b) { return a + b; });
}

template <class V>
inline LaneOf<V> MaxLanes(V v) {
  return ReduceLanes(v, [](auto a, auto b) { return Max(a, b); });
}

template <class V, class F>
inline V EachLane(V v, F f) {
  for (int i = 0; i < kLanes<LaneOf<V>>; ++i) v[i] = f(v[i]);
  return v;
}

}  // namespace
}  // namespace chainerx
