#include "kernels/simd/maths.h"
#include "kernels/softmax_loops.h"

namespace chainerx {
namespace {

template <class T>
T RowMax(const T* x, int64_t n) {
  Vec<T> top = Splat(x[0]);
  ForEachVector<T>(n, [&](auto at) { top = Max(top, at.pad(at.load(x), x[0])); });
  return MaxLanes(top);
}

// Sums term(at) over a row, in blocks so that a long row keeps its precision.
template <class T, class Term>
[[gnu::always_inline]] inline T RowSum(int64_t n, Term term) {
  constexpr int64_t kBlock = 128 * kLanes<T>;
  double total = 0;
  for (int64_t start = 0; start < n; start += kBlock) {
    Vec<T> sum{};
    ForEachVector<T>(Min(kBlock, n - start), [&](auto at) {
      at.index += start;
      sum += at.pad(term(at), 0);
    });
    total += SumLanes(sum);
  }
  return static_cast<T>(total);
}

// The sum of exp(x - top). The terms are stored in `terms` unless it is null.
template <class T>
T SumOfExps(const T* x, int64_t n, T top, T* terms) {
  return RowSum<T>(n, [&](auto at) {
    const Vec<T> e = Exp(at.pad(at.load(x) - top, 0));
    if (terms != nullptr) at.store(terms, e);
    return e;
  });
}

template <class T>
T LogOf(T x) {
  return sizeof(T) == 4 ? __builtin_logf(x) : __builtin_log(x);
}

template <class T>
void Softmax(int64_t rows, int64_t n, const T* x, T* y, bool log) {
  for (int64_t i = 0; i < rows; ++i, x += n, y += n) {
    const T top = RowMax(x, n), sum = SumOfExps(x, n, top, log ? nullptr : y);
    const T factor = log ? LogOf(sum) : 1 / sum;
    // The maximum is subtracted first and alone, as adding it to the logarithm would lose the latter's digits.
    ForEachVector<T>(n, [&](auto at) { at.store(y, log ? at.load(x) - top - factor : at.load(y) * factor); });
  }
}

template <class T>
void Gradient(int64_t rows, int64_t n, const T* y, const T* gy, T* gx, bool log) {
  for (int64_t i = 0; i < rows; ++i, y += n, gy += n, gx += n) {
    const T sum = RowSum<T>(n, [&](auto at) { return log ? at.load(gy) : at.load(gy) * at.load(y); });
    ForEachVector<T>(n, [&](auto at) {
      at.store(gx, log ? at.load(gy) - Exp(at.load(y)) * sum : at.load(y) * (at.load(gy) - sum));
    });
  }
}

template <class T>
void CrossEntropy(int64_t rows, int64_t n, const T* x, const int64_t* labels, T* losses, T* slope, T scale) {
  for (int64_t i = 0; i < rows; ++i, x += n) {
    T* row = slope != nullptr ? slope + i * n : nullptr;
    if (labels[i] < 0) {
      losses[i] = 0;
      if (row != nullptr) std::memset(row, 0, n * sizeof(T));
      continue;
    }
    const T top = RowMax(x, n), sum = SumOfExps(x, n, top, row);
    losses[i] = LogOf(sum) - (x[labels[i]] - top);
    if (row == nullptr) continue;
    const T factor = scale / sum, at_label = row[labels[i]] * factor - scale;
    ForEachVector<T>(n, [&](auto at) { at.store(row, at.load(row) * factor); });
    row[labels[i]] = at_label;
  }
}

}  // namespace

CHAINERX_DEFINE_LOOPS(SoftmaxLoops<float>, {Softmax<float>, Gradient<float>, CrossEntropy<float>})
CHAINERX_DEFINE_LOOPS(SoftmaxLoops<double>, {Softmax<double>, Gradient<double>, CrossEntropy<double>})

}  // namespace chainerx
