// Attention without the matrix of all scores. A block of queries meets one block of keys after another, and keeps a
// running maximum and sum for its softmax; the backward pass makes each block of weights again from those two.
//
// Blocks are held transposed, with one query in each lane. So the softmax never looks across lanes, and keys and values
// enter the products one item at a time, in the order in which they lie.
//
// Under autocast each factor is turned into pairs of bfloat16 (see kernels/pairs.h), in place unless it is needed
// again.

#include "kernels/attention_loops.h"
#include "kernels/elementwise_loops.h"
#include "kernels/noise_loops.h"
#include "kernels/pairs_loops.h"
#include "kernels/simd/maths.h"
#include "kernels/simd/narrow.h"
#include "kernels/simd/transpose.h"

namespace chainerx {
namespace {

// A tile of sums fills three quarters of the registers.
constexpr int kTileRows = 6, kTileVectors = kVectorBytes == 64 ? 4 : 2;
// Up to this many rows would leave most lanes idle.
constexpr int64_t kFewRows = 8;

// c (m by n) = a (m by k) b (k by n), or += with `accumulate`. The rows of b and c are whole vectors.
template <class T>
struct BlockProduct {
  int64_t m, n, k;
  const T* a;
  int64_t a_row_step, a_step;
  const T* b;
  int64_t b_stride;
  T* c;
  int64_t c_stride;
  bool accumulate;
};

template <Arithmetic kArithmetic, int kRows, int kVectors, class T>
[[gnu::noinline]] void Tiles(const BlockProduct<T>& p, int64_t row, int64_t end, int64_t column) {
  const int64_t row_step = p.a_row_step, step = p.a_step, b_stride = p.b_stride, c_stride = p.c_stride;
  for (; row < end; row += kRows) {
    const T *a = p.a + row * row_step, *b = p.b + column;
    Vec<T> sums[kRows * kVectors] = {};
#pragma GCC unroll 2
    for (int64_t left = p.k; left > 0; --left, a += step, b += b_stride) {
#pragma GCC unroll 24
      for (int i = 0; i < kRows * kVectors; ++i) {
        const Vec<T> terms = Load(b + i % kVectors * kLanes<T>);
        if constexpr (kArithmetic == Arithmetic::kFloats) {
          sums[i] += Splat(a[i / kVectors * row_step]) * terms;
        } else {
          AddProduct<kArithmetic>(sums[i], Broadcast(a + i / kVectors * row_step), terms);
        }
      }
    }
    T* c = p.c + row * c_stride + column;
    const bool accumulate = p.accumulate;
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) {
      T* to = c + i / kVectors * c_stride + i % kVectors * kLanes<T>;
      Store(to, accumulate ? Load(to) + sums[i] : sums[i]);
    }
  }
}

template <Arithmetic kArithmetic, int kVectors = kTileVectors, class T>
void MultiplyPanel(const BlockProduct<T>& p, int64_t column) {
  if constexpr (kVectors > 1) {
    if (p.n - column <= (kVectors - 1) * kLanes<T>) return MultiplyPanel<kArithmetic, kVectors - 1>(p, column);
  }
  // A tile of two rows waits on its own sums, so eight rows are taken as two fours.
  int64_t row = (p.m - (p.m > kTileRows && p.m % kTileRows == 2 ? 8 : 0)) / kTileRows * kTileRows;
  Tiles<kArithmetic, kTileRows, kVectors>(p, 0, row, column);
  for (; row + 4 <= p.m; row += 4) Tiles<kArithmetic, 4, kVectors>(p, row, row + 4, column);
  if (row + 3 == p.m) return Tiles<kArithmetic, 3, kVectors>(p, row, p.m, column);
  if (row + 2 == p.m) return Tiles<kArithmetic, 2, kVectors>(p, row, p.m, column);
  if (row + 1 == p.m) return Tiles<kArithmetic, 1, kVectors>(p, row, p.m, column);
}

template <Arithmetic kArithmetic, class T>
void MultiplyPanels(const BlockProduct<T>& p) {
  for (int64_t column = 0; column < p.n; column += kTileVectors * kLanes<T>) MultiplyPanel<kArithmetic>(p, column);
}

// In whole squares; rows beyond the last count as zeros.
template <class T>
void Transpose(int64_t rows, int64_t columns, const T* from, int64_t from_stride, T* to, int64_t to_stride) {
  constexpr int kSide = kLanes<T>;
  for (int64_t row = 0; row < rows; row += kSide) {
    for (int64_t column = 0; column < columns; column += kSide) {
      Vec<T> square[kSide];
#pragma GCC unroll 16
      for (int i = 0; i < kSide; ++i)
        square[i] = row + i < rows ? Load(from + (row + i) * from_stride + column) : Vec<T>{};
      TransposeVectors(square);
#pragma GCC unroll 16
      for (int i = 0; i < kSide; ++i) Store(to + (column + i) * to_stride + row, square[i]);
    }
  }
}

// exp(x) for x <= 0, in half the operations of Exp. What would be denormal, and so slow the products, is zero.
inline Floats Weight(Floats x) {
  constexpr float kLog2E = 1.44269504f, kBiasedRounder = kRounder + 127;
  const Floats shifted = x * kLog2E + kBiasedRounder, r = x * kLog2E - (shifted - kBiasedRounder);
  const Floats y = Polynomial(r, 1.0f, 0.693147003f, 0.240222425f, 0.0555073358f, 0.00967151299f, 0.00132647273f);
  return x < -87.0f ? Floats{} : y * (Floats)((Vec<uint32_t>)shifted << 23);
}
inline Doubles Weight(Doubles x) { return Exp(x); }

template <class T>
class Block {
  using V = Vec<T>;
  using Head = AttentionHead;
  static constexpr int kWidth = kLanes<T>, kPanel = kTileVectors * kWidth;
  static constexpr Dtype kDtype = sizeof(T) == 4 ? Dtype::kFloat32 : Dtype::kFloat64;
  static constexpr T kHidden = -__builtin_inff(), kLowest = sizeof(T) == 4 ? -__FLT_MAX__ : -__DBL_MAX__;

