#include "bindings/wrong_calls.h"

#include <unordered_map>

// pybind11 has no hook for its message about arguments that fit no overload. But it enters every function through one
// dispatcher, so ours goes in front of that, and costs a call that succeeds one comparison.

namespace chainerx {
namespace {

PyCFunction dispatcher = nullptr;

// Each function and its name in the module, such as "ndarray.sum", by what the dispatcher gets as `self`.
std::unordered_map<PyObject*, std::pair<py::handle, std::string>> described;

template <class To, class From>
To Recast(From function) {
  return reinterpret_cast<To>(reinterpret_cast<void (*)()>(function));
}

// Rewords the pending error if it is about the arguments. `given` makes the positional and the keyword ones.
template <class Given>
PyObject* Explain(PyObject* self, Given given) {
  if (!PyErr_ExceptionMatches(PyExc_TypeError)) return nullptr;
  py::error_already_set error;
  return Guarded([&]() -> py::object {
    if (error.trace()) throw error;  // It comes from Python code that the function called.
    const auto& [function, name] = described.at(self);
    const auto [args, kwargs] = given();
    const py::object text =
        py::module_::import("chainerx._wrong_calls").attr("explain")(name, function, error.value(), args, kwargs);
    if (text.is_none()) throw error;
    throw py::type_error(text.template cast<std::string>());
  });
}

PyObject* CallWithVector(PyObject* self, PyObject* const* items, Py_ssize_t count, PyObject* names) {
  if (PyObject* result = Recast<decltype(&CallWithVector)>(dispatcher)(self, items, count, names)) return result;
  return Explain(self, [&] {
    py::list args;
    py::dict kwargs;
    for (Py_ssize_t i = 0; i < count; ++i) args.append(py::handle(items[i]));
    for (Py_ssize_t i = 0; names != nullptr && i < PyTuple_GET_SIZE(names); ++i)
      kwargs[py::handle(PyTuple_GET_ITEM(names, i))] = py::handle(items[count + i]);
    return std::pair(args, kwargs);
  });
}

// The convention of older versions of pybind11.
PyObject* CallWithTuple(PyObject* self, PyObject* args, PyObject* kwargs) {
  if (PyObject* result = Recast<decltype(&CallWithTuple)>(dispatcher)(self, args, kwargs)) return result;
  return Explain(self, [&] { return std::pair(py::handle(args), py::handle(kwargs != nullptr ? kwargs : Py_None)); });
}

void Intercept(py::handle member, const std::string& name) {
  if (PyObject_TypeCheck(member.ptr(), &PyProperty_Type)) {
    for (const char* accessor : {"fget", "fset"}) Intercept(member.attr(accessor), name);
    return;
  }
  if (PyInstanceMethod_Check(member.ptr())) member = PyInstanceMethod_GET_FUNCTION(member.ptr());
  if (!PyCFunction_Check(member.ptr())) return;
  PyMethodDef& definition = *reinterpret_cast<PyCFunctionObject*>(member.ptr())->m_ml;
  if (definition.ml_meth != dispatcher) return;
  described[PyCFunction_GET_SELF(member.ptr())] = {member.inc_ref(), name};
  definition.ml_meth = (definition.ml_flags & METH_FASTCALL) != 0 ? Recast<PyCFunction>(CallWithVector)
                                                                  : Recast<PyCFunction>(CallWithTuple);
}

}  // namespace

void ExplainWrongCalls(const py::module_& m) {
  dispatcher = PyCFunction_GetFunction(py::cpp_function([] {}).ptr());
  for (const auto& [key, value] : py::dict(m.attr("__dict__"))) {
    const std::string name = py::str(key);
    Intercept(value, name);
    if (!PyType_Check(value.ptr())) continue;
    for (py::handle member : value.attr("__dict__"))
      Intercept(py::getattr(value, member, py::none()), name + "." + std::string(py::str(member)));
  }
}

}  // namespace chainerx
