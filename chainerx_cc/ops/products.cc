#include "ops/products.h"

#include "kernels/gemm.h"
#include "ops/elementwise.h"
#include "ops/op.h"
#include "ops/views.h"

namespace chainerx {
namespace {

Array TransposedMatmul(const Array& a, bool transpose_a, const Array& b, bool transpose_b);

const OpDef kMatmulOp = Describe<Matmul>("matmul", "a b", OpDef::kProduct);
const OpDef kLinearOp = Describe<Linear>("linear", "x w b? n_batch_axes", OpDef::kProduct);
const OpDef kTransposedMatmulOp =
    Describe<TransposedMatmul>("transposed_matmul", "a transpose_a b transpose_b", OpDef::kProduct);

Array Transposed(const Array& a) {
  Axes axes = Range(a.ndim());
  std::swap(axes[a.ndim() - 1], axes[a.ndim() - 2]);
  return a.Permuted(axes);
}

// op(a) op(b) + bias, where op transposes the last two axes if told to. All three have one compute type.
// The flags keep transposition out of the graph, and give each gradient the layout of its input.
Array MatmulAdd(const char* name, const Array& a, bool ta, const Array& b, bool tb, const Array& bias = {}) {
  Array left = ta ? Transposed(a) : a, right = tb ? Transposed(b) : b;
  Shape shape{left.dim(-2), right.dim(-1)};
  if (a.ndim() > 2 || b.ndim() > 2) {
    const Shape batch = BroadcastShapes(Part(a.shape(), 0, a.ndim() - 2), Part(b.shape(), 0, b.ndim() - 2));
    left = left.Broadcast(Join(batch, {left.dim(-2), left.dim(-1)}));
    right = right.Broadcast(Join(batch, {right.dim(-2), right.dim(-1)}));
    shape = Join(batch, shape);
  }
  Array c = Empty(shape, a.dtype(), a.device());
  Launch(kMatmul, {left, right, bias}, {c});
  return Recorded(name, {a, b, bias}, std::move(c), KeepFactors(a, b), [ta, tb](const Saved& s, int i) {
    const Array& gy = s.gy();
    if (i == 0) return ta ? TransposedMatmul(s.x(1), tb, gy, true) : TransposedMatmul(gy, false, s.x(1), !tb);
    if (i == 1) return tb ? TransposedMatmul(gy, true, s.x(0), ta) : TransposedMatmul(s.x(0), !ta, gy, false);
    return gy;
  });
}

Array TransposedMatmul(const Array& a, bool transpose_a, const Array& b, bool transpose_b) {
  OpScope op(kTransposedMatmulOp, a, transpose_a, b, transpose_b);
  if (a.ndim() < 2 || b.ndim() < 2 || a.dim(transpose_a ? -2 : -1) != b.dim(transpose_b ? -1 : -2) ||
      a.dtype() != b.dtype() || a.dtype() != ComputeType(a.dtype())) {
    internal::RefuseArguments(kTransposedMatmulOp);
  }
  return op.Done(MatmulAdd("matmul", a, transpose_a, b, transpose_b));
}

// Folds the axes before and after `axis` into one each.
Array AsMatrix(const Array& a, int axis) {
  if (a.ndim() == 2 && axis == 1) return a;
  return Reshape(a, {Product(a.shape(), 0, axis), Product(a.shape(), axis, a.ndim())});
}

// Gives a matrix the batch axes of x in place of its rows.
Array WithBatchOf(const Array& x, int batch_axes, const Array& y) {
  return batch_axes == 1 ? y : Reshape(y, Join(Part(x.shape(), 0, batch_axes), {y.dim(1)}));
}

bool IsColumnMajor(const Array& a) { return !a.is_contiguous() && a.strides()[a.ndim() - 2] == a.item_size(); }

void CheckInner(const char* name, const Array& a, const Array& b) {
  if (a.ndim() == 0 || b.ndim() == 0 || a.dim(-1) != b.dim(b.ndim() == 1 ? 0 : -2)) {
    throw DimensionError(name, ": shapes ", a.shape(), " and ", b.shape(), " cannot be multiplied");
  }
}

}  // namespace

Array Matmul(const Array& a, const Array& b) {
  CheckInner("matmul", a, b);
  OpScope op(kMatmulOp, a, b);
  if (a.ndim() == 1) return op.Done(Squeeze(Matmul(ExpandDims(a, 0), b), Axes{b.ndim() == 1 ? -1 : -2}));
  if (b.ndim() == 1) return op.Done(Squeeze(Matmul(a, ExpandDims(b, 1)), Axes{-1}));
  // One large product is faster than many small ones, and spares b's gradient a sum.
  if (a.ndim() > 2 && b.ndim() == 2) return op.Done(WithBatchOf(a, a.ndim() - 1, Matmul(AsMatrix(a, a.ndim() - 1), b)));

  const Dtype dtype = Promote(a.dtype(), b.dtype()), compute = ComputeType(dtype);
  const auto upright = [&](const Array& x) { return AsType(IsColumnMajor(x) ? Swapaxes(x, -1, -2) : x, compute); };
  return op.Done(AsType(MatmulAdd("matmul", upright(a), IsColumnMajor(a), upright(b), IsColumnMajor(b)), dtype));
}

Array Dot(const Array& a, const Array& b) {
  if (a.ndim() == 0 || b.ndim() == 0) return a * b;
  CheckInner("dot", a, b);
  if (b.ndim() <= 2) return Matmul(a, b);
  Axes order = Range(b.ndim());
  order.erase(b.ndim() - 2);
  order.insert(0, b.ndim() - 2);
  const Array columns = Transpose(b, order);
  return Reshape(Matmul(a, AsMatrix(columns, 1)),
                 Join(Part(a.shape(), 0, a.ndim() - 1), Part(columns.shape(), 1, b.ndim())));
}

Array Linear(const Array& x, const Array& w, const Array& b, int64_t n_batch_axes) {
  if (w.ndim() != 2) throw DimensionError("W must be a matrix, but has shape ", w.shape());
  if (n_batch_axes < 0 || n_batch_axes > x.ndim() - 1) {
    throw DimensionError("x of shape ", x.shape(), " cannot have ", n_batch_axes,
                         " batch axes and features after them");
  }
  OpScope op(kLinearOp, x, w, b, n_batch_axes);
  const Array rows = AsMatrix(x, n_batch_axes);
  if (rows.dim(1) != w.dim(1)) {
    throw DimensionError("x has ", rows.dim(1), " features (shape ", x.shape(), "), but W of shape ", w.shape(),
                         " expects ", w.dim(1));
  }
  if (b && !(b.shape() == Shape{w.dim(0)}))
    throw DimensionError("b has shape ", b.shape(), ", but W has ", w.dim(0), " outputs");

  const Dtype dtype = Promote(Promote(x.dtype(), w.dtype()), b ? b.dtype() : Dtype::kBool),
              compute = ComputeType(dtype);
  const Array y =
      MatmulAdd("linear", AsType(rows, compute), false, AsType(w, compute), true, b ? AsType(b, compute) : b);
  return op.Done(WithBatchOf(x, n_batch_axes, AsType(y, dtype)));
}

}  // namespace chainerx
