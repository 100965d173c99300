#include "kernels/gemm.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdlib>
#include <optional>

#include "base/parallel.h"
#include "kernels/copy.h"
#include "kernels/elementwise.h"
#include "kernels/isa.h"

namespace chainerx {
namespace {

template <class T>
using BlasGemm = void (*)(int order, int transpose_a, int transpose_b, int m, int n, int k, T alpha, const T* a,
                          int lda, const T* b, int ldb, T beta, T* c, int ldc);

template <class T>
BlasGemm<T> blas_gemm = nullptr;

// Held while in OpenBLAS, which has working memory for only so many threads, and unmaps it when the process exits.
class BlasSeat {
 public:
  BlasSeat() { Take(); }
  BlasSeat(const BlasSeat&) = delete;
  ~BlasSeat() { ++free_; }

  static void HandleForkAndExit() {
    pthread_atfork(nullptr, nullptr, [] { free_ = kSeats; });
    // Waits for the daemon threads that are inside, and lets no more in.
    std::atexit([] {
      for (free_ -= kSeats; free_ < 0;) usleep(100);
    });
  }

 private:
  static constexpr int kSeats = 64;  // MAX_THREADS of the scipy-openblas32 wheels

  static void Take() {
    for (int seats = free_; seats <= 0 || !free_.compare_exchange_strong(seats, seats - 1); seats = free_) {
      if (seats <= 0) usleep(100);
    }
  }

  static inline std::atomic<int> free_ = kSeats;
};

// Products with fewer multiplications than this are not worth a second thread.
constexpr int64_t kThreadWork = 1 << 18;

template <class F>
F FindSymbol(void* library, const char* name) {
  void* symbol = dlsym(library, name);
  if (symbol == nullptr) throw BackendError("the BLAS library lacks ", name);
  return reinterpret_cast<F>(symbol);
}

// OpenBLAS copies both operands first, which pays if every side is long. It pays sooner where our panels are narrow:
// they make many passes over a, which are slow if it is transposed. With AVX-512's wide panels it never does.
bool SuitsBlas(const MatrixProduct<float>& p) {
  if (active_isa == Isa::kAvx512) return false;
  const bool sooner = active_isa == Isa::kPortable || (active_isa == Isa::kAvx2 && p.a.transposed);
  return std::min({p.m, p.n, p.k}) > (sooner ? 96 : 768);
}

template <class T>
void MultiplyPlainly(const MatrixProduct<T>& p) {
  for (int64_t i = 0; i < p.m; ++i) {
    for (int64_t term = 0; term < p.k; ++term) {
      const T factor = *p.a.From(i, term).data;
      for (int64_t j = 0; j < p.n; ++j) p.c[i * p.c_stride + j] += factor * *p.b.From(term, j).data;
    }
  }
}

template <class T>
void Multiply(const MatrixProduct<T>& p) {
  if (p.m == 0 || p.n == 0) return;
  if constexpr (std::is_same_v<T, float>) {
    if (p.k > 0 && !SuitsBlas(p)) return Loops<GemmLoops>().multiply(p);
  }
  if (p.start != nullptr && p.start != p.c) {
    for (int64_t i = 0; i < p.m; ++i) std::copy_n(p.start + i * p.start_stride, p.n, p.c + i * p.c_stride);
  }
  if constexpr (std::is_floating_point_v<T>) {
    if (blas_gemm<T> == nullptr) throw BackendError("BLAS is not loaded: call LoadBlas first");
    if (p.k > 0 && std::max({p.m, p.n, p.k, p.a.stride, p.b.stride, p.c_stride}) <= INT_MAX) {
      constexpr int kRowMajor = 101, kPlain = 111, kTransposed = 112;
      const BlasSeat seat;
      return blas_gemm<T>(kRowMajor, p.a.transposed ? kTransposed : kPlain, p.b.transposed ? kTransposed : kPlain, p.m,
                          p.n, p.k, 1, p.a.data, p.a.stride, p.b.data, p.b.stride, p.start != nullptr ? 1 : 0, p.c,
                          p.c_stride);
    }
  }
  for (int64_t i = 0; i < p.m && p.start == nullptr; ++i) std::fill_n(p.c + i * p.c_stride, p.n, T{0});
  MultiplyPlainly(p);
}

// Calls body(begin, length) on parts of a side, in whole units. Each place on the side costs `work` multiplications.
template <class Body>
void ShareSide(int64_t side, int64_t unit, int64_t work, const Body& body) {
  if (side * work < 2 * kThreadWork) return body(0, side);
  ParallelFor(CeilDiv(side, unit), CeilDiv(kThreadWork, unit * work),
              [&](int64_t first, int64_t end) { body(first * unit, std::min(end * unit, side) - first * unit); });
}

// A weight's gradient sums over the batch. Each thread has just made its share of the batch's rows, so it is cheaper to
// exchange partial results than the operands.
template <class T>
void MultiplyInParts(const MatrixProduct<T>& p, int64_t parts) {
  const int64_t size = p.m * p.n;
  const Scratch<T> partial((parts - 1) * size);
  ParallelTasks(parts, [&](int64_t i) {
    const int64_t first = p.k * i / parts, terms = p.k * (i + 1) / parts - first;
    if (i == 0) return Multiply<T>({p.m, p.n, terms, p.a, p.b, p.c, p.c_stride, p.start, p.start_stride});
    Multiply<T>({p.m, p.n, terms, p.a.From(0, first), p.b.From(first, 0), &partial[(i - 1) * size], p.n});
  });
  const Loop add = LoopOf(Elementwise::kAdd, std::is_same_v<T, float> ? Dtype::kFloat32 : Dtype::kFloat64);
  ParallelFor(p.m, GrainFor(2 * parts * p.n), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t i = 0; i + 1 < parts; ++i) {
        const void* operands[] = {p.c + row * p.c_stride, &partial[i * size + row * p.n]};
        add(p.n, p.c + row * p.c_stride, operands);
      }
    }
  });
}

