#include "kernels/host_routines.h"

#include "kernels/simd/transpose.h"
#include "kernels/simd/wide_maths.h"

namespace chainerx {
namespace {

constexpr double kPi = 3.141592653589793;
// From here on, the asymptotic series have all the digits.
constexpr int kLarge = 10;

// x less the nearest integer.
inline Doubles Remainder(Doubles x) {
  const Doubles rounder = WithSignOf(Splat(0x1p52), x);
  return Abs(x) < 0x1p52 ? x - (x + rounder - rounder) : Doubles{};
}

inline Doubles SinePi(Doubles half_turns) { return SineAfterHalfTurns(kPi * half_turns, Doubles{}); }

// A small x is moved to within 1/2 of 2, by gamma(x + 1) = x gamma(x). That keeps the digits near the zeros.
inline Doubles LogGammaOfPositive(Doubles x) {
  const Doubles t = Remainder(x), whole = x - t;
  Doubles product = whole == 0 ? x * (x + 1) : whole == 1 ? x : Splat(1.0);
  for (int i = 2; i < kLarge; ++i) product *= whole > Splat<double>(i) ? t + Splat<double>(i) : Splat(1.0);
  const auto large = !(x < kLarge);
  const Doubles log = Log(large ? x : product), u = 1 / x;
  const Doubles near_two =
      t * Polynomial(t, {0.42278433509846713, 0.32246703342411326, -0.0673523010531981, 0.02058080842778038,
                         -0.0073855510286719986, 0.002890510331034267, -0.0011927539118428156, 0.0005096695154115458,
                         -0.00022315475400520507, 9.945767355819498e-05, -4.49263133791557e-05, 2.0505590755833454e-05,
                         -9.438715099211532e-06, 4.38470440459836e-06, -2.0439048107029907e-06, 9.200527894968101e-07,
                         -4.3252393445604814e-07, 2.78740805211359e-07, -1.3219945666117874e-07});
  const Doubles series =
      u * Polynomial(u * u, 1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680, 1.0 / 1188, -691.0 / 360360, 1.0 / 156);
  return large ? (x - 0.5) * (log - 1) + (0.4189385332046727 + series) : near_two + (whole < 2 ? -log : log);
}

// Negative numbers are reflected: gamma(x) gamma(-x) = -pi / (x sin(pi x)).
inline Doubles LogGammaOf(Doubles x) {
  const Doubles y = LogGammaOfPositive(Abs(x));
  if (!AnyLane(x < 0)) return y;
  const Doubles t = Abs(Remainder(x)), reflected = -Log(SinePi(t) / kPi * -x) - y;
  return x < -0x1p-60 ? (t == 0 ? Splat(__builtin_inf()) : reflected) : y;
}

// By digamma(x + 1) = digamma(x) + 1 / x, with the reciprocals added as one fraction.
inline Doubles DigammaOf(Doubles x) {
  Doubles a = x < 0 ? 1 - x : x, above{}, below = Splat(1.0);
  const auto large = a >= kLarge;
  for (int i = 0; i < kLarge; ++i) above = above * (a + Splat<double>(i)) + below, below *= a + Splat<double>(i);
  a = large ? a : a + kLarge;
  const Doubles u = 1 / a, z = u * u;
  const Doubles series =
      z * Polynomial(z, 1.0 / 12, -1.0 / 120, 1.0 / 252, -1.0 / 240, 1.0 / 132, -691.0 / 32760, 1.0 / 12);
  const Doubles y = x == 0 ? -1 / x : Log(a) - (large ? Doubles{} : above / below) - (0.5 * u + series);
  if (!AnyLane(x < 0)) return y;
  const Doubles t = Remainder(x), reflected = y - kPi * SinePi(0.5 - Abs(t)) / SinePi(t);
  return x < 0 ? (t == 0 ? Splat(__builtin_nan("")) : reflected) : y;
}

template <class T, Doubles (*kFunction)(Doubles)>
void Map(int64_t n, const T* x, T* y) {
  ForEachVector<T>(n, [&](auto at) {
    if constexpr (sizeof(T) == 4) {
      at.store(y, InDoubles([](Doubles v) { return kFunction(v); }, at.load(x)));
    } else {
      at.store(y, kFunction(at.load(x)));
    }
  });
}

constexpr int kDoubles = kLanes<double>;

template <class T>
void CopyToWork(int64_t n, const T* a, double* work, int64_t stride) {
  for (int64_t i = 0; i < n; ++i) {
    Store(work + i * stride + (n - 1) / kDoubles * kDoubles, Doubles{});
    for (int64_t j = 0; j < n; ++j) work[i * stride + j] = a[i * n + j];
  }
}

// The row from k on with the largest item in column k, or with a NaN.
inline int64_t PivotRow(int64_t n, int64_t k, const double* work, int64_t stride) {
  int64_t best = k;
  double size = 0;
  for (int64_t i = k; i < n; ++i) {
    const double other = __builtin_fabs(work[i * stride + k]);
    if (other > size || other != other) best = i, size = other;
  }
  return best;
}

// Gaussian elimination with partial pivoting, one vector of columns at a time. The columns to its right are brought up
// to date afterwards, so that each of their items is written once for several pivots.
template <class T>
T Determinant(int64_t n, const T* a, double* work, int64_t stride) {
  CopyToWork(n, a, work, stride);
  long double product = 1;  // Its range is wider, so only a result that is out of range overflows.
  for (int64_t own = 0; own < n; own += kDoubles) {
    const auto catch_up = [=](double* row, auto pivots, auto finish) {
      const Doubles factors = Load(row + own);
      for (int64_t j = own + kDoubles; j < n; j += kDoubles) {
        Doubles v = Load(row + j);
        for (int q = 0; q < pivots; ++q) v -= factors[q] * Load(work + (own + q) * stride + j);
        Store(row + j, finish(v));
      }
    };
    for (int64_t k = own; k < Min(own + kDoubles, n); ++k) {
      double *row = work + k * stride, *chosen = work + PivotRow(n, k, work, stride) * stride;
      const double pivot = chosen[k];
      if (pivot == 0) return 0;
      product *= chosen == row ? pivot : -pivot;
      const Doubles scaled = Load(chosen + own) / pivot;
      for (int64_t j = own; j < n; j += kDoubles) {
        const Doubles v = Load(chosen + j);
        Store(chosen + j, Load(row + j));
        Store(row + j, v);
      }
      catch_up(row, k - own, [=](Doubles v) { return v / pivot; });
      const auto is_later = LaneIndices<double>() > k - own;
      for (double* other = row + stride; other < work + n * stride; other += stride) {
        Store(other + own, is_later ? Load(other + own) - other[k] * scaled : Load(other + own));
      }
    }
    for (int64_t i = own + kDoubles; i < n; ++i) {
      catch_up(work + i * stride, std::integral_constant<int, kDoubles>(), [](Doubles v) { return v; });
    }
  }
  return product;
}

// Gauss-Jordan elimination in place, with partial pivoting.
template <class T>
bool Inverse(int64_t n, const T* a, double* work, int64_t stride, int64_t* swaps, T* inverse) {
  CopyToWork(n, a, work, stride);
  for (int64_t k = 0; k < n; ++k) {
    double *row = work + k * stride, *chosen = work + (swaps[k] = PivotRow(n, k, work, stride)) * stride;
    const double pivot = chosen[k];
    if (pivot == 0) return false;
    // Column k is not needed again, and becomes that of the inverse.
    const int64_t own = k / kDoubles * kDoubles;
    const auto is_k = LaneIndices<double>() == k - own;
    for (int64_t j = 0; j < n; j += kDoubles) {
      const Doubles v = Load(chosen + j);
      Store(chosen + j, Load(row + j));
      Store(row + j, (j == own ? (is_k ? Splat(1.0) : v) : v) / pivot);
    }
    for (int64_t i = 0; i < n; ++i) {
      if (i == k) continue;
      double* other = work + i * stride;
      const Doubles factor = Splat(other[k]), at_k = (is_k ? Doubles{} : Load(other + own)) - factor * Load(row + own);
#pragma GCC unroll 2
      for (int64_t j = 0; j < n; j += kDoubles) Store(other + j, Load(other + j) - factor * Load(row + j));
      Store(other + own, at_k);
    }
  }
  // Exchanging rows of a matrix exchanges columns of its inverse.
  for (int64_t i = 0; i < n; ++i) {
    double* row = work + i * stride;
    for (int64_t k = n - 1; k >= 0; --k) {
      const double item = row[k];
      row[k] = row[swaps[k]], row[swaps[k]] = item;
    }
    for (int64_t j = 0; j < n; ++j) inverse[i * n + j] = row[j];
  }
  return true;
}

template <class T>
struct Complex {
  Vec<T> re, im;

