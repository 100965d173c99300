#pragma once

#include <pybind11/numpy.h>

#include "front/framework.h"

namespace chainerx {

// Remembers the core's view of one NumPy array. In a small model, making those of the weights and of the optimizer's
// state again in each step would cost as much as updating them.
class CachedImport {
 public:
  Array operator()(py::handle raw) {
    if (IsArray(raw)) return Unwrap(raw);
    if (raw.is(raw_) && IsUnchanged(*py::detail::array_proxy(raw.ptr()))) return array_;
    Array array = ImportArray(raw);
    const bool keeps = IsNumpyArray(raw);
    // The old ones go last, since freeing them may run any code.
    const auto old = std::pair(std::exchange(array_, keeps ? array : Array()),
                               std::exchange(raw_, keeps ? py::reinterpret_borrow<py::object>(raw) : py::object()));
    return array;
  }

 private:
  bool IsUnchanged(const py::detail::PyArray_Proxy& a) const {
    const bool writable = a.flags & py::detail::npy_api::NPY_ARRAY_WRITEABLE_;
    return a.data == array_.data() && a.descr == FromDtype(array_.dtype()).ptr() && a.nd == array_.ndim() &&
           writable == array_.storage()->writable && &array_.device() == &DefaultContext().host() &&
           std::equal(a.dimensions, a.dimensions + a.nd, array_.shape().begin()) &&
           std::equal(a.strides, a.strides + a.nd, array_.strides().begin());
  }

  py::object raw_;
  Array array_;
};

}  // namespace chainerx
