#include "autograd/backward.h"
#include "autograd/pullback.h"
#include "bindings/bindings.h"
#include "bindings/transforms.h"
#include "kernels/copy.h"
#include "ops/views.h"

namespace chainerx {
namespace {

using Id = const std::optional<BackpropId>&;
using Indices = std::optional<std::vector<int>>;

struct AnyGraph {};

GraphId GraphOf(const Array& a, Id id) {
  if (!id) return kDefaultGraph;
  CheckBackpropId(a.device().context(), *id);
  return id->graph;
}

GraphSet GraphsOf(Context& context, const std::vector<BackpropId>& ids) {
  GraphSet graphs;
  for (const BackpropId& id : ids) {
    CheckBackpropId(context, id);
    graphs.push_back(id.graph);
  }
  return graphs;
}

void BackwardFrom(const Arrays& outputs, Id id, bool differentiable, std::optional<double> loss_scale) {
  if (outputs.empty()) return;
  Backward(outputs, {.graph = GraphOf(outputs[0], id), .differentiable = differentiable, .loss_scale = loss_scale});
}

void BackwardFromOne(const Array& output, Id id, bool differentiable, std::optional<double> loss_scale) {
  BackwardFrom({output}, id, differentiable, loss_scale);
}

// Calls observe(name, kept inputs, output gradients, run), where run() runs the rule and returns the gradients.
RuleObserver ObserverOf(py::handle observe) {
  return [observe](const Node& node, Saved& s, FunctionRef<void()> run) {
    Arrays xs, gys;
    for (int i = 0; i < s.input_count(); ++i) xs.push_back(s.x(i));
    for (int i = 0; i < s.output_count(); ++i) gys.push_back(s.gy(i));
    // The function may outlive this call, in a traceback.
    const auto waiting = std::make_shared<bool>(true);
    const std::shared_ptr<void> expire(nullptr, [&](void*) { *waiting = false; });
    observe(node.name, xs, gys, py::cpp_function([&, waiting] {
              if (!std::exchange(*waiting, false)) throw ChainerxError("a rule runs once, during its backward pass");
              run();
              return s.gx;
            }));
  };
}

Arrays GradOf(const Arrays& outputs, const Arrays& inputs, Id id, bool differentiable, bool set_grad, bool retain_grad,
              const MaybeArrays& gys, std::optional<double> loss_scale, const MaybeArrays& gxs) {
  const GraphId graph = inputs.empty() ? kDefaultGraph : GraphOf(inputs[0], id);
  Arrays grads =
      Grad(outputs, inputs, {graph, differentiable, true, retain_grad, loss_scale}, ToArrays(gys), ToArrays(gxs));
  for (int i = 0; set_grad && i < inputs.size(); ++i) {
    if (grads[i] && IsInGraph(inputs[i], graph)) SetGrad(inputs[i], grads[i], graph);
  }
  return grads;
}

Array AsGradStopped(const Array& a, py::handle ids, bool copy) {
  const bool all = ids.is_none() || PyBool_Check(ids.ptr());
  if (!all && !PySequence_Check(ids.ptr())) throw py::type_error("as_grad_stopped takes a list of backprop ids");
  const Array stopped =
      all ? StopGradient(a) : StopGrad(a, GraphsOf(a.device().context(), ids.cast<std::vector<BackpropId>>()));
  return copy || ids.ptr() == Py_True ? Copy(stopped) : stopped;
}

void BindArrayMethods() {
  const auto id = "backprop_id"_a = py::none();
  Method(
      "require_grad", [](const Array& a, Id id) { return RequireGrad(a, GraphOf(a, id)), a; }, id,
      "Puts the array in the graph and has backward keep its gradient. Returns the array.");
  Method(
      "is_grad_required", [](const Array& a, Id id) { return IsGradRequired(a, GraphOf(a, id)); }, id,
      "Whether backward keeps this array's gradient.");
  Method(
      "is_backprop_required",
      [](const Array& a, py::handle id) {
        if (id.is_none()) return IsInGraph(a, kDefaultGraph);
        if (py::isinstance<AnyGraph>(id)) return a.body()->vertex != nullptr;
        if (!py::isinstance<BackpropId>(id)) throw py::type_error("expected a BackpropId, chainerx.anygraph or None");
        return IsInGraph(a, GraphOf(a, id.cast<BackpropId>()));
      },
      id, "Whether the array is in the graph.");
  Method(
      "get_grad", [](const Array& a, Id id) { return GetGrad(a, GraphOf(a, id)); }, id,
      "The gradient, or None if there is none yet.");
  Method(
      "set_grad",
      [](const Array& a, const MaybeArray& g, Id id) {
        g ? SetGrad(a, g, GraphOf(a, id)) : ClearGrad(a, GraphOf(a, id));
      },
      "grad"_a, id, "Sets the gradient, from which backward starts or to which it adds.");
  Method("cleargrad", [](const Array& a, Id id) { ClearGrad(a, GraphOf(a, id)); }, id, "Drops the gradient.");
  Method("as_grad_stopped", AsGradStopped, "backprop_ids"_a = py::none(), "copy"_a = false,
         "A view or a copy that has left the given graphs, or all of them.");
  Method("backward", BackwardFromOne, id, "enable_double_backprop"_a = false, "loss_scale"_a = py::none(),
         "Adds this array's gradient to every array that requires one.");
  Method(
      "_is_chained",
      [](const Array& a, Id id) {
        const GraphId graph = GraphOf(a, id);
        if (!IsInGraph(a, graph)) throw ChainerxError("the array is a constant on the graph '", GraphName(graph), "'");
        const std::shared_ptr<Node>& creator = a.body()->vertex->creator;
        return creator && creator->graphs.contains(graph);
      },
      id);
  Method("_backprop_names", [](const Array& a) {
    std::vector<std::string> names;
    for (GraphId graph : a.body()->vertex ? a.body()->vertex->graphs : GraphSet()) names.push_back(GraphName(graph));
    return names;
  });
}

Arrays ToOutputs(py::handle result) {
  if (IsArray(result)) return {Unwrap(result)};
  py::detail::make_caster<MaybeArrays> caster;
  if (!caster.load(result, false))
    throw py::type_error(Text("expected chainerx arrays, not ", std::string(py::repr(result))));
  return ToArrays(caster);
}

void BindPullback(py::module_& m) {
  const auto mask = [](const Pullback& self, const std::optional<Mask>& needed) {
    return needed.value_or(Mask(self.input_count(), true));
  };
  Sealed(py::class_<Pullback>(m, "Pullback"))
      .def(
          "__call__",
          [mask](const Pullback& self, const MaybeArrays& gys, const std::optional<Mask>& needed) {
            return self(ToArrays(gys), mask(self, needed));
          },
          "grad_outputs"_a, "needed"_a = py::none())
      .def(
          "differentiate",
          [mask](const Pullback& self, const MaybeArrays& gys, const std::optional<Mask>& needed) {
            return self.Differentiate(ToArrays(gys), mask(self, needed));
          },
          "grad_outputs"_a, "needed"_a = py::none());
  m.def(
      "call",
      [](const py::function& function, const Arrays& arrays) {
        return Call([&](const Arrays& inputs) { return ToOutputs(function(*py::cast(inputs))); }, arrays);
      },
      "function"_a, "arrays"_a);
}

// A copy of Saved that Python may keep.
struct SavedValues {
  Arrays inputs, outputs;
  Mask needed;
};

uint64_t KeepMask(const Indices& indices) {
  uint64_t mask = indices ? 0 : Keep::kAll;
  for (int i : indices.value_or(std::vector<int>())) mask |= uint64_t{1} << std::clamp(i, 0, 63);
  return mask;
}

py::object RunRule(const py::str& name, const py::function& gradient, const Arrays& gys, const SavedValues& values) {
  try {
    return gradient(gys, SavedValues(values));
  } catch (const py::error_already_set& error) {
    const py::handle batcher = RefusingBatcher(error);
    if (!batcher) throw;
    return batcher.attr("loop_gradient")(name, gradient, gys, SavedValues(values));
  }
}

Arrays Define(const py::str& name, const MaybeArrays& inputs, const MaybeArrays& results, const py::function& gradient,
              const Indices& keep_inputs, const Indices& keep_outputs) {
  NoteCustomGradient(name);
  NoteDefinition(name, ToArrays(inputs), ToArrays(results));
  Arrays outputs;
  for (const Array& result : results) outputs.push_back(result ? result.View() : result);
  // The rule holds the string, and so keeps the node's name alive for as long as the node is in a graph.
  Record(PyUnicode_AsUTF8(name.ptr()), ToArrays(inputs), outputs, {KeepMask(keep_inputs), KeepMask(keep_outputs)},
         [name, gradient](Saved& s) {
           SavedValues values;
           Arrays gys;
           for (int i = 0; i < s.input_count(); ++i)
             values.inputs.push_back(s.x(i)), values.needed.push_back(s.needs(i));
           for (int i = 0; i < s.output_count(); ++i) values.outputs.push_back(s.y(i)), gys.push_back(s.gy(i));
           Arrays gxs = ToOutputs(RunRule(name, gradient, gys, values));
           if (gxs.size() != s.input_count()) {
             throw GradientError(std::string(name), " returned ", gxs.size(), " gradients for ", s.input_count(),
                                 " inputs");
           }
           s.gx = std::move(gxs);
         });
  return outputs;
}

void BindGraph(py::module_& m) {
  auto vertex = Sealed(py::class_<Vertex, std::shared_ptr<Vertex>>(m, "GraphVertex"));
  Sealed(py::class_<Node, std::shared_ptr<Node>>(m, "GraphNode"))
      .def_property_readonly("name", [](const Node& node) { return node.graphs.empty() ? "" : node.name; })
      .def_property_readonly("rank", [](const Node& node) { return node.order.rank - 1; })
      .def_property_readonly("inputs", [](const Node& node) {
        std::vector<std::shared_ptr<Vertex>> vertices;
        for (const Node::Input& input : node.inputs) {
          if (input.vertex) vertices.push_back(input.vertex);
        }
        return vertices;
      });
  vertex.def_readonly("shape", &Vertex::shape)
      .def_readonly("dtype", &Vertex::dtype)
      .def_property_readonly("serial", [](const Vertex& v) { return v.order.serial; })
      .def_property_readonly("has_array", [](const Vertex& v) { return !v.owner.expired(); })
      .def("stand_in",
           [](const std::shared_ptr<Vertex>& v) {
             if (!v) throw py::type_error("expected a vertex");
             const Array zeros = Zeros({}, v->dtype, *v->device).Broadcast(v->shape).View();
             zeros.body()->vertex = v;
             return zeros;
           })
      .def_property_readonly(
          "creator", [](const Vertex& v) { return v.creator && !v.creator->graphs.empty() ? v.creator : nullptr; });
  m.def("vertex_of", [](const Array& a) { return a.body()->vertex; }, "a"_a);

  Sealed(py::class_<SavedValues>(m, "Saved"))
      .def_readonly("inputs", &SavedValues::inputs)
      .def_readonly("outputs", &SavedValues::outputs)
      .def_readonly("needed", &SavedValues::needed);
  m.def("define", Define, "name"_a, "inputs"_a, "outputs"_a, "gradient"_a, "keep_inputs"_a = py::none(),
        "keep_outputs"_a = py::none());
}

}  // namespace

void BindAutograd(py::module_& m) {
  Sealed(
      py::class_<AnyGraph>(m, "AnyGraph", "The type of anygraph, which asks is_backprop_required about every graph."));
  m.attr("anygraph") = AnyGraph();
  BindArrayMethods();
  BindPullback(m);
  BindGraph(m);

  m.def("push_backprop_mode", [](bool enabled, Context& context, const std::optional<std::vector<BackpropId>>& ids) {
    PushBackpropMode({enabled, &context, ids ? std::optional(GraphsOf(context, *ids)) : std::nullopt});
  });
  m.def("pop_backprop_mode", PopBackpropMode);
  m.def("is_backprop_enabled", [](Context& context, Id id) {
    if (id) CheckBackpropId(context, *id);
    return IsRecording(context, id ? id->graph : kDefaultGraph);
  });

  const auto id = "backprop_id"_a = py::none(), twice = "enable_double_backprop"_a = false,
             scale = "loss_scale"_a = py::none();
  m.def("backward", BackwardFromOne, "outputs"_a, py::pos_only(), id, twice, scale,
        "Adds the gradient of the outputs to every array that requires one, and releases the graph.");
  m.def("backward", BackwardFrom, "outputs"_a, py::pos_only(), id, twice, scale);
  m.def("grad", GradOf, "outputs"_a, "inputs"_a, py::pos_only(), id, twice, "set_grad"_a = false,
        "retain_grad"_a = false, "grad_outputs"_a = py::list(), scale, py::kw_only(), "grad_inputs"_a = py::list(),
        "The gradient of the outputs for each input, or None where there is no path. The graph is kept.");
  m.def(
      "backward_with",
      [](const Arrays& outputs, const MaybeArrays& gys, bool differentiable, bool keep_graph, bool retain_grad,
         std::optional<double> loss_scale, py::handle observe) {
        if (Lifted()) throw std::runtime_error("backward cannot store gradients inside a transform: use chainer.grad");
        const RuleObserver observer = ObserverOf(observe);
        Backward(outputs,
                 {kDefaultGraph, differentiable, keep_graph, retain_grad, loss_scale,
                  observe.is_none() ? nullptr : &observer},
                 ToArrays(gys));
      },
      "outputs"_a, "grad_outputs"_a, "differentiable"_a, "keep_graph"_a, "retain_grad"_a, "loss_scale"_a,
      "observe"_a = py::none());
  m.def("grad_with", [](const Arrays& outputs, const Arrays& inputs, const MaybeArrays& gys, bool differentiable,
                        bool retain_grad, std::optional<double> loss_scale, py::handle observe, bool stop_at_inputs) {
    const RuleObserver observer = ObserverOf(observe);
    return Grad(outputs, inputs,
                {kDefaultGraph, differentiable, true, retain_grad, loss_scale, observe.is_none() ? nullptr : &observer,
                 stop_at_inputs},
                ToArrays(gys));
  });

  backprop_host.check_interrupt = [] {
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  };
  backprop_host.warn = [](const char* message) {
    if (PyErr_WarnEx(PyExc_RuntimeWarning, message, 1) != 0) throw py::error_already_set();
  };
}

}  // namespace chainerx
