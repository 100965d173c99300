#include "ops/pooling.h"

#include <limits>

#include "autograd/node.h"
#include "kernels/copy.h"
#include "kernels/pooling.h"
#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/reduction.h"
#include "ops/views.h"

namespace chainerx {
namespace {

Array Widened(const Array& x) {
  if (!IsFloat(x.dtype())) throw DtypeError("pooling needs floats, but the dtype is ", x.dtype());
  return AsType(x, ComputeType(x.dtype()));
}

bool HasKernel(const Array& a, const Kernel& kernel) {
  return a.dtype() == Dtype::kFloat32 && Supports(a.device(), kernel);
}

// (N, C, taps, *grid)
Array Taps(const Array& x, const Window& window, Scalar padding = 0) {
  return Reshape(Im2col(x, window, padding), Join({x.dim(0), x.dim(1), window.taps()}, window.grid));
}

// True at the taps that the indices name.
Array Chosen(const Array& indices, const Window& window) {
  const Array counted = Cumsum(Full({window.taps()}, 1, Dtype::kInt32, indices.device())) - 1;
  return Equal(Reshape(counted, Join({window.taps()}, Ints(window.ndim(), 1))), ExpandDims(indices, 2));
}

Array Scatter(const Array& y, const Array& indices, const Window& window) {
  if (!HasKernel(y, kMaxUnpool)) {
    return Col2im(Reshape(Where(Chosen(indices, window), ExpandDims(y, 2), 0), ColumnShape(y, window)), window);
  }
  Array x = Empty(ImageShape(y, window), y.dtype(), y.device());
  Launch(kMaxUnpool, {y, indices}, {x}, window.Attrs());
  return Recorded("max_unpool", {y}, std::move(x), kKeepNothing, [indices, window](const Saved& s, int) {
    return Sum(Where(Chosen(indices, window), Taps(s.gy(), window), 0), Axes{2});
  });
}

// Summing a window is convolving each plane, as an image of its own, with ones.
Array AsImages(const Array& a) { return Reshape(a, Join({a.dim(0) * a.dim(1), 1}, SpatialShape(a))); }
Array Ones(const Ints& size, const Array& like) { return Full(Join({1, 1}, size), 1, like.dtype(), like.device()); }

Array SumPool(const Array& x, const Window& window) {
  if (!HasConvKernel(x)) return Sum(Taps(x, window), Axes{2});
  return Reshape(Conv(AsImages(x), Ones(window.ksize, x), {}, window), GridShape(x, window));
}

}  // namespace

std::pair<Array, Array> MaxPool(const Array& any_x, const Window& window) {
  if (window.taps() > INT32_MAX) throw DimensionError("a window of size ", window.ksize, " is too large to pool");
  const Array x = Widened(any_x);
  Array y, indices;
  if (HasKernel(x, kMaxPool)) {
    y = Empty(GridShape(x, window), x.dtype(), x.device());
    indices = Empty(y.shape(), Dtype::kInt32, x.device());
    Launch(kMaxPool, {x}, {y, indices}, window.Attrs());
  } else {
    const Array taps = Taps(x.View(), window, -std::numeric_limits<double>::infinity());
    y = AMax(taps, Axes{2});
    indices = AsType(ArgMax(taps, 2), Dtype::kInt32);
  }
  y = Recorded("max_pool", {x}, std::move(y), kKeepNothing,
               [indices = indices.View(), window](const Saved& s, int) { return Scatter(s.gy(), indices, window); });
  return {AsType(y, any_x.dtype()), indices};
}

Array MaxUnpool(const Array& y, const Array& indices, const Window& window) {
  if (indices.shape() != y.shape()) {
    throw DimensionError("the indices have shape ", indices.shape(), ", but the values have ", y.shape());
  }
  if (!IsInteger(indices.dtype())) throw DtypeError("the indices must be integers, but are ", indices.dtype());
  return AsType(Scatter(Widened(y), AsType(indices, Dtype::kInt32), window), y.dtype());
}

Array AveragePool(const Array& any_x, const Window& window, bool count_padding) {
  const Array x = Widened(any_x);
  if (window.ksize == window.image && !window.is_padded() && window.ndim() > 0) {
    return AsType(Mean(x, Part(Range(x.ndim()), 2, x.ndim()), true), any_x.dtype());
  }
  const Array sums = SumPool(x, window);
  return AsType(
      count_padding || !window.is_padded() ? sums / window.taps() : sums / SumPool(Ones(window.image, x), window),
      any_x.dtype());
}

Array SumUnpool(const Array& any_y, const Window& window) {
  const Array y = Widened(any_y);
  if (HasConvKernel(y)) {
    const Array images = ConvTranspose(AsImages(y), Ones(window.ksize, y), {}, window);
    return AsType(Reshape(images, ImageShape(y, window)), any_y.dtype());
  }
  const Array one_tap = Reshape(y, Join(Join({y.dim(0), y.dim(1)}, Ints(window.ndim(), 1)), window.grid));
  return AsType(Col2im(BroadcastTo(one_tap, ColumnShape(y, window)), window), any_y.dtype());
}

}  // namespace chainerx
