#include "bindings/bindings.h"
#include "kernels/copy.h"
#include "ops/creation.h"
#include "ops/in_place.h"
#include "ops/views.h"

// Making arrays, writing to them, and exchanging them with NumPy.

namespace chainerx {
namespace {

Array Import(py::handle array, py::handle device_specifier) {
  if (!IsNumpyArray(array)) throw py::type_error(Text("expected a numpy.ndarray, not ", Py_TYPE(array.ptr())->tp_name));
  Device& device = ToDeviceOrDefault(device_specifier);
  return device.is_native() ? FromNumpy(array, device) : Transfer(FromNumpy(array, device.context().host()), device);
}

py::object Export(const Array& a, bool copy) {
  NoteHostAccess(a);
  return ToNumpy(copy || !a.device().is_native() ? Transfer(a, a.device().context().host()) : a);
}

}  // namespace

void BindMemory(py::module_& m) {
  m.def(
      "empty",
      [](const Shape& shape, std::optional<Dtype> dtype, py::handle device) {
        return NewArray(shape, std::nullopt, dtype.value_or(Dtype::kFloat32), ToDeviceOrDefault(device));
      },
      "shape"_a, "dtype"_a = py::none(), "device"_a = py::none(),
      "An array whose values are not set; float32 by default.");
  m.def(
      "full",
      [](const Shape& shape, Scalar value, Dtype dtype, py::handle device) {
        return NewArray(shape, value, dtype, ToDeviceOrDefault(device));
      },
      "shape"_a, "fill_value"_a, "dtype"_a, "device"_a = py::none());
  m.def("from_numpy", Import, "array"_a, "device"_a = py::none(), "A view of a NumPy array, or a copy on a GPU.");
  m.def("to_numpy", Export, "array"_a, "copy"_a = true,
        "The values as a NumPy array; with copy=False, a view if it can be.");
  m.def("strided_view", CheckedView, "a"_a, "shape"_a, "strides"_a, "offset"_a);
  m.def("assign", Assign, "dst"_a, "src"_a);
  m.def("random_uniform", RandomUniform, "key"_a, "shape"_a, "dtype"_a);
  m.def("dropout_mask", DropoutMask, "key"_a, "shape"_a, "dtype"_a, "ratio"_a);

  Method("item", Item, "The one item, as a Python number.");
  Method("fill", [](const Array& a, Scalar value) { Assign(a, value); }, "value"_a, "Sets every item.");
  Method("view", Identity, "Another array over the same memory.");
  Method("copy", Copy, "A copy in C order.");
  Method(
      "astype",
      [](const Array& a, Dtype dtype, bool copy) { return copy && dtype == a.dtype() ? Copy(a) : AsType(a, dtype); },
      "dtype"_a, "copy"_a = true, "The values in another dtype.");
  Method(
      "to_device",
      [](const Array& a, py::handle device, std::optional<int> index) {
        return ToDevice(
            a, index ? DefaultContext().GetBackend(py::str(device)).GetDevice(*index) : ToDeviceOrDefault(device));
      },
      "device"_a, "index"_a = py::none(), "A copy on another device, or a view if the array is there.");
}

}  // namespace chainerx
