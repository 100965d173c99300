#include "ops/joining.h"

#include "kernels/copy.h"
#include "kernels/join.h"
#include "ops/indexing.h"
#include "ops/op.h"
#include "ops/views.h"

namespace chainerx {
namespace {

Dtype CommonDtype(const char* name, List<Array> arrays) {
  if (arrays.empty()) throw DimensionError(name, " needs at least one array");
  Dtype dtype = arrays[0].dtype();
  for (const Array& a : arrays) dtype = Promote(dtype, a.dtype());
  return dtype;
}

Shape Without(Shape shape, int axis) {
  if (axis < shape.size()) shape.erase(axis);
  return shape;
}

// Item `index` along an axis, in no graph.
Array Layer(const Array& a, int axis, int64_t index) {
  return a.View(Without(a.shape(), axis), Without(a.strides(), axis), a.size() > 0 ? index * a.strides()[axis] : 0);
}

// The output gradients, with zeros of shape_of(i) for those that are absent.
template <class ShapeOf>
Arrays AllGradients(const Saved& s, ShapeOf shape_of) {
  int present = 0;
  while (!s.gy(present)) ++present;
  const Array zero = Zeros({}, s.gy(present).dtype(), s.gy(present).device());
  Arrays gys;
  for (int i = 0; i < s.output_count(); ++i) gys.push_back(s.gy(i) ? s.gy(i) : BroadcastTo(zero, shape_of(i)));
  return gys;
}

const OpDef kConcatenateOp = Describe<Concatenate>("concatenate", "arrays axis", OpDef::kLinear);
const OpDef kStackOp = Describe<Stack>("stack", "arrays axis", OpDef::kLinear);
const OpDef kSplitOp = Describe<SplitAt>("split", "a indices axis", OpDef::kView | OpDef::kLinear);
const OpDef kUnstackOp = Describe<Unstack>("unstack", "a axis", OpDef::kView | OpDef::kLinear);

}  // namespace

Array Concatenate(List<Array> arrays, int64_t any_axis) {
  const Dtype dtype = CommonDtype("concatenate", arrays);
  Shape shape = arrays[0].shape();
  const int axis = NormalizeAxis(any_axis, shape.size());
  OpScope op(kConcatenateOp, arrays, axis);
  Ints starts;
  shape[axis] = 0;
  for (const Array& a : arrays) {
    if (a.ndim() != shape.size() || !(Without(a.shape(), axis) == Without(shape, axis))) {
      throw DimensionError("shapes ", arrays[0].shape(), " and ", a.shape(), " cannot be joined along axis ", axis);
    }
    starts.push_back(shape[axis]);
    if (__builtin_add_overflow(shape[axis], a.dim(axis), &shape[axis]))
      throw DimensionError("the joined array is too large");
  }
  Array out = Empty(shape, dtype, arrays[0].device());
  if (!TryLaunch(kJoin, arrays, {out}, {axis})) {
    for (int i = 0; i < arrays.size(); ++i) CopyInto(out.Narrowed(axis, starts[i], arrays[i].dim(axis)), arrays[i]);
  }
  starts.erase(0);
  return op.Done(arrays, std::move(out), kKeepNothing,
                 [starts, axis](Saved& s) { s.gx = SplitAt(s.gy(), starts, axis); });
}

Array Stack(List<Array> arrays, int64_t any_axis) {
  const Dtype dtype = CommonDtype("stack", arrays);
  Shape shape = arrays[0].shape();
  for (const Array& a : arrays) {
    if (!(a.shape() == shape)) throw DimensionError("shapes ", shape, " and ", a.shape(), " cannot be stacked");
  }
  const int axis = NormalizeAxis(any_axis, shape.size() + 1);
  OpScope op(kStackOp, arrays, axis);
  shape.insert(axis, arrays.size());
  Array out = Empty(shape, dtype, arrays[0].device());
  if (!TryLaunch(kJoin, arrays, {out}, {axis})) {
    for (int i = 0; i < arrays.size(); ++i) CopyInto(Layer(out, axis, i), arrays[i]);
  }
  return op.Done(arrays, std::move(out), kKeepNothing, [axis](Saved& s) { s.gx = Unstack(s.gy(), axis); });
}

Arrays SplitAt(const Array& a, const Ints& indices, int64_t any_axis) {
  const int axis = NormalizeAxis(any_axis, a.ndim());
  OpScope op(kSplitOp, a, indices, axis);
  const int64_t length = a.dim(axis);
  Ints bounds{0};
  for (int64_t index : indices) bounds.push_back(std::clamp<int64_t>(index < 0 ? index + length : index, 0, length));
  bounds.push_back(length);

  Arrays parts;
  const bool overlap = !std::ranges::is_sorted(bounds);
  for (int i = 0; i + 1 < bounds.size(); ++i) {
    parts.push_back(overlap ? Slice(a, axis, bounds[i], bounds[i + 1])
                            : a.Narrowed(axis, bounds[i], bounds[i + 1] - bounds[i]));
  }
  if (overlap) return op.Done(std::move(parts));
  Record("split", {a}, parts, kKeepNothing, [bounds, axis, shape = a.shape()](const Saved& s, int) {
    const auto shape_of = [&](int i) {
      Shape part = shape;
      part[axis] = bounds[i + 1] - bounds[i];
      return part;
    };
    return Concatenate(AllGradients(s, shape_of), axis);
  });
  return op.Done(std::move(parts));
}

Arrays Unstack(const Array& a, int64_t any_axis) {
  const int axis = NormalizeAxis(any_axis, a.ndim());
  if (a.dim(axis) > (1 << 28)) throw DimensionError("shape ", a.shape(), " has too many parts to unstack");
  OpScope op(kUnstackOp, a, axis);
  Arrays layers;
  for (int64_t i = 0; i < a.dim(axis); ++i) layers.push_back(Layer(a, axis, i));
  Record("unstack", {a}, layers, kKeepNothing, [axis, shape = Without(a.shape(), axis)](const Saved& s, int) {
    return Stack(AllGradients(s, [&](int) { return shape; }), axis);
  });
  return op.Done(std::move(layers));
}

}  // namespace chainerx
