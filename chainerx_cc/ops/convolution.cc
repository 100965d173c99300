#include "ops/convolution.h"

#include "kernels/convolution.h"
#include "kernels/copy.h"
#include "ops/elementwise.h"
#include "ops/op.h"
#include "ops/products.h"
#include "ops/reduction.h"
#include "ops/views.h"

// The sum of y * conv(x, w) is linear in each of x, w and y. The three operations here are its three derivatives, so
// each has the other two as its gradients.

namespace chainerx {
namespace {

Array FilterGrad(const Array& x, const Array& y, const Window& window, int64_t groups);

const OpDef kConvOp = Describe<Conv>("conv", "x w b? window groups", OpDef::kProduct);
const OpDef kConvTransposeOp = Describe<ConvTranspose>("conv_transpose", "x w b? window groups", OpDef::kProduct);
const OpDef kFilterGradOp = Describe<FilterGrad>("conv_filter_grad", "x y window groups", OpDef::kProduct);

// The composite forms are products of these matrices, in no graph.

// (N, groups, channels by taps, points)
Array ColumnMatrices(const Array& x, const Window& window, int64_t groups) {
  return Reshape(Im2col(x.View(), window), {x.dim(0), groups, x.dim(1) / groups * window.taps(), window.points()});
}

// (groups, outputs, channels by taps)
Array FilterMatrices(const Array& w, int64_t groups) {
  return Reshape(w.View(), {groups, w.dim(0) / groups, Product(w.shape(), 1, w.ndim())});
}

// (N, groups, outputs, points)
Array OutputMatrices(const Array& y, const Window& window, int64_t groups) {
  return Reshape(y.View(), {y.dim(0), groups, y.dim(1) / groups, window.points()});
}

// Joins the batch to the points.
Array SideBySide(const Array& matrices) {
  const Shape& shape = matrices.shape();
  return Reshape(Transpose(matrices, Axes{1, 2, 0, 3}), {shape[1], shape[2], shape[0] * shape[3]});
}

Array WithBias(const Array& a, const Array& b) {
  return b ? a + Reshape(b.View(), Join({b.size()}, Ints(a.ndim() - 2, 1))) : a;
}

Array BiasGrad(const Array& gy) {
  Axes axes = Range(gy.ndim());
  axes.erase(1);
  return Sum(gy, axes);
}

// These two take arrays of one compute type.

Array Forward(const Array& x, const Array& w, const Array& b, const Window& window, int64_t groups) {
  Array y = Empty(Join({x.dim(0), w.dim(0)}, window.grid), x.dtype(), x.device());
  if (!TryLaunch(kConv, {x, w, b}, {y}, window.Attrs(groups))) {
    y = WithBias(Reshape(Matmul(FilterMatrices(w, groups), ColumnMatrices(x, window, groups)), y.shape()), b);
  }
  return Recorded("conv", {x, w, b}, std::move(y), KeepFactors(x, w), [window, groups](const Saved& s, int i) {
    if (i == 0) return ConvTranspose(s.gy(), s.x(1), {}, window, groups);
    return i == 1 ? FilterGrad(s.x(0), s.gy(), window, groups) : BiasGrad(s.gy());
  });
}

Array Transposed(const Array& y, const Array& w, const Array& b, const Window& window, int64_t groups) {
  const Shape leading{y.dim(0), w.dim(1) * groups};
  Array x = Empty(Join(leading, window.image), y.dtype(), y.device());
  if (!TryLaunch(kConvTranspose, {y, w, b}, {x}, window.Attrs(groups))) {
    const Array columns = Matmul(Swapaxes(FilterMatrices(w, groups), 1, 2), OutputMatrices(y, window, groups));
    x = WithBias(Col2im(Reshape(columns, Join(Join(leading, window.ksize), window.grid)), window), b);
  }
  return Recorded("conv_transpose", {y, w, b}, std::move(x), KeepFactors(y, w),
                  [window, groups](const Saved& s, int i) {
                    if (i == 0) return Conv(s.gy(), s.x(1), {}, window, groups);
                    return i == 1 ? FilterGrad(s.gy(), s.x(0), window, groups) : BiasGrad(s.gy());
                  });
}

Array FilterGrad(const Array& x, const Array& y, const Window& window, int64_t groups) {
  OpScope op(kFilterGradOp, x, y, window, groups);
  CheckSpatialShape(x, window.image);
  CheckSpatialShape(y, window.grid);
  if (groups < 1 || x.dim(1) % groups != 0 || y.dim(1) % groups != 0 || x.dim(0) != y.dim(0) || x.dtype() != y.dtype())
    internal::RefuseArguments(kFilterGradOp);
  Array w = Empty(Join({y.dim(1), x.dim(1) / groups}, window.ksize), x.dtype(), x.device());
  if (!TryLaunch(kConvFilterGrad, {x, y}, {w}, window.Attrs(groups))) {
    const Array columns = SideBySide(ColumnMatrices(x, window, groups));
    w = Reshape(Matmul(SideBySide(OutputMatrices(y, window, groups)), Swapaxes(columns, 1, 2)), w.shape());
  }
  return op.Done({x, y}, std::move(w), KeepFactors(x, y), [window, groups](const Saved& s, int i) {
    return i == 0 ? ConvTranspose(s.x(1), s.gy(), {}, window, groups) : Conv(s.x(0), s.gy(), {}, window, groups);
  });
}

Array AnyConv(bool transpose, const Array& x, const Array& w, const Array& b, const Window& window, int64_t groups) {
  OpScope op(transpose ? kConvTransposeOp : kConvOp, x, w, b, window, groups);
  CheckSpatialShape(x, transpose ? window.grid : window.image);
  CheckSpatialShape(w, window.ksize);
  if (groups < 1 || groups > INT32_MAX || w.dim(0) % groups != 0) {
    throw DimensionError("W of shape ", w.shape(), " cannot be divided into ", groups, " groups");
  }
  const int64_t inputs = transpose ? w.dim(0) : w.dim(1) * groups, outputs = transpose ? w.dim(1) * groups : w.dim(0);
  if (x.dim(1) != inputs) {
    throw DimensionError("x has ", x.dim(1), " channels (shape ", x.shape(), "), but W of shape ", w.shape(),
                         groups > 1 ? Text(" in ", groups, " groups") : "", " expects ", inputs);
  }
  if (b && b.shape() != Shape{outputs}) {
    throw DimensionError("b has shape ", b.shape(), ", but there are ", outputs, " output channels");
  }
  const Dtype dtype = Promote(Promote(x.dtype(), w.dtype()), b ? b.dtype() : x.dtype()), compute = ComputeType(dtype);
  const auto operation = transpose ? Transposed : Forward;
  const Array y = operation(AsType(x, compute), AsType(w, compute), b ? AsType(b, compute) : b, window, groups);
  return op.Done(AsType(y, dtype));
}

}  // namespace

Array Conv(const Array& x, const Array& w, const Array& b, const Window& window, int64_t groups) {
  return AnyConv(false, x, w, b, window, groups);
}

Array ConvTranspose(const Array& x, const Array& w, const Array& b, const Window& window, int64_t groups) {
  return AnyConv(true, x, w, b, window, groups);
}

}  // namespace chainerx
