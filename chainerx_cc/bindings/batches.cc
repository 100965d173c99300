#include <pybind11/numpy.h>

#include <cstring>
#include <vector>

#include "base/parallel.h"
#include "bindings/bindings.h"

// Joining a batch's examples, for chainer.dataset.concat_examples.

namespace chainerx {
namespace {

// Shuffled examples lie far apart and in no cache, so two threads fetch them about twice as fast as NumPy's one.
py::object StackNumpy(const py::tuple& arrays) {
  const PyTypeObject* plain = py::detail::npy_api::get().PyArray_Type_;
  std::vector<const void*> sources;
  for (py::handle item : arrays) {
    if (Py_TYPE(item.ptr()) != plain) return py::none();
    const auto *a = py::detail::array_proxy(item.ptr()), *first = py::detail::array_proxy(arrays[0].ptr());
    if (a->descr != first->descr || !(a->flags & py::array::c_style) ||
        !std::equal(a->dimensions, a->dimensions + a->nd, first->dimensions, first->dimensions + first->nd)) {
      return py::none();
    }
    sources.push_back(a->data);
  }
  if (sources.empty() || !DtypeOfNumpyArray(arrays[0])) return py::none();

  const py::array first = arrays[0];
  std::vector<py::ssize_t> shape{std::ssize(sources)};
  shape.insert(shape.end(), first.shape(), first.shape() + first.ndim());
  py::array stacked(first.dtype(), shape);
  char* const to = static_cast<char*>(stacked.mutable_data());
  const int64_t bytes = first.nbytes();
  ParallelFor(bytes > 0 ? sources.size() : 0, GrainFor(bytes / 2), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (i + 2 < end) __builtin_prefetch(sources[i + 2]);
      std::memcpy(to + i * bytes, sources[i], bytes);
    }
  });
  return stacked;
}

}  // namespace

void BindBatches(py::module_& m) {
  m.def("stack_numpy", StackNumpy, "Stacks C-ordered NumPy arrays of one shape and dtype; gives None for any others.");
}

}  // namespace chainerx
