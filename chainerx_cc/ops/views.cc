#include "ops/views.h"

#include "autograd/node.h"
#include "kernels/copy.h"

namespace chainerx {
namespace {

// The engine undoes casts and broadcasts by itself.
Array PassThrough(const char* name, const Array& a, Array y) {
  return Recorded(name, {a}, std::move(y), kKeepNothing, [](const Saved& s, int) { return s.gy(); });
}

Array Reshaping(const char* name, const Array& a, Array y) {
  return Recorded(name, {a}, std::move(y), kKeepNothing,
                  [shape = a.shape()](const Saved& s, int) { return Reshape(s.gy(), shape); });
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

Array Identity(const Array& a) { return PassThrough("view", a, a.View()); }

Array Copy(const Array& a) { return PassThrough("copy", a, DenseCopy(a, a.dtype())); }

Array AsType(const Array& a, Dtype dtype) {
  if (a.dtype() == dtype) return a;
  return IsFloat(dtype) ? PassThrough("astype", a, DenseCopy(a, dtype)) : DenseCopy(a, dtype);
}

Array ToDevice(const Array& a, Device& device) {
  if (&a.device() == &device) return Identity(a);
  if (&a.device().context() != &device.context()) return Transfer(a, device);  // Graphs do not cross contexts.
  return Recorded("to_device", {a}, Transfer(a, device), kKeepNothing,
                  [source = &a.device()](const Saved& s, int) { return ToDevice(s.gy(), *source); });
}

Array Reshape(const Array& a, Shape shape) {
  shape = InferShape(a, std::move(shape));
  if (shape == a.shape()) return Identity(a);
  const std::optional<Strides> strides = StridesFor(a, shape);
  return Reshaping("reshape", a, strides ? a.View(shape, *strides) : DenseCopy(a, a.dtype()).Reshaped(shape));
}

Array Transpose(const Array& a, const OptionalAxes& axes) {
  Axes order = axes ? NormalizeAxes(*axes, a.ndim()) : Range(a.ndim());
  if (!axes) std::reverse(order.begin(), order.end());
  if (order.size() != a.ndim()) throw DimensionError("axes ", *axes, " are not an order for shape ", a.shape());
  return Recorded("transpose", {a}, a.Permuted(order), kKeepNothing, [order](const Saved& s, int) {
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
  Axes kept;
  for (int axis = 0; axis < a.ndim(); ++axis) {
    if (candidates.contains(axis) && a.dim(axis) == 1) continue;
    if (axes && candidates.contains(axis))
      throw DimensionError("axis ", axis, " of shape ", a.shape(), " is not of length 1");
    kept.push_back(axis);
  }
  return Reshaping("squeeze", a, a.Permuted(kept));
}

Array ExpandDims(const Array& a, int64_t axis) {
  Shape shape = a.shape();
  shape.insert(NormalizeAxis(axis, a.ndim() + 1), 1);
  return Reshape(a, shape);
}

Array BroadcastTo(const Array& a, const Shape& shape) {
  return PassThrough("broadcast_to", a, shape == a.shape() ? a.View() : a.Broadcast(shape));
}

}  // namespace chainerx
