#include "ops/convolution.h"

#include "kernels/convolution.h"
#include "kernels/copy.h"
#include "ops/autocast.h"
#include "ops/elementwise.h"
#include "ops/epilogue.h"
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

Shape ResultShape(bool transpose, const Array& x, const Array& w, const Window& window, int64_t groups) {
  return transpose ? Join({x.dim(0), w.dim(1) * groups}, window.image) : Join({x.dim(0), w.dim(0)}, window.grid);
}

Array Composite(bool transpose, const Array& x, const Array& w, const Array& b, const Window& window, int64_t groups) {
  const Shape shape = ResultShape(transpose, x, w, window, groups);
  if (!transpose)
    return WithBias(Reshape(Matmul(FilterMatrices(w, groups), ColumnMatrices(x, window, groups)), shape), b);
  const Array columns = Matmul(Swapaxes(FilterMatrices(w, groups), 1, 2), OutputMatrices(x, window, groups));
  return WithBias(Col2im(Reshape(columns, Join(Join(Part(shape, 0, 2), window.ksize), window.grid)), window), b);
}

// Launches one of the fused kernels, if it is needed and can be.
bool TryFused(const Kernel& kernel, List<Array> in, const Array& out, const Window& window, int64_t groups,
              bool is_plain, bool autocast, Activation activation = {}) {
  if ((is_plain && !autocast) || IsTracing()) return false;
  Scalars attrs = window.Attrs(groups);
  attrs.push_back(autocast);
  attrs.push_back(AttrOf(activation));
  return TryLaunch(kernel, in, {out}, attrs);
}

Array Convolve(bool transpose, Dtype dtype, const Window& window, int64_t groups, Array x, Array w, Array b = {},
               Array residual = {}, Activation activation = {});
Array Correlate(Dtype dtype, const Window& window, int64_t groups, const Array& x, const Array& y);

// These two make the gradient of an array of this dtype. Only a tracer needs them to be operations.

Array ImageGradient(bool transpose, Dtype dtype, const Window& window, int64_t groups, const Array& x, const Array& w) {
  if (!IsTracing()) return Convolve(transpose, dtype, window, groups, x, w);
  return transpose ? ConvTranspose(x, w, {}, window, groups) : Conv(x, w, {}, window, groups);
}

Array FilterGradient(Dtype dtype, const Window& window, int64_t groups, const Array& x, const Array& y) {
  if (!IsTracing()) return Correlate(dtype, window, groups, x, y);
  return FilterGrad(Widened(x, ComputeType(dtype)), Widened(y, ComputeType(dtype)), window, groups);
}

// activation(conv(x, w) + b + residual) as `dtype`.
Array Convolve(bool transpose, Dtype dtype, const Window& window, int64_t groups, Array x, Array w, Array b,
               Array residual, Activation activation) {
  const Dtype compute = ComputeType(dtype);
  MakeReadable({&x, &w, &b, &residual}, compute);
  if (NeedsSums(activation) && WouldRecord({x, w, b, residual})) {
    return AsType(Finished(Convolve(transpose, compute, window, groups, x, w, b, residual), {}, activation), dtype);
  }
  Array y = Empty(ResultShape(transpose, x, w, window, groups), dtype, x.device());
  const bool autocast = compute == Dtype::kFloat32 && IsAutocasting(y.device());
  const bool is_plain = !residual && !activation && !AnyIsNot(compute, {&x, &w, &b, &y});
  if (!TryFused(transpose ? kFusedConvTranspose : kFusedConv, {x, w, b, residual}, y, window, groups, is_plain,
                autocast, activation)) {
    if (!is_plain) {
      for (Array* a : {&x, &w, &b}) *a = Widened(*a, compute);
      return AsType(Finished(Convolve(transpose, compute, window, groups, x, w, b), residual, activation), dtype);
    }
    if (!TryLaunch(transpose ? kConvTranspose : kConv, {x, w, b}, {y}, window.Attrs(groups))) {
      y = Composite(transpose, x, w, b, window, groups);
    }
  }
  Keep keep = KeepFactors(x, w);
  keep.outputs = activation.has_value();
  return Recorded(transpose ? "conv_transpose" : "conv", {x, w, b, residual}, std::move(y), keep,
                  [=, x_dtype = x.dtype(), w_dtype = w.dtype()](Saved& s) {
                    const AutocastScope precision(autocast);
                    const Array g = BeforeActivation(s, activation);
                    if (s.needs(0)) s.gx[0] = ImageGradient(!transpose, x_dtype, window, groups, g, s.x(1));
                    if (s.needs(1)) {
                      s.gx[1] = FilterGradient(w_dtype, window, groups, transpose ? g : s.x(0), transpose ? s.x(0) : g);
                    }
                    if (s.needs(2)) s.gx[2] = BiasGrad(g);
                    if (s.needs(3)) s.gx[3] = g;
                  });
}

