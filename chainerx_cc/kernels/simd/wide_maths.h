#pragma once

// The rarer float32 functions. Most work in float64, which leaves digits to spare, so textbook formulas are accurate.

#include "kernels/simd/maths.h"

namespace chainerx {
namespace {

// Applies f to each half of the lanes, widened.
template <class F, class... Vectors>
[[gnu::always_inline]] inline Floats InDoubles(F f, Vectors... xs) {
  typedef double Both __attribute__((vector_size(2 * kVectorBytes)));
  union Halves {
    Both both;
    Doubles half[2];
  };
  const Halves y{.half = {f(Halves{__builtin_convertvector(xs, Both)}.half[0]...),
                          f(Halves{__builtin_convertvector(xs, Both)}.half[1]...)}};
  return __builtin_convertvector(y.both, Floats);
}

inline bool AnyLane(FloatBits mask) {
#if defined(__AVX512F__)
  return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0;
#else
  return ReduceLanes(mask, [](auto a, auto b) { return a | b; }) != 0;
#endif
}

// These two are good to nine digits within the range of float32. The logarithm takes no negative number.
inline Doubles RoughExp2(Doubles x) {
  x = Min(Splat(200.0), Max(Splat(-200.0), x));
  const Doubles n = Nearest(x), r = (x - n) * 0.6931471805599453, z = r * r;
  return PowerOfTwo(n) * (Polynomial(z, 1.0, 1.0 / 2, 1.0 / 24, 1.0 / 720, 1.0 / 40320) +
                          r * Polynomial(z, 1.0, 1.0 / 6, 1.0 / 120, 1.0 / 5040));
}

inline Doubles RoughLog2(Doubles x) {
  Doubles n;
  const Doubles f = Fraction(x, n), s = f / (2 + f);
  const Doubles y = n + 2.8853900817779268 * s * Polynomial(s * s, 1.0, 1.0 / 3, 1.0 / 5, 1.0 / 7, 1.0 / 9, 1.0 / 11);
  return x == 0 ? Splat(-__builtin_inf()) : x < __builtin_inf() ? y : x;
}

// x - n pi. The terms nearly cancel, so the products must not be rounded to float32.
inline Floats LessHalfTurns(Floats x, Floats n) {
#if defined(__AVX2__)
  const auto less = [n](Floats from, float part) -> Floats {
#if defined(__AVX512F__)
    return _mm512_fnmadd_ps(n, Splat(part), from);
#else
    return _mm256_fnmadd_ps(n, Splat(part), from);
#endif
  };
  return less(less(less(x, 0x1.921fb6p1f), -0x1.777a5cp-24f), -0x1.ee59dap-49f);
#else
  return InDoubles([](Doubles v, Doubles k) { return v - k * 0x1.921fb544p1 - k * 0x1.0b4611a626331p-33; }, x, n);
#endif
}

// An angle within about pi / 2 of zero that has the same sine as x + shift pi, for |x| below 2^20.
inline Floats ReducedAngle(Floats x, float shift) {
  const Floats rounded = x * 0.318309886f + shift + kRounder;
  return (Floats)((FloatBits)LessHalfTurns(x, rounded - kRounder - shift) ^ (FloatBits)rounded << 31);
}

template <class V>
inline V SineOfReduced(V r) {
  return r + r * (r * r) * Polynomial(r * r, -0.166666523f, 0.00833286811f, -0.000197955756f, 2.5760321e-06f);
}

// Huge angles need many more digits of pi, which the C library has.
[[gnu::always_inline]] inline Floats OfAngle(Floats x, float (*exact)(float), Floats y) {
  const FloatBits huge = Abs(x) >= 0x1p20f;
  return __builtin_expect(AnyLane(huge), false) ? (huge ? EachLane(x, exact) : y) : y;
}

inline Floats Sin(Floats x) {
  return OfAngle(x, [](float v) { return __builtin_sinf(v); }, x == 0 ? x : SineOfReduced(ReducedAngle(x, 0)));
}
inline Floats Cos(Floats x) {
  return OfAngle(x, [](float v) { return __builtin_cosf(v); }, SineOfReduced(ReducedAngle(x, 0.5f)));
}
inline Floats Tan(Floats x) {
  const auto quotient = [](Doubles a, Doubles b) { return SineOfReduced(a) / SineOfReduced(b); };
  const Floats y = InDoubles(quotient, ReducedAngle(x, 0), ReducedAngle(x, 0.5f));
  return OfAngle(x, [](float v) { return __builtin_tanf(v); }, x == 0 ? x : y);
}

inline Floats Exp2(Floats x) {
  return InDoubles([](Doubles v) { return RoughExp2(v); }, x);
}
inline Floats Expm1(Floats x) {
  return InDoubles([](Doubles v) { return Expm1(v); }, x);
}
inline Floats Log2(Floats x) {
  return InDoubles([](Doubles v) { return Log(v) * 1.4426950408889634; }, x);
}
inline Floats Log10(Floats x) {
  return InDoubles([](Doubles v) { return Log(v) * 0.4342944819032518; }, x);
}

inline Floats Sinh(Floats x) {
  const auto of_size = [](Doubles v) {
    const Doubles e = Expm1(Min(Splat(100.0), v));
    return 0.5 * (e + e / (e + 1));
  };
  return WithSignOf(InDoubles(of_size, Abs(x)), x);
}
inline Floats Cosh(Floats x) {
  return InDoubles([](Doubles v) { return 0.5 * (Exp(v) + 1 / Exp(v)); }, x);
}

inline Floats Power(Floats base, Floats exponent) {
  Floats y = InDoubles([](Doubles b, Doubles e) { return RoughExp2(e * RoughLog2(b)); }, Abs(base), exponent);
  const FloatBits whole = __builtin_convertvector(Abs(exponent) < 0x1p30f ? exponent : Floats{}, FloatBits);
  y = (Floats)((FloatBits)y | ((FloatBits)base & whole << 31));
  // The C library decides the special cases: 0^0, 1^inf, and a negative base to anything but a modest integer.
  const FloatBits special = (y != y) | (((FloatBits)base < 0) & (__builtin_convertvector(whole, Floats) != exponent));
  if (AnyLane(special)) {
    for (int i = 0; i < kLanes<float>; ++i) y[i] = special[i] ? __builtin_powf(base[i], exponent[i]) : y[i];
  }
  return y;
}

}  // namespace
}  // namespace chainerx
