#include "ops/views.h"

#include "kernels/copy.h"
#include "ops/op.h"

namespace chainerx {
namespace {

constexpr unsigned kLinearMap = OpDef::kLinear | OpDef::kElementwise, kLinearView = OpDef::kLinear | OpDef::kView;
const OpDef kIdentityOp = Describe<Identity>("view", "a", kLinearMap | kLinearView);
const OpDef kStopGradientOp = Describe<StopGradient>("stop_gradient", "a", OpDef::kElementwise | OpDef::kView);
const OpDef kCopyOp = Describe<Copy>("copy", "a", kLinearMap);
const OpDef kAsTypeOp = Describe<AsType>("astype", "a dtype", OpDef::kElementwise);
const OpDef kToDeviceOp = Describe<ToDevice>("to_device", "a device", kLinearMap);
const OpDef kReshapeOp = Describe<Reshape>("reshape", "a shape", kLinearView);
const OpDef kTransposeOp = Describe<Transpose>("transpose", "a axes?", kLinearView);
const OpDef kSqueezeOp = Describe<Squeeze>("squeeze", "a axes?", kLinearView);
const OpDef kExpandDimsOp = Describe<ExpandDims>("expand_dims", "a axis", kLinearView);
const OpDef kBroadcastOp = Describe<BroadcastTo>("broadcast_to", "a shape", kLinearView);

// The engine undoes casts and broadcasts by itself.
constexpr auto kPassThrough = [](const Saved& s, int) { return s.gy(); };

auto ReshapeBack(const Array& a) {
  return [shape = a.shape()](const Saved& s, int) { return Reshape(s.gy(), shape); };
}

Shape InferShape(const Array& a, Shape shape) {
  const Shape asked = shape;
  int64_t* unknown = std::find_if(shape.begin(), shape.end(), [](int64_t dim) { return dim < 0; });  // As NumPy.
  if (unknown != shape.end()) *unknown = 1;
  CheckShape(shape, a.item_size());
  const int64_t known = Product(shape);
  if (unknown != shape.end() && known > 0) *unknown = a.size() / known;
  if (Product(shape) != a.size() || (unknown != shape.end() && known == 0)) {
    throw DimensionError("an array of shape ", a.shape(), " cannot be reshaped to ", asked);
  }
  return shape;
}

// The strides of a view with the new shape, if there is one: no new axis may span a gap in the old layout.
std::optional<Strides> StridesFor(const Array& a, const Shape& shape) {
  if (a.is_contiguous()) return ContiguousStrides(shape, a.item_size());
  Strides strides(shape.size());
  int axis = a.ndim() - 1;
  int64_t run = 1, step = a.strides()[axis];  // `run` items, `step` bytes apart, are yet to be given out.
  for (int i = shape.size() - 1; i >= 0; --i) {
    for (; run % shape[i] != 0; --axis) {
      if (a.dim(axis) == 1) continue;
      if (run == 1) step = a.strides()[axis];
      if (a.strides()[axis] != run * step) return std::nullopt;
      run *= a.dim(axis);
    }
    strides[i] = step;
    step *= shape[i];
    run /= shape[i];
  }
  return strides;
}

}  // namespace

Array Identity(const Array& a) { return OpScope(kIdentityOp, a).Done({a}, a.View(), kKeepNothing, kPassThrough); }

Array StopGradient(const Array& a) { return OpScope(kStopGradientOp, a).Done(a.View()); }

Array Copy(const Array& a) {
  OpScope op(kCopyOp, a);
  return op.Done({a}, DenseCopy(a, a.dtype()), kKeepNothing, kPassThrough);
}

Array AsType(const Array& a, Dtype dtype) {
  if (a.dtype() == dtype) return a;
  OpScope op(kAsTypeOp, a, dtype);
  return IsFloat(dtype) ? op.Done({a}, DenseCopy(a, dtype), kKeepNothing, kPassThrough) : op.Done(DenseCopy(a, dtype));
}

Array ToDevice(const Array& a, Device& device) {
  if (&a.device() == &device) return Identity(a);
  OpScope op(kToDeviceOp, a, device);
  if (&a.device().context() != &device.context()) return op.Done(Transfer(a, device));  // Graphs do not cross contexts.
  return op.Done({a}, Transfer(a, device), kKeepNothing,
                 [source = &a.device()](const Saved& s, int) { return ToDevice(s.gy(), *source); });
}

Array Reshape(const Array& a, Shape shape) {
  shape = InferShape(a, std::move(shape));
  OpScope op(kReshapeOp, a, shape);
  if (shape == a.shape()) return op.Done({a}, a.View(), kKeepNothing, kPassThrough);
  const std::optional<Strides> strides = StridesFor(a, shape);
  Array y = strides ? a.View(shape, *strides) : DenseCopy(a, a.dtype()).Reshaped(shape);
  return op.Done({a}, std::move(y), kKeepNothing, ReshapeBack(a));
}

Array Transpose(const Array& a, const OptionalAxes& axes) {
  Axes order = axes ? NormalizeAxes(*axes, a.ndim()) : Range(a.ndim());
  if (!axes) std::reverse(order.begin(), order.end());
  if (order.size() != a.ndim()) throw DimensionError("axes ", *axes, " are not an order for shape ", a.shape());
  return OpScope(kTransposeOp, a, order).Done({a}, a.Permuted(order), kKeepNothing, [order](const Saved& s, int) {
    Axes inverse(order.size());
    for (int i = 0; i < order.size(); ++i) inverse[order[i]] = i;
    return Transpose(s.gy(), inverse);
  });
}

Array Swapaxes(const Array& a, int64_t axis1, int64_t axis2) {
  Axes order = Range(a.ndim());
  std::swap(order[NormalizeAxis(axis1, a.ndim())], order[NormalizeAxis(axis2, a.ndim())]);
  return Transpose(a, order);
}

Array Squeeze(const Array& a, const OptionalAxes& axes) {
  const Axes candidates = SortedAxes(axes, a.ndim());
  Axes kept, dropped;
  for (int axis = 0; axis < a.ndim(); ++axis) {
    if (axes && candidates.contains(axis) && a.dim(axis) != 1)
      throw DimensionError("axis ", axis, " of shape ", a.shape(), " is not of length 1");
    (candidates.contains(axis) && a.dim(axis) == 1 ? dropped : kept).push_back(axis);
  }
  return OpScope(kSqueezeOp, a, dropped).Done({a}, a.Permuted(kept), kKeepNothing, ReshapeBack(a));
}

Array ExpandDims(const Array& a, int64_t any_axis) {
  const int axis = NormalizeAxis(any_axis, a.ndim() + 1);
  OpScope op(kExpandDimsOp, a, axis);
  Shape shape = a.shape();
  shape.insert(axis, 1);
  return op.Done(Reshape(a, shape));
}

Array BroadcastTo(const Array& a, const Shape& shape) {
  OpScope op(kBroadcastOp, a, shape);
  return op.Done({a}, shape == a.shape() ? a.View() : a.Broadcast(shape), kKeepNothing, kPassThrough);
}

}  // namespace chainerx
