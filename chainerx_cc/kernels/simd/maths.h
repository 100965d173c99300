#pragma once

// Elementary functions of vectors. They are within 4 ulp, and right for NaN, infinities and denormals. The float32
// polynomials are minimax fits on the reduced ranges; the float64 ones are Taylor series or Chebyshev fits.
//
// A plain function that is named as a row of elementwise_table.h takes the place of that row's formula.

#include "kernels/simd/vec.h"

namespace chainerx {
namespace {

using Floats = Vec<float>;
using Doubles = Vec<double>;
using FloatBits = Vec<int32_t>;
using DoubleBits = Vec<int64_t>;

// Given a constant, compilers would compare and blend instead.
#if defined(__AVX2__) && !defined(__AVX512F__)
inline Floats Min(Floats a, Floats b) { return _mm256_min_ps(a, b); }
inline Floats Max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
inline Doubles Min(Doubles a, Doubles b) { return _mm256_min_pd(a, b); }
inline Doubles Max(Doubles a, Doubles b) { return _mm256_max_pd(a, b); }
#endif

// Coefficients run from the constant term upwards.
template <class V, class... Rest>
inline V Polynomial(V x, LaneOf<V> constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Splat(constant);
  } else {
    return Polynomial(x, rest...) * x + constant;
  }
}

// The same in two chains of dependent operations, which finish sooner than one long one.
template <class V, int kCount>
[[gnu::always_inline]] inline V Polynomial(V x, const LaneOf<V> (&coefficients)[kCount]) {
  const V square = x * x;
  V chains[2];
#pragma GCC unroll 32
  for (int i = kCount - 1; i >= 0; --i) {
    chains[i % 2] = i + 2 >= kCount ? Splat(coefficients[i]) : chains[i % 2] * square + coefficients[i];
  }
  return chains[0] + x * chains[1];
}

inline Floats Abs(Floats x) { return (Floats)((FloatBits)x & INT32_MAX); }
inline Doubles Abs(Doubles x) { return (Doubles)((Vec<int64_t>)x & INT64_MAX); }
inline Floats WithSignOf(Floats magnitude, Floats x) {
  return (Floats)((FloatBits)magnitude | ((FloatBits)x & INT32_MIN));
}

inline Doubles WithSignOf(Doubles magnitude, Doubles x) {
  return (Doubles)((DoubleBits)magnitude | ((DoubleBits)x & INT64_MIN));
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

// Adding this to a float rounds it to an integer, which is left in the low bits.
constexpr float kRounder = 0x1.8p23f;

inline Floats Exp(Floats x) {
  // Max and Min return their second argument when it is NaN.
  x = Min(Splat(89.0f), Max(Splat(-104.0f), x));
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

inline Floats Expm1(Floats x) {
  const Floats bounded = Min(Splat(89.0f), Max(Splat(-20.0f), x));
  const Floats shifted = bounded * 1.44269504f + kRounder, n = shifted - kRounder;
  const Floats r = bounded - n * kLn2High - n * kLn2Low;
  const Floats reduced =
      r + r * r * Polynomial(r, 0.5f, 0.166666667f, 0.0416664649f, 0.00833331093f, 0.00139336479f, 0.000198909885f);
  const Floats half_scale = (Floats)(((FloatBits)shifted + 126) << 23);
  return x == 0 ? x : n == 0 ? reduced : 2 * (half_scale * reduced + (half_scale - 0.5f));
}

inline Floats Log(Floats x) {
  // The logarithm of 2^n m, with m between 0.75 and 1.5.
  const auto of_parts = [](Floats n, Floats m) {
    const Floats f = m - 1.0f, z = f * f;
    const Floats even = Polynomial(z, -0.500000596f, -0.24993442f, -0.168228149f, -0.120674647f);
    const Floats odd = Polynomial(z, 0.333335489f, 0.199770734f, 0.149839714f, 0.0541329011f);
    return n * 0.693147181f + (f + z * (even + f * odd));
  };
#if defined(__AVX512F__)
  const Floats m = _mm512_maskz_getmant_ps(0xffff, x, _MM_MANT_NORM_p75_1p5, _MM_MANT_SIGN_nan);
  return of_parts(_mm512_maskz_getexp_ps(0xffff, x) - _mm512_maskz_getexp_ps(0xffff, m), m);
#else
  const auto denormal = x < 0x1p-126f;
  const FloatBits bits = (FloatBits)Abs(denormal ? x * 0x1p23f : x), e = (bits - 0x3f400000) >> 23;
  const Floats y = of_parts(__builtin_convertvector(e - (denormal & 23), Floats), (Floats)(bits - (e << 23)));
  const Floats special = x == 0 ? Splat(-__builtin_inff()) : x < 0 ? Splat(__builtin_nanf("")) : x;
  return ((x > 0) & (x < __builtin_inff())) ? y : special;
#endif
}

inline Floats Tanh(Floats x) {
  const Floats a = Abs(x), z = x * x;
  const Floats small = a + a * z * Polynomial(z, -0.33333282f, 0.13331442f, -0.05373972f, 0.02063909f, -0.00570499f);
  const Floats large = 1.0f - 2.0f / (Exp(a + a) + 1.0f);
  return WithSignOf(a < 0.625f ? small : large, x);
}

// exp(a^2) erfc(a) for a >= 0: a minimax fit, good to 1e-7 until erfc underflows.
inline Floats ScaledErfc(Floats a) {
  const Floats t = 1.0f / (1.0f + 0.4f * a), z = t * t;
  const Floats even = Polynomial(z, 0.225635618f, 0.202053919f, 0.0812529176f, 0.0858449414f, 0.0414346531f);
  const Floats odd = Polynomial(z, 0.226419568f, 0.192749456f, 0.0858190432f, -0.141210064f);
  return t * even + z * odd;
}

inline Floats Erf(Floats x) {
  const Floats a = Abs(x);
  const Floats small = a * Polynomial(x * x, 1.12837917f, -0.37612626f, 0.11283585f, -0.02685381f, 0.00518833f,
                                      -0.00080102f, 0.00007854f);
  return WithSignOf(a < 1.0f ? small : 1.0f - ScaledErfc(a) * Exp(-a * a), x);
}

// The standard normal distribution function.
inline Floats NormalCdf(Floats x) {
  const Floats tail = 0.5f * ScaledErfc(Abs(x) * 0.70710678f) * Exp(x * x / -2);
  return x < 0 ? tail : 1.0f - tail;
}

inline Doubles Sqrt(Doubles x) {
  return EachLane(x, [](double v) { return __builtin_sqrt(v); });
}

constexpr double kDoubleRounder = 0x1.8p52;
constexpr double kWideLn2High = 0x1.62e42feep-1, kWideLn2Low = 0x1.a39ef35793c76p-33;

inline Doubles Nearest(Doubles x) { return x + kDoubleRounder - kDoubleRounder; }
inline Doubles PowerOfTwo(Doubles n) { return (Doubles)((DoubleBits)(n + (kDoubleRounder + 1023)) << 52); }

// (exp(r) - 1 - r) / r^2, for |r| up to log(2) / 2.
inline Doubles ExpSeries(Doubles r) {
  return Polynomial(r, {1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320, 1.0 / 362880,
                        1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800});
}

// exp(x) / 2^n - 1, where n is the integer nearest to x / log 2.
inline Doubles ReducedExpm1(Doubles x, Doubles n) {
  const Doubles r = x - n * kWideLn2High - n * kWideLn2Low;
  return r + r * r * ExpSeries(r);
}

inline Doubles Exp(Doubles x) {
  x = Min(Splat(710.0), Max(Splat(-746.0), x));
  const Doubles n = Nearest(x * 1.4426950408889634), y = 1 + ReducedExpm1(x, n);
#if defined(__AVX512F__)
  return _mm512_maskz_scalef_pd(0xff, y, n);
#else
  const Doubles half = Nearest(0.5 * n);
  return y * PowerOfTwo(half) * PowerOfTwo(n - half);
#endif
}

inline Doubles Expm1(Doubles x) {
  const Doubles bounded = Min(Splat(710.0), Max(Splat(-40.0), x)), n = Nearest(bounded * 1.4426950408889634);
  const Doubles reduced = ReducedExpm1(bounded, n), half_scale = PowerOfTwo(n - 1);
  return x == 0 ? x : n == 0 ? reduced : 2 * (half_scale * reduced + (half_scale - 0.5));
}

// Writes a positive, normal x as 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2), and returns f.
inline Doubles Fraction(Doubles x, Doubles& n) {
  using Bits = Vec<uint64_t>;
  const Bits biased = ((Bits)x + (0x3ff0000000000000 - 0x3fe6a09e667f3bcd)) >> 52;
  n = (Doubles)(biased | (Bits)Splat(0x1p52)) - (0x1p52 + 1023);
  return (Doubles)((Bits)x - ((biased - 1023) << 52)) - 1;
}

// log(1 + f) = 2 atanh(s), arranged so that the leading term f is exact.
inline Doubles Log(Doubles x) {
  const auto denormal = x < 0x1p-1022;
  Doubles n;
  const Doubles f = Fraction(denormal ? x * 0x1p52 : x, n);
  n = denormal ? n - 52 : n;
  const Doubles s = f / (2 + f), z = s * s, half_square = 0.5 * f * f;
  const Doubles series = Polynomial(z * z, 2.0 / 3, 2.0 / 7, 2.0 / 11, 2.0 / 15, 2.0 / 19) +
                         z * Polynomial(z * z, 2.0 / 5, 2.0 / 9, 2.0 / 13, 2.0 / 17, 2.0 / 21);
  const Doubles y = n * kWideLn2High + (f - (half_square - (s * (half_square + z * series) + n * kWideLn2Low)));
  const Doubles special = x == 0 ? Splat(-__builtin_inf()) : x < 0 ? Splat(__builtin_nan("")) : x;
  return ((x > 0) & (x < __builtin_inf())) ? y : special;
}

inline Doubles Tanh(Doubles x) {
  const Doubles e = Expm1(2 * Min(Splat(20.0), Abs(x)));
  return WithSignOf(e / (e + 2), x);
}

// Good until erfc underflows, at 28.
inline Doubles ScaledErfc(Doubles a) {
  const Doubles u = 1 / (Min(Splat(28.0), a) + 4);
  return u * Polynomial(1 - 8 * u,
                        {1.095995661000491,      -0.976548729080882,     0.7732087022652453,     -0.540853831313232,
                         0.3308515878775732,     -0.17401093724020053,   0.07638151491851647,    -0.026370053333114825,
                         0.006112055557500744,   -0.0002809589581115879, -0.0004550520850287462, 0.00017681347792436317,
                         -3.637368094617784e-06, -1.88636825726794e-05,  4.699262077965546e-06,  1.4314173217233973e-06,
                         -8.522279909356253e-07, -8.667466799943592e-08, 1.2738540695049036e-07, 1.0296397494415425e-08,
                         -1.490396715699329e-08, -3.227131784144005e-09});
}

inline Doubles Erf(Doubles x) {
  const Doubles a = Abs(x);
  const Doubles small =
      a * Polynomial(x * x, {1.1283791670955126, -0.3761263890318375, 0.11283791670954879, -0.026866170645076792,
                             0.0052239776248180145, -0.000854832698083379, 0.0001205533111164271,
                             -1.4925595266831182e-05, 1.6461000484121368e-06, -1.6350312701054695e-07,
                             1.4659775274047436e-08, -1.1372848856791674e-09, 5.957176147748911e-11});
  return WithSignOf(a < 1 ? small : 1 - ScaledErfc(a) * Exp(-a * a), x);
}

inline Doubles NormalCdf(Doubles x) {
  const Doubles tail = 0.5 * ScaledErfc(Abs(x) * 0.7071067811865476) * Exp(x * x / -2);
  return x < 0 ? tail : 1 - tail;
}

// The quotient cancels the rounding error of 1 + x.
constexpr auto kLog1p = [](auto x) {
  const auto u = 1 + x, rounded = u - 1;
  return ((rounded == 0) | (x == __builtin_inff())) ? x : Log(u) * (x / rounded);
};
inline Floats Log1p(Floats x) { return kLog1p(x); }
inline Doubles Log1p(Doubles x) { return kLog1p(x); }

constexpr auto kSigmoid = []<class V>(V x) {
  const V e = Exp(-Abs(x));
  return (x < 0 ? e : V{} + 1) / (1 + e);
};
inline Floats Sigmoid(Floats x) { return kSigmoid(x); }
inline Doubles Sigmoid(Doubles x) { return kSigmoid(x); }

}  // namespace
}  // namespace chainerx
