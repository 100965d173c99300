#include "kernels/gemm.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <climits>
#include <cstdlib>
#include <optional>

#include "base/parallel.h"
#include "kernels/copy.h"
#include "kernels/elementwise.h"
#include "kernels/epilogue.h"
#include "kernels/isa.h"
#include "kernels/pairs.h"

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

void Multiply(const MixedProduct& p) {
  if (p.a.dtype != Dtype::kFloat32 || p.b.dtype != Dtype::kFloat32 || p.arithmetic != Arithmetic::kFloats) {
    return Loops<GemmLoops>().multiply_mixed(p);
  }
  const auto floats = [](FloatMatrix a) {
    return Matrix<float>{static_cast<const float*>(a.data), a.stride, a.transposed};
  };
  Multiply<float>({p.m, p.n, p.k, floats(p.a), floats(p.b), p.c, p.c_stride, p.start, p.start_stride});
}

// Calls body(begin, length) on parts of a side, in whole units. Each place on the side costs `work` multiplications.
template <class Body>
void ShareSide(int64_t side, int64_t unit, int64_t work, const Body& body) {
  if (side * work < 2 * kThreadWork) return body(0, side);
  ParallelFor(CeilDiv(side, unit), CeilDiv(kThreadWork, unit * work),
              [&](int64_t first, int64_t end) { body(first * unit, std::min(end * unit, side) - first * unit); });
}