 public:
  static int64_t ScratchSize(const Head& h) {
    const int64_t keys = MostKeys(h), longest = Max(keys, Head::Padded(Max(h.depth, h.width)));
    return (13 * Stride(h) + 4 * keys) * longest;
  }

  Block(const Head& head, int64_t row, T* scratch)
      : h_(head), first_row_(row), rows_(Min(Head::kBlockRows, head.queries * head.group - row)), free_(scratch) {
    for (int64_t r = 0; r < rows_; ++r) {
      Read(At(h_.q, r), h_.q.dtype, h_.depth, q_ + r * depth_);
      Scale(q_ + r * depth_, h_.depth, Splat<T>(h_.scale));
    }
    // The maximum starts finite, so that a hidden score less it is never NaN.
    for (int64_t r = 0; r < stride_; ++r) top_[r] = kLowest, total_[r] = mean_gradient_[r] = 0;
  }

  void Forward() {
    const bool by_rows = rows_ <= kFewRows && h_.dropout == 0 && !paired();
    by_rows ? ForwardByRows() : ForwardByLanes();
    for (int64_t r = 0; r < rows_; ++r) {
      T* statistics = reinterpret_cast<T*>(At(h_.statistics, r));
      statistics[0] = top_[r];
      statistics[1] = total_[r] == 0 ? 0 : 1 / total_[r];
      Write(y_ + r * width_, statistics[1], h_.width, At(h_.y, r), h_.y.dtype);
    }
  }

