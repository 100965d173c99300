#include "kernels/iterator.h"

#include "base/parallel.h"
#include "kernels/isa.h"

namespace chainerx {
namespace {

// Rows shorter than this are gathered several to a block, to spare a call for each.
constexpr int64_t kLongRow = 64;

}  // namespace

void StoreScalar(Scalar scalar, Dtype dtype, void* to) {
  if (IsFloat(scalar.dtype())) {
    const double value = scalar.as_double();
    Loops<CastLoops>().Cast(1, Dtype::kFloat64, &value, dtype, to);
  } else {
    const int64_t value = scalar.as_int();
    Loops<CastLoops>().Cast(1, Dtype::kInt64, &value, dtype, to);
  }
}

// One thread's pass over a range of items.
class StridedIterator::Walker {
 public:
  Walker(const StridedIterator& it, int64_t begin) : it_(it), shape_(it.shape_), index_(it.shape_.size()) {
    Advance(begin);
  }

  void Run(Loop loop, int64_t end) {
    const Stream& out = it_.streams_[0];
    bool buffered = false;
    for (int i = 0; i < it_.count_; ++i) buffered |= !IsDirect(it_.streams_[i], true);
    while (position_ < end) {
      n_ = buffered || shape_.back() < kLongRow ? std::min(end - position_, kBlock) : end - position_;
      if (shape_.back() >= kLongRow) {
        n_ = std::min(n_, shape_.back() - index_.back());
      } else if (n_ == kBlock) {
        n_ -= kBlock % shape_.back();  // So that every block starts at the same place in a row.
      }
      one_row_ = index_.back() + n_ <= shape_.back();
      if (!buffered && loop != nullptr && n_ == shape_.back() && one_row_ && shape_.size() > 1) {
        RunRows(loop, end);
        continue;
      }

      const bool direct = IsDirect(out, one_row_);
      char* result = direct ? Address(out) : buffers_[0];
      if (loop != nullptr) {
        const void* in[kMostInputs];
        for (int i = 1; i < it_.count_; ++i) in[i - 1] = Read(i);
        loop(n_, result, in);
      } else if (direct) {
        Gather(it_.streams_[1], result);
      } else {
        result = const_cast<char*>(Read(1));
      }
      if (!direct) Scatter(out, result);
      Advance(n_);
    }
  }

 private:
  // Whole rows that need no buffer, as far as the end of the plane. Between short ones, even indexing would show.
  void RunRows(Loop loop, int64_t end) {
    const int down = shape_.size() - 2;
    const int64_t rows = std::min((end - position_) / n_, shape_[down] - index_[down]);
    char* result = Address(it_.streams_[0]);
    const void* in[kMostInputs] = {};
    int64_t steps[kMostInputs] = {};
    for (int i = 1; i < it_.count_; ++i) {
      in[i - 1] = Read(i);
      if (it_.streams_[i].data != nullptr) steps[i - 1] = it_.streams_[i].strides[down];
    }
    for (int64_t row = 0; row < rows; ++row, result += it_.streams_[0].strides[down]) {
      loop(n_, result, in);
      for (int i = 0; i < kMostInputs; ++i) in[i] = static_cast<const char*>(in[i]) + steps[i];
    }
    Advance(rows * n_);
  }

  static bool IsContiguous(const Stream& s, bool one_row) {
    return s.data != nullptr && s.aligned && (s.flat || (one_row && s.strides.back() == ItemSize(s.dtype)));
  }
  static bool IsDirect(const Stream& s, bool one_row) {
    return s.single || (s.dtype == s.wanted && IsContiguous(s, one_row));
  }

  void Advance(int64_t n) {
    position_ += n;
    for (int axis = shape_.size() - 1; axis >= 0 && n > 0; --axis) {
      n += index_[axis];
      if (n < shape_[axis]) {
        index_[axis] = std::exchange(n, 0);
      } else if (n == shape_[axis]) {
        index_[axis] = 0;
        n = 1;
      } else {
        index_[axis] = n % shape_[axis];
        n /= shape_[axis];
      }
    }
  }

  char* Address(const Stream& s) const {
    if (s.flat) return s.data + position_ * ItemSize(s.dtype);
    char* address = s.data;
    for (int axis = 0; axis < shape_.size(); ++axis) address += index_[axis] * s.strides[axis];
    return address;
  }

