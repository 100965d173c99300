#pragma once

#include <cstdint>
#include <string>

#include "base/allocator.h"
#include "kernels/launch.h"
#include "kernels/matrix.h"

namespace chainerx {

// Loads the library of the scipy-openblas32 package. It runs on one thread beneath our pool.
void LoadBlas(const std::string& path);

// c (m by n) = a (m by k) b (k by n), or += with `accumulate`, on the calling thread. T is float or double.
template <class T>
void SerialGemm(int64_t m, int64_t n, int64_t k, Matrix<T> a, Matrix<T> b, T* c, int64_t c_stride,
                bool accumulate = false);

// The same, shared among the threads if it is large enough.
template <class T>
void Gemm(int64_t m, int64_t n, int64_t k, Matrix<T> a, Matrix<T> b, T* c, int64_t c_stride, bool accumulate = false);

// A right operand (k by n) prepared once for many products, such as the steps of a recurrence. b must outlive it.
template <class T>
class PackedMatrix {
 public:
  PackedMatrix(int64_t k, int64_t n, Matrix<T> b);

  // c (m by n) = a (m by k) b, or += with `accumulate`. Shared among the threads if they are free.
  void Multiply(int64_t m, Matrix<T> a, T* c, int64_t c_stride, bool accumulate) const;

 private:
  int64_t k_, n_;
  Matrix<T> b_;
  const GemmLoops& loops_;
  Scratch<float> panels_;
};

// in: a (..., m, k) and b (..., k, n) with equal batch axes and any strides, and a bias (n) or null. out: (..., m, n).
// All have one dtype, which is float32, float64 or int64.
extern const Kernel kMatmul;
// The same with sums in float32, where each array has any float dtype up to that, and none is empty. No factor is
// widened as a whole. in: also a residual (..., m, n) or null. attrs: whether this is under autocast; the activation.
extern const Kernel kFusedMatmul;

}  // namespace chainerx
