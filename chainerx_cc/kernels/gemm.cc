#include "kernels/gemm.h"

#include <dlfcn.h>

#include <climits>
#include <cstdlib>
#include <optional>

#include "base/parallel.h"
#include "kernels/copy.h"

namespace chainerx {
namespace {

template <class T>
using BlasGemm = void (*)(int order, int transpose_a, int transpose_b, int m, int n, int k, T alpha, const T* a,
                          int lda, const T* b, int ldb, T beta, T* c, int ldc);

template <class T>
BlasGemm<T> blas_gemm = nullptr;

// Products with fewer multiplications than this are not worth a second thread.
constexpr int64_t kThreadWork = 1 << 18;

template <class F>
F FindSymbol(void* library, const char* name) {
  void* symbol = dlsym(library, name);
  if (symbol == nullptr) throw BackendError("the BLAS library lacks ", name);
  return reinterpret_cast<F>(symbol);
}

template <class T>
Matrix<T> FromRow(Matrix<T> a, int64_t row) {
  return {a.data + row * (a.transposed ? 1 : a.stride), a.stride, a.transposed};
}

template <class T>
Matrix<T> FromColumn(Matrix<T> a, int64_t column) {
  return {a.data + column * (a.transposed ? a.stride : 1), a.stride, a.transposed};
}

// How BLAS can read the last two axes of an array in place, if it can.
template <class T>
std::optional<Matrix<T>> AsMatrix(const Array& a) {
  if (!a.is_aligned()) return std::nullopt;
  const int64_t rows = a.dim(-2), columns = a.dim(-1);
  const int64_t row_step = a.strides()[a.ndim() - 2] / a.item_size(), column_step = a.strides().back() / a.item_size();
  if ((columns == 1 || column_step == 1) && (rows == 1 || row_step >= columns)) {
    return Matrix<T>{a.data<T>(), rows == 1 ? columns : row_step, false};
  }
  if ((rows == 1 || row_step == 1) && (columns == 1 || column_step >= rows)) {
    return Matrix<T>{a.data<T>(), columns == 1 ? rows : column_step, true};
  }
  return std::nullopt;
}

template <class T>
Matrix<T> OfBatch(Matrix<T> first, const Array& a, int64_t index) {
  for (int axis = a.ndim() - 3; axis >= 0; --axis) {
    first.data += index % a.dim(axis) * (a.strides()[axis] / a.item_size());
    index /= a.dim(axis);
  }
  return first;
}

template <class T>
void Matmul(Array a, Array b, const Array& bias, const Array& c) {
  const int64_t m = a.dim(-2), k = a.dim(-1), n = b.dim(-1), batches = c.size() / (m * n);
  if (k > 0 && !AsMatrix<T>(a)) a = Dense(a);
  if (k > 0 && !AsMatrix<T>(b)) b = Dense(b);
  if (bias) CopyInto(c, bias);
  if (k == 0) return bias ? void() : Fill(c, 0);
  const Matrix<T> first_a = *AsMatrix<T>(a), first_b = *AsMatrix<T>(b);
  const bool by_batch = batches >= ThreadCount();
  ParallelFor(batches, by_batch ? CeilDiv(kThreadWork, m * n * k) : batches, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      (by_batch ? SerialGemm<T> : Gemm<T>)(m, n, k, OfBatch(first_a, a, i), OfBatch(first_b, b, i),
                                           c.data<T>() + i * m * n, n, static_cast<bool>(bias));
    }
  });
}

void RunMatmul(const KernelCall& call) {
  const Array& c = call.out[0];
  if (c.size() == 0) return;
  VisitCompute(c.dtype(), [&]<class T>(T) { Matmul<T>(call.in[0], call.in[1], call.in[2], c); });
}

}  // namespace

const Kernel kMatmul{"matmul", RunMatmul};

void LoadBlas(const std::string& path) {
  // OpenBLAS starts its threads as it loads, unless the environment tells it not to.
  constexpr const char* kVariable = "OPENBLAS_NUM_THREADS";
  const char* setting = std::getenv(kVariable);
  const std::string previous = setting != nullptr ? setting : "";
  setenv(kVariable, "1", 1);
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  previous.empty() ? unsetenv(kVariable) : setenv(kVariable, previous.c_str(), 1);
  if (library == nullptr) throw BackendError("cannot load BLAS: ", dlerror());

  FindSymbol<void (*)(int)>(library, "scipy_openblas_set_num_threads")(1);
  blas_gemm<float> = FindSymbol<BlasGemm<float>>(library, "scipy_cblas_sgemm");
  blas_gemm<double> = FindSymbol<BlasGemm<double>>(library, "scipy_cblas_dgemm");
}

template <class T>
void SerialGemm(int64_t m, int64_t n, int64_t k, Matrix<T> a, Matrix<T> b, T* c, int64_t c_stride, bool accumulate) {
  if (m == 0 || n == 0) return;
  if constexpr (std::is_floating_point_v<T>) {
    if (blas_gemm<T> == nullptr) throw BackendError("BLAS is not loaded: call LoadBlas first");
    if (k > 0 && std::max({m, n, k, a.stride, b.stride, c_stride}) <= INT_MAX) {
      constexpr int kRowMajor = 101, kPlain = 111, kTransposed = 112;
      return blas_gemm<T>(kRowMajor, a.transposed ? kTransposed : kPlain, b.transposed ? kTransposed : kPlain, m, n, k,
                          1, a.data, a.stride, b.data, b.stride, accumulate ? 1 : 0, c, c_stride);
    }
  }
  for (int64_t i = 0; i < m; ++i) {
    T* row = c + i * c_stride;
    if (!accumulate) std::fill_n(row, n, T{0});
    for (int64_t p = 0; p < k; ++p) {
      const T factor = *FromColumn(FromRow(a, i), p).data;
      for (int64_t j = 0; j < n; ++j) row[j] += factor * *FromColumn(FromRow(b, p), j).data;
    }
  }
}

template <class T>
void Gemm(int64_t m, int64_t n, int64_t k, Matrix<T> a, Matrix<T> b, T* c, int64_t c_stride, bool accumulate) {
  // Dividing the longer side leaves each thread the least to pack. Parts are whole cache lines.
  constexpr int64_t kUnit = 16;
  const int64_t side = std::max(m, n), unit_work = std::max<int64_t>(kUnit * std::min(m, n) * k, 1);
  ParallelFor(CeilDiv(side, kUnit), CeilDiv(kThreadWork, unit_work), [&](int64_t first_unit, int64_t end_unit) {
    const int64_t begin = first_unit * kUnit, length = std::min(end_unit * kUnit, side) - begin;
    if (m >= n) {
      SerialGemm(length, n, k, FromRow(a, begin), b, c + begin * c_stride, c_stride, accumulate);
    } else {
      SerialGemm(m, length, k, a, FromColumn(b, begin), c + begin, c_stride, accumulate);
    }
  });
}

template void SerialGemm(int64_t, int64_t, int64_t, Matrix<float>, Matrix<float>, float*, int64_t, bool);
template void SerialGemm(int64_t, int64_t, int64_t, Matrix<double>, Matrix<double>, double*, int64_t, bool);
template void Gemm(int64_t, int64_t, int64_t, Matrix<float>, Matrix<float>, float*, int64_t, bool);
template void Gemm(int64_t, int64_t, int64_t, Matrix<double>, Matrix<double>, double*, int64_t, bool);

}  // namespace chainerx
