#include "kernels/convolution.h"

#include <atomic>
#include <cstdlib>
#include <string_view>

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
  const bool is_product = window.taps() == 1 && window.has_unit_stride() && window.pad == Ints(window.ndim(), 0);
  const double fill = static_cast<double>(pixels) / (CeilDiv(pixels, lanes) * lanes);
  // The alternative must transpose the filters, which a single image does not repay.
  return is_product && window.grid == window.image && (conv.batch == 1 || (pixels > lanes && fill > 0.85));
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

template <bool kTranspose>
void RunConv(const KernelCall& call) {
  const Array from = Dense(call.in[0]), w = Dense(call.in[1]), bias = call.in[2] ? Dense(call.in[2]) : Array();
  const DenseOutput to(call.out[0], Dtype::kFloat32);
  const Convolution conv = kTranspose ? Describe(call, to.array(), from) : Describe(call, from, to.array());
  const ConvMethod& method = MethodFor(conv);
  (kTranspose ? method.transpose : method.forward)(conv, from.data<float>(), w.data<float>(),
                                                   bias ? bias.data<float>() : nullptr, to.data<float>());
  to.Commit();
}

void RunFilterGrad(const KernelCall& call) {
  const Array x = Dense(call.in[0]), y = Dense(call.in[1]);
  const DenseOutput w(call.out[0], Dtype::kFloat32);
  const Convolution conv = Describe(call, x, y);
  MethodFor(conv).filter_grad(conv, x.data<float>(), y.data<float>(), w.data<float>());
  w.Commit();
}

}  // namespace

const Kernel kConv{"conv", RunConv<false>, Kernel::kFused};
const Kernel kConvTranspose{"conv_transpose", RunConv<true>, Kernel::kFused};
const Kernel kConvFilterGrad{"conv_filter_grad", RunFilterGrad, Kernel::kFused};

bool WinogradEnabled() { return winograd_enabled; }
void SetWinogradEnabled(bool enabled) { winograd_enabled = enabled; }

}  // namespace chainerx
