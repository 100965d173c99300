#include <cmath>
#include <unordered_set>

#include "autograd/backward.h"
#include "bindings/bindings.h"
#include "front/cached_import.h"
#include "front/framework.h"
#include "kernels/copy.h"
#include "kernels/optimizer.h"
#include "ops/elementwise.h"

// What a step does for each parameter: finding it, clearing its gradient and updating it
// (chainer/_support/step_plan.py). In a small model, the Python calls around each kernel would cost several times as
// much as the kernel.

namespace chainerx {
namespace {

struct Names {
  py::handle update_rule = Interned("update_rule"), t = Interned("t"), param_names = Interned("_params"),
             params = Interned("params"), child_links = Interned("_child_links_");
};

const Names& names() {
  static const Names interned;
  return interned;
}

py::object Get(py::handle object, py::handle name) { return Steal(PyObject_GetAttr(object.ptr(), name.ptr())); }

Scalars ToHyperparameters(std::span<PyObject* const> values) {
  Scalars hyper;
  for (PyObject* value : values) {
    hyper.push_back(PyFloat_AsDouble(value));
    if (PyErr_Occurred()) throw py::error_already_set();
  }
  return hyper;
}

py::object Call(py::handle object, py::handle name) {
  return Steal(PyObject_CallMethodNoArgs(object.ptr(), name.ptr()));
}

// Link.params, which is `plain`. A child whose class overrides it is asked instead.
void GatherParams(py::handle link, py::handle plain, py::list& found, int depth = 0) {
  if (depth > 1000) {
    py::set_error(PyExc_RecursionError, "the links are nested too deeply, or one is inside itself");
    throw py::error_already_set();
  }
  const py::object own = Steal(PySequence_List(Get(link, names().param_names).ptr()));
  if (PyList_Sort(own.ptr()) != 0) throw py::error_already_set();
  const py::object attributes = Steal(PyObject_GenericGetDict(link.ptr(), nullptr));
  for (py::handle name : py::list(own)) found.append(attributes[name]);
  for (py::handle child : Call(link, names().child_links)) {
    if (Get(py::type::handle_of(child), names().params).is(plain)) {
      GatherParams(child, plain, found, depth + 1);
    } else {
      for (py::handle param : Call(child, names().params)) found.append(param);
    }
  }
}

PyObject* Gather(PyObject*, PyObject* const* args, Py_ssize_t count) {
  return Guarded([&]() -> py::object {
    if (count != 2) throw py::type_error("gather_params takes a link and Link.params");
    py::list found;
    GatherParams(args[0], args[1], found);
    return found;
  });
}

// Unlike ndarray.cleargrad, it accepts an array that needs no gradient.
PyObject* DropGrad(PyObject*, PyObject* array) {
  return Guarded([&] {
    if (IsArray(array) && IsGradRequired(Unwrap(array))) ClearGrad(Unwrap(array));
    return py::none();
  });
}

// A parameter's array and gradient, unless it has none, or one that a loss scale is still in.
std::pair<Array, Array> WeightsAndGradient(py::handle param, CachedImport& import) {
  const auto& members = framework().variable;
  const py::object raw = RawArrayOf(param);
  if (raw.is_none()) return {};
  Array weights = import(raw), grad;
  if (IsArray(raw)) {
    if (IsGradRequired(weights)) grad = GetGrad(weights);
  } else if (const py::object stored = members.grad(param); members.Has(stored)) {
    grad = AsArray(RawArrayOf(stored));
  } else if (!stored.is_none() && !PyUnicode_Check(stored.ptr())) {
    const py::handle base = IsNumpyArray(stored) ? py::detail::array_proxy(stored.ptr())->base : nullptr;
    const bool is_ours = base && IsArray(base) && Describes(*py::detail::array_proxy(stored.ptr()), Unwrap(base)) &&
                         &Unwrap(base).device() == &weights.device();
    grad = is_ours ? Unwrap(base) : AsArray(stored);
  }
  return {std::move(weights), members.loss_scale(param).is_none() ? std::move(grad) : Array()};
}

// A parameter's weights, and the first arrays of its state.
using Imports = std::array<CachedImport, 3>;

// The arrays of a plan's parameters, for one step.
struct Batch {
  // `members` has, for each parameter, its index here, the attributes of its rule, and its state.
  void Step(const py::list& members, py::handle t, const std::string& kernel, const py::tuple& state_names,
            const py::tuple& hyper) const {
    const bool is_everyone = std::cmp_equal(members.size(), weights.size());  // Members are in order.
    SmallVector<Array, 16> chosen, their_grads;
    SmallVector<Array, 64> states;
    for (py::handle member : members) {
      if (!PyTuple_Check(member.ptr()) || PyTuple_GET_SIZE(member.ptr()) != 3)
        throw py::type_error("a member is an index and two dictionaries");
      PyObject* const* parts = PySequence_Fast_ITEMS(member.ptr());
      const int i = NormalizeAxis(py::handle(parts[0]).cast<int>(), weights.size());
      if (!is_everyone) chosen.push_back(weights[i]), their_grads.push_back(grads[i]);
      if (PyObject_SetItem(parts[1], names().t.ptr(), t.ptr()) != 0) throw py::error_already_set();
      for (size_t k = 1; py::handle name : state_names) {
        const py::object array = py::handle(parts[2])[name];
        states.push_back(k < std::tuple_size_v<Imports> ? (*imports)[i][k++](array) : AsArray(array));
      }
    }
    OptimizerStep(kernel, is_everyone ? weights : chosen, is_everyone ? grads : their_grads, states,
                  ToHyperparameters({PySequence_Fast_ITEMS(hyper.ptr()), hyper.size()}));
  }

