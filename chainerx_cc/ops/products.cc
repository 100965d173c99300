#include "ops/products.h"

#include "kernels/gemm.h"
#include "ops/autocast.h"
#include "ops/elementwise.h"
#include "ops/epilogue.h"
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

// A matrix, or a batch of them, whose last two axes may be read transposed. The flag keeps transposition out of the
// graph, and gives each gradient the layout of its input.
struct Factor {
  Array array;
  bool transposed;
};

// activation(a b + bias + residual) as `dtype`. The residual has the result's shape.
Array MatmulAdd(const char* name, Dtype dtype, Factor a, Factor b, Array bias = {}, Array residual = {},
                Activation activation = {});

// A product that is the gradient of an array of this dtype.
Array Gradient(const Factor& a, const Factor& b, Dtype dtype) {
  if (!IsTracing()) return MatmulAdd("matmul", dtype, a, b);
  const Dtype compute = ComputeType(dtype);
  return TransposedMatmul(Widened(a.array, compute), a.transposed, Widened(b.array, compute), b.transposed);
}

Array MatmulAdd(const char* name, Dtype dtype, Factor a, Factor b, Array bias, Array residual, Activation activation) {
  const Dtype compute = ComputeType(dtype);
  MakeReadable({&a.array, &b.array, &bias, &residual}, compute);
  if (NeedsSums(activation) && WouldRecord({a.array, b.array, bias, residual})) {
    return AsType(Finished(MatmulAdd(name, compute, a, b, bias, residual), {}, activation), dtype);
  }
  Array left = a.transposed ? Transposed(a.array) : a.array, right = b.transposed ? Transposed(b.array) : b.array;
  Shape shape{left.dim(-2), right.dim(-1)};
  if (left.ndim() > 2 || right.ndim() > 2) {
    const Shape batch =
        BroadcastShapes(Part(left.shape(), 0, left.ndim() - 2), Part(right.shape(), 0, right.ndim() - 2));
    left = left.Broadcast(Join(batch, {left.dim(-2), left.dim(-1)}));
    right = right.Broadcast(Join(batch, {right.dim(-2), right.dim(-1)}));
    shape = Join(batch, shape);
  }
  Array c = Empty(shape, dtype, left.device());
  const bool autocast = compute == Dtype::kFloat32 && IsAutocasting(c.device());
  const bool plain = !residual && !activation && !AnyIsNot(compute, {&left, &right, &bias, &c});
  if ((plain && !autocast) || IsTracing() ||
      !TryLaunch(kFusedMatmul, {left, right, bias, residual}, {c}, {autocast, AttrOf(activation)})) {
    if (!plain) {
      for (Array* x : {&a.array, &b.array, &bias}) *x = Widened(*x, compute);
      return AsType(Finished(MatmulAdd(name, compute, a, b, bias), residual, activation), dtype);
    }
    Launch(kMatmul, {left, right, bias}, {c});
  }

  // A gradient that is still to be summed over a batch is not rounded first.
  const Dtype a_dtype = a.array.size() == left.size() ? left.dtype() : compute;
  const Dtype b_dtype = b.array.size() == right.size() ? right.dtype() : compute;
  Keep keep = KeepFactors(a.array, b.array);
  keep.outputs = activation.has_value();
  const Array inputs[] = {std::move(a.array), std::move(b.array), std::move(bias), std::move(residual)};
  return Recorded(
      name, List<Array>(inputs, inputs[3] ? 4 : 3), std::move(c), keep,
      [ta = a.transposed, tb = b.transposed, a_dtype, b_dtype, activation, autocast](Saved& s) {
        const AutocastScope precision(autocast);
        const Array g = BeforeActivation(s, activation);
        if (s.needs(0)) {
          s.gx[0] = ta ? Gradient({s.x(1), tb}, {g, true}, a_dtype) : Gradient({g, false}, {s.x(1), !tb}, a_dtype);
        }
        if (s.needs(1)) {
          s.gx[1] = tb ? Gradient({g, true}, {s.x(0), ta}, b_dtype) : Gradient({s.x(0), !ta}, {g, false}, b_dtype);
        }
        for (int addend = 2; addend < s.input_count(); ++addend) {
          if (s.needs(addend)) s.gx[addend] = g;
        }
      });
}

