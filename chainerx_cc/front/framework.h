#pragma once

// What the framework's hot paths know of its Python classes. The classes are defined in Python, with __slots__;
// chainer/builtin.py hands them over, and this code reads and fills the slots directly.

#include "autograd/pullback.h"
#include "bindings/casters.h"

namespace chainerx {

// One of the __slots__ of a class. The caller makes sure that an object is an instance.
class Member {
 public:
  Member() = default;
  Member(py::handle type, const char* name);

  // None if it is not set.
  py::object operator()(py::handle object) const {
    return py::reinterpret_borrow<py::object>(at(object) != nullptr ? at(object) : Py_None);
  }
  void Set(py::handle object, py::handle value) const { Py_XSETREF(at(object), value.inc_ref().ptr()); }

 private:
  PyObject*& at(py::handle object) const {
    return *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object.ptr()) + offset_);
  }

  Py_ssize_t offset_ = 0;
};

struct Class {
  bool Has(py::handle object) const {
    return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr()));
  }
  py::handle type;
};

struct Framework {
  explicit Framework(const py::dict& names);

  struct : Class {
    Member data, node, requires_grad, grad, loss_scale;
  } variable;
  struct : Class {
    Member variable, creator, data, rank, requires_grad, name, shape, dtype;
  } node;
  struct : Class {
    Member inputs, outputs, rank, pullback, direct;
  } builtin;

  py::handle config, global_config, hook_state;  // The first and last are thread-local.
  py::handle gpu_array_type, to_core, from_core;
  py::handle own_gradient, explain_error, apply_foreign;
};

const Framework& framework();

inline py::handle Interned(const char* text) { return PyUnicode_InternFromString(text); }

// An instance with no slot set, made without calling __init__.
inline py::object Allocate(py::handle type) {
  auto* cls = reinterpret_cast<PyTypeObject*>(type.ptr());
  return Steal(cls->tp_alloc(cls, 0));
}

// Reads the dictionaries of the settings, as going through `config` would run Python.
class ThreadConfig {
 public:
  ThreadConfig();
  bool IsSet(py::handle name) const;

 private:
  py::object local_;
};

py::object RawArrayOf(py::handle variable);
py::object NewVariable(py::handle raw_array, bool requires_grad);
// The Variable of a VariableNode, or None if it is gone.
py::object VariableOf(py::handle node);

// Between core arrays and NumPy's or CuPy's, sharing memory.
Array ImportArray(py::handle raw_array);
inline Array AsArray(py::handle raw_array) { return IsArray(raw_array) ? Unwrap(raw_array) : ImportArray(raw_array); }
py::object ExportArray(const Array& array);

// A node's pullback, in a capsule: it is much cheaper to make than a pybind11 object.
py::object Encapsulate(Pullback pullback);
const Pullback& PullbackOf(py::handle builtin_node);

// Whether a built-in function's class has had its backward replaced.
bool HasOwnBackward(PyTypeObject* node_type);

void BindFramework(py::module_& m);
void BindApply(py::module_& m);
void BindVariableBackprop(py::module_& m);
void BindUpdate(py::module_& m);
void BindReplay(py::module_& m);
void BindState(py::module_& m);

}  // namespace chainerx