  // With w the weights and gw their gradient, that of the scores is w (gw - sum(w gw)), and that sum is gy . y.
  void Backward(T* gk, T* gv) {
    T *const gy = y_, *const gy_t = y_t_, *const gq_t = Take(depth_ * stride_), *const g_scores = Take(keys_ * stride_);
    for (int64_t r = 0; r < rows_; ++r) {
      Read(At(h_.gy, r), h_.gy.dtype, h_.width, gy + r * width_);
      Read(At(h_.y, r), h_.y.dtype, h_.width, spare_);
      V sum{};
      for (int64_t i = 0; i < h_.width; i += kWidth) sum += AsFactor(Load(gy + r * width_ + i)) * Load(spare_ + i);
      const T* statistics = reinterpret_cast<const T*>(At(h_.statistics, r));
      top_[r] = statistics[0], total_[r] = statistics[1], mean_gradient_[r] = SumLanes(sum);
    }
    Transpose(rows_, h_.depth, q_, depth_, q_t_, stride_);
    Transpose(rows_, h_.width, gy, width_, gy_t, stride_);
    std::memset(gq_t, 0, depth_ * stride_ * sizeof(T));
    PairDown(q_t_, h_.depth, rows_, stride_), PairDown(gy_t, h_.width, rows_, stride_);
    PairDown(q_, rows_, h_.depth, depth_), PairDown(gy, rows_, h_.width, width_);
    T *const k_down = Take(keys_ * depth_), *const g_down = Take(keys_ * stride_);

    while (NextKeys()) {
      PrepareLanes();
      const T* k = PairDown(k_, key_count_, h_.depth, depth_, k_down);
      PairAlong(k_, key_count_, h_.depth, depth_), PairAlong(v_, key_count_, h_.width, width_);
      ForEachPanel([&](int64_t row, int64_t rows, int64_t keys) {
        Score(row, rows, keys);
        Multiply({keys, rows, h_.width, v_, width_, 1, gy_t + row, stride_, g_scores + row, stride_, false});
        for (int64_t r = row; r < row + rows; r += kWidth) WeighAgain(r, keys, g_scores);
        const T* g = PairDown(g_scores + row, keys, rows, stride_, g_down);
        Multiply({h_.depth, rows, keys, k, 1, depth_, g, stride_, gq_t + row, stride_, true});
        if (h_.g_mask.data != nullptr) WriteMaskGradient(g_scores, row, rows, keys);
      });
      PairAlong(scores_, key_count_, rows_, stride_), PairAlong(g_scores, key_count_, rows_, stride_);
      // The keys that a panel is the first to reach get their gradients from it and from all the later ones.
      int64_t done = 0;
      ForEachPanel([&](int64_t row, int64_t, int64_t keys) {
        const int64_t term = paired() ? row / 2 : row;
        const auto add = [&](const T* factors, const T* b, int64_t n, int64_t stride, T* c) {
          Multiply({keys - done, n, rows_ - row, factors + done * stride_ + term, stride_, 1, b + term * stride, stride,
                    c + (first_key_ + done) * stride, stride, true});
        };
        if (keys == done) return;
        add(scores_, gy, h_.width, width_, gv);
        add(g_scores, q_, h_.depth, depth_, gk);
        done = keys;
      });
    }

    Transpose(h_.depth, rows_, gq_t, stride_, q_, depth_);
    for (int64_t r = 0; r < rows_; ++r) Write(q_ + r * depth_, h_.scale, h_.depth, At(h_.gq, r), h_.gq.dtype);
  }

 private:
  // An odd number of cache lines, so that a column spreads over all the cache.
  static int64_t Stride(const Head& h) { return Head::Padded(Min(Head::kBlockRows, h.queries * h.group)) | 16; }
  static int64_t MostKeys(const Head& h) { return Head::Padded(Min(Head::kBlockKeys, h.keys)); }

  T* Take(int64_t count) { return (free_ += count) - count; }

  bool paired() const { return sizeof(T) == 4 && h_.arithmetic != Arithmetic::kFloats; }

  // The two terms of a score's gradient nearly cancel, so both must see the same rounding.
  V AsFactor(V x) const {
    if constexpr (sizeof(T) == 4) return paired() ? (V)RoundToBFloat16(x) : x;
    return x;
  }

  // p.k counts items, even if they are in pairs.
  void Multiply(BlockProduct<T> p) const {
    if constexpr (sizeof(T) == 4) {
      if (paired()) p.k = (p.k + 1) / 2;
      VisitArithmetic(h_.arithmetic, [&](auto arithmetic) { MultiplyPanels<arithmetic()>(p); });
    } else {
      MultiplyPanels<Arithmetic::kFloats>(p);
    }
  }

  // A factor whose terms are its rows, as Multiply needs it. Pairs go to `to`, or else over x.
  const T* PairDown(T* x, int64_t rows, int64_t n, int64_t stride, T* to = nullptr) const {
    if (!paired()) return x;
    if (to == nullptr) to = x;
    const int64_t columns = (n + kWidth - 1) / kWidth * kWidth;
    LoopsFor<PairLoops, kIsa>().down({h_.arithmetic, {x, stride}, rows, columns, reinterpret_cast<float*>(to), stride});
    return to;
  }