// A weight's gradient sums over the batch. Each thread has just made its share of the batch's rows, so it is cheaper to
// exchange partial results than the operands. Under a few rows, each thread also gets one piece of b to stream.
template <class T, class Factor>
void MultiplyInParts(const MatrixProduct<T, Factor>& p, int64_t parts) {
  const int64_t size = p.m * p.n;
  const Scratch<T> partial((parts - 1) * size);
  ParallelTasks(parts, [&](int64_t i) {
    const int64_t first = p.k * i / parts, terms = p.k * (i + 1) / parts - first;
    MatrixProduct<T, Factor> part = p.Terms(first, terms);
    if (i > 0) part.c = &partial[(i - 1) * size], part.c_stride = p.n, part.start = nullptr;
    Multiply(part);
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

// Calls body(row, rows, column, columns) for each thread's block of c. Dividing the longer side leaves each thread the
// least to read. Columns are divided at whole cache lines.
template <class Body>
void ShareResult(int64_t m, int64_t n, int64_t k, const Body& body) {
  // A single row or column costs as much as several: reading the other factor takes the time.
  const int64_t work = std::max<int64_t>(std::min(m, n), 6) * k;
  if (m >= n) {
    ShareSide(m, 2, work, [&](int64_t row, int64_t rows) { body(row, rows, 0, n); });
  } else {
    ShareSide(n, 16, work, [&](int64_t column, int64_t columns) { body(0, m, column, columns); });
  }
}

template <class T, class Factor>
void MultiplyInParallel(const MatrixProduct<T, Factor>& p) {
  if (ThreadCount() == 1 || std::max<int64_t>(p.m, 6) * std::max<int64_t>(p.n, 6) * p.k < 2 * kThreadWork)
    return Multiply(p);
  if (std::is_floating_point_v<T> && !p.b.transposed && (p.a.transposed || (p.m <= 4 && p.k >= 256))) {
    const int64_t parts = std::min<int64_t>({ThreadCount(), p.m * p.n * p.k / kThreadWork, p.k});
    if (parts > 1 && p.k * (p.m + p.n) >= 2 * parts * p.m * p.n) return MultiplyInParts(p, parts);
  }
  ShareResult(p.m, p.n, p.k, [&](auto... block) { Multiply(p.Block(block...)); });
}

struct Layout {
  int64_t stride;
  bool transposed;
};

// How a product can read the last two axes of an array in place, if it can.
std::optional<Layout> LayoutOf(const Array& a) {
  if (!a.is_aligned()) return std::nullopt;
  const int64_t rows = a.dim(-2), columns = a.dim(-1);
  const int shift = std::countr_zero<uint64_t>(a.item_size());  // A small product cannot afford divisions.
  const int64_t row_step = a.strides()[a.ndim() - 2] >> shift, column_step = a.strides().back() >> shift;
  if ((columns == 1 || column_step == 1) && (rows == 1 || row_step >= columns)) {
    return Layout{rows == 1 ? columns : row_step, false};
  }
  if ((rows == 1 || row_step == 1) && (columns == 1 || column_step >= rows)) {
    return Layout{columns == 1 ? rows : column_step, true};
  }
  return std::nullopt;
}

// The matrices in the last two axes of an array, which is copied only if a product cannot read them in place.
class Matrices {
 public:
  explicit Matrices(const Array& a) : Matrices(a, LayoutOf(a)) {}

  FloatMatrix operator[](int64_t index) const {
    return {Of(index), layout_.stride, layout_.transposed, array_.dtype()};
  }
  template <class T>
  Matrix<T> Typed(int64_t index) const {
    return {reinterpret_cast<const T*>(Of(index)), layout_.stride, layout_.transposed};
  }

 private:
  Matrices(const Array& a, std::optional<Layout> layout)
      : copy_(layout ? Array() : DenseCopy(a, a.dtype())),
        array_(layout ? a : copy_),
        layout_(layout ? *layout : *LayoutOf(copy_)) {}

  const char* Of(int64_t index) const {
    const char* data = array_.data();
    for (int axis = array_.ndim() - 3; axis >= 0; --axis) {
      data += index % array_.dim(axis) * array_.strides()[axis];
      index /= array_.dim(axis);
    }
    return data;
  }

  Array copy_;
  const Array& array_;
  Layout layout_;
};

// Calls body(index, shared) for each matrix of c. Either those calls are shared among the threads, or each should be.
template <class Body>
void ForEachMatrix(const Array& c, int64_t k, const Body& body) {
  if (c.ndim() == 2) return body(0, true);
  const int64_t size = c.dim(-2) * c.dim(-1), batches = c.size() / size;
  const bool by_batch = batches >= 4 * ThreadCount() || batches % ThreadCount() == 0;
  ParallelFor(batches, by_batch ? CeilDiv(kThreadWork, size * k + 1024) : batches, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(i, !by_batch);
  });
}

template <class T>
void Matmul(const Array& left, const Array& right, const Array& bias, const Array& c) {
  const int64_t m = c.dim(-2), n = c.dim(-1), k = left.dim(-1);
  if (k == 0) return bias ? CopyInto(c, bias) : Fill(c, 0);
  if (bias && !bias.is_dense()) return Matmul<T>(left, right, Dense(bias), c);
  const Matrices a(left), b(right);
  ForEachMatrix(c, k, [&](int64_t i, bool shared) {
    const MatrixProduct<T> p{
        m, n, k, a.Typed<T>(i), b.Typed<T>(i), c.data<T>() + i * m * n, n, bias ? bias.data<T>() : nullptr};
    shared ? MultiplyInParallel(p) : Multiply(p);
  });
}

void RunMatmul(const KernelCall& call) {
  const Array& c = call.out[0];
  if (c.size() == 0) return;
  VisitCompute(c.dtype(), [&]<class T>(T) { Matmul<T>(call.in[0], call.in[1], call.in[2], c); });
}

// Makes the part of c that starts at `index`, in blocks that are finished and rounded while they are in the cache.
void MultiplyAndFinish(const MixedProduct& p, const EpiloguePass& epilogue, const Array& c, int64_t index) {
  constexpr int64_t kBlockRows = 192, kBlockItems = 96 << 10;
  const int64_t rows = CeilDiv(p.m, CeilDiv(p.m, kBlockRows));
  const int64_t columns = CeilDiv(p.n, CeilDiv(p.n, kBlockItems / rows) * 64) * 64, width = c.dim(-1);
  const bool narrow = c.dtype() != Dtype::kFloat32;
  const Scratch<float> sums(narrow ? rows * (columns + 16) : 0);
  for (int64_t row = 0; row < p.m; row += rows) {
    for (int64_t column = 0; column < p.n; column += columns) {
      MixedProduct block = p.Block(row, std::min(rows, p.m - row), column, std::min(columns, p.n - column));
      const int64_t first = index + row * width + column;
      block.c = narrow ? sums.data() : c.data<float>() + first;
      block.c_stride = narrow ? columns + 16 : width;
      Loops<GemmLoops>().multiply_mixed(block);
      for (int64_t i = 0; i < block.m; ++i) {
        float* values = block.c + i * block.c_stride;
        const int64_t item = first + i * width;
        epilogue.Apply(values, item, block.n);
        if (narrow) Loops<CastLoops>().Cast(block.n, Dtype::kFloat32, values, c.dtype(), c.data<uint16_t>() + item);
      }
    }
  }
}

void RunFusedMatmul(const KernelCall& call) {
  // A thinner product would spend longer on rounding its factors than it would save.
  constexpr int64_t kShortestPairedSide = 32;
  const Array &left = call.in[0], &right = call.in[1], &c = call.out[0];
  const int64_t m = c.dim(-2), n = c.dim(-1), k = left.dim(-1);
  const bool may_pair = call.attrs[0].as_bool() || (left.dtype() == Dtype::kBFloat16 && right.dtype() == left.dtype());
  const Arithmetic arithmetic =
      may_pair && std::min({m, n, k}) >= kShortestPairedSide ? PairArithmetic() : Arithmetic::kFloats;
  const Matrices a(left), b(right);
  const Array bias = call.in[2] ? Dense(call.in[2], Dtype::kFloat32) : Array();
  const EpiloguePass epilogue(call.in[3], call.attrs[1]);

  ForEachMatrix(c, k, [&](int64_t i, bool shared) {
    MixedProduct p{m, n, k, a[i], b[i], nullptr, 0, bias ? bias.data<float>() : nullptr, 0, arithmetic};
    if (!epilogue && c.dtype() == Dtype::kFloat32) {
      p.c = c.data<float>() + i * m * n, p.c_stride = n;
      return shared ? MultiplyInParallel(p) : Multiply(p);
    }
    p.c = reinterpret_cast<float*>(c.data());  // Each block is given its own.
    const auto finish = [&](int64_t row, int64_t rows, int64_t column, int64_t columns) {
      MultiplyAndFinish(p.Block(row, rows, column, columns), epilogue, c, (i * m + row) * n + column);
    };
    shared ? ShareResult(m, n, k, finish) : finish(0, m, 0, n);
  });
}

bool AcceptsFusedMatmul(const KernelCall& call) {
  return ComputeType(call.out[0].dtype()) == Dtype::kFloat32 && call.out[0].size() > 0 && call.in[0].size() > 0;
}

}  // namespace

const Kernel kMatmul{"matmul", RunMatmul};
const Kernel kFusedMatmul{"fused_matmul", RunFusedMatmul, AcceptsFusedMatmul};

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
  MultiplyInParallel(MatrixProduct<T>{m, n, k, a, b, c, c_stride, accumulate ? c : nullptr, c_stride});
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
