#include "ops/softmax.h"

#include "kernels/copy.h"
#include "kernels/softmax.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/fused.h"
#include "ops/op.h"
#include "ops/reduction.h"
#include "ops/views.h"

namespace chainerx {
namespace {

const OpDef kLogSumExpOp = Describe<LogSumExp>("logsumexp", "x axes? keepdims", OpDef::kReduction);
const OpDef kSoftmaxOp = Describe<Softmax>("softmax", "x axes?");
const OpDef kLogSoftmaxOp = Describe<LogSoftmax>("log_softmax", "x axes?");
const OpDef kCrossEntropyOp = Describe<CrossEntropy>("softmax_cross_entropy", "x t ignore_label? mean");

Array Widened(const Array& x) { return AsType(x, ComputeType(FloatType(x.dtype()))); }

// What to subtract before exponentiating. The result does not depend on it, so it is a constant.
Array Shift(const Array& x, const Axes& axes) {
  if (x.size() == 0) return Zeros(ReducedShape(x.shape(), axes, true), x.dtype(), x.device());
  const Array top = AMax(StopGradient(x), axes, true);
  return Where(IsFinite(top), top, 0);
}

Array CompositeSoftmax(const Array& x, const Axes& axes, bool log) {
  const Array wide = Widened(x), shifted = wide - Shift(wide, axes), terms = Exp(shifted),
              total = Sum(terms, axes, true);
  return AsType(log ? shifted - Log(total) : terms / total, x.dtype());
}

// Its gradient reads only the result, so it has a formula of its own where Fused would keep x.
Array AnySoftmax(const Array& any_x, const OptionalAxes& any_axes, bool log) {
  const Axes axes = SortedAxes(any_axes.value_or(Axes{1}), any_x.ndim());
  OpScope op(log ? kLogSoftmaxOp : kSoftmaxOp, any_x, axes);
  const Array x = AsType(any_x, FloatType(any_x.dtype())), y = EmptyLike(x);
  if (axes != Axes{x.ndim() - 1} || !TryLaunch(kSoftmax, {x}, {y}, {log}))
    return op.Done(CompositeSoftmax(x, axes, log));
  return op.Done({x}, y, kKeepOutputs, [axes, log](const Saved& s, int) {
    const Array y = s.y(), &gy = s.gy(), gx = EmptyLike(y);
    if (!s.differentiable() && TryLaunch(kSoftmaxGrad, {y, gy}, {gx}, {log})) return gx;
    return log ? gy - Exp(y) * Sum(gy, axes, true) : y * (gy - Sum(gy * y, axes, true));
  });
}

Array CompositeCrossEntropy(const Array& x, const Array& t, std::optional<int64_t> ignore_label, bool mean) {
  const Array labels = ExpandDims(t, 1);
  const Array counts = ignore_label ? NotEqual(labels, *ignore_label) : Equal(labels, labels);
  const Array chosen = LogicalAnd(counts, Equal(labels, Arange(x.dim(1), x.device())));
  const Array losses = -Sum(Where(chosen, LogSoftmax(Where(counts, Widened(x), 0)), 0), Axes{1});
  return AsType(mean ? Sum(losses) / Maximum(Sum(counts), 1) : losses, x.dtype());
}

}  // namespace

Array LogSumExp(const Array& x, const OptionalAxes& any_axes, bool keepdims) {
  const Axes axes = SortedAxes(any_axes, x.ndim());
  OpScope op(kLogSumExpOp, x, axes, keepdims);
  const Array wide = Widened(x), shift = Shift(wide, axes);
  const Array y = Log(Sum(Exp(wide - shift), axes, true)) + shift;
  return op.Done(AsType(keepdims ? y : Squeeze(y, axes), FloatType(x.dtype())));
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
  OpScope op(kCrossEntropyOp, x, t, ignore_label, mean);
  // The kernel has the probabilities at hand, so it finds the gradient too. Every backend has it, to check the labels.
  const Array slope = WouldRecord({x}) ? Empty(x.shape(), ComputeType(x.dtype()), x.device()) : Array();
  const auto kernel = [&] {
    const Array loss = Empty(mean ? Shape{} : t.shape(), x.dtype(), x.device());
    Launch(kCrossEntropy, {x, t}, {loss, slope}, ignore_label ? Scalars{*ignore_label} : Scalars{});
    return Arrays{loss};
  };
  const auto backward = [=](Saved& s) { return s.gx[0] = slope * (mean ? s.gy() : ExpandDims(s.gy(), 1)), true; };
  const auto composite = [=](const Arrays& in) {
    return Arrays{CompositeCrossEntropy(in[0], in[1], ignore_label, mean)};
  };
  return op.Done(Fused(kCrossEntropyOp.name, {x, t}, kernel, backward, composite)[0]);
}

}  // namespace chainerx
