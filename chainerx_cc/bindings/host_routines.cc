#include "kernels/host_routines.h"

#include <pybind11/numpy.h>

#include "bindings/bindings.h"
#include "kernels/launch.h"

// Functions of NumPy arrays, for chainerx._host.on_host.

namespace chainerx {
namespace {

using Lengths = std::vector<py::ssize_t>;

template <class T>
using Items = py::array_t<T, py::array::c_style | py::array::forcecast | py::detail::npy_api::NPY_ARRAY_ALIGNED_>;

// Calls f with the items as float32 if they are no wider, and otherwise as float64.
template <class F>
py::object VisitFloats(const py::array& a, F f) {
  return a.itemsize() <= 4 ? py::object(f(Items<float>(a))) : py::object(f(Items<double>(a)));
}

// A new array of the shape, which fill(data) writes without the interpreter lock.
template <class T, class Fill>
py::array_t<T> Filled(const Lengths& shape, Fill fill) {
  py::array_t<T> y(shape);
  if (T* data = y.mutable_data(); y.size() > 0) {
    const Unlocked unlocked;
    fill(data);
  }
  return y;
}

// The shape without its last axes.
Lengths Leading(const py::array& a, int dropped) { return {a.shape(), a.shape() + a.ndim() - dropped}; }

int64_t CountOf(const Lengths& shape) { return Product(Ints(shape.begin(), shape.end())); }

int64_t SideOf(const py::array& a) {
  if (a.ndim() < 2 || a.shape(a.ndim() - 1) != a.shape(a.ndim() - 2)) throw DimensionError("expected square matrices");
  return a.shape(a.ndim() - 1);
}

py::object GammaFunction(const py::array& any, bool derivative) {
  return VisitFloats(any, [&]<class T>(const Items<T>& x) {
    return Filled<T>(Leading(x, 0), [&](T* y) { (derivative ? Digamma<T> : LogGamma<T>)(x.size(), x.data(), y); });
  });
}

py::object DeterminantsOf(const py::array& any) {
  const int64_t n = SideOf(any), count = CountOf(Leading(any, 2));
  return VisitFloats(any, [&]<class T>(const Items<T>& a) {
    return Filled<T>(Leading(a, 2), [&](T* y) { Determinants(count, n, a.data(), y); });
  });
}

py::object InversesOf(const py::array& any) {
  const int64_t n = SideOf(any), count = CountOf(Leading(any, 2));
  bool regular = true;
  const py::object inverses = VisitFloats(any, [&]<class T>(const Items<T>& a) {
    return Filled<T>(Leading(a, 0), [&](T* y) { regular = Invert(count, n, a.data(), y); });
  });
  return regular ? inverses : py::none();
}

py::object PlacesOfTop(const py::array& any, int64_t k, bool largest) {
  if (any.ndim() == 0 || k < 0 || k > any.shape(any.ndim() - 1)) throw DimensionError("the rows have no ", k, " items");
  Lengths shape = Leading(any, 1);
  const int64_t count = CountOf(shape), n = any.shape(any.ndim() - 1);
  shape.push_back(k);
  const auto find = [&]<class T>(const Items<T>& x) {
    return Filled<int64_t>(shape, [&](int64_t* places) { ArgTopK(count, n, k, largest, x.data(), places); });
  };
  const char kind = any.dtype().kind();
  return kind == 'i' || kind == 'u' ? py::object(find(Items<int64_t>(any))) : VisitFloats(any, find);
}

// The two parts of the result as one array, or None for a length that the core does not take.
py::object TransformOf(const py::array& any_real, const py::array& any_imag, bool inverse) {
  Lengths shape = Leading(any_real, 0);
  if (shape.empty() || shape != Leading(any_imag, 0)) throw DimensionError("expected two parts of one shape");
  const int64_t n = shape.back();
  if (!IsSmooth(n)) return py::none();
  shape.insert(shape.begin(), 2);
  return VisitFloats(any_real, [&]<class T>(const Items<T>& real) {
    const Items<T> imag(any_imag);
    return Filled<T>(shape,
                     [&](T* y) { Fourier(real.size() / n, n, inverse, real.data(), imag.data(), y, y + real.size()); });
  });
}

}  // namespace

void BindHostRoutines(py::module_& m) {
  m.def("host_lgamma", [](const py::array& x) { return GammaFunction(x, false); }, "x"_a);
  m.def("host_digamma", [](const py::array& x) { return GammaFunction(x, true); }, "x"_a);
  m.def("host_det", DeterminantsOf, "a"_a);
  m.def("host_inv", InversesOf, "a"_a);
  m.def("host_fft", TransformOf, "real"_a, "imag"_a, "inverse"_a);
  m.def("host_argtopk", PlacesOfTop, "x"_a, "k"_a, "largest"_a);
}

}  // namespace chainerx
