#include <numbers>

#include "autograd/pullback.h"
#include "ops/elementwise.h"
#include "ops/elementwise_rules.h"

// The gradients here are primitives too, so that a backward pass reads its arrays only once.

namespace chainerx {
namespace {

using enum Elementwise;
using In = const Operand&;

Array TanhGrad(In gy, In y) {
  return Binary(kTanhGrad, gy, y, kKeepInputs,
                [](const Saved& s, int i, In gy, In y) { return i == 0 ? TanhGrad(s.gy(), y) : s.gy() * gy * y * -2; });
}

Array SigmoidGrad(In gy, In y) {
  return Binary(kSigmoidGrad, gy, y, kKeepInputs, [](const Saved& s, int i, In gy, In y) {
    return i == 0 ? SigmoidGrad(s.gy(), y) : s.gy() * gy * (1 - 2 * y);
  });
}

// Scales gy by a factor that is piecewise constant in x.
Array Masked(Elementwise op, const Array& gy, const Array& x, std::optional<double> setting = std::nullopt) {
  Array gx = setting ? Map(op, gy.dtype(), {gy, x, *setting}) : Map(op, gy.dtype(), {gy, x});
  if (!WouldRecord({gy})) return gx;
  return Recorded(KernelOf(op).name, {gy}, std::move(gx), kKeepNothing,
                  [op, x = x.View(), setting](const Saved& s, int) { return Masked(op, s.gy(), x, setting); });
}

Array Leaky(Elementwise gradient, const Array& x, double slope) {
  return Recorded("leaky_relu", {x}, Map(kLeakyRelu, FloatType(x.dtype()), {x, slope}), kKeepInputs,
                  [=](const Saved& s, int) { return Masked(gradient, s.gy(), s.x(), slope); });
}

Array CompositeGelu(const Array& x, bool tanh_form) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  if (tanh_form) return 0.5 * x * (1 + Tanh(sqrt2 * inv_sqrtpi * x * (1 + 0.044715 * Square(x))));
  return 0.5 * x * Erfc(x / -sqrt2);
}

}  // namespace

Array Tanh(const Array& x) {
  return Unary(kTanh, x, kKeepOutputs, [](const Saved& s) { return TanhGrad(s.gy(), s.y()); });
}

Array Sigmoid(const Array& x) {
  return Unary(kSigmoid, x, kKeepOutputs, [](const Saved& s) { return SigmoidGrad(s.gy(), s.y()); });
}

Array Relu(const Array& x) {
  return Unary(kRelu, x, kKeepInputs, [](const Saved& s) { return Masked(kPassNonnegative, s.gy(), s.x()); });
}

Array Rectify(const Array& x) {
  return Unary(kRelu, x, kKeepOutputs, [](const Saved& s) { return Masked(kPassPositive, s.gy(), s.y()); });
}

Array ClippedRectify(const Array& x, double top) {
  return Recorded("clipped_relu", {x}, Map(kClippedRelu, FloatType(x.dtype()), {x, top}), kKeepInputs,
                  [top](const Saved& s, int) { return Masked(kPassUnclipped, s.gy(), s.x(), top); });
}

Array LeakyRelu(const Array& x, double slope) { return Leaky(kLeakyReluGrad, x, slope); }
Array LeakyRectify(const Array& x, double slope) { return Leaky(kLeakyRectifyGrad, x, slope); }

Array Softplus(const Array& x, double beta) {
  return Recorded("softplus", {x}, Map(kSoftplus, FloatType(x.dtype()), {x, beta}), kKeepInputs,
                  [beta](const Saved& s, int) { return s.gy() * Sigmoid(beta == 1 ? s.x() : s.x() * beta); });
}

Array Gelu(const Array& x, bool tanh_form) {
  return Recorded(
      "gelu", {x}, Map(tanh_form ? kGeluTanh : kGelu, FloatType(x.dtype()), {x}), kKeepInputs, [tanh_form](Saved& s) {
        if (s.differentiable())
          return DifferentiateComposite(s, [&](const Arrays& x) { return Arrays{CompositeGelu(x[0], tanh_form)}; });
        s.gx[0] = Map(tanh_form ? kGeluTanhGrad : kGeluGrad, s.gy().dtype(), {s.gy(), s.x()});
      });
}

}  // namespace chainerx
