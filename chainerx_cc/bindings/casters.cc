#include "bindings/casters.h"

#include <pybind11/numpy.h>

#include <array>

namespace chainerx {
namespace {

using py::detail::array_proxy;
using py::detail::npy_api;

constexpr int kWritable = npy_api::NPY_ARRAY_WRITEABLE_;

// Looked up once and never released, since arrays may be converted while the interpreter shuts down.
struct Numpy {
  Numpy() {
    const py::module_ numpy = py::module_::import("numpy");
    py::module_::import("ml_dtypes");  // Teaches NumPy the name bfloat16.
    const auto keep = [](py::object object) { return object.release(); };
    for (int i = 0; i < kDtypeCount; ++i) dtypes[i] = keep(py::dtype(DtypeName(static_cast<Dtype>(i))));
    bool_type = keep(numpy.attr("bool_"));
    integer_type = keep(numpy.attr("integer"));
    bfloat16_type = keep(dtypes[static_cast<int>(Dtype::kBFloat16)].attr("type"));
    float_type = keep(numpy.attr("floating"));
  }

  npy_api& api = npy_api::get();
  std::array<py::handle, kDtypeCount> dtypes;
  py::handle bool_type, integer_type, float_type, bfloat16_type;
};

const Numpy& numpy() {
  static const Numpy instance;
  return instance;
}

bool IsA(py::handle object, py::handle type) {
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr()));
}

std::optional<Dtype> FromDescriptor(py::handle descriptor) {
  const auto& dtypes = numpy().dtypes;
  for (const bool exactly : {true, false}) {
    for (int i = kDtypeCount - 1; i >= 0; --i) {
      if (exactly ? descriptor.is(dtypes[i]) : numpy().api.PyArray_EquivTypes_(descriptor.ptr(), dtypes[i].ptr())) {
        return static_cast<Dtype>(i);
      }
    }
  }
  return std::nullopt;
}

[[noreturn]] void RefuseDtype(py::handle descriptor) {
  throw DtypeError("chainerx has no dtype ", std::string(py::str(descriptor)));
}

void ReleaseOwner(Storage& storage) {
  if (!Py_IsInitialized()) return;
  const PyGILState_STATE state = PyGILState_Ensure();
  Py_DECREF(static_cast<PyObject*>(storage.owner));
  PyGILState_Release(state);
}

// The storage of the core array that a NumPy array is a view of, if there is one.
const std::shared_ptr<Storage>* StorageBeneath(py::handle array) {
  py::handle base = array_proxy(array.ptr())->base;
  while (base && IsNumpyArray(base)) base = array_proxy(base.ptr())->base;
  return base && IsArray(base) ? &Unwrap(base).storage() : nullptr;
}

}  // namespace

bool IsNumpyArray(py::handle object) { return numpy().api.PyArray_Check_(object.ptr()); }

std::optional<Dtype> DtypeOfNumpyArray(py::handle array) { return FromDescriptor(array_proxy(array.ptr())->descr); }

Array FromNumpy(py::handle array, Device& device) {
  const py::detail::PyArray_Proxy& a = *array_proxy(array.ptr());
  const std::optional<Dtype> dtype = FromDescriptor(a.descr);
  if (!dtype) RefuseDtype(a.descr);
  Shape shape(a.dimensions, a.dimensions + a.nd);
  Strides strides(a.strides, a.strides + a.nd);
  const auto [low, high] = ByteRange(shape, strides, ItemSize(*dtype));
  const bool writable = a.flags & kWritable;

  std::shared_ptr<Storage> storage;
  if (const auto* beneath = StorageBeneath(array); beneath != nullptr && (*beneath)->writable == writable) {
    storage = *beneath;
  } else {
    storage = std::make_shared<Storage>(a.data + low, high - low, ReleaseOwner, array.inc_ref().ptr());
    storage->writable = writable;
    storage->borrowed = true;
  }
  const int64_t offset = a.data - storage->data;
  return Array(std::move(shape), std::move(strides), *dtype, device, std::move(storage), offset);
}

py::object ToNumpy(const Array& a) {
  static_assert(sizeof(Py_intptr_t) == sizeof(int64_t));
  const npy_api& api = numpy().api;
  py::object array = Steal(api.PyArray_NewFromDescr_(api.PyArray_Type_, FromDtype(a.dtype()).inc_ref().ptr(), a.ndim(),
                                                     reinterpret_cast<const Py_intptr_t*>(a.shape().data()),
                                                     reinterpret_cast<const Py_intptr_t*>(a.strides().data()), a.data(),
                                                     a.storage()->writable ? kWritable : 0, nullptr));
  // The base keeps the memory alive, but must not keep a graph.
  py::object base = Wrap(a.body()->vertex || a.body()->wrapper != nullptr ? a.View() : a);
  if (api.PyArray_SetBaseObject_(array.ptr(), base.release().ptr()) != 0) throw py::error_already_set();
  return array;
}

