#include <pybind11/numpy.h>

#include <unordered_map>

#include "bindings/bindings.h"

// The memory guard of chainerx.tensor: a NumPy array is read-only for as long as a graph needs its values.
// NumPy expects a view to be writeable only if its owner is, so an owner and its views share one lock.

namespace chainerx {
namespace {

using py::detail::array_proxy;
constexpr int kWriteable = py::detail::npy_api::NPY_ARRAY_WRITEABLE_;

// It lives in a capsule, and makes its arrays writeable again when the last reference to that is gone.
struct Lock {
  py::handle capsule;
  py::object owner;
  std::unordered_map<PyObject*, py::object> views;  // Weak references.
};

// By owner. It is never destroyed, as capsules may outlive static objects.
auto& locks = *new std::unordered_map<PyObject*, Lock>;

int& Flags(py::handle array) { return array_proxy(array.ptr())->flags; }
py::handle Base(py::handle array) { return array_proxy(array.ptr())->base; }

py::handle OwnerOf(py::handle array) {
  if (!IsNumpyArray(array)) throw py::type_error(Text("expected a NumPy array, not ", Py_TYPE(array.ptr())->tp_name));
  while (Base(array) && IsNumpyArray(Base(array))) array = Base(array);
  return array;
}

// A view taken from a locked array has inherited its flag, but a broadcast one would be read-only anyway.
bool IsBroadcast(py::handle array) {
  const auto& a = *array_proxy(array.ptr());
  for (int i = 0; i < a.nd; ++i) {
    if (a.strides[i] == 0 && a.dimensions[i] > 1) return true;
  }
  return false;
}

void Release(PyObject* capsule) {
  const py::error_scope pending;  // The capsule may go while an exception unwinds.
  const auto entry = locks.extract(static_cast<PyObject*>(PyCapsule_GetPointer(capsule, nullptr)));
  if (!entry) return;
  Flags(entry.mapped().owner) |= kWriteable;
  for (const auto& [address, reference] : entry.mapped().views) {
    if (const py::object view = Dereference(reference); !view.is_none()) Flags(view) |= kWriteable;
  }
}

py::object Acquire(py::handle array) {
  const py::handle owner = OwnerOf(array);
  const auto found = locks.find(owner.ptr());
  const bool was_locked = found != locks.end();
  if (!was_locked && !(Flags(owner) & kWriteable)) return py::none();
  const py::object capsule = was_locked ? py::reinterpret_borrow<py::object>(found->second.capsule)
                                        : Steal(PyCapsule_New(owner.ptr(), nullptr, Release));
  Lock& lock = locks[owner.ptr()];
  if (!was_locked) {
    lock.capsule = capsule;
    lock.owner = py::reinterpret_borrow<py::object>(owner);
    Flags(owner) &= ~kWriteable;
  }
  for (; !array.is(owner); array = Base(array)) {
    if (!(Flags(array) & kWriteable) && (!was_locked || IsBroadcast(array))) continue;
    py::object reference = Steal(PyWeakref_NewRef(array.ptr(), nullptr));
    lock.views[array.ptr()] = std::move(reference);
    Flags(array) &= ~kWriteable;
  }
  return capsule;
}

bool IsWriteable(py::handle array) {
  const py::handle owner = OwnerOf(array);
  return (Flags(array) & kWriteable) || (locks.contains(owner.ptr()) && (array.is(owner) || !IsBroadcast(array)));
}

PyMethodDef functions[] = {
    {"lock_array", [](PyObject*, PyObject* array) { return Guarded([&] { return Acquire(array); }); }, METH_O,
     "Keeps an array and its owner read-only while the result lives. It is None if the owner was read-only already."},
    {}};

}  // namespace

void BindGuard(py::module_& m) {
  if (PyModule_AddFunctions(m.ptr(), functions) != 0) throw py::error_already_set();
  m.def("is_writeable", IsWriteable, "Whether an array could be written but for the locks.");
}

}  // namespace chainerx
