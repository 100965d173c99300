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

// The running statistics, either of which may be null. Each becomes decay * itself + weight * the batch's.
struct Averages {
  // The kernel moves both or neither.
  bool SuitKernel(const Arrays& inputs, Dtype dtype) const {
    const auto suits = [&](const Array& a) {
      return a && a.storage()->writable && a.is_contiguous() && Promote(a.dtype(), dtype) == dtype &&
             std::ranges::none_of(inputs, [&](const Array& input) { return MayOverlap(a, input); });
    };
    return suits(mean) && suits(var) && !MayOverlap(mean, var);
  }

  Array mean, var;
  double decay = 0, mean_weight = 0, var_weight = 0;
};

void MoveAverage(const Array& running, const Array& batch, double decay, double weight) {
  const Array average = StopGradient(running), old = AsType(average, Promote(average.dtype(), batch.dtype()));
  Assign(average, old * decay + Reshape(batch, average.shape()) * weight);
}

Array Normalize(const OpDef& op, const Arrays& inputs, const Channels& channels, const Averages& averages = {}) {
  const bool fixed = inputs.size() > 3;
  const Array &x = inputs[0], none;
  const auto statistic = [&](int i) {
    return fixed ? inputs[i].View() : Empty(channels.shape, channels.dtype, x.device());
  };
  const Array mean = statistic(3), var = statistic(4);
  const Averages moved = averages.SuitKernel(inputs, channels.dtype) ? averages : Averages{};
  const auto kernel = [&] {
    const Array y = EmptyLike(x);
    return channels.are_neighbours() &&
                   TryLaunch(
                       kBatchNorm,
                       {x, inputs[1], inputs[2], fixed ? mean : none, fixed ? var : none, moved.mean, moved.var},
                       {y, fixed ? none : mean, fixed ? none : var, moved.mean, moved.var},
                       {channels.first, channels.end, channels.eps, moved.decay, moved.mean_weight, moved.var_weight})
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
  const bool by_kernel = results.size() == 1;
  if (x.size() > 0 && !(by_kernel && moved.mean)) {
    if (averages.mean) MoveAverage(averages.mean, by_kernel ? mean : results[1], averages.decay, averages.mean_weight);
    if (averages.var) MoveAverage(averages.var, by_kernel ? var : results[2], averages.decay, averages.var_weight);
  }
  return results[0];
}

}  // namespace

Array BatchNorm(const Array& x, const Array& gamma, const Array& beta, const Array& running_mean,
                const Array& running_var, double eps, double decay, const Axes& axes) {
  const Channels channels(x, gamma, axes, eps);
  channels.Check("beta", beta);
  if (running_mean) channels.Check("running_mean", running_mean);
  if (running_var) channels.Check("running_var", running_var);
  OpScope op(kBatchNormOp, x, gamma, beta, running_mean, running_var, eps, decay, channels.axes);
  const double count = x.size() > 0 ? x.size() / gamma.size() : 0, unbiasing = count / std::max(count - 1, 1.0);
  const Averages averages{running_mean, running_var, decay, 1 - decay, (1 - decay) * unbiasing};
  return op.Done(Normalize(kBatchNormOp, {x, gamma, beta}, channels, averages));
}

Array FixedBatchNorm(const Array& x, const Array& gamma, const Array& beta, const Array& mean, const Array& var,
                     double eps, const Axes& axes) {
  const Channels channels(x, gamma, axes, eps);
  channels.Check("beta", beta);
  channels.Check("mean", mean);
  channels.Check("var", var);
  OpScope op(kFixedBatchNormOp, x, gamma, beta, mean, var, eps, channels.axes);
  return op.Done(Normalize(kFixedBatchNormOp, {x, gamma, beta, mean, var}, channels));
}

}  // namespace chainerx
