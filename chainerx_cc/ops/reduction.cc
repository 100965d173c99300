#include "ops/reduction.h"

#include "kernels/copy.h"
#include "kernels/reduction.h"
#include "ops/centre.h"
#include "ops/elementwise.h"
#include "ops/fused.h"
#include "ops/indexing.h"
#include "ops/op.h"
#include "ops/views.h"

namespace chainerx {
namespace {

constexpr const char* kReducing = "a axes? keepdims";
const OpDef kSumOp = Describe<Sum>("sum", kReducing, OpDef::kReduction | OpDef::kLinear);
const OpDef kMeanOp = Describe<Mean>("mean", kReducing, OpDef::kReduction | OpDef::kLinear);
const OpDef kVarOp = Describe<Var>("var", kReducing, OpDef::kReduction);
const OpDef kAMaxOp = Describe<AMax>("amax", kReducing, OpDef::kReduction);
const OpDef kAMinOp = Describe<AMin>("amin", kReducing, OpDef::kReduction);
const OpDef kAnyOp = Describe<Any>("any", kReducing, OpDef::kReduction);
const OpDef kAllOp = Describe<All>("all", kReducing, OpDef::kReduction);
const OpDef kSumToOp = Describe<SumTo>("sum_to", "a shape", OpDef::kLinear);
const OpDef kArgMaxOp = Describe<ArgMax>("argmax", "a axis?", OpDef::kReduction);
const OpDef kArgMinOp = Describe<ArgMin>("argmin", "a axis?", OpDef::kReduction);
const OpDef kCumsumOp = Describe<Cumsum>("cumsum", "a axis?", OpDef::kLinear);

Dtype SumType(Dtype dtype) { return IsFloat(dtype) ? dtype : Dtype::kInt64; }

int64_t ReducedCount(const Array& a, const Axes& axes) {
  int64_t count = 1;
  for (int64_t axis : axes) count *= a.dim(axis);
  return count;
}

Array Reduce(const Kernel& kernel, const Array& a, const Axes& axes, const Shape& shape, Dtype dtype) {
  if (&kernel != &kSum && ReducedCount(a, axes) == 0) {
    throw DimensionError(kernel.name, " over axes ", axes, " of shape ", a.shape(), " has no items to choose from");
  }
  Array out = Empty(shape, dtype, a.device());
  Launch(kernel, {a}, {out}, Scalars(axes.begin(), axes.end()));
  return out;
}

Array SumAs(const Array& a, const Axes& axes, const Shape& shape, Dtype dtype) {
  return Recorded("sum", {a}, Reduce(kSum, a, axes, shape, dtype), kKeepNothing,
                  [axes, shape = a.shape()](const Saved& s, int) {
                    return BroadcastTo(Reshape(s.gy(), ReducedShape(shape, axes, true)), shape);
                  });
}

// In the compute type, so that a float16 total cannot overflow on the way.
Array WideMean(const Array& a, const Axes& axes, bool keepdims) {
  const Array total = SumAs(a, axes, ReducedShape(a.shape(), axes, keepdims), ComputeType(FloatType(a.dtype())));
  return total / static_cast<double>(ReducedCount(a, axes));
}

// The axes are kept. A trace is shown the composite, whose parts every consumer knows.
Array FusedVar(const Array& x, const Axes& axes) {
  const Array centre = Empty(ReducedShape(x.shape(), axes, true), x.dtype(), x.device());
  const auto kernel = [&] {
    const Array y = EmptyLike(centre);
    return !IsTracing() && TryLaunch(kVar, {x}, {y, centre}, Scalars(axes.begin(), axes.end())) ? Arrays{y} : Arrays{};
  };
  const auto backward = [centre, count = ReducedCount(x, axes)](Saved& s) {
    return s.gx[0] = (s.x() - centre) * (s.gy() * (2.0 / count)), true;
  };
  const auto composite = [axes](const Arrays& in) {
    return Arrays{Mean(Square(in[0] - Centre(in[0], axes)), axes, true)};
  };
  return Fused(kVarOp.name, {x}, kernel, backward, composite)[0];
}

Array Extreme(const OpDef& def, const Kernel& kernel, const Array& a, const OptionalAxes& any_axes, bool keepdims) {
  const Axes axes = SortedAxes(any_axes, a.ndim());
  OpScope op(def, a, axes, keepdims);
  Array y = Reduce(kernel, a, axes, ReducedShape(a.shape(), axes, keepdims), a.dtype());
  return op.Done({a}, std::move(y), kKeepAll, [axes](const Saved& s, int) {
    const Shape kept = ReducedShape(s.x().shape(), axes, true);
    return Where(Equal(s.x(), Reshape(s.y(), kept)), Reshape(s.gy(), kept), 0);
  });
}

Array ArgExtreme(const OpDef& def, const Kernel& kernel, const Array& a, std::optional<int64_t> axis) {
  if (!axis) return ArgExtreme(def, kernel, Reshape(a, {a.size()}), 0);
  const Axes axes{NormalizeAxis(*axis, a.ndim())};
  OpScope op(def, a, axes[0]);
  return op.Done(Reduce(kernel, a, axes, ReducedShape(a.shape(), axes, false), Dtype::kInt64));
}

}  // namespace

Array Sum(const Array& a, const OptionalAxes& any_axes, bool keepdims) {
  const Axes axes = SortedAxes(any_axes, a.ndim());
  OpScope op(kSumOp, a, axes, keepdims);
  return op.Done(SumAs(a, axes, ReducedShape(a.shape(), axes, keepdims), SumType(a.dtype())));
}

Array Mean(const Array& a, const OptionalAxes& any_axes, bool keepdims) {
  const Axes axes = SortedAxes(any_axes, a.ndim());
  OpScope op(kMeanOp, a, axes, keepdims);
  return op.Done(AsType(WideMean(a, axes, keepdims), FloatType(a.dtype())));
}

Array Var(const Array& a, const OptionalAxes& any_axes, bool keepdims) {
  const Axes axes = SortedAxes(any_axes, a.ndim());
  OpScope op(kVarOp, a, axes, keepdims);
  const Array x = AsType(a, ComputeType(FloatType(a.dtype())));
  return op.Done(AsType(Reshape(FusedVar(x, axes), ReducedShape(a.shape(), axes, keepdims)), FloatType(a.dtype())));
}

Array AMax(const Array& a, const OptionalAxes& axes, bool keepdims) {
  return Extreme(kAMaxOp, kMax, a, axes, keepdims);
}
Array AMin(const Array& a, const OptionalAxes& axes, bool keepdims) {
  return Extreme(kAMinOp, kMin, a, axes, keepdims);
}

Array Any(const Array& a, const OptionalAxes& any_axes, bool keepdims) {
  const Axes axes = SortedAxes(any_axes, a.ndim());
  OpScope op(kAnyOp, a, axes, keepdims);
  return op.Done(Reduce(kSum, AsType(a, Dtype::kBool), axes, ReducedShape(a.shape(), axes, keepdims), Dtype::kBool));
}

Array All(const Array& a, const OptionalAxes& any_axes, bool keepdims) {
  const Axes axes = SortedAxes(any_axes, a.ndim());
  OpScope op(kAllOp, a, axes, keepdims);
  return op.Done(LogicalNot(Any(LogicalNot(a), axes, keepdims)));
}

Array SumTo(const Array& a, const Shape& shape) {
  if (!BroadcastsTo(shape, a.shape())) throw DimensionError("shape ", a.shape(), " cannot be summed to ", shape);
  const int lead = a.ndim() - shape.size();
  Axes axes = Range(lead);
  for (int axis = lead; axis < a.ndim(); ++axis) {
    if (shape[axis - lead] != a.dim(axis)) axes.push_back(axis);
  }
  OpScope op(kSumToOp, a, shape);
  return op.Done(SumAs(a, axes, shape, SumType(a.dtype())));
}

Array ArgMax(const Array& a, std::optional<int64_t> axis) { return ArgExtreme(kArgMaxOp, kArgMax, a, axis); }
Array ArgMin(const Array& a, std::optional<int64_t> axis) { return ArgExtreme(kArgMinOp, kArgMin, a, axis); }

Array Cumsum(const Array& a, std::optional<int64_t> any_axis) {
  if (!any_axis) return Cumsum(Reshape(a, {a.size()}), 0);
  const int axis = NormalizeAxis(*any_axis, a.ndim());
  OpScope op(kCumsumOp, a, axis);
  Array out = Empty(a.shape(), SumType(a.dtype()), a.device());
  Launch(kCumsum, {a}, {out}, {axis});
  return op.Done({a}, std::move(out), kKeepNothing, [axis](const Saved& s, int) {
    Key reversed(axis);
    reversed.push_back({.start = INT64_MAX, .stop = INT64_MIN, .step = -1});
    return At(Cumsum(At(s.gy(), reversed), axis), reversed);
  });
}

}  // namespace chainerx