  // The same for one whose terms lie along its rows.
  void PairAlong(T* x, int64_t rows, int64_t n, int64_t stride) const {
    if (!paired()) return;
    LoopsFor<PairLoops, kIsa>().along({h_.arithmetic, {x, stride}, rows, n, reinterpret_cast<float*>(x), stride});
  }

  char* At(const HeadRows& a, int64_t r) const {
    r += first_row_;
    return a.data + (h_.group == 1 ? r * a.row_step : r % h_.group * a.head_step + r / h_.group * a.row_step);
  }

  // How many keys row r may see, at most. Later rows see no fewer.
  int64_t Reach(int64_t r) const { return Min(h_.keys, (first_row_ + r) / h_.group + h_.diagonal + 1); }
  int64_t ReachInBlock(int64_t r) const { return Max<int64_t>(0, Min(key_count_, Reach(r) - first_key_)); }

  // Fills the last vector with zeros.
  static void Read(const char* from, Dtype dtype, int64_t n, T* to) {
    if (dtype == kDtype) {
      return ForEachVector<T>(n, [&](auto at) { Store(to + at.index, at.load(reinterpret_cast<const T*>(from))); });
    }
    Store(to + (n - 1) / kWidth * kWidth, V{});
    LoopsFor<CastLoops, kIsa>().Cast(n, dtype, from, kDtype, to);
  }

  static void Write(T* from, T factor, int64_t n, char* to, Dtype dtype) {
    T* scaled = dtype == kDtype ? reinterpret_cast<T*>(to) : from;
    ForEachVector<T>(n, [&](auto at) { at.store(scaled, at.load(from) * factor); });
    if (dtype != kDtype) LoopsFor<CastLoops, kIsa>().Cast(n, kDtype, from, dtype, to);
  }

  static void Scale(T* x, int64_t n, V factor) {
    for (int64_t i = 0; i < n; i += kWidth) Store(x + i, Load(x + i) * factor);
  }

  bool AllFinite(const T* x, int64_t rows, int64_t n, int64_t stride) const {
    // The largest floats become infinite in bfloat16.
    const T most = paired() ? 0x1.fep127 : -kLowest;
    decltype(V{} == 0) faults{};
    for (; rows > 0; --rows, x += stride) {
      for (int64_t i = 0; i < n; i += kWidth) faults |= !(Abs(Load(x + i)) <= most);
    }
    return SumLanes(faults) == 0;
  }

  // Moves to the next block of keys of which the mask shows some, and reads the mask into `spare_` as addends.
  bool NextKeys() {
    while ((first_key_ += key_count_) < Reach(rows_ - 1)) {
      key_count_ = Min(Head::kBlockKeys, Reach(rows_ - 1) - first_key_);
      if (h_.mask.data == nullptr) return true;
      const bool is_bool = h_.mask.dtype == Dtype::kBool;
      mask_stride_ = h_.mask.row_step == 0 && (h_.group == 1 || h_.mask.head_step == 0) ? 0 : keys_;
      decltype(V{} == 0) shown{}, changed{};
      for (int64_t r = 0; r < (mask_stride_ == 0 ? 1 : rows_); ++r) {
        T* addends = spare_ + r * keys_;
        Read(At(h_.mask, r) + first_key_ * ItemSize(h_.mask.dtype), h_.mask.dtype, key_count_, addends);
        ForEachVector<T>(key_count_, [&](auto at) {
          V addend = Load(addends + at.index);
          if (is_bool) Store(addends + at.index, addend = addend != 0 ? V{} : Splat(kHidden));
          shown |= at.pad(addend, kHidden) != kHidden;
          changed |= at.pad(addend, 0) != 0;
        });
      }
      masked_ = SumLanes(changed) != 0;
      if (SumLanes(shown) != 0) return true;
    }
    return false;
  }

  bool HidesAny() const { return masked_ || Reach(0) < first_key_ + key_count_; }

