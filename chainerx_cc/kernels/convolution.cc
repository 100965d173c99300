#include "kernels/convolution.h"

#include <atomic>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "kernels/conv_methods.h"
#include "kernels/copy.h"
#include "kernels/isa.h"
#include "kernels/pairs.h"

namespace chainerx {
namespace {

std::atomic<bool> winograd_enabled = [] {
  const char* setting = std::getenv("CHAINERX_WINOGRAD");
  return setting == nullptr || std::string_view(setting) != "0";
}();

// Whether the lanes would be fuller with groups and images in them than with channels.
bool IsNarrow(const Convolution& conv) {
  const int64_t most = std::max<int64_t>(Loops<LaneLoops>().lanes / 2, 3);
  return conv.inputs <= most && conv.outputs <= most && conv.batch * conv.groups >= conv.outputs;
}

// The same window over one axis, if it has no stride and only one axis matters: before that one all have a single
// pixel, and along those after it the window does not move.
std::optional<Window> AsLine(const Window& window) {
  if (!window.has_unit_stride()) return std::nullopt;
  const auto is_pointwise = [&](int axis) {
    return window.ksize[axis] == 1 && window.pad[axis] == 0 && window.grid[axis] == window.image[axis];
  };
  int axis = window.ndim() - 1;
  while (axis > 0 && is_pointwise(axis)) --axis;
  for (int before = 0; before < axis; ++before) {
    if (!is_pointwise(before) || window.image[before] > 1) return std::nullopt;
  }
  const int64_t step = Product(window.image, axis + 1, window.ndim()), taps = window.ksize[axis];
  return Window{{window.pixels()},
                {window.points()},
                {taps},
                {1},
                {window.pad[axis] * step},
                {taps > 1 ? window.dilate[axis] * step : 1}};
}

// A window over one axis as one over an image of a single column. Any other is left as it is.
Window AsColumn(Window window) {
  if (window.ndim() > 1) return window;
  for (Ints* sizes : {&window.image, &window.grid, &window.ksize, &window.stride, &window.dilate}) sizes->push_back(1);
  window.pad.push_back(0);
  return window;
}

// Whether a line fills most of its vectors, and has enough outputs to repay copying its windows.
bool SuitsLines(const Convolution& conv) {
  const int64_t points = conv.window.points(), lanes = Loops<LaneLoops>().lanes;
  const double fill = static_cast<double>(points) / (CeilDiv(points, lanes) * lanes);
  if (conv.window.taps() > 1) return points >= 256 && std::min(conv.inputs, conv.outputs) >= 16 && conv.depth() <= 4096;
  // The alternative must transpose the filters, which a single image does not repay.
  return conv.inputs * conv.outputs > 1 && (conv.batch == 1 || (points > lanes && fill > 0.85));
}

// It may restate the window, and it sets the arithmetic: bfloat16 is too coarse for Winograd's transforms. Lines read
// the filters in place, so they are not for large ones that must be widened.
const ConvMethod& MethodFor(Convolution& conv, ConvPass pass, bool widens_filters, Arithmetic arithmetic) {
  constexpr int64_t kSmallFilters = 1 << 16;
  const std::optional<Window> line = AsLine(conv.window);
  if (winograd_enabled && !IsNarrow(conv)) {
    Convolution upright = conv;
    upright.window = AsColumn(line.value_or(conv.window));
    if (WinogradIsFaster(upright, arithmetic != Arithmetic::kFloats)) {
      conv = upright;
      return kWinogradConv;
    }
  }
  if (line && SuitsLines(conv) && !(widens_filters && conv.filter_size() > kSmallFilters)) {
    conv.window = *line, conv.arithmetic = arithmetic;
    return kLineConv;
  }
  if (IsNarrow(conv)) return SuitsPlanes(conv, pass) ? kPlaneConv : kGroupwiseConv;
  conv.arithmetic = arithmetic;
  return kDirectConv;
}

// The attributes after the window's.
struct Options {
  explicit Options(const KernelCall& call) {
    const List<Scalar> attrs = call.attrs;
    const int first = attrs.size() / 4 * 4;
    groups = attrs[first].as_int();
    if (attrs.size() > first + 1) autocast = attrs[first + 1].as_bool(), activation = attrs[first + 2];
  }

