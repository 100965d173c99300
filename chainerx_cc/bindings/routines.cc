#include "bindings/bindings.h"
#include "ops/indexing.h"
#include "ops/joining.h"
#include "ops/products.h"
#include "ops/reduction.h"
#include "ops/segments.h"
#include "ops/softmax.h"
#include "ops/views.h"

namespace chainerx {
namespace {

template <class Signature>
struct Routine {
  const char* name;
  Signature* function;
  const char* doc;
  const char* method;  // Its name as a method of ndarray.
};

constexpr Routine<Array(const Array&, const OptionalAxes&, bool)> kReductions[] = {
    {"sum", Sum, "The sum over the axes. Narrow floats are summed in float32, and integers in int64.", "sum"},
    {"mean", Mean, "The mean over the axes.", "mean"},
    {"var", Var, "The mean squared distance from the mean over the axes.", "var"},
    {"amax", AMax, "The largest item over the axes, or NaN.", "max"},
    {"amin", AMin, "The smallest item over the axes, or NaN.", "min"},
    {"all", All, "Whether every item over the axes is nonzero.", "all"},
    {"any", Any, "Whether some item over the axes is nonzero.", "any"},
};

constexpr Routine<Array(const Array&, std::optional<int64_t>)> kAlongAxis[] = {
    {"argmax", ArgMax, "The index of the first largest item, along an axis or in the flattened array.", "argmax"},
    {"argmin", ArgMin, "The index of the first smallest item, along an axis or in the flattened array.", "argmin"},
    {"cumsum", Cumsum, "The running sum along an axis, or of the flattened array.", "cumsum"},
};

// Reads f(2, 3) and f((2, 3)) alike.
Ints Spread(const py::args& args) {
  const std::optional<Ints> ints = ToInts(args.size() == 1 ? py::object(args[0]) : py::object(args));
  if (!ints)
    throw py::type_error(Text("expected integers, or one sequence of them, not ", std::string(py::repr(args))));
  return *ints;
}

Array ReshapeTo(const Array& a, const py::args& shape) {
  if (shape.empty()) throw py::type_error("reshape needs a shape");
  return Reshape(a, Spread(shape));
}

Array TransposeMethod(const Array& a, const py::args& args, const OptionalAxes& axes) {
  return Transpose(a, args.empty() || (args.size() == 1 && args[0].is_none()) ? axes : Spread(args));
}

Array ConcatenateOrFlatten(Arrays arrays, std::optional<int64_t> axis) {
  for (Array& a : arrays) a = axis ? a : Reshape(a, {a.size()});
  return Concatenate(arrays, axis.value_or(0));
}

Dtype ResultTypeOf(const py::args& arrays) {
  Dtype dtype = Dtype::kBool;
  for (py::handle a : arrays) dtype = Promote(dtype, IsArray(a) ? Unwrap(a).dtype() : ToDtype(a));
  return dtype;
}

}  // namespace

void BindRoutines(py::module_& m) {
  BindHostRoutines(m);
  const auto axis = "axis"_a = py::none(), keepdims = "keepdims"_a = false;
  for (const auto& r : kReductions) {
    m.def(r.name, r.function, "a"_a, axis, keepdims, r.doc);
    Method(r.method, r.function, axis, keepdims, r.doc);
  }
  for (const auto& r : kAlongAxis) {
    m.def(r.name, r.function, "a"_a, axis, r.doc);
    Method(r.method, r.function, axis, r.doc);
  }

  m.def("result_type", ResultTypeOf, "The dtype that the arrays promote to.");

  const char* doc = "The items in another shape: a view if the strides allow. One length may be -1.";
  m.def("reshape", Reshape, "a"_a, "newshape"_a, doc);
  m.def("reshape", ReshapeTo, "a"_a);
  Method("reshape", ReshapeTo, doc);
  m.def("transpose", Transpose, "a"_a, "axes"_a = py::none(),
        doc = "A view with the axes in another order; by default reversed.");
  Method("transpose", TransposeMethod, "axes"_a = py::none(), doc);
  m.def("swapaxes", Swapaxes, "a"_a, "axis1"_a, "axis2"_a, doc = "A view with two axes exchanged.");
  Method("swapaxes", Swapaxes, "axis1"_a, "axis2"_a, doc);
  m.def("squeeze", Squeeze, "a"_a, axis, doc = "A view without the given axes of length one, or without all of them.");
  Method("squeeze", Squeeze, axis, doc);
  m.def("expand_dims", ExpandDims, "a"_a, "axis"_a, "A view with a new axis of length one.");
  m.def("broadcast_to", BroadcastTo, "array"_a, "shape"_a, "A view that repeats the array to fill the shape.");
  m.def("split_at", SplitAt, "a"_a, "indices"_a, "axis"_a);
  m.def("unstack", Unstack, "a"_a, "axis"_a = 0, "A view of each item along the axis.");
  m.def("concatenate", ConcatenateOrFlatten, "arrays"_a, "axis"_a = 0,
        "Joins arrays along an axis; with None, flattened.");
  m.def(
      "stack", [](const Arrays& arrays, int64_t axis) { return Stack(arrays, axis); }, "arrays"_a, "axis"_a = 0,
      "Joins arrays of one shape along a new axis.");

  m.def("take", Take, "a"_a, "indices"_a, "axis"_a);
  m.def("try_take_along_axis", TryTakeAlongAxis, "a"_a, "indices"_a, "axis"_a);
  m.def("add_at", AddAt, "a"_a, "indices"_a, "axis"_a, "b"_a);
  m.def("embed", Embed, "b"_a, "shape"_a, "key"_a);
  m.def("replace", Replace, "a"_a, "key"_a, "b"_a);
  m.def("segment_sum", SegmentSum, "x"_a, "ids"_a, "count"_a);
  m.def("segment_mean", SegmentMean, "x"_a, "ids"_a, "count"_a);
  m.def("segment_max", SegmentMax, "x"_a, "ids"_a, "count"_a);
  m.def("segment_softmax", SegmentSoftmax, "x"_a, "ids"_a, "count"_a);

  m.def("sum_to", SumTo, "a"_a, "shape"_a, "Sums over the axes along which the shape would be broadcast.");
  m.def("logsumexp", LogSumExp, "x"_a, axis, keepdims, "log(sum(exp(x))) over the axes, without overflow.");
  m.def("softmax", Softmax, "x"_a, axis, "exp(x), scaled to sum to one over the axes; by default axis 1.");
  m.def("log_softmax", LogSoftmax, "x"_a, axis, "The logarithm of softmax, without underflow.");
  m.def("cross_entropy", CrossEntropy, "x"_a, "t"_a, "ignore_label"_a, "mean"_a);

  m.def("matmul", Matmul, "a"_a, "b"_a, "The matrix product over the last two axes; the others broadcast.");
  m.def("dot", Dot, "a"_a, "b"_a, doc = "The sum of products over the last axis of a and the second last of b.");
  Method("dot", Dot, "b"_a, doc);
  m.def(
      "linear", [](const Array& x, const Array& w, const MaybeArray& b, int64_t n) { return Linear(x, w, b, n); },
      "x"_a, "w"_a, "b"_a = py::none(), "n_batch_axes"_a = 1,
      "x @ w.T + b, where the axes of x after the batch axes count as one.");
}

}  // namespace chainerx