  void Scale(double factor) const {
    if (!grads.empty()) ScaleAll(grads, Full({}, factor, Dtype::kFloat64, grads[0].device()));
  }

  // Limits the norm of the gradients without showing it to the host, which would have to wait. False if they are there.
  bool ClipOnDevice(double threshold) const {
    if (grads.empty() || grads[0].device().is_native()) return false;
    const Array norm = Sqrt(SumOfSquares(grads));
    ScaleAll(grads, Where(Greater(norm, threshold), threshold / norm, 1.0));
    return true;
  }

  SmallVector<Array, 16> weights, grads;
  std::shared_ptr<std::vector<Imports>> imports;
};

// What a plan was made for: each parameter, with its rule, and the kind and the device of its array.
class Roster {
 public:
  explicit Roster(const py::iterable& params) {
    for (py::handle param : params) {
      if (!framework().variable.Has(param)) throw py::type_error("a link's parameters must be Variables");
      const bool is_tied = !seen_.insert(param.ptr()).second;
      entries_.push_back(
          {py::reinterpret_borrow<py::object>(param), Get(param, names().update_rule), PlaceOf(param), is_tied});
    }
  }

  // Frozen parameters have no part in a plan.
  bool Matches(const py::iterable& params) const {
    const auto& variable = framework().variable;
    size_t i = 0;
    for (py::handle param : params) {
      if (variable.Has(param) && variable.requires_grad(param).ptr() != Py_True) continue;
      if (i == entries_.size()) return false;
      const Entry& entry = entries_[i++];
      if (!param.is(entry.param) || !Get(param, names().update_rule).is(entry.rule) || PlaceOf(param) != entry.place)
        return false;
    }
    return i == entries_.size();
  }

  // Of the distinct parameters that have an array; null unless each has a plain gradient.
  std::unique_ptr<Batch> Load() const {
    auto batch = std::make_unique<Batch>();
    imports_->resize(entries_.size());
    batch->imports = imports_;
    for (const Entry& entry : entries_) {
      if (entry.is_tied) continue;
      auto [weights, grad] = WeightsAndGradient(entry.param, (*imports_)[batch->weights.size()][0]);
      if (!weights) continue;
      if (!grad) return nullptr;
      batch->weights.push_back(std::move(weights));
      batch->grads.push_back(std::move(grad));
    }
    return batch;
  }

 private:
  using Place = std::pair<const PyTypeObject*, const Device*>;
  struct Entry {
    py::object param, rule;
    Place place;
    bool is_tied;
  };

  static Place PlaceOf(py::handle param) {
    const py::object raw = RawArrayOf(param);
    return {Py_TYPE(raw.ptr()), raw.is_none() || IsNumpyArray(raw) ? nullptr : &AsArray(raw).device()};
  }

  std::vector<Entry> entries_;
  std::shared_ptr<std::vector<Imports>> imports_ = std::make_shared<std::vector<Imports>>();
  std::unordered_set<PyObject*> seen_;
};

// optimizer_step(kernel, param, grad, state, *hyper). It is called for each parameter that no plan covers.
PyObject* Step(PyObject*, PyObject* const* args, Py_ssize_t count) {
  return Guarded([&] {
    const char* rule = count >= 4 && PyUnicode_Check(args[0]) ? PyUnicode_AsUTF8(args[0]) : nullptr;
    if (rule == nullptr)
      throw py::type_error("optimizer_step takes a rule's name, a parameter, its gradient and its state");
    Arrays state;
    for (py::handle array : py::tuple(py::reinterpret_borrow<py::object>(args[3]))) state.push_back(AsArray(array));
    OptimizerStep(rule, {AsArray(args[1])}, {AsArray(args[2])}, state, ToHyperparameters({args + 4, args + count}));
    return py::none();
  });
}

PyMethodDef functions[] = {{"optimizer_step", (PyCFunction)(void*)Step, METH_FASTCALL, nullptr},
                           {"gather_params", (PyCFunction)(void*)Gather, METH_FASTCALL, nullptr},
                           {"drop_grad", DropGrad, METH_O, nullptr},
                           {}};

}  // namespace

void BindUpdate(py::module_& m) {
  if (PyModule_AddFunctions(m.ptr(), functions) != 0) throw py::error_already_set();
  py::class_<Roster>(m, "Roster")
      .def(py::init<py::iterable>())
      .def("matches", &Roster::Matches)
      .def("load", &Roster::Load);
  Sealed(py::class_<Batch>(m, "Batch"))
      .def("step", &Batch::Step)
      // With the roles swapped, a step of SGD adds a multiple of the weights to the gradients.
      .def("decay", [](const Batch& self, double rate) { OptimizerStep("sgd", self.grads, self.weights, {}, {-rate}); })
      .def("norm", [](const Batch& self) { return std::sqrt(Item(SumOfSquares(self.grads)).as_double()); })
      .def("scale", &Batch::Scale)
      .def("clip_on_device", &Batch::ClipOnDevice);
}

}  // namespace chainerx
