#include "front/framework.h"

#include "bindings/bindings.h"
#include "ops/autocast.h"

// After Python.h, which it needs.
#include <structmember.h>

namespace chainerx {
namespace {

constexpr const char* kPullbackName = "chainerx.pullback";

const Framework* bound = nullptr;

}  // namespace

Member::Member(py::handle type, const char* name) {
  const py::object descriptor = type.attr(name);
  if (Py_TYPE(descriptor.ptr()) != &PyMemberDescr_Type) throw py::type_error(Text(name, " must be in __slots__"));
  offset_ = reinterpret_cast<PyMemberDescrObject*>(descriptor.ptr())->d_member->offset;
}

Framework::Framework(const py::dict& names) {
  const auto get = [&](const char* name) { return py::object(names[name]).release(); };
  py::handle t = get("Variable");
  variable = {{t}, {t, "_data"}, {t, "_graph_node"}, {t, "_requires_grad"}, {t, "_grad"}, {t, "_loss_scale"}};
  t = get("VariableNode");
  node = {{t},         {t, "_variable"}, {t, "_creator_node"}, {t, "_data"}, {t, "_rank"}, {t, "_requires_grad"},
          {t, "name"}, {t, "shape"},     {t, "dtype"}};
  t = get("BuiltinNode");
  builtin = {{t}, {t, "inputs"}, {t, "outputs"}, {t, "rank"}, {t, "_pullback_"}, {t, "_direct_"}};
  config = get("config");
  global_config = get("global_config");
  hook_state = get("hook_state");
  gpu_array_type = get("gpu_array_type");
  to_core = get("to_core");
  from_core = get("from_core");
  own_gradient = get("own_gradient");
  explain_error = get("explain_error");
  apply_foreign = get("apply_foreign");
}

const Framework& framework() {
  if (bound == nullptr) throw ChainerxError("import chainer first");
  return *bound;
}

ThreadConfig::ThreadConfig() {
  static const py::handle name = Interned("__dict__");
  local_ = Steal(PyObject_GetAttr(framework().config.ptr(), name.ptr()));
}

bool ThreadConfig::IsSet(py::handle name) const {
  if (PyObject* own = PyDict_GetItem(local_.ptr(), name.ptr())) return PyObject_IsTrue(own) == 1;
  return PyObject_IsTrue(Steal(PyObject_GetAttr(framework().global_config.ptr(), name.ptr())).ptr()) == 1;
}

py::object RawArrayOf(py::handle variable) {
  const py::object cell = framework().variable.data(variable);
  if (!PyList_Check(cell.ptr()) || PyList_GET_SIZE(cell.ptr()) != 1)
    throw py::type_error("the Variable was not initialized");
  return py::reinterpret_borrow<py::object>(PyList_GET_ITEM(cell.ptr(), 0));
}

py::object NewVariable(py::handle raw_array, bool requires_grad) {
  const auto& slots = framework().variable;
  py::object variable = Allocate(slots.type);
  const py::list cell(1);
  PyList_SET_ITEM(cell.ptr(), 0, raw_array.inc_ref().ptr());
  slots.data.Set(variable, cell);
  slots.requires_grad.Set(variable, requires_grad ? Py_True : Py_False);
  for (const Member* slot : {&slots.node, &slots.grad, &slots.loss_scale}) slot->Set(variable, Py_None);
  return variable;
}

py::object VariableOf(py::handle node) {
  py::object variable = Dereference(framework().node.variable(node));
  return framework().variable.Has(variable) ? variable : py::none();
}

Array ImportArray(py::handle raw_array) {
  if (IsNumpyArray(raw_array)) return FromNumpy(raw_array, DefaultContext().host());
  return framework().to_core(raw_array).cast<Array>();
}

py::object ExportArray(const Array& array) {
  return array.device().is_native() ? ToNumpy(array) : framework().from_core(array.View());
}

py::object Encapsulate(Pullback pullback) {
  return Steal(PyCapsule_New(new Pullback(std::move(pullback)), kPullbackName, [](PyObject* capsule) {
    delete static_cast<Pullback*>(PyCapsule_GetPointer(capsule, kPullbackName));
  }));
}

const Pullback& PullbackOf(py::handle node) {
  const auto& builtin = framework().builtin;
  if (!builtin.Has(node) || !PyCapsule_IsValid(builtin.pullback(node).ptr(), kPullbackName)) {
    throw ChainerxError("the node has not been applied with backprop enabled");
  }
  return *static_cast<Pullback*>(PyCapsule_GetPointer(builtin.pullback(node).ptr(), kPullbackName));
}

void BindFramework(py::module_& m) {
  m.def("bind_framework", [](const py::dict& names) {
    bound = new Framework(names);
    autocast_setting = [] {
      const py::gil_scoped_acquire lock;
      static const py::handle name = Interned("autocast");
      return ThreadConfig().IsSet(name);
    };
  });
  m.def("pullback_of", [](py::handle node) { return Pullback(PullbackOf(node)); });
  m.def("encapsulate", Encapsulate);
  BindApply(m);
  BindVariableBackprop(m);
  BindUpdate(m);
  BindReplay(m);
}

}  // namespace chainerx
