#include "autograd/pullback.h"

#include "autograd/backward.h"
#include "autograd/engine.h"

namespace chainerx {
namespace {

// Takes arrays off the tape, once a pullback holds their vertices.
Arrays OffTape(Arrays arrays) {
  for (Array& array : arrays) {
    if (array && array.body()->vertex) array = array.View();
  }
  return arrays;
}

// A graph that exists only while one composite is differentiated.
struct PrivateGraph : BackpropId {
  explicit PrivateGraph(Context& context) : BackpropId(MakeBackpropId(context, "<composite>")) {}
  ~PrivateGraph() { ReleaseBackpropId(*context, *this); }
};

}  // namespace

Array OnTape(const Array& array, int index) {
  Array view = array.View();
  if (IsFloat(view.dtype())) MakeLeaf(view, kTape, index);
  return view;
}

Pullback::Pullback(Vertices inputs, List<Array> outputs) : inputs_(std::move(inputs)) {
  for (const Array& output : outputs)
    outputs_.push_back(output && IsInGraph(output, kTape) ? output.body()->vertex : nullptr);
}

Arrays Pullback::Run(List<Array> gys, const Mask& needed, bool differentiable) const {
  if (gys.size() != output_count() || needed.size() != input_count()) {
    throw GradientError("the function has ", input_count(), " inputs and ", output_count(), " outputs, but was given ",
                        needed.size(), " flags and ", gys.size(), " gradients");
  }
  const BackpropModeScope mode({.enabled = differentiable, .first = kTape});
  Backprop backprop(kTape);
  for (int i = 0; i < gys.size(); ++i) {
    if (gys[i] && outputs_[i]) backprop.Seed(outputs_[i], gys[i]);
  }

  bool needs_all = true;
  for (int i = 0; i < inputs_.size(); ++i) needs_all &= needed[i] || !inputs_[i];
  if (!needs_all) {
    std::unordered_set<const Vertex*> targets;
    for (int i = 0; i < inputs_.size(); ++i) {
      if (needed[i] && inputs_[i]) targets.insert(inputs_[i].get());
    }
    backprop.RestrictTo(std::move(targets));
  }

  Arrays gxs(inputs_.size());
  backprop.Run(true, [&](const Vertex& vertex, Array gradient) {
    const int i = vertex.order.output;
    if (i < inputs_.size() && inputs_[i].get() == &vertex && needed[i]) gxs[i] = std::move(gradient);
  });
  return gxs;
}

Arrays Pullback::operator()(List<Array> gys, const Mask& needed) const { return Run(gys, needed, false); }

bool Pullback::is_slice() const {
  const Node* node = input_count() == 1 && output_count() == 1 && outputs_[0] ? outputs_[0]->creator.get() : nullptr;
  return node != nullptr && node->name == +kSliceNode && node->inputs[0].vertex == inputs_[0];
}

Array Pullback::AddSlice(Array total, const Array& gy) const {
  const BackpropModeScope mode({.enabled = false, .first = kTape});
  Backprop backprop(kTape);
  backprop.Seed(inputs_[0], std::move(total));
  backprop.Seed(outputs_[0], gy);
  Array sum;
  backprop.Run(true, [&](const Vertex& vertex, Array gradient) {
    if (&vertex == inputs_[0].get()) sum = std::move(gradient);
  });
  return sum;
}

std::pair<Arrays, Pullback> Pullback::Differentiate(List<Array> gys, const Mask& needed) const {
  Vertices inputs = inputs_;
  Arrays taped;
  for (const Array& gy : gys) {
    taped.push_back(gy ? OnTape(gy, inputs.size()) : Array());
    inputs.push_back(gy ? taped.back().body()->vertex : nullptr);
  }
  Arrays gxs = Run(taped, needed, true);
  Pullback second(std::move(inputs), gxs);
  return {OffTape(std::move(gxs)), std::move(second)};
}

std::pair<Arrays, Pullback> Call(FunctionRef<Arrays(const Arrays&)> function, List<Array> inputs) {
  Pullback::Vertices vertices;
  Arrays taped;
  for (const Array& input : inputs) {
    taped.push_back(OnTape(input, taped.size()));
    vertices.push_back(taped.back().body()->vertex);
  }
  const TapeScope scope;
  Arrays outputs = function(taped);
  Pullback pullback(std::move(vertices), outputs);
  return {OffTape(std::move(outputs)), std::move(pullback)};
}

void DifferentiateComposite(Saved& saved, FunctionRef<Arrays(const Arrays&)> composite) {
  int first = 0;
  while (!saved.gy(first)) ++first;
  const PrivateGraph id(saved.gy(first).device().context());

  // Each input gets a vertex of its own, in case one array was passed twice.
  Arrays inputs;
  for (int i = 0; i < saved.input_count(); ++i) {
    inputs.push_back(saved.needs(i) ? StopGrad(saved.x(i), {}) : saved.x(i));
    if (saved.needs(i)) RequireGrad(inputs[i], id.graph);
  }
  Backprop backprop(id.graph);
  Arrays outputs;
  {
    const BackpropModeScope recording({.enabled = true, .graphs = GraphSet{id.graph}});
    outputs = composite(inputs);
  }
  const BackpropModeScope stopped({.enabled = false, .graphs = GraphSet{id.graph}});
  for (int i = 0; i < std::min(outputs.size(), saved.output_count()); ++i) {
    if (outputs[i] && saved.gy(i) && IsInGraph(outputs[i], id.graph))
      backprop.Seed(outputs[i].body()->vertex, saved.gy(i));
  }
  backprop.Run(false, [&](const Vertex& vertex, Array gradient) {
    for (int i = 0; i < inputs.size(); ++i) {
      if (saved.needs(i) && inputs[i].body()->vertex.get() == &vertex) saved.gx[i] = gradient;
    }
  });
}

}  // namespace chainerx
