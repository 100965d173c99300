#include "autograd/backward.h"

#include <unordered_map>
#include <utility>

#include "autograd/engine.h"
#include "kernels/copy.h"

namespace chainerx {
namespace {

Array* FindGrad(ArrayBody& body, GraphId graph) {
  for (StoredGrad& stored : body.grads) {
    if (stored.graph == graph) return &stored.value;
  }
  return nullptr;
}

void Store(ArrayBody& body, GraphId graph, Array gradient) {
  if (Array* stored = FindGrad(body, graph)) {
    std::swap(*stored, gradient);
  } else {
    body.grads.push_back({graph, std::move(gradient)});
  }
}

void RequireInGraph(const Array& array, GraphId graph) {
  if (!IsInGraph(array, graph))
    throw ChainerxError("the array is a constant on the graph '", GraphName(graph), "': call require_grad first");
}

// Adding may let another thread run, so what is stored is taken out first, and what arrives meanwhile is added too.
void AddToStored(ArrayBody& body, GraphId graph, Array gradient) {
  do {
    const Array taken = std::exchange(*FindGrad(body, graph), {});
    try {
      Accumulate(gradient, taken);
    } catch (...) {
      Store(body, graph, taken);
      throw;
    }
  } while (*FindGrad(body, graph));
  Store(body, graph, std::move(gradient));
}

// Whether an earlier pass has released what lay behind the vertex. One that require_grad made a leaf had nothing there.
bool IsCutOff(const Vertex& vertex, GraphId graph) {
  if (!vertex.creator || vertex.creator->graphs.contains(graph)) return false;
  if (vertex.graphs[0] == graph) return true;
  const std::shared_ptr<ArrayBody> owner = vertex.owner.lock();
  return owner && FindGrad(*owner, graph) == nullptr;
}

void WarnOfFreedGraph() {
  backprop_host.warn(
      "backward reached a part of the graph that an earlier backward has freed, so nothing behind it got a gradient. "
      "Add the losses and call backward once, or keep the graph with enable_double_backprop=True; "
      "to cut it on purpose, use detach() or as_grad_stopped()");
}

// A pass, with the modes that it runs under.
class Pass : public Backprop {
 public:
  explicit Pass(const BackwardOptions& options)
      : Backprop(options.graph, options.observer),
        options_(options),
        inner_({.enabled = false, .first = options.graph}),
        own_({.enabled = options.differentiable, .graphs = GraphSet{options.graph}}) {
    BeginBackprop(options.graph);
  }

  // Returns whether the output starts from its stored gradient.
  bool Start(const Array& output, Array gradient) {
    if (!IsInGraph(output, options_.graph)) {
      // A plain constant has nothing to differentiate, but another graph's array suggests the wrong id.
      if (output.body()->vertex || options_.graph != kDefaultGraph) RequireInGraph(output, options_.graph);
      return false;
    }
    const Array* stored = gradient ? nullptr : FindGrad(*output.body(), options_.graph);
    if (stored != nullptr) gradient = *stored;
    const bool from_stored = stored != nullptr && gradient;
    if (!gradient) {
      gradient = FullLike(output, options_.loss_scale.value_or(1));
    } else if (options_.loss_scale) {
      gradient = Scale(gradient, *options_.loss_scale);
    }
    Seed(output.body()->vertex, std::move(gradient));
    return from_stored;
  }

  // A gradient as users should get it: unscaled, and sharing no memory.
  Array Finish(Array gradient) const { return Own(Unscale(std::move(gradient))); }
  Array Unscale(Array gradient) const {
    return options_.loss_scale ? Scale(gradient, 1 / *options_.loss_scale) : std::move(gradient);
  }