  // Calls visit(plane, items before, rows, items in each) for each part of the block that is evenly laid out.
  template <class Visit>
  void ForEachPlane(const Stream& s, Visit visit) const {
    const int last = shape_.size() - 1;
    Plane plane{Address(s), one_row_ ? 0 : s.strides[last - 1], s.strides[last]};
    if (one_row_) return visit(plane, 0, 1, n_);
    Ints index = index_;
    for (int64_t done = 0;;) {
      const int64_t count = std::min(n_ - done, shape_[last] - index[last]);
      const int64_t rows = count < shape_[last] ? 1 : std::min((n_ - done) / count, shape_[last - 1] - index[last - 1]);
      visit(plane, done, rows, count);
      if ((done += rows * count) == n_) return;
      index[last - 1] += rows - 1;
      plane.data += (rows - 1) * plane.row_step;
      int axis = last;
      do {
        plane.data -= std::exchange(index[axis], 0) * s.strides[axis];
        --axis;
      } while (index[axis] + 1 == shape_[axis]);
      ++index[axis];
      plane.data += s.strides[axis];
    }
  }

  const char* Read(int i) {
    const Stream& s = it_.streams_[i];
    if (IsDirect(s, one_row_)) return s.data != nullptr ? Address(s) : s.scalar;
    // A buffer of one repeated value or row often serves the next block too.
    const auto outer = std::span(s.strides.data(), shape_.size() - 1);
    const bool repeats =
        !s.flat && ((one_row_ && s.strides.back() == 0) || std::ranges::count(outer, 0) == std::ssize(outer));
    const char* repeated = s.data == nullptr ? s.scalar : repeats ? Address(s) : nullptr;
    if (repeated == nullptr || repeated != repeated_[i] || n_ > repeats_[i]) {
      Gather(s, buffers_[i]);
      repeated_[i] = repeated;
      repeats_[i] = n_;
    }
    return buffers_[i];
  }

  void Gather(const Stream& s, char* to) {
    const int64_t size = ItemSize(s.dtype);
    if (s.data == nullptr) return moves_.move[size](1, n_, {to, 0, size}, {const_cast<char*>(s.scalar), 0, 0});
    const bool cast = s.dtype != s.wanted;
    if (IsContiguous(s, one_row_)) {
      return cast ? loops_.Cast(n_, s.dtype, Address(s), s.wanted, to)
                  : moves_.move[size](1, n_, {to, 0, size}, {Address(s), 0, size});
    }
    char* packed = cast ? spare_ : to;
    ForEachPlane(s, [&](Plane from, int64_t done, int64_t rows, int64_t count) {
      moves_.move[size](rows, count, {packed + done * size, count * size, size}, from);
    });
    if (cast) loops_.Cast(n_, s.dtype, packed, s.wanted, to);
  }

  void Scatter(const Stream& s, char* from) {
    if (s.dtype != s.wanted) {
      if (IsContiguous(s, one_row_)) return loops_.Cast(n_, s.wanted, from, s.dtype, Address(s));
      loops_.Cast(n_, s.wanted, from, s.dtype, spare_);
      from = spare_;
    }
    const int64_t size = ItemSize(s.dtype);
    ForEachPlane(s, [&](Plane to, int64_t done, int64_t rows, int64_t count) {
      moves_.move[size](rows, count, to, {from + done * size, count * size, size});
    });
  }