  int64_t groups;
  bool autocast = false;
  Scalar activation = AttrOf({});
};

Convolution Describe(const KernelCall& call, const Array& x, const Array& y) {
  const int64_t groups = Options(call).groups;
  return {Window::FromAttrs(call.attrs, x, y), x.dim(0), groups, x.dim(1) / groups, y.dim(1) / groups};
}

// Few channels leave the time to memory, and few points do not repay rounding the filters.
Arithmetic ArithmeticFor(const KernelCall& call, const Convolution& conv) {
  const bool exact = call.in[0].dtype() == Dtype::kBFloat16 && call.in[1].dtype() == Dtype::kBFloat16;
  const bool gains = std::min(conv.inputs, conv.outputs) >= 16 && conv.batch * conv.window.points() >= 128;
  return gains && (exact || Options(call).autocast) ? PairArithmetic() : Arithmetic::kFloats;
}

// With one tap and a stride, this picks out the pixels that are used, and leaves a pointwise problem.
Array UsedPixels(const Array& x, Window& window) {
  if (window.taps() > 1 || window.has_unit_stride() || window.is_padded()) return x;
  Strides strides = x.strides();
  for (int axis = 0; axis < window.ndim(); ++axis) strides[2 + axis] *= std::exchange(window.stride[axis], 1);
  window.image = window.grid;
  return x.View(Join({x.dim(0), x.dim(1)}, window.grid), strides);
}

template <bool kTranspose>
void RunConv(const KernelCall& call) {
  Convolution conv = kTranspose ? Describe(call, call.out[0], call.in[0]) : Describe(call, call.in[0], call.out[0]);
  Array from = kTranspose ? call.in[0] : UsedPixels(call.in[0], conv.window), w = Dense(call.in[1]);
  const ConvMethod& method = MethodFor(conv, kTranspose ? ConvPass::kTranspose : ConvPass::kForward,
                                       w.dtype() != Dtype::kFloat32, ArithmeticFor(call, conv));
  if (conv.arithmetic != Arithmetic::kFloats) {
    int64_t& summed = kTranspose ? conv.outputs : conv.inputs;
    const int64_t units = conv.batch * conv.groups, filters = kTranspose ? conv.groups : w.dim(0);
    if (&method == &kLineConv) {
      conv.loose_channels = summed;
    } else {
      from = PairUp(from, units, summed, from.size() / (units * summed), conv.arithmetic);
    }
    w = PairUp(w, filters, summed, w.size() / (filters * summed), conv.arithmetic);
    summed = CeilDiv(summed, 2);
  }
  from = Dense(from, Dtype::kFloat32);
  const Array bias = call.in[2] ? Dense(call.in[2], Dtype::kFloat32) : Array();
  const DenseOutput to(call.out[0], Dtype::kFloat32);
  const EpiloguePass epilogue(call.in.size() > 3 ? call.in[3] : Array(), Options(call).activation);
  if (epilogue) conv.epilogue = &epilogue, conv.result = to.data<float>();
  (kTranspose ? method.transpose : method.forward)(conv, from.data<float>(), {w.data(), w.dtype()},
                                                   bias ? bias.data<float>() : nullptr, to.data<float>());
  to.Commit();
}

void RunFilterGrad(const KernelCall& call) {
  Convolution conv = Describe(call, call.in[0], call.in[1]);
  Array x = UsedPixels(call.in[0], conv.window), y = call.in[1];
  const ConvMethod* method = &MethodFor(conv, ConvPass::kFilterGrad, false, ArithmeticFor(call, conv));
  // Short lines make short sums, while the direct method's run on from one image to the next.
  if (method == &kLineConv && (conv.window.points() < 512 || conv.outputs < Loops<LaneLoops>().lanes)) {
    method = &kDirectConv;
  }
  // So it pairs images. One or three would leave too much to zeros.
  if (method == &kDirectConv && (conv.batch == 1 || conv.batch == 3)) conv.arithmetic = Arithmetic::kFloats;
  if (method == &kDirectConv && conv.arithmetic != Arithmetic::kFloats) {
    for (Array* a : {&x, &y}) *a = PairUp(*a, 1, conv.batch, a->size() / conv.batch, conv.arithmetic);
    conv.batch = CeilDiv(conv.batch, 2);
  }
  x = Dense(x, Dtype::kFloat32), y = Dense(y, Dtype::kFloat32);
  const DenseOutput w(call.out[0], Dtype::kFloat32);
  method->filter_grad(conv, x.data<float>(), y.data<float>(), w.data<float>());
  w.Commit();
}

bool Accepts(const KernelCall& call) {
  const Array& x = call.in[0];
  return ComputeType(x.dtype()) == Dtype::kFloat32 && x.ndim() > 2 && x.size() > 0 && call.in[1].size() > 0 &&
         call.out[0].size() > 0;
}

// Onto a few channels from many, as onto a colour image, the columns are small and the kernel's vectors nearly empty,
// unless it can take rows.
bool AcceptsTranspose(const KernelCall& call) {
  const Array& w = call.in[1];
  return Accepts(call) && (w.dim(1) >= 8 || w.dim(0) / Options(call).groups <= 8 ||
                           SuitsTransposeByRows(Describe(call, call.out[0], call.in[0])));
}

}  // namespace

const Kernel kConv{"conv", RunConv<false>, Accepts};
const Kernel kConvTranspose{"conv_transpose", RunConv<true>, AcceptsTranspose};
const Kernel kConvFilterGrad{"conv_filter_grad", RunFilterGrad, Accepts};
const Kernel kFusedConv{"fused_conv", RunConv<false>, Accepts};
const Kernel kFusedConvTranspose{"fused_conv_transpose", RunConv<true>, AcceptsTranspose};
const Kernel kFusedConvFilterGrad{"fused_conv_filter_grad", RunFilterGrad, Accepts};

bool WinogradEnabled() { return winograd_enabled; }
void SetWinogradEnabled(bool enabled) { winograd_enabled = enabled; }

}  // namespace chainerx
