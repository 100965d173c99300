#include "ops/layer_norm.h"

#include "kernels/layer_norm.h"
#include "ops/centre.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/fused.h"
#include "ops/joining.h"
#include "ops/op.h"
#include "ops/reduction.h"
#include "ops/views.h"

namespace chainerx {
namespace {

const OpDef kLayerNormOp = Describe<LayerNorm>("layer_norm", "x gamma? beta? axis groups eps centred");

// x is read as (samples, groups, channels, run).
struct Grouping {
  int64_t samples, groups, channels, run;
  bool centred;
  double eps;

  Scalars Attributes() const { return {groups, run, centred, eps}; }

  // Enough parts to share among threads and to keep each sum short, but each long beside its own sums.
  int64_t GradientParts() const {
    const int64_t fewest_rows = std::max(CeilDiv(16 * groups, run), CeilDiv(4096, channels * run));
    return std::min<int64_t>(CeilDiv(samples * groups, fewest_rows), 256);
  }
};

Array CompositeLayerNorm(const Grouping& g, const Array& x, const Array& gamma, const Array& beta) {
  const Axes within{2, 3};
  const Shape per_channel{g.groups, g.channels, 1};
  Array y = Reshape(x, {g.samples, g.groups, g.channels, g.run});
  if (g.centred) y = y - Centre(y, within);
  y = y / Sqrt(Mean(Square(y), within, true) + g.eps) * Reshape(gamma, per_channel);
  return Reshape(beta ? y + Reshape(beta, per_channel) : y, x.shape());
}

Array FusedLayerNorm(const Grouping& g, const Arrays& in) {
  const Array &x = in[0], statistics = Empty({g.samples * g.groups, 2}, x.dtype(), x.device());
  const auto kernel = [&] {
    const Array y = EmptyLike(x);
    return TryLaunch(kLayerNorm, in, {y, statistics}, g.Attributes()) ? Arrays{y} : Arrays{};
  };
  const auto backward = [g, statistics](Saved& s) {
    s.gx[0] = EmptyLike(s.x(0));
    const Array parts = Empty({g.GradientParts(), 2, g.groups * g.channels}, statistics.dtype(), statistics.device());
    if (!TryLaunch(kLayerNormGrad, {s.x(0), s.x(1), statistics, s.gy()}, {s.gx[0], parts}, g.Attributes()))
      return false;
    const Arrays sums = Unstack(parts, 1);
    for (int i : {1, 2}) {
      if (s.needs(i)) s.gx[i] = Sum(sums[i - 1], Axes{0});
    }
    return true;
  };
  const auto composite = [g](const Arrays& in) { return Arrays{CompositeLayerNorm(g, in[0], in[1], in[2])}; };
  return Fused(kLayerNormOp.name, in, kernel, backward, composite)[0];
}

}  // namespace

Array LayerNorm(const Array& x, const Array& gamma, const Array& beta, int64_t any_axis, int64_t groups, double eps,
                bool centred) {
  const int axis = NormalizeAxis(any_axis, x.ndim());
  OpScope op(kLayerNormOp, x, gamma, beta, axis, groups, eps, centred);
  const int64_t length = x.dim(axis);
  if (groups < 1 || length % groups != 0) throw DimensionError(length, " channels cannot form ", groups, " groups");
  const Dtype dtype = FloatType(x.dtype()), compute = ComputeType(gamma ? Promote(dtype, gamma.dtype()) : dtype);
  const auto parameter = [&](const char* name, const Array& a) {
    if (a && !(a.shape() == Shape{length})) {
      throw DimensionError(name, " has shape ", a.shape(), ", but axis ", axis, " of x ", x.shape(), " has length ",
                           length);
    }
    return a ? AsType(a, compute) : a;
  };
  const Grouping g{
      Product(x.shape(), 0, axis), groups, length / groups, Product(x.shape(), axis + 1, x.ndim()), centred, eps};
  const Array scales = gamma ? parameter("gamma", gamma) : NewArray({length}, 1, compute, x.device());
  const Array y = FusedLayerNorm(g, {AsType(x, compute), scales, parameter("beta", beta)});
  return op.Done(AsType(y, dtype));
}

}  // namespace chainerx
