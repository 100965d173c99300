#include "kernels/segments.h"

#include <algorithm>
#include <functional>
#include <limits>

#include "base/parallel.h"
#include "kernels/copy.h"
#include "kernels/elementwise.h"

namespace chainerx {
namespace {

// The rows of a call's x, and the segments that they belong to.
template <class T>
class Segments {
 public:
  explicit Segments(const KernelCall& call)
      : x(Dense(call.in[0], ComputeType(call.in[0].dtype()))),
        count(call.attrs[0].as_int()),
        width(Product(x.shape(), 1, x.ndim())),
        ids_(DenseCopy(call.in[1], Dtype::kInt64)) {  // A copy, so that no thread can change an id once it is checked.
    for (int64_t id : ids()) {
      if (id < 0 || id >= count) throw IndexError("segment id ", id, " is out of range for ", count, " segments");
    }
  }

  std::span<const int64_t> ids() const { return {ids_.data<int64_t>(), static_cast<size_t>(ids_.size())}; }

  void Sum(const T* rows, T* out) const {
    Fold(rows, out, 0, [](T total, T item) { return total + item; });
  }
  void Max(const T* rows, T* out) const {
    Fold(rows, out, -std::numeric_limits<T>::infinity(),
         [](T top, T item) { return ((item > top) | (item != item)) ? item : top; });
  }

  // out = f(item, its segment's item), for each item of the rows.
  template <class F>
  void Spread(const T* rows, const T* segments, T* out, F f) const {
    ParallelFor(ids_.size(), GrainFor(width + 4), [&](int64_t begin, int64_t end) {
      const int64_t n = width, *id = ids().data();
      for (int64_t row = begin; row < end; ++row) {
        for (int64_t i = 0; i < n; ++i) out[row * n + i] = f(rows[row * n + i], segments[id[row] * n + i]);
      }
    });
  }

  const Array x;
  const int64_t count, width;

 private:
  // Each thread owns a range of segments, so the order of a sum is fixed. Narrow rows are not worth reading twice.
  template <class F>
  void Fold(const T* rows, T* out, T start, F f) const {
    if (count == 0 || width == 0) return;
    const int64_t grain = width < 16 ? INT64_MAX : GrainFor(width + x.size() / count);
    ParallelFor(count, grain, [&](int64_t begin, int64_t end) {
      const int64_t n = width;
      std::fill(out + begin * n, out + end * n, start);
      const T* __restrict row = rows;
      for (int64_t id : ids()) {
        if (id >= begin && id < end) {
          T* __restrict total = out + id * n;
          for (int64_t i = 0; i < n; ++i) total[i] = f(total[i], row[i]);
        }
        row += n;
      }
    });
  }

  const Array ids_;
};

struct Sum {
  template <class T>
  static void Run(const Segments<T>& s, const Array& out) {
    s.Sum(s.x.template data<T>(), out.data<T>());
  }
};

struct Mean {
  template <class T>
  static void Run(const Segments<T>& s, const Array& out) {
    Sum::Run(s, out);
    if (out.size() == 0) return;
    const Array sizes = Zeros({s.count, 1}, Dtype::kInt64, out.device()), rows = out.Reshaped({s.count, s.width});
    for (int64_t id : s.ids()) ++sizes.data<int64_t>()[id];
    MapInto(rows, Elementwise::kDivide, out.dtype(), {rows, Map(Elementwise::kMaximum, Dtype::kInt64, {sizes, 1})});
  }
};

struct Max {
  template <class T>
  static void Run(const Segments<T>& s, const Array& out) {
    s.Max(s.x.template data<T>(), out.data<T>());
  }
};

struct Softmax {
  template <class T>
  static void Run(const Segments<T>& s, const Array& out) {
    const Array scratch = Empty({s.count, s.width}, out.dtype(), out.device());
    T *x = s.x.template data<T>(), *y = out.data<T>(), *segments = scratch.data<T>();
    s.Max(x, segments);
    s.Spread(x, segments, y, std::minus<T>());
    MapInto(out, Elementwise::kExp, out.dtype(), {out});
    s.Sum(y, segments);
    s.Spread(y, segments, y, std::divides<T>());
  }
};

template <class Method>
void Run(const KernelCall& call) {
  VisitFloat(call.in[0].dtype(), [&]<class T>(T) {
    const Segments<T> segments(call);
    const DenseOutput out(call.out[0], segments.x.dtype());
    Method::Run(segments, out.array());
    out.Commit();
  });
}

}  // namespace

const Kernel kSegmentSum{"segment_sum", Run<Sum>, Kernel::Always};
const Kernel kSegmentMean{"segment_mean", Run<Mean>, Kernel::Always};
const Kernel kSegmentMax{"segment_max", Run<Max>, Kernel::Always};
const Kernel kSegmentSoftmax{"segment_softmax", Run<Softmax>, Kernel::Always};

}  // namespace chainerx
