#include <unordered_set>

#include "bindings/bindings.h"
#include "front/framework.h"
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

// Calls the function while the arrays are leaves, so that a backward pass stops at them.
py::object WithLeaves(const Arrays& arrays, const py::function& function) {
  struct Cut {
    std::vector<std::pair<std::shared_ptr<Vertex>, std::shared_ptr<Node>>> creators;
    ~Cut() {
      for (auto& [vertex, creator] : creators) vertex->creator = std::move(creator);
    }
  } cut;
  for (const Array& array : arrays) {
    const std::shared_ptr<Vertex>& vertex = array.body()->vertex;
    if (vertex && vertex->creator) cut.creators.emplace_back(vertex, std::move(vertex->creator));
  }
  return function();
}

// Whether the outputs lead back, other than through the inputs, to an array that is older than `marker`.
bool ReachesOlder(const Arrays& outputs, const Arrays& inputs, const Array& marker) {
  if (!marker.body()->vertex) throw ValueError("the marker must be in a graph");
  std::unordered_set<const Vertex*> seen{nullptr};
  for (const Array& input : inputs) seen.insert(input.body()->vertex.get());
  std::vector<const Vertex*> pending;
  for (const Array& output : outputs) pending.push_back(output.body()->vertex.get());
  while (!pending.empty()) {
    const Vertex* vertex = pending.back();
    pending.pop_back();
    if (!seen.insert(vertex).second) continue;
    if (vertex->order.serial < marker.body()->vertex->order.serial) return true;
    for (int i = 0; vertex->creator && i < vertex->creator->inputs.size(); ++i)
      pending.push_back(vertex->creator->inputs[i].vertex.get());
  }
  return false;
}

// Puts each array at its index among the externals.
Arrays Run(Replayer& self, const Ints& indices, const py::list& raws, const py::object& differentiate) {
  Arrays externals(self.used().size());
  if (indices.size() != static_cast<int>(raws.size())) throw ValueError("there must be one index for each array");
  for (int i = 0; i < indices.size(); ++i) externals[NormalizeAxis(indices[i], externals.size())] = AnyArray(raws[i]);
  return self.Run(externals,
                  [differentiate](const Arrays& gys) { return ToArrays(differentiate(gys).cast<MaybeArrays>()); });
}

}  // namespace

void BindReplay(py::module_& m) {
  py::class_<Recorder>(m, "Recorder")
      .def(py::init())
      .def("add_externals",
           [](Recorder& self, const py::list& raws) {
             for (py::handle raw : raws) self.AddExternal(AnyArray(raw));
           })
      .def("add_seed", [](Recorder& self, py::handle raw) { return self.AddSeed(AnyArray(raw)); })
      .def("end_forward", [](Recorder& self, const py::list& outputs) { self.EndForward(AnyArrays(outputs)); })
      .def("end_backward", [](Recorder& self, const py::list& gradients) { self.EndBackward(AnyArrays(gradients)); })
      .def("forget_arrays", [](Recorder& self) { self.ForgetArrays(); })
      .def("fail", [](Recorder& self, const std::string& problem) { self.Fail(problem); })
      .def("disagreement", [](const Recorder& self, const Recorder& other) { return self.Disagreement(other); })
      .def("compile", [](const Recorder& self) { return std::make_shared<Replayer>(self.Finished()); })
      .def_property_readonly("problem", [](const Recorder& self) { return self.problem(); });

  Sealed(py::class_<Replayer, std::shared_ptr<Replayer>>(m, "Replayer"))
      .def("run", Run)
      .def("sizes",
           [](Replayer& self) { return std::tuple(self.step_count(), self.CountPasses(), self.saved_bytes()); })
      .def("facts", [](const Replayer& self) {
        return py::dict("used"_a = self.used(), "written"_a = self.written(),
                        "differentiable"_a = self.differentiable(), "has_constants"_a = self.has_constants());
      });

  m.def("observe", Observe);
  m.def("with_leaves", WithLeaves);
  m.def("reaches_older", ReachesOlder);
  BindState(m);
}

}  // namespace chainerx
