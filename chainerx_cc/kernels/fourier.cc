#include <algorithm>
#include <complex>
#include <memory>
#include <numbers>
#include <vector>

#include "base/allocator.h"
#include "base/parallel.h"
#include "base/shape.h"
#include "kernels/host_routines.h"
#include "kernels/isa.h"

namespace chainerx {
namespace {

std::complex<double> Root(int64_t j, int64_t n) {
  return std::polar(1.0, -2 * std::numbers::pi * (2 * j > n ? j - n : j) / n);
}

template <class T>
std::vector<T> Roots(int64_t n) {
  std::vector<T> roots(2 * n);
  for (int64_t j = 0; j < n; ++j) roots[2 * j] = Root(j, n).real(), roots[2 * j + 1] = Root(j, n).imag();
  return roots;
}

// A long signal is taken as a matrix. Its columns are transformed, multiplied by factors and turned, and then
// transformed again. So even one signal fills the lanes, and each part of the work fits the cache.
template <class T>
struct FourierPlan {
  explicit FourierPlan(int64_t n) : n(n) {
    for (int64_t side = 2; n >= 2048 && side * side <= n; ++side) {
      if (n % side == 0) width = side;
    }
    down = Roots<T>(n / width), across = Roots<T>(width);
    if (width == 1) return;
    factors.resize(2 * n);
    ParallelFor(n, GrainFor(64), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin, height = n / width; i < end; ++i) {
        const std::complex<double> root = Root(i / height * (i % height), n);
        factors[i] = root.real(), factors[n + i] = root.imag();
      }
    });
  }

  // Making one costs more than using it, so each thread keeps its last, unless that is huge.
  static std::shared_ptr<const FourierPlan> For(int64_t n) {
    thread_local std::shared_ptr<const FourierPlan> last;
    if (n > 1 << 20) return std::make_shared<FourierPlan>(n);
    return last && last->n == n ? last : last = std::make_shared<FourierPlan>(n);
  }

  int64_t n, width = 1;
  std::vector<T> down, across, factors;
};

template <class T>
void Transform(int64_t count, const FourierRows<T>& rows) {
  constexpr int64_t kWidest = 64 / sizeof(T);
  ParallelFor(CeilDiv(count, kWidest), GrainFor(8 * rows.n * kWidest), [&](int64_t begin, int64_t end) {
    const Scratch<T> work(4 * rows.n * kWidest);
    Loops<HostLoops<T>>().fourier(rows, begin * kWidest, std::min(count, end * kWidest), work.data());
  });
}

}  // namespace

bool IsSmooth(int64_t n) {
  for (int64_t factor : {2, 3, 5, 7}) {
    while (n > 1 && n % factor == 0) n /= factor;
  }
  return n == 1;
}

template <class T>
void Fourier(int64_t count, int64_t n, bool inverse, const T* real, const T* imag, T* real_out, T* imag_out) {
  if (count == 0) return;
  const auto plan = FourierPlan<T>::For(n);
  // With the two parts exchanged, the transform is its own inverse.
  if (inverse) std::swap(real, imag), std::swap(real_out, imag_out);
  const T scale = inverse ? 1.0 / n : 1;
  const int64_t width = plan->width, height = n / width;
  if (width == 1) return Transform<T>(count, {n, plan->down.data(), scale, {real, imag}, {real_out, imag_out}});

  ParallelFor(count, count % ThreadCount() == 0 ? 1 : 4, [&](int64_t begin, int64_t end) {
    const Scratch<T> turned(2 * n);
    T *re = turned.data(), *im = re + n;
    const T* factors = plan->factors.data();
    for (int64_t i = begin * n; i < end * n; i += n) {
      Transform<T>(width, {height, plan->down.data(), 1, {real + i, imag + i}, {re, im}, width});
      Transform<T>(height, {width,
                            plan->across.data(),
                            scale,
                            {re, im},
                            {real_out + i, imag_out + i},
                            height,
                            height,
                            {factors, factors + n}});
    }
  });
}

template void Fourier(int64_t, int64_t, bool, const float*, const float*, float*, float*);
template void Fourier(int64_t, int64_t, bool, const double*, const double*, double*, double*);

}  // namespace chainerx
