#include "ops/indexing.h"

#include "autograd/engine.h"
#include "kernels/copy.h"
#include "kernels/elementwise.h"
#include "kernels/indexing.h"
#include "ops/op.h"
#include "ops/views.h"

namespace chainerx {
namespace {

// The first item and the number of items that a slice takes.
std::pair<int64_t, int64_t> Resolve(const Index& slice, int64_t length) {
  if (slice.step == 0) throw DimensionError("a slice's step cannot be zero");
  const int64_t back = slice.step < 0;
  const auto clamp = [&](int64_t i) { return std::clamp(i < 0 ? i + length : i, -back, length - back); };
  const int64_t start = clamp(slice.start), span = back ? start - clamp(slice.stop) : clamp(slice.stop) - start;
  if (span <= 0) return {0, 0};
  return {start, std::abs((span - 1) / slice.step) + 1};
}

Array ViewAt(const Array& a, const Key& key) {
  int named = 0, ellipses = 0;
  for (const Index& index : key) {
    named += index.kind == Index::kInteger || index.kind == Index::kSlice;
    ellipses += index.kind == Index::kEllipsis;
  }
  if (named > a.ndim()) throw IndexError(named, " indices are too many for shape ", a.shape());
  if (ellipses > 1) throw IndexError("an index can have only one ellipsis");

  Shape shape;
  Strides strides;
  int64_t shift = 0;
  int axis = 0;
  const auto emit = [&](int64_t length, int64_t stride) { shape.push_back(length), strides.push_back(stride); };
  const auto keep_axes = [&](int count) {
    for (; count > 0; --count, ++axis) emit(a.dim(axis), a.strides()[axis]);
  };
  for (const Index& index : key) {
    if (index.kind == Index::kEllipsis) {
      keep_axes(a.ndim() - named);
    } else if (index.kind == Index::kNewAxis) {
      emit(1, 0);
    } else if (const int64_t length = a.dim(axis), stride = a.strides()[axis++]; index.kind == Index::kSlice) {
      const auto [start, count] = Resolve(index, length);
      shift += start * stride;
      emit(count, count > 0 && std::abs(index.step / 2) < length ? stride * index.step : stride);
    } else if (index.start < -length || index.start >= length) {
      throw IndexError("index ", index.start, " is out of range for axis ", axis - 1, " of shape ", a.shape());
    } else {
      shift += (index.start < 0 ? index.start + length : index.start) * stride;
    }
  }
  keep_axes(a.ndim() - axis);
  return a.View(std::move(shape), std::move(strides), a.size() > 0 ? shift : 0);
}

Array WithRegion(Array whole, const Key& key, const Array& b) {
  const Array region = ViewAt(whole, key);
  CopyInto(region, b.Broadcast(region.shape()));
  return whole;
}

Shape TakenShape(const Shape& shape, const Array& indices, int axis) {
  if (!IsInteger(indices.dtype())) throw DtypeError("indices must be integers, not ", indices.dtype());
  return Join(Join(Part(shape, 0, axis), indices.shape()), Part(shape, axis + 1, shape.size()));
}

// Adds b to `total`, which is a fresh copy of a, or zeros if a is null.
Array AddInto(const Array& a, Array total, const Array& indices, int axis, const Array& b) {
  Launch(kAddAt, {total, indices, b.Broadcast(TakenShape(total.shape(), indices, axis))}, {total}, {axis});
  return Recorded("add_at", {a, b}, std::move(total), kKeepNothing,
                  [indices, axis](const Saved& s, int i) { return i == 0 ? s.gy() : Take(s.gy(), indices, axis); });
}

const OpDef kAtOp = Describe<At>(kSliceNode, "a key", OpDef::kView | OpDef::kLinear);
const OpDef kEmbedOp = Describe<Embed>("embed", "b shape key", OpDef::kLinear);
const OpDef kReplaceOp = Describe<Replace>("replace", "a key b", OpDef::kLinear);
const OpDef kTakeOp = Describe<Take>("take", "a indices axis", OpDef::kLinear);
const OpDef kScatterAddOp = Describe<ScatterAdd>("scatter_add", "b indices axis shape", OpDef::kLinear);
const OpDef kAddAtOp = Describe<AddAt>("add_at", "a indices axis b", OpDef::kLinear);

}  // namespace

Array At(const Array& a, const Key& key) {
  OpScope op(kAtOp, a, key);
  return op.Done({a}, ViewAt(a, key), kKeepNothing, [key, shape = a.shape()](Saved& s) {
    if (s.gx[0]) {
      const Array region = ViewAt(s.gx[0], key);
      MapInto(region, Elementwise::kAdd, region.dtype(), {region, s.gy()});
    } else if (s.needs(0)) {
      s.gx[0] = Embed(s.gy(), shape, key);
    }
  });
}

Array Slice(const Array& a, int axis, int64_t start, int64_t stop) {
  Key key(NormalizeAxis(axis, a.ndim()));
  key.push_back({.start = start, .stop = stop});
  return At(a, key);
}

Array Embed(const Array& b, const Shape& shape, const Key& key) {
  OpScope op(kEmbedOp, b, shape, key);
  return op.Done({b}, WithRegion(Zeros(shape, b.dtype(), b.device()), key, b), kKeepNothing,
                 [key](const Saved& s, int) { return At(s.gy(), key); });
}

Array Replace(const Array& a, const Key& key, const Array& b) {
  OpScope op(kReplaceOp, a, key, b);
  return op.Done({a, b}, WithRegion(DenseCopy(a, a.dtype()), key, b), kKeepNothing, [key](const Saved& s, int i) {
    return i == 0 ? Replace(s.gy(), key, Zeros({}, s.gy().dtype(), s.gy().device())) : At(s.gy(), key);
  });
}

Array Take(const Array& a, const Array& indices, int64_t any_axis) {
  const int axis = NormalizeAxis(any_axis, a.ndim());
  OpScope op(kTakeOp, a, indices, axis);
  Array out = Empty(TakenShape(a.shape(), indices, axis), a.dtype(), a.device());
  Launch(kTake, {a, indices}, {out}, {axis});
  return op.Done({a}, std::move(out), kKeepNothing, [indices, axis, shape = a.shape()](const Saved& s, int) {
    return ScatterAdd(s.gy(), indices, axis, shape);
  });
}

Array TryTakeAlongAxis(const Array& a, const Array& indices, int64_t any_axis) {
  const int axis = NormalizeAxis(any_axis, a.ndim());
  if (IsTracing() || !IsInteger(indices.dtype()) || indices.ndim() != a.ndim()) return {};
  if (!(ReducedShape(a.shape(), {axis}, true) == ReducedShape(indices.shape(), {axis}, true))) return {};
  Array y = Empty(indices.shape(), a.dtype(), a.device());
  if (!TryLaunch(kTakeAlongAxis, {a, indices}, {y}, {axis})) return {};
  return Recorded("take", {a}, std::move(y), kKeepNothing, [indices, axis, shape = a.shape()](const Saved& s, int) {
    const Array places = Empty(indices.shape(), Dtype::kInt64, indices.device());
    Launch(kFlatIndices, {indices}, {places}, {axis, shape[axis]});
    return Reshape(ScatterAdd(s.gy(), places, 0, {Product(shape)}), shape);
  });
}

Array ScatterAdd(const Array& b, const Array& indices, int64_t any_axis, const Shape& shape) {
  const int axis = NormalizeAxis(any_axis, shape.size());
  OpScope op(kScatterAddOp, b, indices, axis, shape);
  return op.Done(AddInto({}, Zeros(shape, b.dtype(), b.device()), indices, axis, b));
}

Array AddAt(const Array& a, const Array& indices, int64_t any_axis, const Array& b) {
  const int axis = NormalizeAxis(any_axis, a.ndim());
  OpScope op(kAddAtOp, a, indices, axis, b);
  return op.Done(AddInto(a, DenseCopy(a, a.dtype()), indices, axis, b));
}

}  // namespace chainerx
