#include "ops/convolution.h"

#include "autograd/node.h"
#include "kernels/convolution.h"
#include "kernels/copy.h"
#include "ops/elementwise.h"
#include "ops/products.h"
#include "ops/reduction.h"
#include "ops/views.h"

// The sum of y * conv(x, w) is linear in each of x, w and y. The three operations here are its three derivatives, so
// each has the other two as its gradients.

namespace chainerx {
namespace {

// These take arrays of one compute type.
Array Forward(const Array& x, const Array& w, const Array& b, const Window& window, int64_t groups);
Array Transposed(const Array& y, const Array& w, const Array& b, const Window& window, int64_t groups);
Array FilterGrad(const Array& x, const Array& y, const Window& window, int64_t groups);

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

Array Launched(const Kernel& kernel, List<Array> in, const Shape& shape, const Window& window, int64_t groups) {
  Array out = Empty(shape, in[0].dtype(), in[0].device());
  Launch(kernel, in, {out}, window.Attrs(groups));
  return out;
}

Array Forward(const Array& x, const Array& w, const Array& b, const Window& window, int64_t groups) {
  const Shape shape = Join({x.dim(0), w.dim(0)}, window.grid);
  Array y = HasConvKernel(x) && w.size() > 0
                ? Launched(kConv, {x, w, b}, shape, window, groups)
                : WithBias(Reshape(Matmul(FilterMatrices(w, groups), ColumnMatrices(x, window, groups)), shape), b);
  return Recorded("conv", {x, w, b}, std::move(y), {.inputs = 0b11}, [window, groups](const Saved& s, int i) {
    if (i == 0) return Transposed(s.gy(), s.x(1), {}, window, groups);
    return i == 1 ? FilterGrad(s.x(0), s.gy(), window, groups) : BiasGrad(s.gy());
  });
}

Array Transposed(const Array& y, const Array& w, const Array& b, const Window& window, int64_t groups) {
  const Shape leading{y.dim(0), w.dim(1) * groups}, shape = Join(leading, window.image);
  // Onto a few channels from many, as onto a colour image, the columns are small and the kernel's vectors nearly empty.
  const bool narrows = w.dim(1) < 8 && w.dim(0) / groups > 8;
  Array x;
  if (HasConvKernel(y) && w.size() > 0 && window.pixels() > 0 && !narrows) {
    x = Launched(kConvTranspose, {y, w, b}, shape, window, groups);
  } else {
    const Array columns = Matmul(Swapaxes(FilterMatrices(w, groups), 1, 2), OutputMatrices(y, window, groups));
    x = WithBias(Col2im(Reshape(columns, Join(Join(leading, window.ksize), window.grid)), window), b);
  }
  return Recorded("conv_transpose", {y, w, b}, std::move(x), {.inputs = 0b11}, [window, groups](const Saved& s, int i) {
    if (i == 0) return Forward(s.gy(), s.x(1), {}, window, groups);
    return i == 1 ? FilterGrad(s.gy(), s.x(0), window, groups) : BiasGrad(s.gy());
  });
}

Array FilterGrad(const Array& x, const Array& y, const Window& window, int64_t groups) {
  const Shape shape = Join({y.dim(1), x.dim(1) / groups}, window.ksize);
  Array w;
  if (HasConvKernel(x) && y.size() > 0) {
    w = Launched(kConvFilterGrad, {x, y}, shape, window, groups);
  } else {
    const Array columns = SideBySide(ColumnMatrices(x, window, groups));
    w = Reshape(Matmul(SideBySide(OutputMatrices(y, window, groups)), Swapaxes(columns, 1, 2)), shape);
  }
  return Recorded("conv_filter_grad", {x, y}, std::move(w), kKeepInputs, [window, groups](const Saved& s, int i) {
    return i == 0 ? Transposed(s.x(1), s.gy(), {}, window, groups) : Forward(s.x(0), s.gy(), {}, window, groups);
  });
}

Array AnyConv(bool transpose, const Array& x, const Array& w, const Array& b, const Window& window, int64_t groups) {
  if (SpatialShape(x) != (transpose ? window.grid : window.image) || SpatialShape(w) != window.ksize) {
    throw DimensionError("the window was not made for x of shape ", x.shape(), " and W of shape ", w.shape());
  }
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
  return AsType(operation(AsType(x, compute), AsType(w, compute), b ? AsType(b, compute) : b, window, groups), dtype);
}

}  // namespace

bool HasConvKernel(const Array& x) {
  return x.dtype() == Dtype::kFloat32 && x.ndim() > 2 && x.size() > 0 && Supports(x.device(), kConv);
}

Array Conv(const Array& x, const Array& w, const Array& b, const Window& window, int64_t groups) {
  return AnyConv(false, x, w, b, window, groups);
}

Array ConvTranspose(const Array& x, const Array& w, const Array& b, const Window& window, int64_t groups) {
  return AnyConv(true, x, w, b, window, groups);
}

}  // namespace chainerx
