#pragma once

#include <cstdint>

namespace chainerx {

// Rows that are normalized one by one. Each is a group of `channels` runs of `run` items, and a run shares one gamma
// and one beta. Row r belongs to group r % groups.
template <class T>
struct NormalizedRows {
  int64_t groups, channels, run;
  bool centred;  // If not, the mean is taken to be zero.
  const T *x, *gamma;
  T* statistics;  // Each row's mean and reciprocal deviation.
};

template <class T>
struct LayerNormLoops {
  // beta may be null.
  void (*forward)(NormalizedRows<T> rows, int64_t begin, int64_t end, const T* beta, double eps, T* y);
  // Adds to g_gamma and g_beta.
  void (*backward)(NormalizedRows<T> rows, int64_t begin, int64_t end, const T* gy, T* gx, T* g_gamma, T* g_beta);
};

}  // namespace chainerx
