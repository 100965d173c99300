#pragma once

#include <cstdint>
#include <string>

#include "kernels/launch.h"

namespace chainerx {

// Loads the library of the scipy-openblas32 package. It runs on one thread beneath our pool.
void LoadBlas(const std::string& path);

// A row-major matrix whose rows are `stride` items apart, to be read as it is or transposed.
template <class T>
struct Matrix {
  const T* data;
  int64_t stride;
  bool transposed = false;
};

// c (m by n) = a (m by k) b (k by n), or += with `accumulate`, on the calling thread. T is float or double.
template <class T>
void SerialGemm(int64_t m, int64_t n, int64_t k, Matrix<T> a, Matrix<T> b, T* c, int64_t c_stride,
                bool accumulate = false);

// The same, shared among the threads if it is large enough.
template <class T>
void Gemm(int64_t m, int64_t n, int64_t k, Matrix<T> a, Matrix<T> b, T* c, int64_t c_stride, bool accumulate = false);

// in: a (..., m, k) and b (..., k, n) with equal batch axes and any strides, and a bias (n) or null. out: (..., m, n).
// All have one dtype, which is float32, float64 or int64.
extern const Kernel kMatmul;

}  // namespace chainerx
