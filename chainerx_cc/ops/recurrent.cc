#include "ops/recurrent.h"

#include "kernels/recurrent.h"
#include "ops/elementwise.h"
#include "ops/fused.h"
#include "ops/indexing.h"
#include "ops/joining.h"
#include "ops/op.h"
#include "ops/products.h"
#include "ops/reduction.h"
#include "ops/views.h"

namespace chainerx {
namespace {

const OpDef kLstmOp = Describe<Lstm>("lstm", "c x");
const OpDef kRecurrenceOp = Describe<Recurrence>("recurrence", "cell terms w b states sizes reverse");

Cell CellNamed(const std::string& name) {
  if (name == "lstm") return Cell::kLstm;
  if (name == "gru") return Cell::kGru;
  if (name == "tanh") return Cell::kTanh;
  if (name == "relu") return Cell::kRelu;
  throw ValueError("there is no recurrent cell named '", name, "'");
}

// Calls f on the arrays in the type that they are calculated in together, and gives its results their common dtype.
Arrays InComputeType(Arrays arrays, FunctionRef<Arrays(const Arrays&)> f) {
  Dtype dtype = Dtype::kBool;
  for (const Array& a : arrays) dtype = Promote(dtype, a.dtype());
  for (Array& a : arrays) a = AsType(a, ComputeType(FloatType(dtype)));
  Arrays results = f(arrays);
  for (Array& result : results) result = AsType(result, FloatType(dtype));
  return results;
}

Array FirstRows(const Array& a, int64_t count) { return count == a.dim(0) ? a : Slice(a, 0, 0, count); }

Array WithFirstRows(const Array& a, const Array& rows) {
  return rows.dim(0) == a.dim(0) ? rows : Concatenate({rows, Slice(a, 0, rows.dim(0), a.dim(0))}, 0);
}

// The next cell, and the output.
Arrays LstmFormula(const Array& c, const Array& a, const Array& i, const Array& f, const Array& o) {
  const Array next = Tanh(a) * Sigmoid(i) + Sigmoid(f) * FirstRows(c, a.dim(0));
  return {WithFirstRows(c, next), Sigmoid(o) * Tanh(next)};
}

Arrays CompositeLstm(const Arrays& in) {
  const Array &c = in[0], &x = in[1];
  const Arrays gates = Unstack(Reshape(x, Join({x.dim(0), c.dim(1), 4}, Part(c.shape(), 2, c.ndim()))), 2);
  return LstmFormula(c, gates[0], gates[1], gates[2], gates[3]);
}

Arrays FusedLstm(const Arrays& in) {
  const auto kernel = [&] {
    const Array &c = in[0], &x = in[1];
    const Arrays out{EmptyLike(c), Empty({x.dim(0), c.dim(1)}, c.dtype(), c.device())};
    return TryLaunch(kLstm, in, out) ? out : Arrays{};
  };
  const auto backward = [](Saved& s) {
    s.gx = {EmptyLike(s.x(0)), EmptyLike(s.x(1))};
    return TryLaunch(kLstmGrad, {s.x(0), s.x(1), s.gy(0), s.gy(1)}, s.gx);
  };
  return Fused(kLstmOp.name, in, kernel, backward, &CompositeLstm);
}

struct Layer {
  Cell cell;
  bool reverse;
  Ints sizes;

