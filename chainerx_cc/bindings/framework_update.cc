#include "autograd/backward.h"
#include "bindings/framework.h"
#include "kernels/launch.h"
#include "kernels/optimizer.h"

// What a step does for each parameter: finding it, clearing its gradient and updating it (chainer/optimizers/_base.py).
// In a small model, the Python calls around each kernel would cost several times as much as the kernel.

namespace chainerx {
namespace {

struct Names {
  py::handle update_rule = Interned("update_rule"), enabled = Interned("enabled"), t = Interned("t"),
             hyperparam = Interned("hyperparam"), parent = Interned("_parent"), own = Interned("_own"),
             state = Interned("_state"), state_device = Interned("_state_device_"), device = Interned("device"),
             kernel = Interned("_kernel_"), state_names = Interned("_state_names_"),
             update_core = Interned("update_core"), param_names = Interned("_params"), params = Interned("params"),
             child_links = Interned("_child_links_");
};

const Names& names() {
  static const Names interned;
  return interned;
}

py::object Get(py::handle object, py::handle name) { return Steal(PyObject_GetAttr(object.ptr(), name.ptr())); }

Array Buffer(py::handle array) {
  if (IsArray(array)) return Unwrap(array);
  if (IsNumpyArray(array)) return FromNumpy(array, DefaultContext().host());
  throw py::type_error(Text("expected a NumPy or chainerx array, not ", Py_TYPE(array.ptr())->tp_name));
}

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

class Update {
 public:
  Update(py::handle rule_type, py::handle hyperparam, py::tuple extras)
      : rule_type_(rule_type), hyperparam_(hyperparam), extras_(std::move(extras)) {}

  // False, with nothing done, unless the parameter has a plain gradient and its rule only follows the optimizer.
  bool TryStep(py::handle param) {
    const auto& slots = framework().variable;
    if (!slots.Has(param) || !slots.loss_scale(param).is_none()) return false;
    const py::object raw = RawArrayOf(param), rule = Get(param, names().update_rule);
    if (!Follows(rule, raw)) return false;
    const Array grad = GradientOf(param, raw);
    if (!grad) return false;

    const py::object t = Get(rule, names().t) + py::int_(1);
    py::setattr(rule, names().t, t);
    if (!t_ || !t.equal(t_)) AskForKernel(rule, t);
    if (kernel_.empty()) return Get(rule, names().update_core)(param), true;
    const py::object stored = Get(rule, names().state);
    Arrays state;
    for (py::handle name : state_names_) state.push_back(Buffer(Steal(PyObject_GetItem(stored.ptr(), name.ptr()))));
    OptimizerStep(kernel_, Buffer(raw), grad, state, hyper_);
    return true;
  }

 private:
  bool Follows(py::handle rule, py::handle raw) const {
    if (!py::type::handle_of(rule).is(rule_type_) || Get(rule, names().enabled).ptr() != Py_True) return false;
    if (!IsArray(raw) && !IsNumpyArray(raw)) return false;
    if (!Get(rule, names().state_device).is(IsArray(raw) ? Get(raw, names().device) : py::none())) return false;
    const py::object hyperparam = Get(rule, names().hyperparam);
    if (!Get(hyperparam, names().parent).is(hyperparam_) || py::len(Get(hyperparam, names().own)) > 0) return false;
    const py::object own = Steal(PyObject_GenericGetDict(rule.ptr(), nullptr));
    return std::none_of(extras_.begin(), extras_.end(),
                        [&](py::handle name) { return PyDict_GetItem(own.ptr(), name.ptr()) != nullptr; });
  }

  static Array GradientOf(py::handle param, py::handle raw) {
    if (IsArray(raw)) return IsGradRequired(Unwrap(raw)) ? GetGrad(Unwrap(raw)) : Array();
    const py::object grad = framework().variable.grad(param);
    return IsNumpyArray(grad) ? Buffer(grad) : Array();
  }

  // Rules that have made equally many steps share one set of arguments.
  void AskForKernel(py::handle rule, const py::object& t) {
    t_ = t;
    kernel_.clear();
    const py::object answer = Get(rule, names().kernel)();
    if (answer.is_none()) return;
    const auto [name, values] = answer.cast<std::pair<std::string, py::tuple>>();
    kernel_ = name;
    hyper_ = ToHyperparameters({PySequence_Fast_ITEMS(values.ptr()), values.size()});
    state_names_ = Get(rule, names().state_names);
  }

  py::handle rule_type_, hyperparam_;
  py::tuple extras_, state_names_;
  py::object t_;
  std::string kernel_;  // Empty if the rule is a formula.
  Scalars hyper_;
};

// optimizer_step(kernel, param, grad, state, *hyper). It too is called for every parameter, where there are hooks.
PyObject* Step(PyObject*, PyObject* const* args, Py_ssize_t count) {
  return Guarded([&] {
    const char* rule = count >= 4 && PyUnicode_Check(args[0]) ? PyUnicode_AsUTF8(args[0]) : nullptr;
    if (rule == nullptr)
      throw py::type_error("optimizer_step takes a rule's name, a parameter, its gradient and its state");
    Arrays state;
    for (py::handle array : py::tuple(py::reinterpret_borrow<py::object>(args[3]))) state.push_back(Buffer(array));
    OptimizerStep(rule, Buffer(args[1]), Buffer(args[2]), state, ToHyperparameters({args + 4, args + count}));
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
  m.def("update_parameters",
        [](py::handle params, py::handle rule_type, py::handle hyperparam, py::tuple extras, py::handle otherwise) {
          Update update(rule_type, hyperparam, std::move(extras));
          for (py::handle param : params) {
            if (!update.TryStep(param)) otherwise(param);
          }
        });
}

}  // namespace chainerx
