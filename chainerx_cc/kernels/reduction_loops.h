#pragma once

#include <cstdint>

namespace chainerx {

enum class Reduction { kSum, kMax, kMin };

template <class T>
struct ReductionLoops {
  // Each of `count` contiguous rows of n items gives one result.
  void (*rows[3])(const T* x, int64_t count, int64_t n, T* out);
  // Each of `width` columns, of n rows that are `stride` items apart, gives one result.
  void (*columns[3])(const T* x, int64_t n, int64_t stride, int64_t width, T* out);
};

}  // namespace chainerx