Dtype ToDtype(py::handle specifier) {
  if (specifier.is_none()) throw py::type_error("a dtype is required, not None");
  py::object descriptor;
  try {
    descriptor = py::dtype::from_args(py::reinterpret_borrow<py::object>(specifier));
  } catch (const py::error_already_set&) {
    if (PyUnicode_Check(specifier.ptr())) RefuseDtype(py::repr(specifier));
    throw;
  }
  if (const std::optional<Dtype> dtype = FromDescriptor(descriptor)) return *dtype;
  RefuseDtype(descriptor);
}

py::handle FromDtype(Dtype dtype) { return numpy().dtypes[static_cast<int>(dtype)]; }

Device& ToDeviceOrDefault(py::handle specifier) {
  if (specifier.is_none()) return DefaultDevice();
  if (PyUnicode_Check(specifier.ptr())) return DefaultContext().GetDevice(specifier.cast<std::string>());
  if (py::isinstance<Device>(specifier)) return specifier.cast<Device&>();
  throw py::type_error(Text("a device is a chainerx.Device, a name or None, not ", Py_TYPE(specifier.ptr())->tp_name));
}

std::optional<int64_t> ToInteger(py::handle object) {
  if (!PyLong_Check(object.ptr()) && !IsA(object, numpy().integer_type)) return std::nullopt;
  // One that is too large is clipped, and is then out of range for any shape or index.
  const Py_ssize_t value = PyNumber_AsSsize_t(object.ptr(), nullptr);
  if (value == -1 && PyErr_Occurred()) throw py::error_already_set();
  return value;
}

std::optional<Scalar> ToScalar(py::handle object) {
  if (PyFloat_Check(object.ptr())) return PyFloat_AS_DOUBLE(object.ptr());
  if (PyBool_Check(object.ptr()) || IsA(object, numpy().bool_type)) return PyObject_IsTrue(object.ptr()) == 1;
  const std::optional<int64_t> integer = ToInteger(object);
  if (integer && ((*integer != INT64_MAX && *integer != INT64_MIN) || object.equal(py::int_(*integer))))
    return *integer;
  if (integer || IsA(object, numpy().float_type) || IsA(object, numpy().bfloat16_type))
    return PyFloat_AS_DOUBLE(Steal(PyNumber_Float(object.ptr())).ptr());
  return std::nullopt;
}

py::object FromScalar(Scalar scalar) {
  if (IsFloat(scalar.dtype())) return py::float_(scalar.as_double());
  return scalar.dtype() == Dtype::kBool ? py::object(py::bool_(scalar.as_bool())) : py::int_(scalar.as_int());
}

std::optional<Ints> ToInts(py::handle object) {
  if (const std::optional<int64_t> one = ToInteger(object)) return Ints{*one};
  if (IsNumpyArray(object) || IsArray(object)) return ToInts(object.attr("tolist")());
  if (!PySequence_Check(object.ptr()) || PyUnicode_Check(object.ptr())) return std::nullopt;
  Ints ints;
  for (py::handle item : py::tuple(py::reinterpret_borrow<py::object>(object))) {
    const std::optional<int64_t> value = IsNumpyArray(item) ? ToInteger(item.attr("tolist")()) : ToInteger(item);
    if (!value) return std::nullopt;
    ints.push_back(*value);
  }
  return ints;
}

py::object FromInts(const Ints& ints) {
  py::tuple tuple(ints.size());
  for (int i = 0; i < ints.size(); ++i) PyTuple_SET_ITEM(tuple.ptr(), i, py::int_(ints[i]).release().ptr());
  return tuple;
}

std::optional<Key> ToKey(py::handle object) {
  PyObject* single = object.ptr();
  const bool many = PyTuple_Check(single);
  Key key;
  for (PyObject* item : std::span(many ? &PyTuple_GET_ITEM(single, 0) : &single, many ? PyTuple_GET_SIZE(single) : 1)) {
    if (PySlice_Check(item)) {
      const py::handle step = reinterpret_cast<PySliceObject*>(item)->step;
      Py_ssize_t start = 0, stop = 0, stride = 0;
      if (ToInteger(step) != 0 && PySlice_Unpack(item, &start, &stop, &stride) != 0) throw py::error_already_set();
      key.push_back({Index::kSlice, start, stop, stride});
    } else if (item == Py_None || item == Py_Ellipsis) {
      key.push_back({item == Py_None ? Index::kNewAxis : Index::kEllipsis});
    } else if (const std::optional<int64_t> index = ToInteger(item); index && !PyBool_Check(item)) {
      key.push_back({Index::kInteger, *index});
    } else {
      return std::nullopt;
    }
  }
  return key;
}

}  // namespace chainerx