  // A weight of zero would not hide a NaN in a product. So such a key is zeroed, and its scores become NaN instead.
  void CopyKeys() {
    for (int64_t j = 0; j < key_count_; ++j) {
      Read(h_.k.data + (first_key_ + j) * h_.k.row_step, h_.k.dtype, h_.depth, k_ + j * depth_);
      Read(h_.v.data + (first_key_ + j) * h_.v.row_step, h_.v.dtype, h_.width, v_ + j * width_);
    }
    const auto finite = [&](int64_t j, int64_t count) {
      return AllFinite(k_ + j * depth_, count, h_.depth, depth_) && AllFinite(v_ + j * width_, count, h_.width, width_);
    };
    faulty_ = HidesAny() && !finite(0, key_count_);
    for (int64_t j = 0; faulty_ && j < key_count_; ++j) {
      faults_[j] = finite(j, 1) ? 0 : __builtin_nanf("");
      if (faults_[j] == 0) continue;
      std::memset(k_ + j * depth_, 0, depth_ * sizeof(T));
      std::memset(v_ + j * width_, 0, width_ * sizeof(T));
    }
  }

  // The items that DropoutMask would make for all the scores.
  void DrawNoise() {
    for (int64_t r = first_row_; r < first_row_ + rows_; ++r) {
      const int64_t first = h_.first_score + (r % h_.group * h_.queries + r / h_.group) * h_.keys + first_key_;
      LoopsFor<NoiseLoops<T>, kIsa>().dropout(h_.key, first, first + key_count_, h_.dropout,
                                              spare_ + (r - first_row_) * keys_);
    }
    Transpose(rows_, key_count_, spare_, keys_, noise_, stride_);
  }

  static V Masked(V score, V addend) { return addend == kHidden ? addend : score + addend; }

  // Masks the scores of one vector of rows.
  void Hide(int64_t row, int64_t keys) {
    const auto change = [scores = scores_ + row, step = stride_, keys](int64_t j, auto f) {
      for (; j < keys; ++j) Store(scores + j * step, f(Load(scores + j * step), j));
    };
    if (faulty_) change(0, [&](V score, int64_t j) { return score + faults_[j]; });
    if (masked_) change(0, [&](V score, int64_t j) { return Masked(score, Load(addends_ + j * stride_ + row)); });
    if (ReachInBlock(row) >= keys) return;
    V reach{};
    for (int i = 0; i < kWidth; ++i) reach[i] = ReachInBlock(row + i);
    change(ReachInBlock(row), [&](V score, int64_t j) { return static_cast<T>(j) < reach ? score : Splat(kHidden); });
  }

  void PrepareLanes() {
    if (masked_) Transpose(rows_, key_count_, spare_, mask_stride_, addends_, stride_);
    if (h_.dropout > 0) DrawNoise();
    CopyKeys();
  }

  // Calls body(first row, rows, keys that it reaches) for each panel of rows that reaches the present keys.
  template <class Body>
  void ForEachPanel(Body body) {
    for (int64_t row = 0; row < rows_; row += kPanel) {
      const int64_t rows = Min<int64_t>(kPanel, rows_ - row), keys = ReachInBlock(row + rows - 1);
      if (keys > 0) body(row, rows, keys);
    }
  }

  // Each panel fetches its share of the next block of keys. The rows of a head are too far apart for the processor to.
  void FetchAhead(int64_t row, int64_t rows) const {
    const int64_t next = first_key_ + key_count_, count = Min(Head::kBlockKeys, Reach(rows_ - 1) - next);
    const auto fetch = [](const HeadRows& a, int64_t j, int64_t n) {
      for (int64_t i = 0; i < n * ItemSize(a.dtype); i += 64) __builtin_prefetch(a.data + j * a.row_step + i, 0, 2);
    };
    for (int64_t j = next + count * row / rows_, end = next + count * (row + rows) / rows_; j < end; ++j) {
      fetch(h_.k, j, h_.depth), fetch(h_.v, j, h_.width);
    }
  }

  void Score(int64_t row, int64_t rows, int64_t keys) {
    FetchAhead(row, rows);
    Multiply({keys, rows, h_.depth, k_, depth_, 1, q_t_ + row, stride_, scores_ + row, stride_, false});
    for (int64_t r = row; r < row + rows; r += kWidth) Hide(r, keys);
  }

