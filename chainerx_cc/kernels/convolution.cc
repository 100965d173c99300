#include "kernels/convolution.h"

#include <atomic>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "kernels/conv_methods.h"
#include "kernels/copy.h"
#include "kernels/isa.h"

namespace chainerx {
namespace {

std::atomic<bool> winograd_enabled = [] {
  const char* setting = std::getenv("CHAINERX_WINOGRAD");
  return setting == nullptr || std::string_view(setting) != "0";
}();

// Compares estimates of the cycles that one input channel and one vector of outputs take.
bool WinogradIsFaster(const Convolution& conv) {
  const Window& window = conv.window;
  if (!(window.ksize == Ints{3, 3} && window.has_unit_stride() && window.dilate == window.stride)) return false;
  if (std::min(conv.inputs, conv.outputs) < 8) return false;
  constexpr double kTileTransform = 200, kFilterTransform = 200;
  const double tiles = conv.batch * CeilDiv(window.grid[0], 4) * CeilDiv(window.grid[1], 4);
  const double cost = tiles * (40 + kTileTransform / conv.inputs + kTileTransform / conv.outputs) + kFilterTransform;
  return cost < 9.0 * conv.batch * window.points();
}

// Whether the lanes would be fuller with groups and images in them than with channels.
bool IsNarrow(const Convolution& conv) {
  const int64_t most = std::max<int64_t>(Loops<LaneLoops>().lanes / 2, 3);
  return conv.inputs <= most && conv.outputs <= most && conv.batch * conv.groups >= conv.outputs;
}

// Whether this is a plain matrix product for each image, with rows that fill most of their vectors.
bool IsPointwise(const Convolution& conv) {
  const Window& window = conv.window;
  const int64_t pixels = window.pixels(), lanes = Loops<LaneLoops>().lanes;
  const bool is_product = window.taps() == 1 && window.has_unit_stride() && window.grid == window.image;
  const double fill = static_cast<double>(pixels) / (CeilDiv(pixels, lanes) * lanes);
  // The alternative must transpose the filters, which a single image does not repay.
  return is_product && !window.is_padded() && (conv.batch == 1 || (pixels > lanes && fill > 0.85));
}

const ConvMethod& MethodFor(const Convolution& conv) {
  if (IsPointwise(conv) && conv.inputs * conv.outputs > 1) return kPointwiseConv;
  if (IsNarrow(conv)) return kGroupwiseConv;
  return winograd_enabled && WinogradIsFaster(conv) ? kWinogradConv : kDirectConv;
}

Convolution Describe(const KernelCall& call, const Array& x, const Array& y) {
  const int64_t groups = call.attrs.back().as_int();
  return {Window::FromAttrs(call.attrs, x, y), x.dim(0), groups, x.dim(1) / groups, y.dim(1) / groups};
}

// Makes x dense. With one tap and a stride, that picks out the pixels that are used, and leaves a pointwise problem.
Array DenseInput(const Array& x, Window& window) {
  if (window.taps() > 1 || window.has_unit_stride() || window.is_padded()) return Dense(x);
  Strides strides = x.strides();
  for (int axis = 0; axis < window.ndim(); ++axis) strides[2 + axis] *= std::exchange(window.stride[axis], 1);
  window.image = window.grid;
  return Dense(x.View(Join({x.dim(0), x.dim(1)}, window.grid), strides));
}

template <bool kTranspose>
void RunConv(const KernelCall& call) {
  Convolution conv = kTranspose ? Describe(call, call.out[0], call.in[0]) : Describe(call, call.in[0], call.out[0]);
  const Array from = kTranspose ? Dense(call.in[0]) : DenseInput(call.in[0], conv.window);
  const Array w = Dense(call.in[1]), bias = call.in[2] ? Dense(call.in[2]) : Array();
  const DenseOutput to(call.out[0], Dtype::kFloat32);
  const ConvMethod& method = MethodFor(conv);
  (kTranspose ? method.transpose : method.forward)(conv, from.data<float>(), w.data<float>(),
                                                   bias ? bias.data<float>() : nullptr, to.data<float>());
  to.Commit();
}

void RunFilterGrad(const KernelCall& call) {
  Convolution conv = Describe(call, call.in[0], call.in[1]);
  const Array x = DenseInput(call.in[0], conv.window), y = Dense(call.in[1]);
  const DenseOutput w(call.out[0], Dtype::kFloat32);
  MethodFor(conv).filter_grad(conv, x.data<float>(), y.data<float>(), w.data<float>());
  w.Commit();
}

bool Accepts(const KernelCall& call) {
  const Array& x = call.in[0];
  return x.dtype() == Dtype::kFloat32 && x.ndim() > 2 && x.size() > 0 && call.in[1].size() > 0 &&
         call.out[0].size() > 0;
}

// Onto a few channels from many, as onto a colour image, the columns are small and the kernel's vectors nearly empty.
bool AcceptsTranspose(const KernelCall& call) {
  const Array& w = call.in[1];
  return Accepts(call) && (w.dim(1) >= 8 || w.dim(0) / call.attrs.back().as_int() <= 8);
}

}  // namespace

const Kernel kConv{"conv", RunConv<false>, Accepts};
const Kernel kConvTranspose{"conv_transpose", RunConv<true>, AcceptsTranspose};
const Kernel kConvFilterGrad{"conv_filter_grad", RunFilterGrad, Accepts};

bool WinogradEnabled() { return winograd_enabled; }
void SetWinogradEnabled(bool enabled) { winograd_enabled = enabled; }

}  // namespace chainerx
