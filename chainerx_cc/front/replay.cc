#include "autograd/backward.h"
#include "bindings/bindings.h"
#include "front/cached_import.h"
#include "front/framework.h"
#include "front/state.h"
#include "replay/recorder.h"
#include "replay/replayer.h"

namespace chainerx {
namespace {

using replay::Recorder;
using replay::Replayer;

Array AnyArray(py::handle raw) { return raw.is_none() ? Array() : AsArray(raw); }

Arrays AnyArrays(const py::list& raws) {
  Arrays arrays;
  for (py::handle raw : raws) arrays.push_back(AnyArray(raw));
  return arrays;
}

py::object Observe(Recorder* recorder, const py::function& function) {
  struct Restore {
    Observer* previous;
    ~Restore() { SetObserver(previous); }
  } restore{SetObserver(recorder)};
  return function();
}

int IndexAt(const py::tuple& indices, size_t i) { return py::handle(PyTuple_GET_ITEM(indices.ptr(), i)).cast<int>(); }

// The Variable's gradient, if nothing else can see its memory.
Array SpareGradient(py::handle variable) {
  if (!framework().variable.Has(variable)) return {};
  const py::object raw = RawArrayOf(variable), stored = framework().variable.grad(variable);
  const Array* gradient = nullptr;
  if (IsArray(raw) && stored.is_none() && Unwrap(raw).body()->grads.size() == 1) {
    gradient = &Unwrap(raw).body()->grads[0].value;
  } else if (IsNumpyArray(stored) && stored.ref_count() == 2) {
    const py::detail::PyArray_Proxy& proxy = *py::detail::array_proxy(stored.ptr());
    const py::handle base = proxy.base;
    if (base && IsArray(base) && base.ref_count() == 1 && Describes(proxy, Unwrap(base))) gradient = &Unwrap(base);
  }
  const bool is_spare = gradient != nullptr && *gradient && gradient->is_exclusive() && !gradient->body()->vertex;
  return is_spare && gradient->size() > 0 ? *gradient : Array();
}

// One replayed call, between its kernels and the making of its results.
struct Run {
  // `outputs` has, for each output of the segment, the index of an output of the program or else a stand-in.
  Arrays Attach(int segment, const Arrays& inputs, const py::tuple& outputs, const py::object& differentiate) const {
    Arrays results;
    for (py::handle each : outputs)
      results.push_back(IsArray(each) ? Unwrap(each).View() : replayer->Output(frame, each.cast<int>()));
    replayer->Attach(segment, frame, inputs, results, [differentiate, segment](const Arrays& gys) {
      return ToArrays(differentiate(segment, gys).cast<MaybeArrays>());
    });
    return results;
  }

  Arrays Backward(int index, const MaybeArrays& seeds) const {
    replay::SegmentReplayer& segment = replayer->segment(index);
    return segment.Run(segment.Save(frame), ToArrays(seeds), Mask(segment.input_count(), true));
  }

  // An output in no graph: a core array or not, bare or else in a Variable that needs a gradient or not.
  py::object Output(int index, bool on_core, std::optional<bool> requires_grad) const {
    const Array array = replayer->Output(frame, index);
    if (on_core && requires_grad.value_or(false) && IsFloat(array.dtype())) RequireGrad(array);
    const py::object raw = on_core ? Wrap(array) : ExportArray(array);
    return requires_grad ? NewVariable(raw, *requires_grad) : raw;
  }

