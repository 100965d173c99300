#include "kernels/layer_norm_loops.h"
#include "kernels/simd/vec.h"

namespace chainerx {
namespace {

struct Sums {
  double first = 0, second = 0;
};

// Calls add(at, first, second) on each vector of n items. Blocks are totalled in float64, so long rows stay accurate.
template <class T, class Add>
[[gnu::always_inline]] inline Sums SumInBlocks(int64_t n, Add add) {
  constexpr int64_t kBlock = 64 * kLanes<T>;
  Sums sums;
  for (int64_t begin = 0; begin < n; begin += kBlock) {
    Vec<T> first{}, second{};
    ForEachVector<T>(Min(kBlock, n - begin), [&](auto at) {
      at.index += begin;
      add(at, first, second);
    });
    sums.first += SumLanes(first);
    sums.second += SumLanes(second);
  }
  return sums;
}

template <class T>
void Forward(NormalizedRows<T> rows, int64_t begin, int64_t end, const T* betas, double eps, T* ys) {
  using V = Vec<T>;
  const int64_t n = rows.channels * rows.run;
  const double share = 1.0 / n;
  // Each pass ends in a long chain of dependent operations. Taking several rows through it lets their chains overlap.
  const int64_t together = Max<int64_t>(1, 2048 / n);
  for (int64_t first = begin; first < end; first += together) {
    const int64_t last = Min(end, first + together);
    for (int64_t r = first; r < last; ++r) {
      // The mean and the variance, from the deviations from a guess at the mean.
      double mean = 0, variance = 0;
      const auto measure = [&](T guess) __attribute__((always_inline)) {
        const Sums sums = SumInBlocks<T>(n, [&](auto at, V& sum, V& squares) {
          const V deviation = at.pad(at.load(rows.x + r * n) - guess, 0);
          sum += deviation;
          squares += deviation * deviation;
        });
        const double error = rows.centred ? sums.first * share : 0;
        mean = guess + error, variance = sums.second * share - error * error;
      };
      measure(0);
      // Zero is a good guess unless the mean is the larger: then the variance has lost digits to cancellation.
      if (rows.centred && !(mean * mean <= variance && variance < __builtin_inf())) measure(mean);
      rows.statistics[2 * r] = mean;
      rows.statistics[2 * r + 1] = 1 / __builtin_sqrt((variance < 0 ? 0 : variance) + eps);
    }
    for (int64_t r = first; r < last; ++r) {
      const int64_t channel = rows.groups > 1 ? r % rows.groups * rows.channels : 0;
      const T mean = rows.statistics[2 * r], scale = rows.statistics[2 * r + 1];
      const T *x = rows.x + r * n, *gamma = rows.gamma + channel, *beta = betas != nullptr ? betas + channel : nullptr;
      T* y = ys + r * n;
      if (rows.run == 1) {
        ForEachVector<T>(n, [&](auto at) {
          at.store(y, (at.load(x) - mean) * scale * at.load(gamma) + (beta != nullptr ? at.load(beta) : V{}));
        });
        continue;
      }
      for (int64_t k = 0; k < rows.channels; ++k, x += rows.run, y += rows.run) {
        const T factor = scale * gamma[k], shift = beta != nullptr ? beta[k] : 0;
        ForEachVector<T>(rows.run, [&](auto at) { at.store(y, (at.load(x) - mean) * factor + shift); });
      }
    }
  }
}

// With z the normalized row and g = gy gamma, gx = scale (g - mean(g) - z mean(g z)).
template <class T>
void Backward(NormalizedRows<T> rows, int64_t begin, int64_t end, const T* gys, T* gxs, T* g_gammas, T* g_betas) {
  using V = Vec<T>;
  const int64_t run = rows.run, n = rows.channels * run;
  const double share = 1.0 / n;
  for (int64_t r = begin; r < end; ++r) {
    const int64_t channel = rows.groups > 1 ? r % rows.groups * rows.channels : 0;
    const T mean = rows.statistics[2 * r], scale = rows.statistics[2 * r + 1];
    const T *x = rows.x + r * n, *gy = gys + r * n, *gamma = rows.gamma + channel;
    T *gx = gxs + r * n, *g_gamma = g_gammas + channel, *g_beta = g_betas + channel;
    const auto z = [&](auto at, int64_t k) { return at.pad((at.load(x + k * run) - mean) * scale, 0); };

    Sums sums;
    if (run == 1) {
      sums = SumInBlocks<T>(n, [&](auto at, V& of_g, V& of_gz) {
        const V g = at.load(gy), gz = g * z(at, 0);
        at.store(g_beta, at.load(g_beta) + g);
        at.store(g_gamma, at.load(g_gamma) + gz);
        of_g += g * at.load(gamma);
        of_gz += gz * at.load(gamma);
      });
    }
    for (int64_t k = 0; run > 1 && k < rows.channels; ++k) {
      const Sums part = SumInBlocks<T>(run, [&](auto at, V& of_g, V& of_gz) {
        of_g += at.load(gy + k * run);
        of_gz += at.load(gy + k * run) * z(at, k);
      });
      g_beta[k] += part.first;
      g_gamma[k] += part.second;
      sums.first += part.first * gamma[k];
      sums.second += part.second * gamma[k];
    }

    const T mean_g = rows.centred ? sums.first * share : 0, mean_gz = sums.second * share;
    const auto store = [&](auto at, int64_t k, auto factor) {
      at.store(gx + k * run, scale * (at.load(gy + k * run) * factor - mean_g - z(at, k) * mean_gz));
    };
    if (run == 1) ForEachVector<T>(n, [&](auto at) { store(at, 0, at.load(gamma)); });
    for (int64_t k = 0; run > 1 && k < rows.channels; ++k) {
      ForEachVector<T>(run, [&, factor = gamma[k]](auto at) { store(at, k, factor); });
    }
  }
}

}  // namespace

CHAINERX_DEFINE_LOOPS(LayerNormLoops<float>, {Forward, Backward})
CHAINERX_DEFINE_LOOPS(LayerNormLoops<double>, {Forward, Backward})

}  // namespace chainerx
