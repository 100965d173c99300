#pragma once

// The rarer functions. For float32 most work in float64, which leaves digits to spare, so textbook formulas are
// accurate.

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

template <class Mask>
inline bool AnyLane(Mask mask) {
#if defined(__AVX512F__)
  return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0;
#elif defined(__AVX2__)
  return _mm256_movemask_epi8((__m256i)mask) != 0;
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
template <class V, class Exact>
[[gnu::always_inline]] inline V OfAngle(V x, Exact exact, V y) {
  const auto huge = Abs(x) >= 0x1p20f;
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

// sin(r) for |r| up to pi / 2, negated where the lowest bit of `turns` is set.
inline Doubles SineAfterHalfTurns(Doubles r, Doubles turns) {
  const Doubles z = r * r;
  const Doubles y = r + r * z *
                            Polynomial(z, -0.16666666666666666, 0.008333333333333316, -0.00019841269841254971,
                                       2.7557319219162273e-06, -2.5052107616873647e-08, 1.6058977304519656e-10,
                                       -7.643970043159376e-13, 2.731441604451164e-15);
  return (Doubles)((DoubleBits)y ^ (DoubleBits)turns << 63);
}

// sin(x + shift pi) for |x| below 2^20. The first three parts of pi are so short that their products are exact.
inline Doubles ShiftedSine(Doubles x, double shift) {
  const Doubles rounded = x * 0.3183098861837907 + shift + kDoubleRounder, n = rounded - kDoubleRounder - shift;
  const Doubles rest = x - n * 0x1.921fb544p1 - n * 0x1.0b4611a6p-33;
  return SineAfterHalfTurns(rest - n * 0x1.3198a2ep-68 - n * 0x1.b839a252049c1p-103, rounded);
}

inline Doubles Sin(Doubles x) {
  return OfAngle(x, [](double v) { return __builtin_sin(v); }, x == 0 ? x : ShiftedSine(x, 0));
}
inline Doubles Cos(Doubles x) {
  return OfAngle(x, [](double v) { return __builtin_cos(v); }, ShiftedSine(x, 0.5));
}

// (atan(t) - t) / t^3 as a function of t^2, for |t| up to tan(pi / 8).
inline Floats ArctanSeries(Floats z) {
  return Polynomial(z, -0.333333318f, 0.199995402f, -0.142639464f, 0.107436316f, -0.0645159726f);
}
inline Doubles ArctanSeries(Doubles z) {
  return Polynomial(z, {-0.3333333333333333, 0.19999999999995513, -0.1428571428466518, 0.11111111015146714,
                        -0.0909090457366906, 0.07692183087342026, -0.06664509989818045, 0.058581362519061465,
                        -0.05085383488842831, 0.03922974453661223, -0.019174543572021332});
}

// The angle of the point (x, y) for y >= 0, measured from the nearest multiple of pi / 4. Both must be of modest size,
// or else one of them.
template <class V, class T = LaneOf<V>>
inline V Angle(V y, V x) {
  const V a = Abs(x);
  const auto flat = y <= T(0.41421356237) * a, steep = a <= T(0.41421356237) * y;
  const V t = (flat ? y : steep ? -a : y - a) / (flat ? a : steep ? y : y + a);
  const V angle = t + t * (t * t) * ArctanSeries(t * t), eighths = flat ? V{} : steep ? Splat(T(2)) : Splat(T(1));
  return (x < 0 ? 4 - eighths : eighths) * T(0.7853981633974483) + (x < 0 ? -angle : angle);
}

constexpr auto kArctan2 = []<class V>(V y, V x) {
  V angle = WithSignOf(Angle(Abs(y), x), y);
  // The C library takes the sizes at which sums overflow or products underflow, and the signs of zeros.
  const V size = Abs(x) + Abs(y);
  if (const auto special = !((size > 0x1p-100f) & (size < 0x1p100f)); AnyLane(special)) {
    for (int i = 0; i < kLanes<LaneOf<V>>; ++i) angle[i] = special[i] ? __builtin_atan2(y[i], x[i]) : angle[i];
  }
  return angle;
};
inline Floats Arctan2(Floats y, Floats x) { return kArctan2(y, x); }
inline Doubles Arctan2(Doubles y, Doubles x) { return kArctan2(y, x); }
inline Floats Arctan(Floats x) { return WithSignOf(Angle(Abs(x), Splat(1.0f)), x); }
inline Doubles Arctan(Doubles x) { return WithSignOf(Angle(Abs(x), Splat(1.0)), x); }
inline Floats Arcsin(Floats x) { return WithSignOf(Angle(Abs(x), Sqrt((1 - x) * (1 + x))), x); }
inline Doubles Arcsin(Doubles x) { return WithSignOf(Angle(Abs(x), Sqrt((1 - x) * (1 + x))), x); }
inline Floats Arccos(Floats x) { return Angle(Sqrt((1 - x) * (1 + x)), x); }
inline Doubles Arccos(Doubles x) { return Angle(Sqrt((1 - x) * (1 + x)), x); }

inline Floats Exp2(Floats x) {
  return InDoubles([](Doubles v) { return RoughExp2(v); }, x);
}
inline Floats Erfc(Floats x) {
  const auto of_size = [](Doubles a) {
    const Doubles u = 1 / (a + 2.5);
    return RoughExp2(a * a * -1.4426950408889634) * u *
           Polynomial(u,
                      {0.5642144722217, 1.408959362551, 3.283682765041, 6.117960560408, 17.14206549738, -13.45773302414,
                       110.7761756137, -168.5508124882, -246.6750954932, 694.7062214749, -417.7500743785});
  };
  const Floats tail = InDoubles(of_size, Min(Splat(11.0f), Abs(x)));
  return x < 0 ? 2 - tail : tail;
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

inline Floats Arcsinh(Floats x) {
  const auto of_size = [](Doubles v) { return v < 1e-4 ? v - v * v * v / 6 : Log(v + Sqrt(v * v + 1)); };
  return WithSignOf(InDoubles(of_size, Abs(x)), x);
}
inline Floats Arccosh(Floats x) {
  return InDoubles([](Doubles v) { return Log(v + Sqrt(v - 1) * Sqrt(v + 1)); }, x);
}
inline Floats Arctanh(Floats x) {
  return WithSignOf(InDoubles([](Doubles v) { return 0.5 * Log1p(2 * v / (1 - v)); }, Abs(x)), x);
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

#ifdef __AVX2__
// a b + c, rounded once.
inline Doubles Fused(Doubles a, Doubles b, Doubles c) {
#ifdef __AVX512F__
  return _mm512_fmadd_pd(a, b, c);
#else
  return _mm256_fmadd_pd(a, b, c);
#endif
}

// A number with twice the digits, as a sum.
struct Pair {
  Doubles high, low;
};

// For |a| >= |b|, or a = 0.
inline Pair ExactSum(Doubles a, Doubles b) { return {a + b, b - ((a + b) - a)}; }

inline Pair Times(Pair a, Pair b) {
  const Doubles high = Fused(a.high, b.high, Doubles{});
  return {high, Fused(a.high, b.high, -high) + (a.high * b.low + a.low * b.high)};
}

// As Log, for a positive, normal x. An exponent magnifies its error up to 700 times.
inline Pair PreciseLog(Doubles x) {
  Doubles n;
  const Doubles f = Fraction(x, n), share = 1 / (2 + f), rough = Fused(f, share, Doubles{});
  const Pair s{rough, Fused(-rough, f, f - 2 * rough) * share}, z = Times(s, s);
  const Doubles later = z.high * Polynomial(z.high, {2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13, 2.0 / 15, 2.0 / 17,
                                                     2.0 / 19, 2.0 / 21, 2.0 / 23, 2.0 / 25});
  const Pair series = Times(Times(s, z), ExactSum(Splat(2.0 / 3), later + 0x1.5555555555555p-55));
  const Pair head = ExactSum(n * kWideLn2High, 2 * s.high), sum = ExactSum(head.high, series.high);
  return ExactSum(sum.high, sum.low + head.low + (2 * s.low + series.low + n * kWideLn2Low));
}

inline Doubles Power(Doubles base, Doubles exponent) {
  const Pair t = Times(PreciseLog(Abs(base)), {exponent, Doubles{}});
  const Doubles n = Nearest(t.high * 1.4426950408889634);
  const Pair r = ExactSum(t.high - n * kWideLn2High, t.low - n * kWideLn2Low), head = ExactSum(Splat(1.0), r.high);
  const Doubles tail = r.high * r.high * ExpSeries(r.high);
  Doubles y = (head.high + (head.low + tail + r.low * (head.high + tail))) * PowerOfTwo(n);
  y = base == 0 ? Doubles{} : y;
  y = (Doubles)((DoubleBits)y | ((DoubleBits)base & (DoubleBits)(exponent + kDoubleRounder) << 63));
  // The C library takes results near the ends of the range, and a negative base to anything but a modest integer.
  const auto ordinary = (Abs(base) >= 0x1p-1022) & (Abs(base) <= __DBL_MAX__) & (Abs(t.high) < 700);
  const auto is_whole = (Abs(exponent) < 0x1p51) & (Nearest(exponent) == exponent);
  const auto special = ~(ordinary | ((base == 0) & (exponent > 0))) | (((DoubleBits)base < 0) & ~is_whole);
  if (AnyLane(special)) {
    for (int i = 0; i < kLanes<double>; ++i) y[i] = special[i] ? __builtin_pow(base[i], exponent[i]) : y[i];
  }
  return y;
}
#endif

}  // namespace
}  // namespace chainerx
