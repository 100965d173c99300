#pragma once

#include <cstdint>
#include <type_traits>

namespace chainerx {

enum class Reduction { kSum, kMax, kMin };

template <class T>
using RunningTotal = std::conditional_t<std::is_integral_v<T>, T, double>;

inline constexpr int64_t kRunningColumns = 2048;

template <class T>
struct ReductionLoops {
  // Each of `count` contiguous rows of n items gives one result.
  void (*rows[3])(const T* x, int64_t count, int64_t n, T* out);
  // Each of `width` columns, of n rows that are `stride` items apart, gives one result.
  void (*columns[3])(const T* x, int64_t n, int64_t stride, int64_t width, T* out);
  // The running sums down at most kRunningColumns columns. `out` is laid out as x is.
  void (*cumsum)(const T* x, int64_t n, int64_t stride, int64_t width, T* out);
  // For each column, adds the deviations from its guess to `sums`, and their squares to `squares`. Only for floats.
  void (*deviations)(const T* x, int64_t n, int64_t stride, int64_t width, const T* guesses, double* sums,
                     double* squares);
};

}  // namespace chainerx
