#include "ops/softmax.h"

#include "autograd/pullback.h"
#include "kernels/copy.h"
#include "kernels/softmax.h"
#include "ops/elementwise.h"
#include "ops/reduction.h"
#include "ops/views.h"

namespace chainerx {
namespace {

Array Widened(const Array& x) { return AsType(x, ComputeType(FloatType(x.dtype()))); }

// What to subtract before exponentiating. The result does not depend on it, so it is a constant.
Array Shift(const Array& x, const Axes& axes) {
  if (x.size() == 0) return Zeros(ReducedShape(x.shape(), axes, true), x.dtype(), x.device());
  const Array top = AMax(x.View(), axes, true);
  return Where(IsFinite(top), top, 0);
}

Array CompositeSoftmax(const Array& x, const Axes& axes, bool log) {
  const Array wide = Widened(x), shifted = wide - Shift(wide, axes), terms = Exp(shifted),
              total = Sum(terms, axes, true);
  return AsType(log ? shifted - Log(total) : terms / total, x.dtype());
}

Array AnySoftmax(const Array& any_x, const OptionalAxes& any_axes, bool log) {
  const Array x = AsType(any_x, FloatType(any_x.dtype()));
  const Axes axes = SortedAxes(any_axes.value_or(Axes{1}), x.ndim());
  if (!(axes == Axes{x.ndim() - 1}) || !Supports(x.device(), kSoftmax)) return CompositeSoftmax(x, axes, log);

  Array y = EmptyLike(x);
  Launch(kSoftmax, {x}, {y}, {log});
  return Recorded(log ? "log_softmax" : "softmax", {x}, std::move(y), kKeepOutputs, [axes, log](const Saved& s, int) {
    const Array y = s.y(), &gy = s.gy();
    if (s.differentiable()) return log ? gy - Exp(y) * Sum(gy, axes, true) : y * (gy - Sum(gy * y, axes, true));
    Array gx = EmptyLike(y);
    Launch(kSoftmaxGrad, {y, gy}, {gx}, {log});
    return gx;
  });
}

}  // namespace

Array LogSumExp(const Array& x, const OptionalAxes& any_axes, bool keepdims) {
  const Axes axes = SortedAxes(any_axes, x.ndim());
  const Array wide = Widened(x), shift = Shift(wide, axes);
  const Array y = Log(Sum(Exp(wide - shift), axes, true)) + shift;
  return AsType(keepdims ? y : Squeeze(y, axes), FloatType(x.dtype()));
}

Array Softmax(const Array& x, const OptionalAxes& axes) { return AnySoftmax(x, axes, false); }
Array LogSoftmax(const Array& x, const OptionalAxes& axes) { return AnySoftmax(x, axes, true); }

Array CrossEntropy(const Array& x, const Array& t, std::optional<int64_t> ignore_label, bool mean) {
  if (x.ndim() != 2 || t.ndim() != 1 || t.dim(0) != x.dim(0)) {
    throw DimensionError("logits of shape (N, C) need labels of shape (N,), but the shapes are ", x.shape(), " and ",
                         t.shape());
  }
  if (!IsFloat(x.dtype()) || !IsInteger(t.dtype())) {
    throw DtypeError("the logits must be floats and the labels integers, but they are ", x.dtype(), " and ", t.dtype());
  }
  Array loss = Empty(mean ? Shape{} : t.shape(), x.dtype(), x.device());
  // The kernel has the probabilities at hand, so it finds the gradient too.
  const Array slope = WouldRecord({x}) ? Empty(x.shape(), ComputeType(x.dtype()), x.device()) : Array();
  Launch(kCrossEntropy, {x, t}, {loss, slope}, ignore_label ? Scalars{*ignore_label} : Scalars{});

  return Recorded("softmax_cross_entropy", {x, t}, std::move(loss), kKeepInputs, [=](const Saved& s, int) {
    const Array gy = mean ? s.gy() : ExpandDims(s.gy(), 1);
    if (!s.differentiable()) return slope * gy;
    // The slope is weight * (softmax(x) - onehot(t)), so its derivative is that of weight * softmax(x).
    const Array labels = ExpandDims(s.x(1), 1), p = Softmax(Widened(s.x(0)));
    Array weight = ignore_label ? AsType(NotEqual(labels, *ignore_label), p.dtype())
                                : Full(labels.shape(), 1, p.dtype(), p.device());
    if (mean) weight = weight / Maximum(Sum(weight), 1);
    return (slope + weight * (p - p.View())) * gy;
  });
}

}  // namespace chainerx
