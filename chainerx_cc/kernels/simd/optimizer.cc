#include "kernels/optimizer_loops.h"
#include "kernels/simd/maths.h"

namespace chainerx {
namespace {

// The moments of an unused weight decay into denormals, which many processors handle very slowly.
class FlushDenormals {
#ifdef __x86_64__
 public:
  FlushDenormals() { __builtin_ia32_ldmxcsr(previous_ | kFlushToZero); }
  ~FlushDenormals() { __builtin_ia32_ldmxcsr(previous_); }

 private:
  static constexpr unsigned kFlushToZero = 0x8000;
  const unsigned previous_ = __builtin_ia32_stmxcsr();
#endif
};

// Calls rule(param, grad, first, second) on vectors, and stores what it changes.
template <int kStates, class T, class Rule>
[[gnu::noinline]] void Update(int64_t n, T* param, const T* grad, T* first, T* second, Rule rule) {
  ForEachVector<T>(n, [=](auto at) {
    Vec<T> p = at.load(param), a{}, b{};
    if constexpr (kStates > 0) a = at.load(first);
    if constexpr (kStates > 1) b = at.load(second);
    rule(p, at.load(grad), a, b);
    at.store(param, p);
    if constexpr (kStates > 0) at.store(first, a);
    if constexpr (kStates > 1) at.store(second, b);
  });
}

// Limits a finite gradient to one whose square is finite, which changes little in a rule that divides by the root of
// that square. An infinite gradient becomes NaN, so that a run that has diverged still shows it.
template <class T>
Vec<T> Squarable(Vec<T> g) {
  constexpr T kLimit = sizeof(T) == 4 ? 0x1p62 : 0x1p510;
  return Min(Splat(kLimit), Max(Splat(-kLimit), g)) + (g - g);
}

// A mean square that was too large for float16 was stored as infinity, from which it would never decay.
template <class T>
Vec<T> Recovered(Vec<T> mean_square) {
  return mean_square == Splat(T(__builtin_inf())) ? Splat(T(65504)) : mean_square;
}

template <class T>
void Step(UpdateRule rule, int64_t n, T* param, const T* grad, T* first, T* second, const double* h) {
  using V = Vec<T>;
  [[maybe_unused]] const FlushDenormals flush;
  const T lr = h[0];
  switch (rule) {
    case UpdateRule::kSgd:
      return Update<0>(n, param, grad, first, second, [=](V& p, V g, V&, V&) { p -= lr * g; });
    case UpdateRule::kMomentum:
      return Update<1>(n, param, grad, first, second, [=, momentum = T(h[1])](V& p, V g, V& v, V&) {
        v = momentum * v - lr * g;
        p += v;
      });
    case UpdateRule::kNesterov:
      return Update<1>(n, param, grad, first, second, [=, momentum = T(h[1])](V& p, V g, V& v, V&) {
        v = momentum * v - lr * g;
        p += momentum * momentum * v - (1 + momentum) * lr * g;
      });
    case UpdateRule::kAdaGrad:
      return Update<1>(n, param, grad, first, second, [=, eps = T(h[1])](V& p, V g, V& total, V&) {
        g = Squarable<T>(g);
        total += g * g;
        p -= lr * g / (Sqrt(total) + eps);
      });
    case UpdateRule::kRmsProp:
      return Update<1>(n, param, grad, first, second,
                       [=, alpha = T(h[1]), rest = T(1 - h[1]), eps = T(h[2])](V& p, V g, V& ms, V&) {
                         g = Squarable<T>(g);
                         ms = alpha * Recovered<T>(ms) + rest * g * g;
                         p -= lr * g / (Sqrt(ms) + eps);
                       });
    case UpdateRule::kAdam: {
      const T rate1 = 1 - h[1], rate2 = 1 - h[2], eps = h[3], step = h[4] * h[0], decay = h[4] * h[5];
      return Update<2>(n, param, grad, first, second, [=](V& p, V g, V& m, V& v) {
        g = Squarable<T>(g);
        v = Recovered<T>(v);
        m += rate1 * (g - m);
        v += rate2 * (g * g - v);
        p -= step * m / (Sqrt(v) + eps) + decay * p;
      });
    }
  }
}

template <class T>
double SumOfSquares(int64_t n, const T* x) {
  constexpr int kWidth = 4 * kLanes<double>;
  double sums[kWidth] = {}, total = 0;
  int64_t i = 0;
  for (; i + kWidth <= n; i += kWidth) {
    for (int j = 0; j < kWidth; ++j) sums[j] += double{x[i + j]} * x[i + j];
  }
  for (; i < n; ++i) total += double{x[i]} * x[i];
  for (double sum : sums) total += sum;
  return total;
}

template <class T>
void Scale(int64_t n, T* x, double factor) {
  for (int64_t i = 0; i < n; ++i) x[i] *= factor;
}

}  // namespace

CHAINERX_DEFINE_LOOPS(OptimizerLoops<float>, {Step<float>, SumOfSquares<float>, Scale<float>})
CHAINERX_DEFINE_LOOPS(OptimizerLoops<double>, {Step<double>, SumOfSquares<double>, Scale<double>})

}  // namespace chainerx
