#pragma once

// Conversions between Python objects and the core's types. With these, a routine is bound by naming it.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>

#include "array/array.h"
#include "kernels/iterator.h"
#include "ops/key.h"

namespace chainerx {

namespace py = pybind11;
using namespace py::literals;

// chainerx.ndarray is a plain CPython type: through py::class_, `a + b` would cost several times as much.
struct PyArray {
  PyObject ob_base;
  Array array;
  PyObject* weak_references;
};
extern PyTypeObject* array_type;

inline bool IsArray(py::handle object) { return Py_TYPE(object.ptr()) == array_type; }
inline const Array& Unwrap(py::handle object) { return reinterpret_cast<PyArray*>(object.ptr())->array; }
// The same object each time, while it lives. A null array becomes None.
py::object Wrap(Array array);

bool IsNumpyArray(py::handle object);
std::optional<Dtype> DtypeOfNumpyArray(py::handle array);
// Views that share memory, on a native device.
Array FromNumpy(py::handle array, Device& device);
py::object ToNumpy(const Array& array);

Dtype ToDtype(py::handle specifier);
py::handle FromDtype(Dtype dtype);
// None is the default device.
Device& ToDeviceOrDefault(py::handle specifier);
std::optional<int64_t> ToInteger(py::handle object);
std::optional<Scalar> ToScalar(py::handle object);
py::object FromScalar(Scalar scalar);
// An integer, or a sequence of them.
std::optional<Ints> ToInts(py::handle object);
py::object FromInts(const Ints& ints);
// Empty if it is not a basic index.
std::optional<Key> ToKey(py::handle object);

// A parameter that may be None, which becomes a null array. A plain Array parameter refuses None.
struct MaybeArray : Array {};
using MaybeArrays = SmallVector<MaybeArray, 4>;
inline Arrays ToArrays(const MaybeArrays& arrays) { return Arrays(arrays.begin(), arrays.end()); }

inline py::object Steal(PyObject* result) {
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

inline py::object Dereference(py::handle weak_reference) {
  return weak_reference.is_none() ? py::none() : Steal(PyObject_CallNoArgs(weak_reference.ptr()));
}

// Turns the exception being handled into a Python error.
void RestoreError();

// Runs the body of a CPython slot, which must return null and not throw.
template <class Body>
PyObject* Guarded(Body body) {
  try {
    return body().release().ptr();
  } catch (const std::exception&) {
    RestoreError();
    return nullptr;
  }
}

// Adds a method to ndarray; its first parameter is the array.
template <class F, class... Extra>
void Method(const char* name, F&& f, const Extra&... extra) {
  const py::handle type(reinterpret_cast<PyObject*>(array_type));
  type.attr(name) = py::cpp_function(std::forward<F>(f), py::name(name), py::is_method(type), extra...);
}

}  // namespace chainerx

namespace pybind11::detail {

template <class T, std::optional<T> (*kFrom)(handle), object (*kTo)(const T&) = nullptr>
struct function_caster {
  static constexpr auto name = const_name("object");
  template <class U>
  using cast_op_type = movable_cast_op_type<U>;
  operator T&() { return *value; }
  operator T&&() && { return std::move(*value); }
  operator T*() { return &*value; }

  bool load(handle source, bool) { return (value = kFrom(source)).has_value(); }
  static handle cast(const T& source, return_value_policy, handle) { return kTo(source).release(); }

  std::optional<T> value;
};

namespace cx {
using namespace chainerx;

inline std::optional<Array> LoadArray(handle h) { return IsArray(h) ? std::optional(Unwrap(h)) : std::nullopt; }
inline std::optional<MaybeArray> LoadMaybeArray(handle h) {
  if (h.is_none()) return MaybeArray{};
  return IsArray(h) ? std::optional(MaybeArray{Unwrap(h)}) : std::nullopt;
}
inline std::optional<Operand> LoadOperand(handle h) {
  if (IsArray(h)) return Unwrap(h);
  const std::optional<Scalar> scalar = ToScalar(h);
  return scalar ? std::optional<Operand>(*scalar) : std::nullopt;
}
inline std::optional<Dtype> LoadDtype(handle h) { return ToDtype(h); }
inline object CastArray(const Array& a) { return Wrap(a); }
inline object CastDtype(const Dtype& dtype) { return reinterpret_borrow<object>(FromDtype(dtype)); }
inline object CastScalar(const Scalar& scalar) { return FromScalar(scalar); }
}  // namespace cx

#define CHAINERX_CASTER(Type, label, ...)                                             \
  template <>                                                                         \
  struct type_caster<chainerx::Type> : function_caster<chainerx::Type, __VA_ARGS__> { \
    static constexpr auto name = const_name(label);                                   \
  }

CHAINERX_CASTER(Array, "ndarray", cx::LoadArray, cx::CastArray);
CHAINERX_CASTER(MaybeArray, "ndarray | None", cx::LoadMaybeArray);
CHAINERX_CASTER(Operand, "ndarray | float", cx::LoadOperand);
CHAINERX_CASTER(Dtype, "dtype", cx::LoadDtype, cx::CastDtype);
CHAINERX_CASTER(Scalar, "float", chainerx::ToScalar, cx::CastScalar);
CHAINERX_CASTER(Ints, "int | Sequence[int]", chainerx::ToInts, chainerx::FromInts);
CHAINERX_CASTER(Key, "basic index", chainerx::ToKey);

template <class T, int N>
struct type_caster<chainerx::SmallVector<T, N>> : list_caster<chainerx::SmallVector<T, N>, T> {};

}  // namespace pybind11::detail
