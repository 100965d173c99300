#pragma once

#include <pybind11/numpy.h>

#include "front/framework.h"

namespace chainerx {

// Whether a NumPy array is still the same view as the core's; its shape and flags can be set in place.
inline bool Describes(const py::detail::PyArray_Proxy& a, const Array& array) {
  const bool writable = a.flags & py::detail::npy_api::NPY_ARRAY_WRITEABLE_;
  if (a.data != array.data() || a.descr != FromDtype(array.dtype()).ptr() || a.nd != array.ndim()) return false;
  for (int i = 0; i < a.nd; ++i) {
    if (a.dimensions[i] != array.shape()[i] || a.strides[i] != array.strides()[i]) return false;
  }
  return writable == array.storage()->writable;
}

// Remembers the core's view of one NumPy array. In a small model, making those of the weights and of the optimizer's
// state again in each step would cost as much as updating them.
class CachedImport {
 public:
  Array operator()(py::handle raw) {
    if (IsArray(raw)) return Unwrap(raw);
    if (raw.is(raw_) && Describes(*py::detail::array_proxy(raw.ptr()), array_) &&
        &array_.device() == &DefaultContext().host())
      return array_;
    Array array = ImportArray(raw);
    const bool keeps = IsNumpyArray(raw);
    // The old ones go last, since freeing them may run any code.
    const auto old = std::pair(std::exchange(array_, keeps ? array : Array()),
                               std::exchange(raw_, keeps ? py::reinterpret_borrow<py::object>(raw) : py::object()));
    return array;
  }

 private:
  py::object raw_;
  Array array_;
};

}  // namespace chainerx
