// Convolution, epilogues, pooling and batch normalization.

#include "bindings/bindings.h"
#include "kernels/convolution.h"
#include "ops/batch_norm.h"
#include "ops/convolution.h"
#include "ops/epilogue.h"
#include "ops/pooling.h"
#include "ops/products.h"

namespace chainerx {
namespace {

using py::handle;

// One integer stands for every axis, but a sequence of one does not.
Ints PerAxis(const char* name, handle value, int ndim) {
  if (const std::optional<int64_t> single = ToInteger(value)) return Ints(ndim, *single);
  if (std::optional<Ints> ints = ToInts(value)) return *std::move(ints);
  throw py::type_error(Text(name, " must be an integer or a sequence of them, not ", std::string(py::repr(value))));
}

std::optional<Ints> Padding(handle pad, int ndim) {
  if (!py::isinstance<py::str>(pad)) return PerAxis("pad", pad, ndim);
  if (pad.cast<std::string>() == "same") return std::nullopt;
  throw ValueError("pad must be integers or 'same', not ", std::string(py::repr(pad)));
}

Sliding Filter(Ints ksize, int ndim, handle stride, handle pad, handle dilate) {
  return {std::move(ksize), PerAxis("stride", stride, ndim), Padding(pad, ndim), PerAxis("dilate", dilate, ndim)};
}

Sliding Pool(const Array& x, handle ksize, handle stride, handle pad) {
  const int ndim = SpatialShape(x).size();
  return Filter(PerAxis("ksize", ksize, ndim), ndim, stride.is_none() ? ksize : stride, pad, py::int_(1));
}

Window FilterWindow(const Array& x, const Array& w, handle stride, handle pad, bool cover_all, handle dilate) {
  const Ints image = SpatialShape(x);
  return WindowOver(image, Filter(SpatialShape(w), image.size(), stride, pad, dilate), cover_all);
}

Window TransposedWindow(const Array& x, const Array& w, handle stride, handle pad, handle outsize, handle dilate) {
  const Ints grid = SpatialShape(x);
  const Sliding sliding = Filter(SpatialShape(w), grid.size(), stride, pad, dilate);
  const auto image = outsize.is_none() ? std::nullopt : std::optional(PerAxis("outsize", outsize, grid.size()));
  return WindowOnto(grid, sliding, image);
}

Activation ToActivation(handle name) {
  if (name.is_none()) return std::nullopt;
  if (!py::isinstance<py::str>(name)) {
    throw py::type_error(Text("activation must be a name or None, not ", std::string(py::repr(name))));
  }
  return ActivationNamed(name.cast<std::string>());
}

void BindEpilogues(py::module_& m) {
  m.def("fused_linear",
        [](const Array& x, const Array& w, const MaybeArray& b, const MaybeArray& residual, handle activation,
           int64_t n_batch_axes) { return FusedLinear(x, w, b, residual, ToActivation(activation), n_batch_axes); });
  m.def("fused_conv", [](const Array& x, const Array& w, const MaybeArray& b, const MaybeArray& residual,
                         handle activation, handle stride, handle pad, handle dilate, int64_t groups) {
    return FusedConv(false, x, w, b, residual, ToActivation(activation), FilterWindow(x, w, stride, pad, false, dilate),
                     groups);
  });
  m.def("fused_conv_transpose",
        [](const Array& x, const Array& w, const MaybeArray& b, const MaybeArray& residual, handle activation,
           handle stride, handle pad, handle outsize, handle dilate, int64_t groups) {
          return FusedConv(true, x, w, b, residual, ToActivation(activation),
                           TransposedWindow(x, w, stride, pad, outsize, dilate), groups);
        });
}

void BindConvolution(py::module_& m) {
  m.def(
      "conv",
      [](const Array& x, const Array& w, const MaybeArray& b, handle stride, handle pad, bool cover_all, handle dilate,
         int64_t groups) { return Conv(x, w, b, FilterWindow(x, w, stride, pad, cover_all, dilate), groups); },
      "x"_a, "w"_a, "b"_a = py::none(), "stride"_a = 1, "pad"_a = 0, "cover_all"_a = false, "dilate"_a = 1,
      "groups"_a = 1, "Correlates x (N, C, ...) with filters w (O, C / groups, ...) and adds a bias b (O,).");
  m.def(
      "conv_transpose",
      [](const Array& x, const Array& w, const MaybeArray& b, handle stride, handle pad, handle outsize, handle dilate,
         int64_t groups) {
        return ConvTranspose(x, w, b, TransposedWindow(x, w, stride, pad, outsize, dilate), groups);
      },
      "x"_a, "w"_a, "b"_a = py::none(), "stride"_a = 1, "pad"_a = 0, "outsize"_a = py::none(), "dilate"_a = 1,
      "groups"_a = 1, "The transpose of conv, with filters w (C, O / groups, ...). conv takes outsize to x's size.");
  m.def(
      "im2col",
      [](const Array& x, handle ksize, handle stride, handle pad, bool cover_all, handle dilate) {
        const Ints image = SpatialShape(x);
        const Sliding sliding = Filter(PerAxis("ksize", ksize, image.size()), image.size(), stride, pad, dilate);
        return Im2col(x, WindowOver(image, sliding, cover_all));
      },
      "x"_a, "ksize"_a, "stride"_a = 1, "pad"_a = 0, "cover_all"_a = false, "dilate"_a = 1,
      "The windows of x (N, C, *size), padded with zeros, as (N, C, *ksize, *outsize).");
  m.def(
      "col2im",
      [](const Array& col, handle stride, handle pad, const Ints& size, handle dilate) {
        const Ints axes = SpatialShape(col);
        const int ndim = size.size();
        if (axes.size() != 2 * ndim) throw DimensionError("shape ", col.shape(), " is not that of columns of ", size);
        const Sliding sliding = Filter(Part(axes, 0, ndim), ndim, stride, pad, dilate);
        return Col2im(col, WindowOnto(Part(axes, ndim, 2 * ndim), sliding, size));
      },
      "col"_a, "stride"_a, "pad"_a, "size"_a, "dilate"_a = 1,
      "The transpose of im2col: adds the windows back into images of the given size.");
  m.def("get_winograd", WinogradEnabled, "Whether 3x3 convolutions in float32 may use Winograd's method.");
  m.def("set_winograd", SetWinogradEnabled, "enabled"_a,
        "Allows or forbids Winograd's method, which is two to three times as fast but rounds a little more.");
}

Arrays MaxPoolOver(const Array& x, handle ksize, handle stride, handle pad, bool cover_all) {
  return MaxPool(x, WindowOver(SpatialShape(x), Pool(x, ksize, stride, pad), cover_all));
}

void BindPooling(py::module_& m) {
  m.def("max_pool_with_indices", MaxPoolOver);
  m.def(
      "max_pool",
      [](const Array& x, handle ksize, handle stride, handle pad, bool cover_all) {
        return MaxPoolOver(x, ksize, stride, pad, cover_all)[0];
      },
      "x"_a, "ksize"_a, "stride"_a = py::none(), "pad"_a = 0, "cover_all"_a = false,
      "The largest item of each window of x (N, C, ...), or NaN if it holds one.");
  m.def(
      "average_pool",
      [](const Array& x, handle ksize, handle stride, handle pad, const std::string& pad_mode) {
        if (pad_mode != "zero" && pad_mode != "ignore") {
          throw ValueError("pad_mode must be 'zero' or 'ignore', not '", pad_mode, "'");
        }
        if (x.ndim() < 3) throw DimensionError("average_pool needs x (N, C, ...) with a spatial axis, not ", x.shape());
        return AveragePool(x, WindowOver(SpatialShape(x), Pool(x, ksize, stride, pad), false), pad_mode == "zero");
      },
      "x"_a, "ksize"_a, "stride"_a = py::none(), "pad"_a = 0, "pad_mode"_a = "ignore",
      "The mean of each window of x (N, C, ...). pad_mode is 'zero' to count the padding, or 'ignore'.");
  m.def("max_unpool",
        [](const Array& y, const Array& indices, handle ksize, handle stride, handle pad, const Ints& size) {
          return MaxUnpool(y, indices, WindowOnto(SpatialShape(y), Pool(y, ksize, stride, pad), size));
        });
  m.def("sum_unpool", [](const Array& y, handle ksize, handle stride, handle pad, const Ints& size) {
    return SumUnpool(y, WindowOnto(SpatialShape(y), Pool(y, ksize, stride, pad), size));
  });
}

void BindBatchNorm(py::module_& m) {
  m.def(
      "batch_norm",
      [](const Array& x, const Array& gamma, const Array& beta, const MaybeArray& running_mean,
         const MaybeArray& running_var, double eps, double decay, const OptionalAxes& axis) {
        return BatchNorm(x, gamma, beta, running_mean, running_var, eps, decay, axis.value_or(Axes{0}));
      },
      "x"_a, "gamma"_a, "beta"_a, "running_mean"_a, "running_var"_a, "eps"_a = 2e-5, "decay"_a = 0.9,
      "axis"_a = py::none(),
      "Normalizes x over axis, by default 0, then scales and shifts it. Updates the running statistics in place.");
  m.def(
      "fixed_batch_norm",
      [](const Array& x, const Array& gamma, const Array& beta, const Array& mean, const Array& var, double eps,
         const OptionalAxes& axis) { return FixedBatchNorm(x, gamma, beta, mean, var, eps, axis.value_or(Axes{0})); },
      "x"_a, "gamma"_a, "beta"_a, "mean"_a, "var"_a, "eps"_a = 2e-5, "axis"_a = py::none(),
      "batch_norm with a given mean and variance.");
}

}  // namespace

void BindVision(py::module_& m) {
  BindConvolution(m);
  BindEpilogues(m);
  BindPooling(m);
  BindBatchNorm(m);
}

}  // namespace chainerx