// The filters' gradient as `dtype`, from the image and the gradient at the grid.
Array Correlate(Dtype dtype, const Window& window, int64_t groups, const Array& x, const Array& y) {
  const Dtype compute = ComputeType(dtype);
  Array w = Empty(Join({y.dim(1), x.dim(1) / groups}, window.ksize), dtype, x.device());
  const bool autocast = compute == Dtype::kFloat32 && IsAutocasting(w.device());
  const bool is_plain = !AnyIsNot(compute, {&x, &y, &w});
  if (!TryFused(kFusedConvFilterGrad, {x, y}, w, window, groups, is_plain, autocast)) {
    if (!is_plain) return AsType(Correlate(compute, window, groups, Widened(x, compute), Widened(y, compute)), dtype);
    if (!TryLaunch(kConvFilterGrad, {x, y}, {w}, window.Attrs(groups))) {
      const Array columns = SideBySide(ColumnMatrices(x, window, groups));
      w = Reshape(Matmul(SideBySide(OutputMatrices(y, window, groups)), Swapaxes(columns, 1, 2)), w.shape());
    }
  }
  return Recorded(kFilterGradOp.name, {x, y}, std::move(w), KeepFactors(x, y),
                  [=, x_dtype = x.dtype(), y_dtype = y.dtype()](const Saved& s, int i) {
                    const AutocastScope precision(autocast);
                    return ImageGradient(i == 0, i == 0 ? x_dtype : y_dtype, window, groups, s.x(1 - i), s.gy());
                  });
}

Array FilterGrad(const Array& x, const Array& y, const Window& window, int64_t groups) {
  OpScope op(kFilterGradOp, x, y, window, groups);
  CheckSpatialShape(x, window.image);
  CheckSpatialShape(y, window.grid);
  if (groups < 1 || x.dim(1) % groups != 0 || y.dim(1) % groups != 0 || x.dim(0) != y.dim(0) || x.dtype() != y.dtype())
    internal::RefuseArguments(kFilterGradOp);
  return op.Done(Correlate(x.dtype(), window, groups, x, y));
}

void CheckConv(bool transpose, const Array& x, const Array& w, const Array& b, const Window& window, int64_t groups) {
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
}

Array AnyConv(bool transpose, const Array& x, const Array& w, const Array& b, const Window& window, int64_t groups) {
  OpScope op(transpose ? kConvTransposeOp : kConvOp, x, w, b, window, groups);
  CheckConv(transpose, x, w, b, window, groups);
  return op.Done(Convolve(transpose, CommonDtype({x, w, b}), window, groups, x, w, b));
}

}  // namespace

Array Conv(const Array& x, const Array& w, const Array& b, const Window& window, int64_t groups) {
  return AnyConv(false, x, w, b, window, groups);
}

Array ConvTranspose(const Array& x, const Array& w, const Array& b, const Window& window, int64_t groups) {
  return AnyConv(true, x, w, b, window, groups);
}

Array FusedConv(bool transpose, const Array& x, const Array& w, const Array& b, const Array& residual,
                Activation activation, const Window& window, int64_t groups) {
  CheckConv(transpose, x, w, b, window, groups);
  CheckResidual(residual, ResultShape(transpose, x, w, window, groups));
  if (IsTracing()) return Finished(AnyConv(transpose, x, w, b, window, groups), residual, activation);
  return Convolve(transpose, CommonDtype({x, w, b, residual}), window, groups, x, w, b, residual, activation);
}

}  // namespace chainerx