  const StridedIterator& it_;
  const Shape& shape_;
  const CastLoops& loops_ = Loops<CastLoops>();
  const MoveLoops& moves_ = Loops<MoveLoops>();
  Ints index_;
  int64_t position_ = 0;
  int64_t n_ = 0;  // Items in the current block.
  bool one_row_ = true;
  const char* repeated_[1 + kMostInputs] = {};
  int64_t repeats_[1 + kMostInputs] = {};
  alignas(64) char buffers_[1 + kMostInputs][kBlock * 8];
  alignas(64) char spare_[kBlock * 8];
};

StridedIterator::StridedIterator(const Array& out, Dtype output_type, Dtype input_type)
    : shape_(out.shape()), size_(out.size()), input_type_(input_type) {
  Add(out, output_type);
}

void StridedIterator::AddInput(const Array& array) { Add(array, input_type_); }

void StridedIterator::AddInput(Scalar scalar) {
  Stream& s = streams_[count_++];
  s.dtype = s.wanted = input_type_;
  StoreScalar(scalar, input_type_, s.scalar);
}

void StridedIterator::Add(const Array& array, Dtype wanted) {
  Stream& s = streams_[count_++];
  s.data = array.data();
  s.dtype = array.dtype();
  s.wanted = wanted;
  s.aligned = array.is_aligned();
  s.flat = array.is_dense() && array.size() == size_;
  s.strides.resize(shape_.size() - array.ndim());
  for (int i = 0; i < array.ndim(); ++i) s.strides.push_back(array.dim(i) == 1 ? 0 : array.strides()[i]);
}

// Drops axes of length one, and joins neighbours that every array steps through evenly. At least one axis remains.
void StridedIterator::MergeAxes() {
  const std::span<Stream> streams(streams_, count_);
  int kept = 0;
  for (int axis = 0; axis < shape_.size(); ++axis) {
    const int64_t length = shape_[axis];
    if (length == 1) continue;
    const bool joins = kept > 0 && std::ranges::all_of(streams, [&](const Stream& s) {
                         return s.data == nullptr || s.strides[kept - 1] == s.strides[axis] * length;
                       });
    if (joins) {
      shape_[kept - 1] *= length;
    } else {
      shape_[kept++] = length;
    }
    for (Stream& s : streams) {
      if (s.data != nullptr) s.strides[kept - 1] = s.strides[axis];
    }
  }
  shape_.resize(kept);
  if (kept == 0) shape_.push_back(1);
  for (Stream& s : streams) s.strides.resize(shape_.size());
}

// A copy that needs no cast goes straight from array to array, two axes at a time. If the source is transposed, they
// are the axes along which each array is contiguous.
void StridedIterator::CopyPlanes() {
  Stream &to = streams_[0], &from = streams_[1];
  const int64_t size = ItemSize(to.dtype);
  const int last = shape_.size() - 1, down = last - 1;
  for (int axis = 0; axis < down && std::abs(from.strides[last]) > size; ++axis) {
    if (from.strides[axis] != size) continue;
    for (Ints* ints : {&shape_, &to.strides, &from.strides}) std::swap((*ints)[axis], (*ints)[down]);
  }
  const int64_t rows = shape_[down], n = shape_[last];
  const auto move = Loops<MoveLoops>().move[size];
  ParallelFor(size_ / n, GrainFor(n), [&](int64_t begin, int64_t end) {
    for (int64_t plane = begin / rows, row = begin % rows; begin < end; ++plane, row = 0) {
      Plane target{to.data + row * to.strides[down], to.strides[down], to.strides[last]};
      Plane source{from.data + row * from.strides[down], from.strides[down], from.strides[last]};
      for (int64_t axis = down - 1, rest = plane; rest > 0; rest /= shape_[axis--]) {
        target.data += rest % shape_[axis] * to.strides[axis];
        source.data += rest % shape_[axis] * from.strides[axis];
      }
      const int64_t count = std::min(rows - row, end - begin);
      move(count, n, target, source);
      begin += count;
    }
  });
}

void StridedIterator::Run(Loop loop, int64_t cost, const Loop* repeating) {
  if (size_ == 0) return;
  MergeAxes();
  const bool plain_copy = loop == nullptr && streams_[1].data != nullptr && streams_[1].dtype == streams_[0].dtype;
  if (plain_copy && shape_.size() > 1) return CopyPlanes();
  for (int i = 0; i < 2 && repeating != nullptr && repeating[i] != nullptr; ++i) {
    Stream& s = streams_[1 + i];
    s.single =
        s.data == nullptr || (s.strides.back() == 0 && shape_.back() >= kLongRow && s.aligned && s.dtype == s.wanted);
    if (!s.single) continue;
    loop = repeating[i];
    break;
  }
  ParallelFor(size_, GrainFor(cost), [&](int64_t begin, int64_t end) { Walker(*this, begin).Run(loop, end); });
}

}  // namespace chainerx
