#include "ops/segments.h"

#include <limits>

#include "kernels/segments.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/op.h"
#include "ops/reduction.h"
#include "ops/views.h"

namespace chainerx {
namespace {

constexpr const char* kParameters = "x ids count";
const OpDef kSegmentSumOp = Describe<SegmentSum>("segment_sum", kParameters, OpDef::kLinear);
const OpDef kSegmentMeanOp = Describe<SegmentMean>("segment_mean", kParameters, OpDef::kLinear);
const OpDef kSegmentMaxOp = Describe<SegmentMax>("segment_max", kParameters);
const OpDef kSegmentSoftmaxOp = Describe<SegmentSoftmax>("segment_softmax", kParameters);

// The shape that has a row for each segment, once the arguments are checked.
Shape SegmentsShape(const Array& x, const Array& ids, int64_t count) {
  if (x.ndim() == 0 || ids.shape() != Shape{x.dim(0)})
    throw DimensionError("each row of x needs one segment id, but the shapes are ", x.shape(), " and ", ids.shape());
  if (!IsFloat(x.dtype()) || !IsInteger(ids.dtype()))
    throw DtypeError("x must hold floats and the segment ids integers, not ", x.dtype(), " and ", ids.dtype());
  if (count < 0) throw ValueError("the number of segments cannot be ", count);
  return Join({count}, Part(x.shape(), 1, x.ndim()));
}

Array Widened(const Array& x) { return AsType(x, ComputeType(x.dtype())); }

// A vector, shaped to broadcast against the rows of x.
Array Column(const Array& vector, const Array& x) {
  return Reshape(vector, Join(vector.shape(), Shape(x.ndim() - 1, 1)));
}

// ScatterAdd would count a negative id from the end, so that is moved out of range.
Array Scattered(const Array& x, const Array& any_ids, const Shape& shape) {
  const Array ids = AsType(any_ids, Dtype::kInt64);
  return ScatterAdd(x, Where(Less(ids, 0), shape[0], ids), 0, shape);
}

Array Sizes(const Array& ids, int64_t count) {
  return Scattered(NewArray(ids.shape(), 1, Dtype::kInt64, ids.device()), ids, {count});
}

Array PerRow(const Array& totals, const Array& ids) {
  return Widened(totals) / Column(Maximum(Sizes(ids, totals.dim(0)), 1), totals);
}

// The order that sorts the ids, by one stable partition for each bit.
Array SortingOrder(const Array& ids, int64_t count) {
  const Array places = Arange(ids.size(), ids.device());
  Array order = places;
  for (int bit = 0; (count - 1) >> bit > 0; ++bit) {
    const Array is_set = BitwiseAnd(RightShift(Take(ids, order, 0), bit), 1), seen = Cumsum(is_set, 0);
    const Array to = Where(Equal(is_set, 1), ids.size() - 1 - Sum(is_set) + seen, places - seen);
    order = ScatterAdd(order, to, 0, ids.shape());
  }
  return order;
}

// The values of SegmentMax: a running maximum over the sorted rows, whose reach doubles in each round.
Array ScannedMax(const Array& x, const Array& ids, const Shape& shape) {
  constexpr double kLowest = -std::numeric_limits<double>::infinity();
  if (ids.size() == 0) return NewArray(shape, kLowest, x.dtype(), x.device());
  const Array sizes = Sizes(ids, shape[0]), places = Arange(ids.size(), ids.device());
  const Array order = SortingOrder(AsType(ids, Dtype::kInt64), shape[0]), sorted = Column(Take(ids, order, 0), x);
  Array top = Take(x, order, 0);
  for (int64_t reach = 1; reach < ids.size(); reach *= 2) {
    const Array earlier = Maximum(places - reach, 0);
    top = Where(Equal(sorted, Take(sorted, earlier, 0)), Maximum(top, Take(top, earlier, 0)), top);
  }
  return Where(Column(Equal(sizes, 0), x), kLowest, Take(top, Cumsum(sizes, 0) - 1, 0));
}

// How many items of each segment are marked, or 1 if none is.
Array Ties(const Array& is_top, const Array& ids, int64_t count) {
  return Maximum(SegmentSum(AsType(is_top, Dtype::kFloat32), ids, count), 1);
}

Array CompositeMax(const Array& x, const Array& ids, const Shape& shape) {
  const Array top = ScannedMax(StopGradient(x), ids, shape), gap = x - Take(top, ids, 0), is_top = Equal(gap, 0);
  // The second term is zero, and carries the gradient.
  return top + SegmentSum(Where(is_top, gap, 0), ids, shape[0]) / Ties(is_top, ids, shape[0]);
}

Array CompositeSoftmax(const Array& x, const Array& ids, int64_t count) {
  const Array terms = Exp(x - Take(SegmentMax(StopGradient(x), ids, count), ids, 0));
  return terms / Take(SegmentSum(terms, ids, count), ids, 0);
}

}  // namespace

Array SegmentSum(const Array& x, const Array& ids, int64_t count) {
  const Array y = Empty(SegmentsShape(x, ids, count), x.dtype(), x.device());
  OpScope op(kSegmentSumOp, x, ids, count);
  if (!TryLaunch(kSegmentSum, {x, ids}, {y}, {count}))
    return op.Done(AsType(Scattered(Widened(x), ids, y.shape()), x.dtype()));
  return op.Done({x}, y, kKeepNothing, [ids](const Saved& s, int) { return Take(s.gy(), ids, 0); });
}

Array SegmentMean(const Array& x, const Array& ids, int64_t count) {
  const Array y = Empty(SegmentsShape(x, ids, count), x.dtype(), x.device());
  OpScope op(kSegmentMeanOp, x, ids, count);
  if (!TryLaunch(kSegmentMean, {x, ids}, {y}, {count}))
    return op.Done(AsType(PerRow(SegmentSum(Widened(x), ids, count), ids), x.dtype()));
  return op.Done({x}, y, kKeepNothing, [ids](const Saved& s, int) { return Take(PerRow(s.gy(), ids), ids, 0); });
}

Array SegmentMax(const Array& x, const Array& ids, int64_t count) {
  const Array y = Empty(SegmentsShape(x, ids, count), x.dtype(), x.device());
  OpScope op(kSegmentMaxOp, x, ids, count);
  if (!TryLaunch(kSegmentMax, {x, ids}, {y}, {count}))
    return op.Done(AsType(CompositeMax(Widened(x), ids, y.shape()), x.dtype()));
  return op.Done({x}, y, kKeepAll, [ids, count](const Saved& s, int) {
    const Array is_top = Equal(s.x(), Take(StopGradient(s.y()), ids, 0));
    return Where(is_top, Take(s.gy() / Ties(is_top, ids, count), ids, 0), 0);
  });
}

Array SegmentSoftmax(const Array& x, const Array& ids, int64_t count) {
  SegmentsShape(x, ids, count);
  const Array y = EmptyLike(x);
  OpScope op(kSegmentSoftmaxOp, x, ids, count);
  if (!TryLaunch(kSegmentSoftmax, {x, ids}, {y}, {count}))
    return op.Done(AsType(CompositeSoftmax(Widened(x), ids, count), x.dtype()));
  return op.Done({x}, y, kKeepOutputs, [ids, count](const Saved& s, int) {
    return s.y() * (s.gy() - Take(SegmentSum(s.gy() * s.y(), ids, count), ids, 0));
  });
}

}  // namespace chainerx
