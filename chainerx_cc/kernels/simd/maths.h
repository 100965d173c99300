#pragma once

// Elementary functions of vectors. In float32 they are within 4 ulp, and right for NaN, infinities and denormals;
// float64 goes to the C library lane by lane. The polynomials are minimax fits on the reduced ranges.

#include "kernels/simd/vec.h"

namespace chainerx {
namespace {

using Floats = Vec<float>;
using Doubles = Vec<double>;
using FloatBits = Vec<int32_t>;

// Coefficients run from the constant term upwards.
template <class V, class... Rest>
inline V Polynomial(V x, float constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Splat(constant);
  } else {
    return Polynomial(x, rest...) * x + constant;
  }
}

inline Floats Abs(Floats x) { return (Floats)((FloatBits)x & INT32_MAX); }
inline Doubles Abs(Doubles x) { return (Doubles)((Vec<int64_t>)x & INT64_MAX); }
inline Floats WithSignOf(Floats magnitude, Floats x) {
  return (Floats)((FloatBits)magnitude | ((FloatBits)x & INT32_MIN));
}

inline Floats Sqrt(Floats x) {
#if defined(__AVX512F__)
  return _mm512_maskz_sqrt_ps(0xffff, x);
#elif defined(__AVX2__)
  return _mm256_sqrt_ps(x);
#else
  return EachLane(x, [](float v) { return __builtin_sqrtf(v); });
#endif
}

// log 2 in two parts; the first has so few bits that its product with an exponent is exact.
constexpr float kLn2High = 0.693359375f, kLn2Low = -2.12194440e-4f;

inline Floats Exp(Floats x) {
  // Max and Min return their second argument when it is NaN.
  x = Min(Splat(89.0f), Max(Splat(-104.0f), x));
  constexpr float kRounder = 0x1.8p23f;
  const Floats shifted = x * 1.44269504f + kRounder;
  const Floats n = shifted - kRounder;
  const Floats r = x - n * kLn2High - n * kLn2Low;
  const Floats y = Polynomial(r, 1.0f, 1.0f, 0.49999994f, 0.16666521f, 0.04166839f, 0.00836871f, 0.00138146f);
#if defined(__AVX512F__)
  return _mm512_maskz_scalef_ps(0xffff, y, n);
#else
  // Two factors, because 2^n alone may be outside the normal range.
  const FloatBits exponent = (FloatBits)shifted - (FloatBits)Splat(kRounder), half = exponent >> 1;
  return y * (Floats)((half + 127) << 23) * (Floats)((exponent - half + 127) << 23);
#endif
}

inline Floats Log(Floats x) {
  const auto denormal = x < 0x1p-126f;
  const FloatBits bits = (FloatBits)(denormal ? x * 0x1p23f : x);
  // x = 2^e m, with m between sqrt(1/2) and sqrt(2).
  const FloatBits e = (bits - 0x3f3504f3) >> 23;
  const Floats f = (Floats)(bits - (e << 23)) - 1.0f;
  const Floats n = __builtin_convertvector(e - (denormal & 23), Floats);
  // log m = 2 atanh(s), arranged so that the leading term f is exact.
  const Floats s = f / (2.0f + f), z = s * s, half_square = 0.5f * f * f;
  const Floats tail = s * (half_square + z * Polynomial(z, 2.0f / 3, 2.0f / 5, 2.0f / 7, 2.0f / 9));
  const Floats y = n * kLn2High + (f - (half_square - (tail + n * kLn2Low)));
  const Floats special = x == 0 ? Splat(-__builtin_inff()) : x < 0 ? Splat(__builtin_nanf("")) : x;
  return (x > 0) & (x < __builtin_inff()) ? y : special;
}

inline Floats Log1p(Floats x) {
  // The quotient cancels the rounding error of 1 + x.
  const Floats u = 1.0f + x, rounded = u - 1.0f;
  return (rounded == 0) | (x == __builtin_inff()) ? x : Log(u) * (x / rounded);
}

inline Floats Tanh(Floats x) {
  const Floats a = Abs(x), z = x * x;
  const Floats small = a + a * z * Polynomial(z, -0.33333282f, 0.13331442f, -0.05373972f, 0.02063909f, -0.00570499f);
  const Floats large = 1.0f - 2.0f / (Exp(a + a) + 1.0f);
  return WithSignOf(a < 0.625f ? small : large, x);
}

// 1 - erf(a) for a >= 0, as t exp(-a^2 + p(t)).
inline Floats ErfcOfPositive(Floats a) {
  const Floats t = 1.0f / (1.0f + 0.5f * a);
  return t * Exp(Polynomial(t, -1.26551223f, 1.00002368f, 0.37409196f, 0.09678418f, -0.18628806f, 0.27886807f,
                            -1.13520398f, 1.48851587f, -0.82215223f, 0.17087277f) -
                 a * a);
}

inline Floats Erf(Floats x) {
  const Floats a = Abs(x);
  const Floats small = a * Polynomial(x * x, 1.12837917f, -0.37612626f, 0.11283585f, -0.02685381f, 0.00518833f,
                                      -0.00080102f, 0.00007854f);
  return WithSignOf(a < 1.0f ? small : 1.0f - ErfcOfPositive(a), x);
}

// The standard normal distribution function.
inline Floats NormalCdf(Floats x) {
  const Floats tail = 0.5f * ErfcOfPositive(Abs(x) * 0.70710678f);
  return x < 0 ? tail : 1.0f - tail;
}

inline Doubles Sqrt(Doubles x) {
  return EachLane(x, [](double v) { return __builtin_sqrt(v); });
}
inline Doubles Exp(Doubles x) {
  return EachLane(x, [](double v) { return __builtin_exp(v); });
}
inline Doubles Log(Doubles x) {
  return EachLane(x, [](double v) { return __builtin_log(v); });
}
inline Doubles Log1p(Doubles x) {
  return EachLane(x, [](double v) { return __builtin_log1p(v); });
}
inline Doubles Tanh(Doubles x) {
  return EachLane(x, [](double v) { return __builtin_tanh(v); });
}
inline Doubles Erf(Doubles x) {
  return EachLane(x, [](double v) { return __builtin_erf(v); });
}
inline Doubles NormalCdf(Doubles x) {
  return EachLane(x, [](double v) { return 0.5 * __builtin_erfc(-v * 0.7071067811865476); });
}

template <class V>
inline V Sigmoid(V x) {
  const V e = Exp(-Abs(x));
  return (x < 0 ? e : V{} + 1) / (1 + e);
}

}  // namespace
}  // namespace chainerx
