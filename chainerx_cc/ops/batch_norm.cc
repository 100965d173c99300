#include "ops/batch_norm.h"

#include <algorithm>

#include "kernels/batch_norm.h"
#include "ops/centre.h"
#include "ops/elementwise.h"
#include "ops/fused.h"
#include "ops/in_place.h"
#include "ops/op.h"
#include "ops/reduction.h"
#include "ops/views.h"

namespace chainerx {
namespace {

const OpDef kBatchNormOp =
    Describe<BatchNorm>("batch_norm", "x gamma beta running_mean? running_var? eps decay axes", OpDef::kWrites);
const OpDef kFixedBatchNormOp = Describe<FixedBatchNorm>("fixed_batch_norm", "x gamma beta mean var eps axes");

// What a call normalizes over.
struct Channels {
  Channels(const Array& x, const Array& gamma, const Axes& any_axes, double eps)
      : axes(SortedAxes(any_axes, x.ndim())), shape(ReducedShape(x.shape(), axes, true)), eps(eps) {
    if (!IsFloat(x.dtype())) throw DtypeError("batch normalization needs floats, but x has dtype ", x.dtype());
    Check("gamma", gamma);
    dtype = ComputeType(Promote(x.dtype(), gamma.dtype()));
    while (first < axes.size() && axes[first] == first) ++first;
    end = first + x.ndim() - axes.size();
  }

  // The kernel needs the channel axes to be neighbours.
  bool are_neighbours() const { return first == axes.size() || axes[first] == end; }

  void Check(const char* name, const Array& a) const {
    if (!IsFloat(a.dtype())) throw DtypeError(name, " must hold floats, but has dtype ", a.dtype());
    if (a.size() != Product(shape)) {
      throw DimensionError(name, " has shape ", a.shape(), ", but the statistics over axes ", axes, " have ", shape);
    }
  }

  Array Aligned(const Array& a) const { return Reshape(AsType(a, dtype), shape); }

  Axes axes;
  Shape shape;  // x's, with those axes reduced to one
  double eps;
  Dtype dtype;
  int first = 0, end;
};

// The inputs are x, gamma and beta, and the mean and variance if they are fixed. The results are y and the statistics.
Arrays Composite(List<Array> inputs, const Channels& channels) {
  const bool fixed = inputs.size() > 3;
  const Array x = AsType(inputs[0], channels.dtype);
  const Array mean = fixed ? channels.Aligned(inputs[3]) : Centre(x, channels.axes), centred = x - mean;
  const Array var = fixed ? channels.Aligned(inputs[4]) : Mean(Square(centred), channels.axes, true);
  // An empty batch has no statistics, and their NaN must not reach the gradient of gamma.
  const Array scale = channels.Aligned(inputs[1]) / (x.size() > 0 ? Operand(Sqrt(var + channels.eps)) : Operand(1));
  return {AsType(centred * scale + channels.Aligned(inputs[2]), inputs[0].dtype()), StopGradient(mean),
          StopGradient(var)};
}

Arrays Normalize(const OpDef& op, const Arrays& inputs, const Channels& channels) {
  const bool fixed = inputs.size() > 3;
  const Array &x = inputs[0], none;
  const auto statistic = [&](int i) {
    return fixed ? inputs[i].View() : Empty(channels.shape, channels.dtype, x.device());
  };
  const Array mean = statistic(3), var = statistic(4);
  const auto kernel = [&] {
    const Array y = EmptyLike(x);
    return channels.are_neighbours() &&
                   TryLaunch(kBatchNorm, {x, inputs[1], inputs[2], fixed ? mean : none, fixed ? var : none},
                             {y, fixed ? none : mean, fixed ? none : var}, {channels.first, channels.end, channels.eps})
               ? Arrays{y}
               : Arrays{};
  };
  const auto backward = [channels, fixed, mean, var](Saved& s) {
    if (fixed && (s.needs(3) || s.needs(4))) return false;
    for (int i = s.needs(0) ? 0 : 1; i < 3; ++i) s.gx[i] = EmptyLike(s.x(i));
    return TryLaunch(kBatchNormGrad, {s.x(0), s.gy(), s.x(1), mean, var}, {s.gx[0], s.gx[1], s.gx[2]},
                     {channels.first, channels.end, channels.eps, fixed});
  };
  const Arrays results =
      Fused(op.name, inputs, kernel, backward, [channels](const Arrays& in) { return Composite(in, channels); });
  return results.size() > 1 ? results : Arrays{results[0], mean, var};
}

void MoveAverage(const Array& running, const Array& batch, double decay, double weight) {
  const Array average = StopGradient(running), old = AsType(average, Promote(average.dtype(), batch.dtype()));
  Assign(average, old * decay + Reshape(batch, average.shape()) * weight);
}

}  // namespace

Array BatchNorm(const Array& x, const Array& gamma, const Array& beta, const Array& running_mean,
                const Array& running_var, double eps, double decay, const Axes& axes) {
  const Channels channels(x, gamma, axes, eps);
  channels.Check("beta", beta);
  if (running_mean) channels.Check("running_mean", running_mean);
  if (running_var) channels.Check("running_var", running_var);
  OpScope op(kBatchNormOp, x, gamma, beta, running_mean, running_var, eps, decay, channels.axes);
  const Arrays results = Normalize(kBatchNormOp, {x, gamma, beta}, channels);
  const Array &y = results[0], &mean = results[1], &var = results[2];
  if (x.size() == 0) return op.Done(y);
  const double count = x.size() / mean.size(), unbiasing = count / std::max(count - 1, 1.0);
  if (running_mean) MoveAverage(running_mean, mean, decay, 1 - decay);
  if (running_var) MoveAverage(running_var, var, decay, (1 - decay) * unbiasing);
  return op.Done(y);
}

Array FixedBatchNorm(const Array& x, const Array& gamma, const Array& beta, const Array& mean, const Array& var,
                     double eps, const Axes& axes) {
  const Channels channels(x, gamma, axes, eps);
  channels.Check("beta", beta);
  channels.Check("mean", mean);
  channels.Check("var", var);
  OpScope op(kFixedBatchNormOp, x, gamma, beta, mean, var, eps, channels.axes);
  return op.Done(Normalize(kFixedBatchNormOp, {x, gamma, beta, mean, var}, channels)[0]);
}

}  // namespace chainerx
