#include "kernels/elementwise_loops.h"
#include "kernels/simd/vec.h"

namespace chainerx {
namespace {

float Widen(Half half) {
  const uint32_t bits = static_cast<uint32_t>(half), sign = (bits & 0x8000) << 16, rest = (bits & 0x7fff) << 13;
  // Multiplying rebiases the exponent, and is exact for denormals too.
  const uint32_t finite = __builtin_bit_cast(uint32_t, __builtin_bit_cast(float, rest) * 0x1p112f);
  return __builtin_bit_cast(float, sign | ((bits & 0x7c00) == 0x7c00 ? rest | 0x7f800000 : finite));
}

// Rounds to nearest, once: going through float would round a double twice.
Half Narrow(double x) {
  const uint16_t sign = __builtin_signbit(x) ? 0x8000 : 0;
  const double size = __builtin_fabs(x);
  if (!(size < 65520)) return Half(sign | (size != size ? 0x7e00 : 0x7c00));
  const int exponent = Max(static_cast<int>(__builtin_bit_cast(uint64_t, size) >> 52) - 1023, -14);
  const double steps = size * __builtin_bit_cast(double, static_cast<uint64_t>(1023 + 10 - exponent) << 52);
  return Half(sign | (((exponent + 14) << 10) + static_cast<int>(__builtin_rint(steps))));
}

float Widen(BFloat16 x) { return __builtin_bit_cast(float, static_cast<uint32_t>(x) << 16); }

BFloat16 Shorten(float x) {
  const uint32_t bits = __builtin_bit_cast(uint32_t, x);
  return BFloat16((x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

// Of the two floats around x, the odd one never lies on a tie, so x is rounded only once.
BFloat16 Shorten(double x) {
  const float near = static_cast<float>(x);
  const uint32_t towards_zero = __builtin_bit_cast(uint32_t, near) - (__builtin_fabs(near) > __builtin_fabs(x));
  return Shorten(__builtin_bit_cast(float, towards_zero | (near != x)));
}

BFloat16 Shorten(int64_t x) { return Shorten(static_cast<double>(x)); }

template <class To, class From>
To Convert(From x) {
  if constexpr (std::is_same_v<From, Bool>) {
    return Convert<To>(int32_t{x != Bool{}});
  } else if constexpr (std::is_same_v<From, Half> || std::is_same_v<From, BFloat16>) {
    return Convert<To>(Widen(x));
  } else if constexpr (std::is_same_v<To, Bool>) {
    return Bool{x != 0};
  } else if constexpr (std::is_same_v<To, Half>) {
    return Narrow(static_cast<double>(x));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return Shorten(x);
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return static_cast<To>(x >= From(-0x1p63) && x < From(0x1p63) ? static_cast<int64_t>(x) : INT64_MIN);
  } else {
    return static_cast<To>(x);
  }
}

template <class From, class To>
void CastLoop(int64_t n, void* out, const void* const* in) {
  const From* __restrict x = static_cast<const From*>(in[0]);
  To* __restrict y = static_cast<To*>(out);
  int64_t i = 0;
#ifdef __AVX512F__
  if constexpr (std::is_same_v<From, Half> && std::is_same_v<To, float>) {
    for (; i + 16 <= n; i += 16) Store(y + i, _mm512_maskz_cvtph_ps(0xffff, _mm256_loadu_epi16(x + i)));
  } else if constexpr (std::is_same_v<From, float> && std::is_same_v<To, Half>) {
    for (; i + 16 <= n; i += 16) _mm256_storeu_epi16(y + i, _mm512_maskz_cvtps_ph(0xffff, Load(x + i), 0));
  }
#endif
#ifdef __F16C__
  if constexpr (std::is_same_v<From, Half> && std::is_same_v<To, float>) {
    for (; i + 8 <= n; i += 8) _mm256_storeu_ps(y + i, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i*)(x + i))));
  } else if constexpr (std::is_same_v<From, float> && std::is_same_v<To, Half>) {
    for (; i + 8 <= n; i += 8) _mm_storeu_si128((__m128i*)(y + i), _mm256_cvtps_ph(_mm256_loadu_ps(x + i), 0));
  }
#endif
  for (; i < n; ++i) y[i] = Convert<To>(x[i]);
}

template <class Compute>
void AddCasts(CastLoops& loops, Dtype compute) {
#define CHAINERX_ADD_CASTS(id, name, kind, Item, digits)                                           \
  loops.cast[static_cast<int>(Dtype::k##id)][static_cast<int>(compute)] = CastLoop<Item, Compute>; \
  loops.cast[static_cast<int>(compute)][static_cast<int>(Dtype::k##id)] = CastLoop<Compute, Item>;
  CHAINERX_DTYPES(CHAINERX_ADD_CASTS)
}

CastLoops MakeLoops() {
  CastLoops loops{};
  AddCasts<int64_t>(loops, Dtype::kInt64);
  AddCasts<float>(loops, Dtype::kFloat32);
  AddCasts<double>(loops, Dtype::kFloat64);
  return loops;
}

}  // namespace

CHAINERX_DEFINE_LOOPS(CastLoops, MakeLoops())

}  // namespace chainerx
