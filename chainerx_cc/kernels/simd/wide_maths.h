#pragma once

// The rarer float32 functions. Working in float64 leaves digits to spare, so their textbook formulas are accurate.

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
  return ReduceLanes(mask, [](auto a, auto b) { return a | b; }) != 0;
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

// sin(x + shift pi) to float32's precision, for |x| below 2^20.
inline Doubles ShiftedSine(Doubles x, double shift) {
  const Doubles rounded = x * 0.3183098861837907 + shift + kDoubleRounder, turns = rounded - kDoubleRounder - shift;
  const Doubles r = x - turns * 0x1.921fb544p1 - turns * 0x1.0b4611a626331p-33;
  const Doubles y =
      r * Polynomial(r * r, 1.0, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880, -1.0 / 39916800, 1.0 / 6227020800);
  return (Doubles)((DoubleBits)y ^ (DoubleBits)rounded << 63);
}

// Huge angles need many more digits of pi, which the C library has.
template <class F>
[[gnu::always_inline]] inline Floats OfAngle(Floats x, float (*exact)(float), F f) {
  const Floats y = InDoubles(f, x);
  const FloatBits huge = Abs(x) >= 0x1p20f;
  return AnyLane(huge) ? (huge ? EachLane(x, exact) : y) : y;
}

inline Floats Sin(Floats x) {
  return OfAngle(x, [](float v) { return __builtin_sinf(v); }, [](Doubles v) { return ShiftedSine(v, 0); });
}
inline Floats Cos(Floats x) {
  return OfAngle(x, [](float v) { return __builtin_cosf(v); }, [](Doubles v) { return ShiftedSine(v, 0.5); });
}
inline Floats Tan(Floats x) {
  return OfAngle(
      x, [](float v) { return __builtin_tanf(v); }, [](Doubles v) { return ShiftedSine(v, 0) / ShiftedSine(v, 0.5); });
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
