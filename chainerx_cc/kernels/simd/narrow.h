#pragma once

// Vectors of floats from narrow items, and products of pairs of bfloat16.

#include "kernels/matrix.h"
#include "kernels/simd/vec.h"

namespace chainerx {
namespace {

// Each 16-bit item in the low half of a lane.
inline Vec<uint32_t> LoadShorts(const void* from) {
#if defined(__AVX512F__)
  return (Vec<uint32_t>)_mm512_maskz_cvtepu16_epi32(0xffff, _mm256_loadu_epi16(from));
#elif defined(__AVX2__)
  return (Vec<uint32_t>)_mm256_cvtepu16_epi32(_mm_loadu_si128(static_cast<const __m128i*>(from)));
#else
  typedef uint16_t Shorts __attribute__((vector_size(kVectorBytes / 2)));
  Shorts shorts;
  std::memcpy(&shorts, from, sizeof(shorts));
  return __builtin_convertvector(shorts, Vec<uint32_t>);
#endif
}

inline Vec<float> LoadFloats(const float* from) { return Load(from); }
inline Vec<float> LoadFloats(const BFloat16* from) { return (Vec<float>)(LoadShorts(from) << 16); }
inline Vec<float> LoadFloats(const Half* from) {
#if defined(__AVX512F__)
  return _mm512_maskz_cvtph_ps(0xffff, _mm256_loadu_epi16(from));
#elif defined(__AVX2__)
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#else
  const Vec<uint32_t> bits = LoadShorts(from), rest = (bits & 0x7fff) << 13;
  // Multiplying rebiases the exponent, and is exact for denormals too.
  const auto finite = (Vec<uint32_t>)((Vec<float>)rest * 0x1p112f);
  return (Vec<float>)((bits & 0x8000) << 16 | ((bits & 0x7c00) == 0x7c00 ? rest | 0x7f800000 : finite));
#endif
}

// The vector at one position of ForEachVector<float>.
template <class T, bool kWhole>
inline Vec<float> LoadFloats(const T* from, Lanes<float, kWhole> at) {
  if constexpr (kWhole) {
    return LoadFloats(from + at.index);
  } else if constexpr (std::is_same_v<T, float>) {
    return at.load(from);
  } else {
    T items[kLanes<float>] = {};
    std::memcpy(items, from + at.index, at.count * sizeof(T));
    return LoadFloats(items);
  }
}

// Calls f with the matrix as a Matrix of its own items.
template <class F>
inline void VisitItems(FloatMatrix a, F f) {
  if (a.dtype == Dtype::kFloat32) return f(Matrix<float>{static_cast<const float*>(a.data), a.stride, a.transposed});
  if (a.dtype == Dtype::kFloat16) return f(Matrix<Half>{static_cast<const Half*>(a.data), a.stride, a.transposed});
  f(Matrix<BFloat16>{static_cast<const BFloat16*>(a.data), a.stride, a.transposed});
}

// The nearest bfloat16, in the high half of each lane.
inline Vec<uint32_t> RoundToBFloat16(Vec<float> x) {
  const auto bits = (Vec<uint32_t>)x;
  return (x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000;
}

// Unlike Splat, this does no arithmetic, which could change a pair whose bits are those of a NaN.
inline Vec<float> Broadcast(const float* item) { return (Vec<float>)Splat(__builtin_bit_cast(uint32_t, *item)); }

// Only AVX-512 has the instruction. Elsewhere it is never asked for, and its name stands for the twin.
constexpr Arithmetic kPairInstruction = kIsa == Isa::kAvx512 ? Arithmetic::kNativePairs : Arithmetic::kEmulatedPairs;

template <Arithmetic kArithmetic>
[[gnu::always_inline]] inline void AddProduct(Vec<float>& sum, Vec<float> a, Vec<float> b) {
  if constexpr (kArithmetic == Arithmetic::kFloats) {
    sum += a * b;
  } else if constexpr (kArithmetic == Arithmetic::kEmulatedPairs) {
    const auto x = (Vec<uint32_t>)a, y = (Vec<uint32_t>)b;
    sum += (Vec<float>)(x & 0xffff0000) * (Vec<float>)(y & 0xffff0000);
    sum += (Vec<float>)(x << 16) * (Vec<float>)(y << 16);
  } else {
#if defined(__AVX512F__)
    // The intrinsic would need every loop around it to be compiled for AVX512-BF16 too.
    Vec<float> total = sum;
    asm("vdpbf16ps %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
    sum = total;
#endif
  }
}

// Calls f with the arithmetic as a constant.
template <class F>
inline void VisitArithmetic(Arithmetic arithmetic, F f) {
  using enum Arithmetic;
  if (arithmetic == kFloats) return f(std::integral_constant<Arithmetic, kFloats>{});
  if (arithmetic == kEmulatedPairs) return f(std::integral_constant<Arithmetic, kEmulatedPairs>{});
  f(std::integral_constant<Arithmetic, kPairInstruction>{});
}

}  // namespace
}  // namespace chainerx
