#pragma once

#include "bindings/casters.h"

// Each part of the extension module.

namespace chainerx {

void BindErrors(py::module_& m);
void BindArrayType(py::module_& m);
void BindDevices(py::module_& m);
void BindForeignBackend(py::module_& m);
void BindBatches(py::module_& m);
void BindGuard(py::module_& m);
void BindMemory(py::module_& m);
void BindAutograd(py::module_& m);
void BindElementwise(py::module_& m);
void BindTracing(py::module_& m);
void BindRoutines(py::module_& m);
void BindHostRoutines(py::module_& m);
void BindSequences(py::module_& m);
void BindVision(py::module_& m);

// Tells the tracer, if there is one, of a gradient rule that its operations do not show.
void NoteCustomGradient(py::handle name);

// Makes a class that only the core may construct: an empty instance from __new__ would crash its methods.
template <class Class>
Class Sealed(Class type) {
  type.def_static("__new__", [](const py::object& cls, const py::args&, const py::kwargs&) {
    throw py::type_error(std::string(py::str(cls)) + " cannot be constructed directly");
  });
  return type;
}

}  // namespace chainerx