  void ForwardByLanes() {
    Transpose(rows_, h_.depth, q_, depth_, q_t_, stride_);
    std::memset(y_t_, 0, width_ * stride_ * sizeof(T));
    PairDown(q_t_, h_.depth, rows_, stride_);
    while (NextKeys()) {
      PrepareLanes();
      PairAlong(k_, key_count_, h_.depth, depth_), PairDown(v_, key_count_, h_.width, width_);
      ForEachPanel([&](int64_t row, int64_t rows, int64_t keys) {
        Score(row, rows, keys);
        for (int64_t r = row; r < row + rows; r += kWidth) Weigh(r, keys);
        PairDown(scores_ + row, keys, rows, stride_);
        Multiply({h_.width, rows, keys, v_, 1, width_, scores_ + row, stride_, y_t_ + row, stride_, true});
      });
    }
    Transpose(h_.width, rows_, y_t_, stride_, y_, width_);
  }

  // Turns the scores of one vector of rows into weights, and brings the earlier sums to the new maximum.
  void Weigh(int64_t row, int64_t keys) {
    const int64_t step = stride_, end = keys * step;
    T *scores = scores_ + row, *y = y_t_ + row;
    const V before = Load(top_ + row);
    V top = before, other = Load(scores + end - step), total{};
    for (int64_t i = 0; i + step < end; i += 2 * step) {
      top = Max(top, Load(scores + i)), other = Max(other, Load(scores + i + step));
    }
    top = Max(top, other);
    for (int64_t i = 0; i < end; i += step) {
      const V weight = Weight(Load(scores + i) - top);
      total += weight;
      Store(scores + i, weight);
    }
    for (int64_t i = 0; h_.dropout > 0 && i < end; i += step)
      Store(scores + i, Load(scores + i) * Load(noise_ + row + i));
    const V decay = Weight(before - top);
    Store(top_ + row, top);
    Store(total_ + row, Load(total_ + row) * decay + total);
    if (SumLanes(before != top) == 0) return;
    for (int64_t i = 0, last = h_.width * step; i < last; i += step) Store(y + i, Load(y + i) * decay);
  }

  // Turns the scores of one vector of rows into weights, and the weights' gradients into those of the scores.
  void WeighAgain(int64_t row, int64_t keys, T* gradients) {
    const V top = Load(top_ + row), share = Load(total_ + row), mean = Load(mean_gradient_ + row);
    const T* noise = h_.dropout > 0 ? noise_ : nullptr;
    T* scores = scores_;
    for (int64_t i = row, step = stride_, end = keys * step; i < end; i += step) {
      const V weight = Weight(Min(V{}, Load(scores + i) - top)) * share;
      const V kept = noise != nullptr ? weight * Load(noise + i) : weight;
      Store(scores + i, kept);
      // A huge hidden value may have overflowed its product.
      Store(gradients + i, weight == 0 ? V{} : kept * Load(gradients + i) - weight * mean);
    }
  }

  // For decoding. Here the lanes hold keys, and a cache is read where it lies.
  void ForwardByRows() {
    const bool readable = h_.k.dtype == kDtype && h_.v.dtype == kDtype && (h_.depth | h_.width) % kWidth == 0;
    std::memset(y_, 0, rows_ * width_ * sizeof(T));
    while (NextKeys()) {
      const T *k = k_, *v = v_;
      int64_t k_stride = depth_, v_stride = width_;
      if (readable && !HidesAny()) {
        k_stride = h_.k.row_step / int64_t{sizeof(T)},
        k = reinterpret_cast<const T*>(h_.k.data) + first_key_ * k_stride;
        v_stride = h_.v.row_step / int64_t{sizeof(T)},
        v = reinterpret_cast<const T*>(h_.v.data) + first_key_ * v_stride;
        faulty_ = false;
      } else {
        CopyKeys();
      }
      for (int64_t j = 0; j < key_count_; j += kWidth) ScoreKeys(j, k, k_stride, v, v_stride);
      for (int64_t r = 0; r < rows_; ++r) WeighRow(r);
      Multiply({rows_, h_.width, key_count_, scores_, keys_, 1, v, v_stride, y_, width_, true});
    }
  }