// Dividing the longer side leaves each thread the least to read. Columns are divided at whole cache lines.
template <class T>
void MultiplyInParallel(const MatrixProduct<T>& p) {
  if (std::is_floating_point_v<T> && p.a.transposed && !p.b.transposed) {
    const int64_t parts = std::min<int64_t>(ThreadCount(), p.m * p.n * p.k / kThreadWork);
    if (parts > 1 && p.k * (p.m + p.n) >= 2 * parts * p.m * p.n) return MultiplyInParts(p, parts);
  }
  if (p.m >= p.n) {
    ShareSide(p.m, 2, p.n * p.k, [&](int64_t row, int64_t rows) { Multiply(p.Block(row, rows, 0, p.n)); });
  } else {
    ShareSide(p.n, 16, p.m * p.k, [&](int64_t column, int64_t columns) { Multiply(p.Block(0, p.m, column, columns)); });
  }
}

// How a product can read the last two axes of an array in place, if it can.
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
void Matmul(Array a, Array b, Array bias, const Array& c) {
  const int64_t m = a.dim(-2), k = a.dim(-1), n = b.dim(-1), batches = c.size() / (m * n);
  if (k == 0) return bias ? CopyInto(c, bias) : Fill(c, 0);
  if (!AsMatrix<T>(a)) a = Dense(a);
  if (!AsMatrix<T>(b)) b = Dense(b);
  if (bias) bias = Dense(bias);
  const Matrix<T> first_a = *AsMatrix<T>(a), first_b = *AsMatrix<T>(b);
  const bool by_batch = batches >= 4 * ThreadCount() || batches % ThreadCount() == 0;
  ParallelFor(batches, by_batch ? CeilDiv(kThreadWork, m * n * k + 1024) : batches, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const MatrixProduct<T> product{m,
                                     n,
                                     k,
                                     OfBatch(first_a, a, i),
                                     OfBatch(first_b, b, i),
                                     c.data<T>() + i * m * n,
                                     n,
                                     bias ? bias.data<T>() : nullptr};
      by_batch ? Multiply(product) : MultiplyInParallel(product);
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

  if (blas_gemm<float> == nullptr) BlasSeat::HandleForkAndExit();
  FindSymbol<void (*)(int)>(library, "scipy_openblas_set_num_threads")(1);
  blas_gemm<float> = FindSymbol<BlasGemm<float>>(library, "scipy_cblas_sgemm");
  blas_gemm<double> = FindSymbol<BlasGemm<double>>(library, "scipy_cblas_dgemm");
}

template <class T>
void SerialGemm(int64_t m, int64_t n, int64_t k, Matrix<T> a, Matrix<T> b, T* c, int64_t c_stride, bool accumulate) {
  Multiply<T>({m, n, k, a, b, c, c_stride, accumulate ? c : nullptr, c_stride});
}

template <class T>
void Gemm(int64_t m, int64_t n, int64_t k, Matrix<T> a, Matrix<T> b, T* c, int64_t c_stride, bool accumulate) {
  MultiplyInParallel<T>({m, n, k, a, b, c, c_stride, accumulate ? c : nullptr, c_stride});
}

// Only float32 is packed; OpenBLAS has no interface for it.
template <class T>
PackedMatrix<T>::PackedMatrix(int64_t k, int64_t n, Matrix<T> b)
    : k_(k),
      n_(n),
      b_(b),
      loops_(Loops<GemmLoops>()),
      panels_(std::is_same_v<T, float> ? k * (n + loops_.panel_width) : 0) {
  if constexpr (std::is_same_v<T, float>) {
    ShareSide(n, loops_.panel_width, 16 * k, [&](int64_t column, int64_t columns) {
      loops_.pack(k, columns, b.From(0, column), &panels_[column * k]);
    });
  }
}

template <class T>
void PackedMatrix<T>::Multiply(int64_t m, Matrix<T> a, T* c, int64_t c_stride, bool accumulate) const {
  const MatrixProduct<T> p{m, n_, k_, a, b_, c, c_stride, accumulate ? c : nullptr, c_stride};
  if constexpr (std::is_same_v<T, float>) {
    if (m > 0 && k_ > 0) {
      // Even one row costs as much as several: reading the panels takes the time.
      return ShareSide(n_, loops_.panel_width, std::max<int64_t>(m, 4) * k_, [&](int64_t column, int64_t columns) {
        loops_.multiply_packed(p.Block(0, m, column, columns), &panels_[column * k_]);
      });
    }
  }
  MultiplyInParallel(p);
}

template class PackedMatrix<float>;
template class PackedMatrix<double>;
template void SerialGemm(int64_t, int64_t, int64_t, Matrix<float>, Matrix<float>, float*, int64_t, bool);
template void SerialGemm(int64_t, int64_t, int64_t, Matrix<double>, Matrix<double>, double*, int64_t, bool);
template void Gemm(int64_t, int64_t, int64_t, Matrix<float>, Matrix<float>, float*, int64_t, bool);
template void Gemm(int64_t, int64_t, int64_t, Matrix<double>, Matrix<double>, double*, int64_t, bool);

}  // namespace chainerx
