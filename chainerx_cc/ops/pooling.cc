#include "ops/pooling.h"

#include <limits>

#include "kernels/convolution.h"
#include "kernels/copy.h"
#include "kernels/pooling.h"
#include "ops/convolution.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/op.h"
#include "ops/reduction.h"
#include "ops/views.h"

namespace chainerx {
namespace {

const OpDef kMaxPoolOp = Describe<MaxPool>("max_pool", "x window");
const OpDef kMaxUnpoolOp = Describe<MaxUnpool>("max_unpool", "y indices window", OpDef::kLinear);
const OpDef kAveragePoolOp = Describe<AveragePool>("average_pool", "x window count_padding", OpDef::kLinear);
const OpDef kSumUnpoolOp = Describe<SumUnpool>("sum_unpool", "y window", OpDef::kLinear);

Array Widened(const Array& x) {
  if (!IsFloat(x.dtype())) throw DtypeError("pooling needs floats, but the dtype is ", x.dtype());
  return AsType(x, ComputeType(x.dtype()));
}

// (N, C, taps, *grid)
Array Taps(const Array& x, const Window& window, Scalar padding = 0) {
  return Reshape(Im2col(x, window, padding), Join({x.dim(0), x.dim(1), window.taps()}, window.grid));
}

// True at the taps that the indices name.
Array Chosen(const Array& indices, const Window& window) {
  const Array taps = Arange(window.taps(), indices.device());
  return Equal(Reshape(taps, Join({window.taps()}, Ints(window.ndim(), 1))), ExpandDims(indices, 2));
}

// Summing a window is convolving each plane, as an image of its own, with ones.
Array AsImages(const Array& a) { return Reshape(a, Join({a.dim(0) * a.dim(1), 1}, SpatialShape(a))); }
Array Ones(const Ints& size, const Array& like) { return Full(Join({1, 1}, size), 1, like.dtype(), like.device()); }

// Without the kernel, a convolution would multiply the columns by ones, where it is enough to add them.
bool HasConvKernel(const Array& x) { return Supports(kConv, {{x, x, Array()}, {x}, {}}); }

Array SumPool(const Array& x, const Window& window) {
  if (!HasConvKernel(x)) return Sum(Taps(x, window), Axes{2});
  return Reshape(Conv(AsImages(x), Ones(window.ksize, x), {}, window), GridShape(x, window));
}

}  // namespace

Arrays MaxPool(const Array& any_x, const Window& window) {
  OpScope op(kMaxPoolOp, any_x, window);
  CheckSpatialShape(any_x, window.image);
  if (window.taps() > INT32_MAX) throw DimensionError("a window of size ", window.ksize, " is too large to pool");
  const Array x = Widened(any_x);
  Array y = Empty(GridShape(x, window), x.dtype(), x.device()), indices = Empty(y.shape(), Dtype::kInt32, x.device());
  if (!TryLaunch(kMaxPool, {x}, {y, indices}, window.Attrs())) {
    const Array taps = Taps(x.View(), window, -std::numeric_limits<double>::infinity());
    y = AMax(taps, Axes{2});
    indices = AsType(ArgMax(taps, 2), Dtype::kInt32);
  }
  y = Recorded("max_pool", {x}, std::move(y), kKeepNothing,
               [indices, window](const Saved& s, int) { return MaxUnpool(s.gy(), indices, window); });
  return op.Done({AsType(y, any_x.dtype()), indices});
}

Array MaxUnpool(const Array& any_y, const Array& any_indices, const Window& window) {
  OpScope op(kMaxUnpoolOp, any_y, any_indices, window);
  CheckSpatialShape(any_y, window.grid);
  if (any_indices.shape() != any_y.shape()) {
    throw DimensionError("the indices have shape ", any_indices.shape(), ", but the values have ", any_y.shape());
  }
  if (!IsInteger(any_indices.dtype())) throw DtypeError("the indices must be integers, but are ", any_indices.dtype());
  const Array y = Widened(any_y), indices = AsType(any_indices, Dtype::kInt32);
  Array x = Empty(ImageShape(y, window), y.dtype(), y.device());
  if (TryLaunch(kMaxUnpool, {y, indices}, {x}, window.Attrs())) {
    Record("max_unpool", {y}, {x}, kKeepNothing, [any_indices, window](const Saved& s, int) {
      return Sum(Where(Chosen(any_indices, window), Taps(s.gy(), window), 0), Axes{2});
    });
  } else {
    x = Col2im(Reshape(Where(Chosen(indices, window), ExpandDims(y, 2), 0), ColumnShape(y, window)), window);
  }
  return op.Done(AsType(x, any_y.dtype()));
}

Array AveragePool(const Array& any_x, const Window& window, bool count_padding) {
  OpScope op(kAveragePoolOp, any_x, window, count_padding);
  CheckSpatialShape(any_x, window.image);
  const Array x = Widened(any_x);
  if (window.ksize == window.image && !window.is_padded() && window.ndim() > 0) {
    return op.Done(AsType(Mean(x, Part(Range(x.ndim()), 2, x.ndim()), true), any_x.dtype()));
  }
  const Array sums = SumPool(x, window);
  const Operand counts =
      count_padding || !window.is_padded() ? Operand(window.taps()) : SumPool(Ones(window.image, x), window);
  return op.Done(AsType(sums / counts, any_x.dtype()));
}

Array SumUnpool(const Array& any_y, const Window& window) {
  OpScope op(kSumUnpoolOp, any_y, window);
  CheckSpatialShape(any_y, window.grid);
  const Array y = Widened(any_y);
  if (HasConvKernel(y)) {
    const Array images = ConvTranspose(AsImages(y), Ones(window.ksize, y), {}, window);
    return op.Done(AsType(Reshape(images, ImageShape(y, window)), any_y.dtype()));
  }
  const Array one_tap = Reshape(y, Join(Join({y.dim(0), y.dim(1)}, Ints(window.ndim(), 1)), window.grid));
  return op.Done(AsType(Col2im(BroadcastTo(one_tap, ColumnShape(y, window)), window), any_y.dtype()));
}

}  // namespace chainerx
