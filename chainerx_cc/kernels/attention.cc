#include "kernels/attention.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/attention_loops.h"
#include "kernels/copy.h"
#include "kernels/elementwise_loops.h"
#include "kernels/isa.h"
#include "kernels/pairs.h"

namespace chainerx {
namespace {

using Head = AttentionHead;

// The array itself, if each of its rows can be read as a plain C array.
Array WithDenseRows(const Array& a) {
  return !a || a.ndim() == 0 || (a.is_aligned() && a.strides().back() == a.item_size()) ? a : DenseCopy(a, a.dtype());
}

// The arrays of a call, seen as a list of key heads.
class Heads {
 public:
  Heads(const KernelCall& call, const Array& y, const Array& statistics)
      : batch_(Part(y.shape(), 0, y.ndim() - 2)), y_(y), statistics_(statistics) {
    const Array &q = call.in[0], &k = call.in[1], &key = call.in[4];
    common_.group = call.attrs[0].as_int(), common_.diagonal = call.attrs[1].as_int();
    common_.scale = call.attrs[2].as_double(), common_.dropout = call.attrs[3].as_double();
    common_.queries = q.dim(-2), common_.keys = k.dim(-2), common_.depth = q.dim(-1), common_.width = y.dim(-1);
    // With few queries, rounding the keys would cost more than it saves.
    const bool narrow = call.attrs[4].as_bool() && common_.queries * common_.group >= 32;
    common_.arithmetic = narrow ? PairArithmetic() : Arithmetic::kFloats;
    common_.key = key ? Item(key).as_int() : 0;
    if (!batch_.empty()) batch_.back() /= common_.group;
    q_ = WithDenseRows(q), k_ = WithDenseRows(k), v_ = WithDenseRows(call.in[2]);
    if (const Array& mask = call.in[3]) {
      const Shape whole_rows = Join(Part(mask.shape(), 0, std::max(mask.ndim() - 1, 0)), {common_.keys});
      mask_ = WithDenseRows(mask.Broadcast(whole_rows));
    }
  }

  const Head& common() const { return common_; }
  int64_t count() const { return Product(batch_); }
  int64_t blocks() const { return CeilDiv(common_.queries * common_.group, Head::kBlockRows); }

  Head operator[](int64_t index) const {
    Head h = common_;
    h.first_score = index * h.group * h.queries * h.keys;
    h.q = OfQueries(q_, index), h.mask = OfQueries(mask_, index);
    h.y = OfQueries(y_, index), h.statistics = OfQueries(statistics_, index);
    h.k = OfKeys(k_, index), h.v = OfKeys(v_, index);
    return h;
  }

  HeadRows OfQueries(const Array& a, int64_t index) const { return Rows(a, index, common_.group); }
  HeadRows OfKeys(const Array& a, int64_t index) const { return Rows(a, index, 1); }

  // Calls body(task, scratch) for each task. The threads take them as they become free, since their costs differ.
  template <class T, class Body>
  void Share(int64_t tasks, int64_t extra_scratch, Body body) const {
    const Head& h = common_;
    const double work = 1.0 * count() * std::max<int64_t>(h.group * h.queries, 4) * h.keys * (h.depth + h.width);
    std::atomic<int64_t> next = 0;
    ParallelTasks(work < 1 << 17 ? 1 : std::min<int64_t>(tasks, ThreadCount()), [&](int64_t) {
      const Scratch<T> scratch(extra_scratch + Loops<AttentionLoops<T>>().scratch_size(h));
      for (int64_t task; (task = next++) < tasks;) body(task, scratch.data());
    });
  }

 private:
  HeadRows Rows(const Array& a, int64_t index, int64_t group) const {
    if (!a) return {};
    const auto step = [&](int from_end) {
      const int axis = a.ndim() - from_end;
      return axis >= 0 && a.dim(axis) > 1 ? a.strides()[axis] : 0;
    };
    char* data = a.data();
    for (int axis = batch_.size() - 1; axis >= 0; index /= batch_[axis--], group = 1) {
      data += index % batch_[axis] * group * step(batch_.size() - axis + 2);
    }
    return {data, step(3), step(2), a.dtype()};
  }

