// The kernels of compiled inference: see kernels/packed.h. They trust their operands, so those are checked here.

#include "bindings/packed.h"

#include "kernels/elementwise_table.h"
#include "kernels/packed.h"
#include "kernels/packed_loops.h"

namespace chainerx {
namespace {

// The weights, the vectors, the window, the output channels, the bounds, and the activation's name.
using Layer = std::tuple<Array, Array, Ints, int64_t, double, double, std::optional<std::string>>;

void Require(bool condition, const char* what) {
  if (!condition) throw ValueError("packed kernel: ", what);
}

bool IsHostFloats(const Array& a, int ndim) {
  return a.device().is_native() && a.dtype() == Dtype::kFloat32 && a.ndim() == ndim && a.size() > 0;
}

Shape ResultShape(const Shape& x, const Ints& window, int64_t outputs) {
  constexpr int64_t kMost = 1 << 28;
  Require(window.size() == kWindowAttrs, "a window must have ten numbers");
  for (int i = 0; i < window.size(); ++i)
    Require(window[i] >= (i / 2 == 3 ? -kMost : 1) && window[i] <= kMost, "a window is out of range");
  Require(outputs > 0, "there must be output channels");
  const Shape shape{x[0], window[0], window[1], outputs};
  CheckShape(shape, sizeof(float));
  CheckShape({window[2], window[3], x[3]}, sizeof(float));
  return shape;
}

int ActivationRow(const std::optional<std::string>& activation) {
  if (!activation) return -1;
  const auto row = std::ranges::find(kElementwiseRows, *activation, &ElementwiseInfo::name);
  Require(row != std::end(kElementwiseRows) && row->arity() == 1 && row->takes != ElementwiseInfo::kPredicate,
          "an activation must be an elementwise function of one float");
  return row - kElementwiseRows;
}

bool IsWinogradForm(int64_t down, int64_t across) {
  return (across == 2 || across == 3) && (down == 1 || down == across);
}

bool FitsWeights(const Array& w, const Ints& window, int64_t channels, int64_t outputs) {
  const int64_t taps = window[2] * window[3], panels = CeilDiv(outputs, kPanelColumns), terms = 4 / w.item_size();
  const bool is_float32 = w.dtype() == Dtype::kFloat32;
  switch (static_cast<Packing>(w.ndim())) {
    case Packing::kDepthwise:
      return is_float32 && w.shape() == Shape{taps, channels} && outputs == channels;
    case Packing::kWinograd: {
      const int64_t down = window[2] / window[4], across = window[3] / window[5], phases = window[4] * window[5];
      // A stride is taken as phases, which needs undilated taps in equal shares.
      const bool has_phases =
          phases <= 4 && down * across * phases == taps && (phases == 1 || window[8] * window[9] == 1);
      return is_float32 && has_phases && IsWinogradForm(down, across) && (down > 1 || window[2] * window[8] == 1) &&
             w.shape() == Shape{down > 1 ? down + 3 : 1, across + 3, panels, phases * channels, kPanelColumns} &&
             channels % kPanelColumns == 0 && outputs % kPanelColumns == 0 && window[8] <= window[0] &&
             window[9] <= window[1];
    }
    case Packing::kDense:
      return (is_float32 || w.dtype() == Dtype::kBFloat16 ||
              (w.dtype() == Dtype::kInt8 && taps * channels < INT32_MAX)) &&
             w.shape() == Shape{panels, 2 * CeilDiv(taps * channels, 2 * terms), kPanelColumns, terms};
  }
  return false;
}

bool CanRunTogether(const std::vector<Layer>& layers) {
  if (layers.size() != 3) return layers.size() == 1;
  const auto packing = [&](int i) { return static_cast<Packing>(std::get<0>(layers[i]).ndim()); };
  return packing(0) == Packing::kDense && packing(1) == Packing::kDepthwise && packing(2) == Packing::kDense &&
         std::get<Ints>(layers[2]) == Join(Part(std::get<Ints>(layers[1]), 0, 2), {1, 1, 1, 1, 0, 0, 1, 1});
}

Array PackedLayers(const Array& x, const MaybeArray& residual, const std::vector<Layer>& layers) {
  Require(IsHostFloats(x, 4), "x must be float32 images on the host");
  Arrays in{x, residual};
  Scalars attrs;
  Shape shape = x.shape();
  for (const auto& [w, vectors, window, outputs, low, high, activation] : layers) {
    const int64_t channels = shape[3];
    shape = ResultShape(shape, window, outputs);
    Require(FitsWeights(w, window, channels, outputs), "the weights are not packed for this window");
    const int64_t columns = CeilDiv(outputs, kPanelColumns) * kPanelColumns;
    const int64_t length = w.dtype() == Dtype::kInt8 ? 3 * columns + 4 * w.dim(1) : columns;
    Require(IsHostFloats(vectors, 1) && vectors.size() == length, "the vectors do not fit the weights");
    in.push_back(w), in.push_back(vectors);
    for (int64_t number : window) attrs.push_back(number);
    for (Scalar attr : std::initializer_list<Scalar>{outputs, low, high, ActivationRow(activation)})
      attrs.push_back(attr);
  }
  Require(CanRunTogether(layers), "the layers cannot run together");
  Require(!residual || (IsHostFloats(residual, 4) && residual.shape() == shape),
          "the residual must be like the result");
  const Array y = Empty(shape, Dtype::kFloat32, x.device());
  Launch(kPackedLayers, in, {y}, attrs);
  return y;
}

Array PackedMaxPool(const Array& x, const Ints& window) {
  Require(IsHostFloats(x, 4), "x must be float32 images on the host");
  const Array y = Empty(ResultShape(x.shape(), window, x.dim(3)), Dtype::kFloat32, x.device());
  Launch(kPackedMaxPool, {x}, {y}, Scalars(window.begin(), window.end()));
  return y;
}

}  // namespace

void BindPacked(py::module_& m) {
  m.def("packed_layers", PackedLayers);
  m.def("packed_max_pool", PackedMaxPool);
  m.def("winograd_filters", [](const Array& filters) {
    Require(
        IsHostFloats(filters, 5) && IsWinogradForm(filters.dim(2), filters.dim(3)) && filters.dim(4) == kPanelColumns,
        "the filters must be float32 panels on the host");
    return WinogradFilters(filters);
  });
}

}  // namespace chainerx
