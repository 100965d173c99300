#pragma once

#include <cstdint>

namespace chainerx {

// Each works on `rows` contiguous rows of n items.
template <class T>
struct SoftmaxLoops {
  void (*softmax)(int64_t rows, int64_t n, const T* x, T* y, bool log);
  void (*gradient)(int64_t rows, int64_t n, const T* y, const T* gy, T* gx, bool log);
  // A negative label gives zeros. `slope`, if not null, receives the gradient of each loss, times `scale`.
  void (*cross_entropy)(int64_t rows, int64_t n, const T* x, const int64_t* labels, T* losses, T* slope, T scale);
};

}  // namespace chainerx