  Shape batch_;
  Head common_{};
  Array q_, k_, v_, mask_, y_, statistics_;
};

void RunAttention(const KernelCall& call) {
  const Heads heads(call, call.out[0], call.out[1]);
  const int64_t blocks = heads.blocks();
  VisitFloat(call.out[1].dtype(), [&]<class T>(T) {
    // A head's last block, which sees the most keys, goes first.
    heads.Share<T>(heads.count() * blocks, 0, [&](int64_t task, T* scratch) {
      Loops<AttentionLoops<T>>().forward(heads[task / blocks], (blocks - 1 - task % blocks) * Head::kBlockRows,
                                         scratch);
    });
  });
}

// Adds up `parts` matrices of padded rows, which are `gap` items apart, into `to`.
template <class T>
void StoreSums(T* sums, int64_t parts, int64_t gap, int64_t rows, int64_t n, Dtype dtype, const HeadRows& to) {
  for (int64_t row = 0; row < rows; ++row, sums += Head::Padded(n)) {
    for (int64_t part = 1; part < parts; ++part) std::transform(sums, sums + n, sums + part * gap, sums, std::plus());
    Loops<CastLoops>().Cast(n, dtype, sums, to.dtype, to.data + row * to.row_step);
  }
}

template <class T>
void Differentiate(const KernelCall& call) {
  const Heads heads(call, WithDenseRows(call.in[5]), call.in[6]);
  const Array gy = WithDenseRows(call.in[7]), &g_mask = call.out[3];
  if (g_mask) Fill(g_mask, 0);
  const Head& h = heads.common();
  // Where there are too few heads to keep the threads busy, each is done in parts, with sums of their own.
  const int64_t count = heads.count(), threads = ThreadCount(), blocks = heads.blocks();
  const int64_t parts = count >= 4 * threads ? 1 : std::min(blocks, threads / std::gcd(count, threads));
  const int64_t of_keys = h.keys * Head::Padded(h.depth), size = of_keys + h.keys * Head::Padded(h.width);
  const Scratch<T> shared(parts > 1 ? count * parts * size : 1);
  const auto store = [&](int64_t index, T* sums) {
    const Dtype dtype = call.in[6].dtype();
    StoreSums(sums, parts, size, h.keys, h.depth, dtype, heads.OfKeys(call.out[1], index));
    StoreSums(sums + of_keys, parts, size, h.keys, h.width, dtype, heads.OfKeys(call.out[2], index));
  };

  const int64_t own = parts > 1 ? 0 : size;
  heads.Share<T>(count * parts, own, [&](int64_t task, T* scratch) {
    const int64_t index = task / parts;
    Head head = heads[index];
    head.gy = heads.OfQueries(gy, index), head.gq = heads.OfQueries(call.out[0], index);
    head.g_mask = heads.OfQueries(g_mask, index);
    T* sums = parts > 1 ? shared.data() + task * size : scratch;
    std::fill_n(sums, size, T{0});
    for (int64_t block = blocks - 1 - task % parts; block >= 0; block -= parts) {
      Loops<AttentionLoops<T>>().backward(head, block * Head::kBlockRows, scratch + own, sums, sums + of_keys);
    }
    if (parts == 1) store(index, sums);
  });
  if (parts > 1) ParallelTasks(count, [&](int64_t index) { store(index, shared.data() + index * parts * size); });
}

void RunAttentionGrad(const KernelCall& call) {
  VisitFloat(call.in[6].dtype(), [&]<class T>(T) { Differentiate<T>(call); });
}

bool HasItems(const KernelCall& call) { return call.in[1].size() > 0 && call.out[0].size() > 0; }

}  // namespace

const Kernel kAttention{"attention", RunAttention, HasItems};
const Kernel kAttentionGrad{"attention_grad", RunAttentionGrad, Kernel::Always};

}  // namespace chainerx