  Complex operator+(Complex z) const { return {re + z.re, im + z.im}; }
  Complex operator-(Complex z) const { return {re - z.re, im - z.im}; }
  Complex Times(const T* root) const { return {re * root[0] - im * root[1], re * root[1] + im * root[0]}; }
};

// One pass of Stockham's FFT: `count` interleaved transforms of length n become kRadix times as many shorter ones.
template <int kRadix, class T>
void Pass(int64_t n, int64_t count, const T* roots, const Complex<T>* x, Complex<T>* y) {
  const int64_t m = n / kRadix, gap = m * count;
  for (int64_t p = 0; p < m; ++p, y += (kRadix - 1) * count) {
    for (int64_t q = 0; q < count; ++q, ++x, ++y) {
      Complex<T> z[kRadix];
      if constexpr (kRadix == 2) {
        z[0] = x[0] + x[gap], z[1] = x[0] - x[gap];
      } else if constexpr (kRadix == 4) {
        const Complex<T> a = x[0] + x[2 * gap], b = x[0] - x[2 * gap], c = x[gap] + x[3 * gap], d = x[gap] - x[3 * gap];
        const Complex<T> turned{d.im, -d.re};
        z[0] = a + c, z[1] = b + turned, z[2] = a - c, z[3] = b - turned;
      } else {
#pragma GCC unroll 7
        for (int j = 0; j < kRadix; ++j) {
          z[j] = x[0];
#pragma GCC unroll 7
          for (int i = 1; i < kRadix; ++i)
            z[j] = z[j] + (j == 0 ? x[i * gap] : x[i * gap].Times(roots + i * j % kRadix * 2 * gap));
        }
      }
#pragma GCC unroll 7
      for (int j = 0; j < kRadix; ++j) y[j * count] = j == 0 || p == 0 ? z[j] : z[j].Times(roots + 2 * j * p * count);
    }
  }
}

// Each lane holds one transform.
template <class T>
void TransformRows(const FourierRows<T>& rows, int64_t begin, int64_t end, T* work) {
  constexpr int kWidth = kLanes<T>;
  const int64_t n = rows.n;
  for (int64_t first = begin; first < end; first += kWidth) {
    Complex<T>*x = reinterpret_cast<Complex<T>*>(work), *y = x + n;
    Vec<T> square[kWidth];
    const int64_t count = Min<int64_t>(kWidth, end - first);
    for (int64_t j = 0; rows.x_width > 0 && j < n; ++j) {
      const auto load = [&](const T* items) { return Load(items + j * rows.x_width + first, count); };
      x[j] = {load(rows.x[0]), load(rows.x[1])};
      if (rows.factors[0] == nullptr) continue;
      const Vec<T> re = load(rows.factors[0]), im = load(rows.factors[1]);
      x[j] = {x[j].re * re - x[j].im * im, x[j].re * im + x[j].im * re};
    }
    for (int part = 0; rows.x_width == 0 && part < 2; ++part) {
      ForEachVector<T>(n, [&](auto at) {
        for (int i = 0; i < kWidth; ++i) square[i] = at.load(rows.x[part] + Min(first + i, end - 1) * n);
        TransposeVectors(square);
        for (int i = 0; i < at.count; ++i) (part == 0 ? x[at.index + i].re : x[at.index + i].im) = square[i];
      });
    }
    for (int64_t left = n; left > 1;) {
      const int radix = left % 4 == 0 ? 4 : left % 2 == 0 ? 2 : left % 3 == 0 ? 3 : left % 5 == 0 ? 5 : 7;
      constexpr decltype(&Pass<2, T>) kPasses[] = {{},         {},         Pass<2, T>, Pass<3, T>,
                                                   Pass<4, T>, Pass<5, T>, {},         Pass<7, T>};
      kPasses[radix](left, n / left, rows.roots, x, y);
      Complex<T>* const done = y;
      y = x, x = done, left /= radix;
    }
    for (int64_t j = 0; rows.y_width > 0 && j < n; ++j) {
      Store(rows.y[0] + j * rows.y_width + first, x[j].re * rows.scale, count);
      Store(rows.y[1] + j * rows.y_width + first, x[j].im * rows.scale, count);
    }
    for (int part = 0; rows.y_width == 0 && part < 2; ++part) {
      ForEachVector<T>(n, [&](auto at) {
        for (int i = 0; i < kWidth; ++i)
          square[i] = i >= at.count ? Vec<T>{} : part == 0 ? x[at.index + i].re : x[at.index + i].im;
        TransposeVectors(square);
        for (int i = 0; i < count; ++i) at.store(rows.y[part] + (first + i) * n, square[i] * rows.scale);
      });
    }
  }
}

}  // namespace

CHAINERX_DEFINE_LOOPS(HostLoops<float>, {Map<float, LogGammaOf>, Map<float, DigammaOf>, Determinant<float>,
                                         Inverse<float>, TransformRows<float>})
CHAINERX_DEFINE_LOOPS(HostLoops<double>, {Map<double, LogGammaOf>, Map<double, DigammaOf>, Determinant<double>,
                                          Inverse<double>, TransformRows<double>})

}  // namespace chainerx
