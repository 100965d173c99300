#include "bindings/bindings.h"

namespace chainerx {
namespace {

// In the order of ErrorKind.
PyObject* error_types[9];

}  // namespace

void BindErrors(py::module_& m) {
  const auto define = [&](const char* name, const char* doc) {
    PyObject* type = PyErr_NewExceptionWithDoc(Text("chainerx.", name).c_str(), doc, PyExc_Exception, nullptr);
    m.attr(name) = py::handle(type);
    return type;
  };
  PyObject* types[] = {define("ChainerxError", "A misuse that no other error describes, such as of a graph."),
                       define("BackendError", "A backend is unknown or cannot be used."),
                       define("ContextError", "A context is missing, or is the wrong one."),
                       define("DeviceError", "A device is misnamed, or arrays are on different ones."),
                       define("DimensionError", "A shape or an axis does not fit."),
                       define("DtypeError", "A dtype is unsupported, or wrong for the operation."),
                       define("GradientError", "A gradient does not match its array."),
                       PyExc_IndexError,
                       PyExc_ValueError};
  std::ranges::copy(types, error_types);
  define("GradientCheckError", "A gradient differs from its numerical estimate.");
  define("NotImplementedError", "The routine does not support these arguments.");

  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      std::rethrow_exception(error);
    } catch (const Error&) {
      RestoreError();
    }
  });
}

void RestoreError() {
  try {
    throw;
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const py::builtin_exception& error) {
    error.set_error();
  } catch (const Error& error) {
    PyErr_SetString(error_types[static_cast<int>(error.kind())], error.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

}  // namespace chainerx