Array TransposedMatmul(const Array& a, bool transpose_a, const Array& b, bool transpose_b) {
  OpScope op(kTransposedMatmulOp, a, transpose_a, b, transpose_b);
  if (a.ndim() < 2 || b.ndim() < 2 || a.dim(transpose_a ? -2 : -1) != b.dim(transpose_b ? -1 : -2) ||
      a.dtype() != b.dtype() || a.dtype() != ComputeType(a.dtype())) {
    internal::RefuseArguments(kTransposedMatmulOp);
  }
  return op.Done(MatmulAdd("matmul", a.dtype(), {a, transpose_a}, {b, transpose_b}));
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

Factor Upright(const Array& a) { return IsColumnMajor(a) ? Factor{Swapaxes(a, -1, -2), true} : Factor{a, false}; }

// The shape of the result.
Shape CheckLinear(const Array& x, const Array& w, const Array& b, int64_t n_batch_axes) {
  if (w.ndim() != 2) throw DimensionError("W must be a matrix, but has shape ", w.shape());
  if (n_batch_axes < 0 || n_batch_axes > x.ndim() - 1) {
    throw DimensionError("x of shape ", x.shape(), " cannot have ", n_batch_axes,
                         " batch axes and features after them");
  }
  if (const int64_t features = Product(x.shape(), n_batch_axes, x.ndim()); features != w.dim(1)) {
    throw DimensionError("x has ", features, " features (shape ", x.shape(), "), but W of shape ", w.shape(),
                         " expects ", w.dim(1));
  }
  if (b && !(b.shape() == Shape{w.dim(0)}))
    throw DimensionError("b has shape ", b.shape(), ", but W has ", w.dim(0), " outputs");
  return Join(Part(x.shape(), 0, n_batch_axes), {w.dim(0)});
}

}  // namespace

Array Matmul(const Array& a, const Array& b) {
  CheckInner("matmul", a, b);
  OpScope op(kMatmulOp, a, b);
  if (a.ndim() == 1) return op.Done(Squeeze(Matmul(ExpandDims(a, 0), b), Axes{b.ndim() == 1 ? -1 : -2}));
  if (b.ndim() == 1) return op.Done(Squeeze(Matmul(a, ExpandDims(b, 1)), Axes{-1}));
  // One large product is faster than many small ones, and spares b's gradient a sum.
  if (a.ndim() > 2 && b.ndim() == 2) return op.Done(WithBatchOf(a, a.ndim() - 1, Matmul(AsMatrix(a, a.ndim() - 1), b)));

  return op.Done(MatmulAdd("matmul", CommonDtype({a, b}), Upright(a), Upright(b)));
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
  CheckLinear(x, w, b, n_batch_axes);
  OpScope op(kLinearOp, x, w, b, n_batch_axes);
  const Array y = MatmulAdd("linear", CommonDtype({x, w, b}), {AsMatrix(x, n_batch_axes), false}, {w, true}, b);
  return op.Done(WithBatchOf(x, n_batch_axes, y));
}

Array FusedLinear(const Array& x, const Array& w, const Array& b, const Array& residual, Activation activation,
                  int64_t n_batch_axes) {
  CheckResidual(residual, CheckLinear(x, w, b, n_batch_axes));
  if (IsTracing()) return Finished(Linear(x, w, b, n_batch_axes), residual, activation);
  const Array y = MatmulAdd("linear", CommonDtype({x, w, b, residual}), {AsMatrix(x, n_batch_axes), false}, {w, true},
                            b, residual ? AsMatrix(residual, n_batch_axes) : residual, activation);
  return WithBatchOf(x, n_batch_axes, y);
}

}  // namespace chainerx