  // Scores one vector of keys for each row. Meanwhile their values are fetched.
  void ScoreKeys(int64_t first, const T* k, int64_t k_stride, const T* v, int64_t v_stride) {
    const T* keys[kWidth];
#pragma GCC unroll 16
    for (int j = 0; j < kWidth; ++j) {
      const int64_t key = Min(first + j, key_count_ - 1);
      keys[j] = k + key * k_stride;
      for (int64_t i = 0; i < h_.width; i += 64 / sizeof(T)) __builtin_prefetch(v + key * v_stride + i);
    }
    for (int64_t r = 0; r < rows_; ++r) {
      V sums[kWidth] = {};
      for (int64_t i = 0; i < h_.depth; i += kWidth) {
#pragma GCC unroll 16
        for (int j = 0; j < kWidth; ++j) sums[j] += Load(q_ + r * depth_ + i) * Load(keys[j] + i);
      }
      TransposeVectors(sums);
#pragma GCC unroll 16
      for (int j = 1; j < kWidth; ++j) sums[0] += sums[j];
      Store(scores_ + r * keys_ + first, sums[0]);
    }
  }

  void WeighRow(int64_t r) {
    T* scores = scores_ + r * keys_;
    const int64_t reach = ReachInBlock(r);
    V tops = Splat(top_[r]), total{};
    for (int64_t j = 0; j < key_count_; j += kWidth) {
      V score = Load(scores + j);
      if (faulty_) score += Load(faults_ + j);
      if (masked_) score = Masked(score, Load(spare_ + r * mask_stride_ + j));
      score = FirstLanes<T>(reach - j) ? score : Splat(kHidden);
      tops = Max(tops, score);
      Store(scores + j, score);
    }
    const T top = MaxLanes(tops);
    for (int64_t j = 0; j < key_count_; j += kWidth) {
      Store(scores + j, Weight(Load(scores + j) - top));
      total += Load(scores + j);
    }
    const V decay = Weight(Splat(top_[r] - top));
    top_[r] = top;
    total_[r] = total_[r] * decay[0] + SumLanes(total);
    Scale(y_ + r * width_, h_.width, decay);
  }

  void WriteMaskGradient(const T* g_scores, int64_t row, int64_t rows, int64_t keys) {
    Transpose(keys, rows, g_scores + row, stride_, spare_, keys_);
    for (int64_t r = 0; r < rows; ++r) {
      Write(spare_ + r * keys_, 1, keys, At(h_.g_mask, row + r) + first_key_ * sizeof(T), kDtype);
    }
  }

  const Head& h_;
  const int64_t first_row_, rows_;
  T* free_;
  // The padded lengths of the buffers.
  const int64_t stride_ = Stride(h_), keys_ = MostKeys(h_);
  const int64_t depth_ = Head::Padded(h_.depth), width_ = Head::Padded(h_.width);

  // A row for each query. The queries are scaled.
  T *const q_ = Take(stride_ * depth_), *const y_ = Take(stride_ * width_);
  T* const spare_ = Take(stride_ * Max(keys_, width_));
  // A column for each query.
  T *const q_t_ = Take(depth_ * stride_), *const y_t_ = Take(width_ * stride_);
  T *const scores_ = Take(keys_ * stride_), *const addends_ = Take(keys_ * stride_),
           *const noise_ = Take(keys_ * stride_);
  T *const top_ = Take(stride_), *const total_ = Take(stride_), *const mean_gradient_ = Take(stride_);

  // The present block of keys.
  int64_t first_key_ = 0, key_count_ = 0, mask_stride_ = 0;
  bool masked_ = false, faulty_ = false;
  T *const k_ = Take(keys_ * depth_), *const v_ = Take(keys_ * width_), *const faults_ = Take(keys_);
};

template <class T>
AttentionLoops<T> MakeLoops() {
  return {Block<T>::ScratchSize,
          [](const AttentionHead& head, int64_t row, T* scratch) { Block<T>(head, row, scratch).Forward(); },
          [](const AttentionHead& head, int64_t row, T* scratch, T* gk, T* gv) {
            Block<T>(head, row, scratch).Backward(gk, gv);
          }};
}

}  // namespace

CHAINERX_DEFINE_LOOPS(AttentionLoops<float>, MakeLoops<float>())
CHAINERX_DEFINE_LOOPS(AttentionLoops<double>, MakeLoops<double>())

}  // namespace chainerx