 private:
  const BackwardOptions& options_;
  BackpropModeScope inner_, own_;
};

void CheckLength(const char* name, List<Array> gradients, const char* owners, List<Array> arrays) {
  if (!gradients.empty() && gradients.size() != arrays.size()) {
    throw GradientError(name, " has ", gradients.size(), " items, but there are ", arrays.size(), " ", owners);
  }
}

}  // namespace

void RequireGrad(const Array& array, GraphId graph) {
  if (!IsFloat(array.dtype())) throw DtypeError("only floats have gradients, but the array is ", array.dtype());
  ArrayBody& body = *array.body();
  if (!body.vertex) MakeLeaf(array, graph);
  if (!body.vertex->graphs.contains(graph)) body.vertex->graphs.push_back(graph);
  if (body.vertex->owner.expired()) body.vertex->owner = array.body();
  if (FindGrad(body, graph) == nullptr) Store(body, graph, {});
}

bool IsGradRequired(const Array& array, GraphId graph) { return FindGrad(*array.body(), graph) != nullptr; }

Array GetGrad(const Array& array, GraphId graph) {
  if (const Array* stored = FindGrad(*array.body(), graph)) return *stored;
  throw ChainerxError("the array keeps no gradient on the graph '", GraphName(graph), "': call require_grad first");
}

void SetGrad(const Array& array, const Array& gradient, GraphId graph) {
  RequireInGraph(array, graph);
  CheckGradient(*array.body()->vertex, gradient);
  // An array that held itself would never be freed.
  Store(*array.body(), graph, gradient.body() == array.body() ? StopGrad(gradient, {}) : gradient);
}

void ClearGrad(const Array& array, GraphId graph) {
  RequireInGraph(array, graph);
  if (IsGradRequired(array, graph)) Store(*array.body(), graph, {});
}

Array StopGrad(const Array& array, const GraphSet& graphs) {
  const BackpropModeScope stopped({.enabled = false, .graphs = graphs});
  return Recorded("as_grad_stopped", {array}, array.View(), kKeepNothing, [](const Saved& s, int) { return s.gy(); });
}

void Backward(List<Array> outputs, const BackwardOptions& options, List<Array> gys) {
  CheckLength("grad_outputs", gys, "outputs", outputs);
  Pass pass(options);
  // The stored gradient of these outputs enters the pass, and must not be added to the result a second time.
  std::unordered_set<const Vertex*> started_from_stored;
  for (int i = 0; i < outputs.size(); ++i) {
    if (pass.Start(outputs[i], gys.empty() ? Array() : gys[i]))
      started_from_stored.insert(outputs[i].body()->vertex.get());
  }
  bool cut_off = false;
  pass.Run(options.keep_graph || options.differentiable, [&](const Vertex& vertex, Array gradient) {
    cut_off |= IsCutOff(vertex, options.graph);
    const std::shared_ptr<ArrayBody> owner = vertex.owner.lock();
    if (!owner) return;
    const Array* stored = FindGrad(*owner, options.graph);
    if (stored == nullptr && !options.retain_grad) return;
    const bool adds = stored != nullptr && !started_from_stored.contains(&vertex);
    if (stored != nullptr && !adds && stored->body() == gradient.body()) return;
    gradient = pass.Unscale(std::move(gradient));
    const auto has_addend = [&] { return adds && *FindGrad(*owner, options.graph); };
    if (!has_addend()) gradient = Own(std::move(gradient));
    // Asked again, since copying may have let another thread run.
    (has_addend() ? AddToStored : Store)(*owner, options.graph, std::move(gradient));
  });
  if (cut_off) WarnOfFreedGraph();
}

Arrays Grad(List<Array> outputs, List<Array> inputs, const BackwardOptions& options, List<Array> gys, List<Array> gxs) {
  CheckLength("grad_outputs", gys, "outputs", outputs);
  CheckLength("grad_inputs", gxs, "inputs", inputs);
  std::unordered_set<const Vertex*> targets;
  for (int i = 0; i < inputs.size(); ++i) {
    if (!IsInGraph(inputs[i], options.graph)) continue;
    targets.insert(inputs[i].body()->vertex.get());
    if (!gxs.empty() && gxs[i]) CheckGradient(*inputs[i].body()->vertex, gxs[i]);
  }

  Pass pass(options);
  for (int i = 0; i < outputs.size(); ++i) pass.Start(outputs[i], gys.empty() ? Array() : gys[i]);
  const bool cut_off = pass.RestrictTo(targets, options.stop_at_inputs);
  std::unordered_map<const Vertex*, Array> reached;
  pass.Run(true, [&](const Vertex& vertex, Array gradient) {
    if (targets.contains(&vertex)) {
      reached[&vertex] = pass.Finish(std::move(gradient));
    } else if (const std::shared_ptr<ArrayBody> owner = vertex.owner.lock(); owner && options.retain_grad) {
      Store(*owner, options.graph, pass.Finish(std::move(gradient)));
    }
  });

  if (cut_off) WarnOfFreedGraph();

  Arrays results;
  for (int i = 0; i < inputs.size(); ++i) {
    const auto found = reached.find(inputs[i].body()->vertex.get());
    results.push_back(found != reached.end() ? found->second : Array());
    if (!gxs.empty() && gxs[i]) Accumulate(results.back(), gxs[i]);
  }
  return results;
}

}  // namespace chainerx
