#include <numbers>

#include "ops/elementwise.h"
#include "ops/elementwise_rules.h"

namespace chainerx {
namespace {

using enum Elementwise;
using std::numbers::inv_sqrtpi, std::numbers::ln10, std::numbers::ln2;

Array ErfSlope(const Array& x) { return 2 * inv_sqrtpi * Exp(-Square(x)); }

}  // namespace

Array Sqrt(const Array& x) {
  return Unary(kSqrt, x, kKeepOutputs, [](const Saved& s) { return s.gy() / (2 * s.y()); });
}

Array Exp(const Array& x) {
  return Unary(kExp, x, kKeepOutputs, [](const Saved& s) { return s.gy() * s.y(); });
}

Array Exp2(const Array& x) {
  return Unary(kExp2, x, kKeepOutputs, [](const Saved& s) { return s.gy() * s.y() * ln2; });
}

Array Expm1(const Array& x) {
  return Unary(kExpm1, x, kKeepOutputs, [](const Saved& s) { return s.gy() * (s.y() + 1); });
}

Array Log(const Array& x) {
  return Unary(kLog, x, kKeepInputs, [](const Saved& s) { return s.gy() / s.x(); });
}

Array Log2(const Array& x) {
  return Unary(kLog2, x, kKeepInputs, [](const Saved& s) { return s.gy() / (s.x() * ln2); });
}

Array Log10(const Array& x) {
  return Unary(kLog10, x, kKeepInputs, [](const Saved& s) { return s.gy() / (s.x() * ln10); });
}

Array Log1p(const Array& x) {
  return Unary(kLog1p, x, kKeepInputs, [](const Saved& s) { return s.gy() / (s.x() + 1); });
}

Array Sin(const Array& x) {
  return Unary(kSin, x, kKeepInputs, [](const Saved& s) { return s.gy() * Cos(s.x()); });
}

Array Cos(const Array& x) {
  return Unary(kCos, x, kKeepInputs, [](const Saved& s) { return -s.gy() * Sin(s.x()); });
}

Array Tan(const Array& x) {
  return Unary(kTan, x, kKeepOutputs, [](const Saved& s) { return s.gy() * (1 + Square(s.y())); });
}

Array Arcsin(const Array& x) {
  return Unary(kArcsin, x, kKeepInputs, [](const Saved& s) { return s.gy() / Sqrt(1 - Square(s.x())); });
}

Array Arccos(const Array& x) {
  return Unary(kArccos, x, kKeepInputs, [](const Saved& s) { return -s.gy() / Sqrt(1 - Square(s.x())); });
}

Array Arctan(const Array& x) {
  return Unary(kArctan, x, kKeepInputs, [](const Saved& s) { return s.gy() / (1 + Square(s.x())); });
}

Array Sinh(const Array& x) {
  return Unary(kSinh, x, kKeepInputs, [](const Saved& s) { return s.gy() * Cosh(s.x()); });
}

Array Cosh(const Array& x) {
  return Unary(kCosh, x, kKeepInputs, [](const Saved& s) { return s.gy() * Sinh(s.x()); });
}

Array Arcsinh(const Array& x) {
  return Unary(kArcsinh, x, kKeepOutputs, [](const Saved& s) { return s.gy() / Cosh(s.y()); });
}

Array Arccosh(const Array& x) {
  return Unary(kArccosh, x, kKeepInputs, [](const Saved& s) { return s.gy() / Sqrt(Square(s.x()) - 1); });
}

Array Arctanh(const Array& x) {
  return Unary(kArctanh, x, kKeepInputs, [](const Saved& s) { return s.gy() / (1 - Square(s.x())); });
}

Array Erf(const Array& x) {
  return Unary(kErf, x, kKeepInputs, [](const Saved& s) { return s.gy() * ErfSlope(s.x()); });
}

Array Erfc(const Array& x) {
  return Unary(kErfc, x, kKeepInputs, [](const Saved& s) { return -s.gy() * ErfSlope(s.x()); });
}

}  // namespace chainerx