  Scalars Attributes() const {
    Scalars attrs{static_cast<int>(cell), reverse};
    attrs.append(sizes.begin(), sizes.end());
    return attrs;
  }
};

// Returns the output, having advanced c if there is one.
Array Step(Cell cell, const Array& input, const Array& hidden, const Array& h, Array& c) {
  const int64_t n = h.dim(1);
  if (cell == Cell::kLstm) {
    const Arrays gates = SplitAt(input + hidden, {n, 2 * n, 3 * n}, 1);
    const Arrays next = LstmFormula(c, gates[2], gates[0], gates[1], gates[3]);
    c = next[0];
    return next[1];
  }
  if (cell == Cell::kGru) {
    const Arrays x = SplitAt(input, {n, 2 * n}, 1), u = SplitAt(hidden, {n, 2 * n}, 1);
    const Array r = Sigmoid(x[0] + u[0]), z = Sigmoid(x[1] + u[1]);
    return (1 - z) * Tanh(x[2] + r * u[2]) + z * h;
  }
  return cell == Cell::kTanh ? Tanh(input + hidden) : StrictRelu(input + hidden);
}

// Both forms take the terms, w, b, h, and for an LSTM c.
Arrays CompositeRecurrence(const Layer& layer, const Arrays& in) {
  const int steps = layer.sizes.size();
  Ints ends;
  for (int t = 0; t + 1 < steps; ++t) ends.push_back(layer.sizes[t] + (t > 0 ? ends.back() : 0));
  const Arrays inputs = SplitAt(in[0], ends, 0);
  Array h = in[3], c = layer.cell == Cell::kLstm ? in[4] : Array();
  Arrays ys(steps);
  for (int i = 0; i < steps; ++i) {
    const int t = layer.reverse ? steps - 1 - i : i;
    const Array active = FirstRows(h, layer.sizes[t]);
    ys[t] = Step(layer.cell, inputs[t], Linear(active, in[1], in[2]), active, c);
    h = WithFirstRows(h, ys[t]);
  }
  Arrays out{Concatenate(ys, 0), h};
  if (c) out.push_back(c);
  return out;
}

Arrays FusedRecurrence(const Layer& layer, const Arrays& in) {
  const bool lstm = layer.cell == Cell::kLstm, gru = layer.cell == Cell::kGru;
  const Array &terms = in[0], &h = in[3];
  const Array y = Empty({terms.dim(0), h.dim(1)}, h.dtype(), h.device());
  const Array gates = EmptyLike(terms), h_before = EmptyLike(y), memory = lstm || gru ? EmptyLike(y) : Array();
  const auto kernel = [&] {
    Arrays out{y, EmptyLike(h)};
    if (lstm) out.push_back(EmptyLike(h));
    return TryLaunch(kRecurrence, {terms, in[1], in[2], h, lstm ? in[4] : Array()},
                     {y, out[1], lstm ? out[2] : Array(), gates, h_before, memory}, layer.Attributes())
               ? out
               : Arrays{};
  };
  const auto backward = [=](Saved& s) {
    const Array g_terms = EmptyLike(gates), g_hidden = gru ? EmptyLike(gates) : g_terms;
    const Array gh = EmptyLike(s.x(3)), gc = lstm ? EmptyLike(gh) : Array();
    if (!TryLaunch(kRecurrenceGrad, {s.x(1), gates, h_before, memory, s.gy(0), s.gy(1), lstm ? s.gy(2) : Array()},
                   {g_terms, gru ? g_hidden : Array(), gh, gc}, layer.Attributes())) {
      return false;
    }
    s.gx[0] = g_terms;
    if (s.needs(1)) s.gx[1] = Matmul(Transpose(g_hidden), h_before);
    if (s.needs(2)) s.gx[2] = Sum(g_hidden, Axes{0});
    s.gx[3] = gh;
    if (lstm) s.gx[4] = gc;
    return true;
  };
  const auto composite = [layer](const Arrays& in) { return CompositeRecurrence(layer, in); };
  return Fused(kRecurrenceOp.name, in, kernel, backward, composite);
}

void CheckLayer(const Layer& layer, const Array& terms, const Array& w, const Array& b, List<Array> states) {
  const int count = layer.cell == Cell::kLstm ? 2 : 1;
  if (states.size() != count || states[0].ndim() != 2 || !(states.back().shape() == states[0].shape())) {
    throw DimensionError("this cell needs ", count, " states of one shape (batch, units)");
  }
  if (layer.sizes.empty()) throw DimensionError("a recurrence needs at least one step");
  const int64_t batch = states[0].dim(0), units = states[0].dim(1), width = GateCount(layer.cell) * units;
  int64_t rows = 0;
  for (int64_t size : layer.sizes) {
    if (size < 0 || size > batch) throw DimensionError("a step has ", size, " rows, but the states have ", batch);
    if (__builtin_add_overflow(rows, size, &rows)) throw DimensionError("the steps have too many rows");
  }
  if (!(terms.shape() == Shape{rows, width} && w.shape() == Shape{width, units} && b.shape() == Shape{width})) {
    throw DimensionError(rows, " rows of ", units, " units do not match terms ", terms.shape(), ", weights ", w.shape(),
                         " and bias ", b.shape());
  }
}

}  // namespace

Arrays Lstm(const Array& c, const Array& x) {
  if (c.ndim() < 2 || x.ndim() != c.ndim() || x.dim(0) > c.dim(0) ||
      !(Part(x.shape(), 1, x.ndim()) == Join({4 * c.dim(1)}, Part(c.shape(), 2, c.ndim())))) {
    throw DimensionError("a cell (B, H, ...) needs gates (b, 4H, ...) with b <= B, but the shapes are ", c.shape(),
                         " and ", x.shape());
  }
  OpScope op(kLstmOp, c, x);
  return op.Done(InComputeType({c, x}, &FusedLstm));
}

Arrays Recurrence(const std::string& cell, const Array& terms, const Array& w, const Array& b, List<Array> states,
                  const Ints& sizes, bool reverse) {
  OpScope op(kRecurrenceOp, cell, terms, w, b, states, sizes, reverse);
  const Layer layer{CellNamed(cell), reverse, sizes};
  CheckLayer(layer, terms, w, b, states);
  Arrays inputs{terms, w, b};
  inputs.append(states.begin(), states.end());
  return op.Done(InComputeType(inputs, [&](const Arrays& in) { return FusedRecurrence(layer, in); }));
}

}  // namespace chainerx