  // Makes outputs the gradients of Variables; -1 clears one. `pairs` alternates the two indices.
  void StoreGradients(const State& state, const py::tuple& pairs, List<Array> spare = {}) const {
    const auto& members = framework().variable;
    for (size_t i = 0; i + 1 < pairs.size(); i += 2) {
      const py::object variable = state.arrays.at(IndexAt(pairs, i));
      if (!members.Has(variable)) throw py::type_error("only a Variable has a gradient");
      const int index = IndexAt(pairs, i + 1);
      if (index >= 0) members.loss_scale.Set(variable, Py_None);
      if (index >= 0 && index < spare.size() && spare[index] && replayer->IsIn(frame, index, spare[index])) continue;
      const Array gradient = index < 0 ? Array() : replayer->Output(frame, index);
      const py::object raw = RawArrayOf(variable);
      members.grad.Set(variable, gradient && !IsArray(raw) ? ExportArray(gradient) : py::none());
      if (!IsArray(raw) || !IsInGraph(Unwrap(raw), kDefaultGraph)) continue;
      gradient ? SetGrad(Unwrap(raw), gradient) : ClearGrad(Unwrap(raw));
    }
  }

  std::shared_ptr<Replayer> replayer;
  replay::Frame frame;
};

// `extras` follow the state's arrays among the externals.
Run Start(Replayer& self, const State& state, const py::list& extras, replay::Numbers numbers,
          std::shared_ptr<replay::Timeline> timeline, List<Array> spare = {}) {
  std::vector<Array> more = extras.empty() ? std::vector<Array>() : state.values;
  for (py::handle extra : extras) more.push_back(AnyArray(extra));
  return {self.shared_from_this(),
          self.Forward(extras.empty() ? state.values : more, std::move(numbers), timeline, spare)};
}

// The next two are whole replays in one call, for the commonest programs.

// One that only stores gradients and returns an output in no graph. It adds the Variables to `stored`.
py::object ReplayStep(Replayer& self, const State& state, const py::list& extras, replay::Numbers numbers,
                      const py::tuple& pairs, py::list stored, int output, bool on_core,
                      std::optional<bool> requires_grad) {
  // Written over the last step's gradients, the new ones need no more memory and no new arrays.
  SmallVector<Array, 32> spare(self.output_count());
  for (size_t i = 0; i + 1 < pairs.size(); i += 2) {
    const int index = IndexAt(pairs, i + 1);
    if (index >= 0 && index < spare.size() && index != output)
      spare[index] = SpareGradient(state.arrays.at(IndexAt(pairs, i)));
  }
  const Run run = Start(self, state, extras, std::move(numbers), nullptr, spare);
  run.StoreGradients(state, pairs, spare);
  for (size_t i = 0; i < pairs.size(); i += 2) stored.append(state.arrays.at(IndexAt(pairs, i)));
  return run.Output(output, on_core, requires_grad);
}

// One that only returns a Variable in the core's graph, made from these arrays of the state.
py::object Apply(Replayer& self, const State& state, const py::list& extras, replay::Numbers numbers,
                 const py::tuple& inputs, const py::object& differentiate) {
  const Run run = Start(self, state, extras, std::move(numbers), nullptr);
  Arrays arrays;
  for (size_t i = 0; i < inputs.size(); ++i) arrays.push_back(state.values.at(IndexAt(inputs, i)));
  return NewVariable(Wrap(run.Attach(0, arrays, py::make_tuple(0), differentiate)[0]), true);
}

// The forward pass alone, on arrays that each go to their index among the externals.
Arrays RunForward(const Replayer& self, const Ints& indices, const py::list& raws) {
  Arrays externals(self.used().size()), outputs;
  if (indices.size() != static_cast<int>(raws.size())) throw ValueError("there must be one index for each array");
  for (int i = 0; i < indices.size(); ++i) externals[NormalizeAxis(indices[i], externals.size())] = AnyArray(raws[i]);
  const replay::Frame frame = self.Forward(externals);
  for (int i = 0; i < self.output_count(); ++i) outputs.push_back(self.Output(frame, i));
  return outputs;
}

// Whether a backward pass would end at each of these arrays of the state.
bool AreLeaves(const State& state, const py::tuple& indices) {
  const Framework& f = framework();
  for (size_t i = 0; i < indices.size(); ++i) {
    const int index = IndexAt(indices, i);
    const Vertex* vertex = state.values.at(index).body()->vertex.get();
    if (vertex != nullptr && vertex->creator && !vertex->creator->graphs.empty()) return false;
    const py::object owner = state.arrays[index];
    const py::object node = f.variable.Has(owner) ? f.variable.node(owner) : py::none();
    if (f.node.Has(node) && !f.node.creator(node).is_none()) return false;
  }
  return true;
}

}  // namespace

void BindReplay(py::module_& m) {
  py::class_<Recorder>(m, "Recorder")
      .def(py::init())
      .def("add_externals",
           [](Recorder& self, const py::list& raws) {
             for (py::handle raw : raws) self.AddExternal(AnyArray(raw));
           })
      .def("add_seed", [](Recorder& self, py::handle raw) { self.AddSeed(AnyArray(raw)); })
      .def("end_forward", [](Recorder& self, const py::list& outputs) { self.EndForward(AnyArrays(outputs)); })
      .def("end_backward", [](Recorder& self, const py::list& gradients) { self.EndBackward(AnyArrays(gradients)); })
      .def("forget_arrays", [](Recorder& self) { self.ForgetArrays(); })
      .def("fail", [](Recorder& self, const std::string& problem) { self.Fail(problem); })
      .def("reconcile", [](Recorder& self, const Recorder& other, const replay::Numbers& numbers,
                           const replay::Numbers& others) { return self.Reconcile(other, numbers, others); })
      .def("label_with",
           [](Recorder& self, const py::function& label) { self.label_now = [label] { return label().cast<int>(); }; })
      .def("has_attribute", [](const Recorder& self, double value) { return self.HasAttribute(value); })
      .def("compile", [](const Recorder& self) { return std::make_shared<Replayer>(self.Finished()); })
      .def_property_readonly("problem", [](const Recorder& self) { return self.problem(); });

  Sealed(py::class_<Run>(m, "Run"))
      .def("attach", [](const Run& self, int segment, const Arrays& inputs, const py::tuple& outputs,
                        const py::object& rerun) { return self.Attach(segment, inputs, outputs, rerun); })
      .def("backward",
           [](const Run& self, int segment, const MaybeArrays& seeds) { return self.Backward(segment, seeds); })
      .def("output", [](const Run& self, int index, bool on_core,
                        std::optional<bool> requires_grad) { return self.Output(index, on_core, requires_grad); })
      .def("store_gradients",
           [](const Run& self, const State& state, const py::tuple& pairs) { self.StoreGradients(state, pairs); });

  Sealed(py::class_<Replayer, std::shared_ptr<Replayer>>(m, "Replayer"))
      .def("start",
           [](Replayer& self, const State& state, const py::list& extras, replay::Numbers numbers,
              std::shared_ptr<replay::Timeline> timeline) {
             return Start(self, state, extras, std::move(numbers), timeline);
           })
      .def("step", ReplayStep)
      .def("apply", Apply)
      .def("run", RunForward)
      .def("sizes",
           [](Replayer& self) { return std::tuple(self.step_count(), self.CountPasses(), self.saved_bytes()); })
      .def("facts", [](const Replayer& self) {
        return py::dict("used"_a = self.used(), "written"_a = self.written(), "has_constants"_a = self.has_constants());
      });

  Sealed(py::class_<replay::Timeline, std::shared_ptr<replay::Timeline>>(m, "Timeline"))
      .def("spans", [](replay::Timeline& self) {
        std::vector<std::tuple<int, bool, const char*, int64_t, int64_t, int64_t>> spans;
        std::lock_guard lock(self.mutex);
        for (const auto& s : self.spans)
          spans.emplace_back(s.label.number, s.label.is_backward, s.kernel, s.start, s.end, s.bytes);
        return spans;
      });
  m.def("timeline", [] { return std::make_shared<replay::Timeline>(); });
  m.def("observe", Observe);
  m.def("are_leaves", AreLeaves);
  // For the framework's own use between two functions, which is no access to the values.
  m.def("export_array", ExportArray);
  BindState(m);
}

}  // namespace chainerx
