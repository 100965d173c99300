#include "bindings/bindings.h"
#include "bindings/packed.h"
#include "bindings/wrong_calls.h"
#include "front/framework.h"
#include "kernels/launch.h"

namespace chainerx {
namespace {

// pybind11 lets Python make an instance with no C++ object in it, through a bare __new__ or an old pickle protocol.
void ForbidEmptyInstances(const py::object& type) {
  const py::object own = type.attr("__dict__");
  if (!own.contains("__reduce__")) {
    type.attr("__reduce__") = py::cpp_function(
        [](py::handle self) { throw py::type_error(Text("cannot pickle or copy a ", Py_TYPE(self.ptr())->tp_name)); },
        py::is_method(type));
  }
  if (own.contains("__new__")) return;
  // Constructs at once; pybind11 ignores the __init__ that follows. A subclass's arguments are its own.
  type.attr("__new__") = py::staticmethod(
      py::cpp_function([type = py::handle(type)](py::handle cls, const py::args& args, const py::kwargs& kwargs) {
        const py::object self = type.attr("__base__").attr("__new__")(cls), init = type.attr("__init__");
        cls.is(type) ? init(self, *args, **kwargs) : init(self);
        return self;
      }));
}

// Once Python has shut down, PyGILState_Check says yes to every thread.
void* ReleaseGil() { return PyGILState_Check() && Py_IsInitialized() ? PyEval_SaveThread() : nullptr; }

}  // namespace

PYBIND11_MODULE(_core, m) {
  SetLockHooks({.release = ReleaseGil,
                .acquire = [](void* state) { PyEval_RestoreThread(static_cast<PyThreadState*>(state)); }});
  FromDtype(Dtype::kBool);  // Imports NumPy now, while no other thread can wait for it.
  BindErrors(m);
  BindArrayType(m);
  BindDevices(m);
  BindForeignBackend(m);
  BindGuard(m);
  BindMemory(m);
  BindBatches(m);
  BindAutograd(m);
  BindElementwise(m);
  BindTracing(m);
  BindRoutines(m);
  BindSequences(m);
  BindVision(m);
  BindPacked(m);
  BindFramework(m);
  const py::handle bound_class = py::type::handle_of(m.attr("Context"));
  for (const auto& [name, value] : py::dict(m.attr("__dict__"))) {
    if (py::isinstance(value, bound_class)) ForbidEmptyInstances(py::reinterpret_borrow<py::object>(value));
  }
  ExplainWrongCalls(m);
}

}  // namespace chainerx
