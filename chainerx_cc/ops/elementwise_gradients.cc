#include "ops/elementwise_gradients.h"

#include <numbers>

#include "kernels/copy.h"
#include "kernels/elementwise.h"
#include "ops/elementwise.h"
#include "ops/views.h"

namespace chainerx {
namespace {

using enum Elementwise;
using enum Partial::Reads;
using std::numbers::inv_sqrtpi, std::numbers::ln10, std::numbers::ln2, std::numbers::sqrt2;

// Operand i as an array that can meet gy, without the loss of precision that its own dtype might bring.
Array Like(const Terms& s, int i) {
  const Operand x = s.x(i);
  return x.array ? AsType(x.array, s.gy().dtype()) : Full({}, x.scalar, s.gy().dtype(), s.gy().device());
}

Array Pass(const Terms& s) { return s.gy(); }

// op(gy, others...), written over gy if that is spare, which saves fetching a third array into the cache.
template <class... Others>
Array OntoGy(const Terms& s, Elementwise op, const Others&... others) {
  constexpr int64_t kWorthChecking = 1 << 12;
  const bool is_spare = s.gy().size() >= kWorthChecking && s.saved.may_overwrite_gy(s.input);
  const Operand operands[] = {s.gy(), others...};
  const List<Operand> list(operands, std::size(operands));
  if (!is_spare || OperandType(op, list) != s.gy().dtype()) return Apply(op, list);
  MapInto(s.gy(), op, s.gy().dtype(), list);
  return s.gy();
}

// A gradient kernel is linear in its first operand, so it is its own gradient for that.
template <Elementwise kOp>
Array Again(const Terms& s) {
  return InfoOf(kOp).arity() == 2 ? Apply(kOp, {s.gy(), s.x(1)}) : Apply(kOp, {s.gy(), s.x(1), s.x(2)});
}

// A zero base has a finite gradient wherever the derivative exists, though the formulas give 0 times infinity.
Array BaseGradient(const Terms& s) {
  if (!s.x(1).array) {
    const double p = s.x(1).scalar.as_double();
    return p == 0 ? FullLike(s.gy(), 0) : s.gy() * (p * Power(s.x(0), p - 1));
  }
  const Array x = Like(s, 0), p = Like(s, 1);
  return s.gy() * p * Power(Where(LogicalOr(x, p), x, 1), p - 1);
}

Array ExponentGradient(const Terms& s) {
  const Array x = Like(s, 0);
  return s.gy() * s.y() * Log(Where(Equal(x, 0), 1, x));
}

Array SquaredRadius(const Terms& s) { return Square(Like(s, 0)) + Square(Like(s, 1)); }
Array ErfSlope(const Operand& x) { return 2 * inv_sqrtpi * Exp(-Square(x)); }
Array NormalPdf(const Operand& x) { return inv_sqrtpi / sqrt2 * Exp(Square(x) / -2); }

// Gelu's curvature is nil beyond this range, and its formulas would overflow float16.
Array NearZero(const Operand& x) { return Minimum(Maximum(x, -12), 12); }

// The tanh form of gelu is x sigmoid(u), with u = x (kLinear + kCubic x^2).
constexpr double kLinear = 1.5957691216057308, kCubic = 0.07135481627260025;
Array GateSlope(const Array& x) { return kLinear + 3 * kCubic * Square(x); }

Array GeluTanhCurvature(const Array& x) {
  const Array gate = GeluGate(x), slope = GateSlope(x);
  return SigmoidGrad(2 * slope + x * ((1 - 2 * gate) * Square(slope) + 6 * kCubic * x), gate);
}

Array SiluCurvature(const Array& x) {
  const Array gate = Sigmoid(x);
  return SigmoidGrad(2 + x * (1 - 2 * gate), gate);
}

Partials Rules(Partial first, Partial second = {}, Partial third = {}) { return {first, second, third}; }
Partials Rule(unsigned reads, Array (*rule)(const Terms&)) { return Rules({reads, rule}); }

}  // namespace

// clang-format off
Partials GradientOf(Elementwise op) {
  using S = const Terms&;
  constexpr unsigned kBoth = kX0 | kX1;
  switch (op) {
    case kEqual: case kNotEqual: case kLess: case kLessEqual: case kGreater: case kGreaterEqual:
    case kLogicalAnd: case kLogicalOr: case kLogicalXor: case kLogicalNot: case kIsNan: case kIsInf: case kIsFinite:
    case kBitwiseAnd: case kBitwiseOr: case kBitwiseXor: case kLeftShift: case kRightShift:
    case kFloorDivide: case kSign: case kCeil: case kFloor: case kTrunc: case kRint:
      break;

    case kAdd: return Rules({kNone, Pass}, {kNone, Pass});
    case kSubtract: return Rules({kNone, Pass}, {kNone, [](S s) { return -s.gy(); }});
    case kMultiply: return Rules({kX1, [](S s) { return OntoGy(s, kMultiply, s.x(1)); }},
                                 {kX0, [](S s) { return OntoGy(s, kMultiply, s.x(0)); }});
    case kDivide: return Rules({kX1, [](S s) { return OntoGy(s, kDivide, s.x(1)); }},
                               {kX1 | kY, [](S s) { return -(s.gy() * s.y()) / s.x(1); }});
    case kMod: return Rules({kNone, Pass}, {kBoth, [](S s) { return -s.gy() * FloorDivide(s.x(0), s.x(1)); }});
    case kFmod: return Rules({kNone, Pass}, {kBoth | kY, [](S s) { return s.gy() * Rint((s.y() - s.x(0)) / s.x(1)); }});
    case kPower: return Rules({kBoth, BaseGradient}, {kX0 | kY, ExponentGradient});
    case kMaximum: return Rules({kBoth, [](S s) { return Where(Less(s.x(0), s.x(1)), 0, s.gy()); }},
                                {kBoth, [](S s) { return Where(Less(s.x(0), s.x(1)), s.gy(), 0); }});
    case kMinimum: return Rules({kBoth, [](S s) { return Where(Less(s.x(1), s.x(0)), 0, s.gy()); }},
                                {kBoth, [](S s) { return Where(Less(s.x(1), s.x(0)), s.gy(), 0); }});
    case kWhere: return Rules({}, {kX0, [](S s) { return Where(s.x(0), s.gy(), 0); }},
                              {kX0, [](S s) { return Where(s.x(0), 0, s.gy()); }});
    case kNegative: return Rule(kNone, [](S s) { return -s.gy(); });
    case kAbsolute: case kFabs: return Rule(kX, [](S s) { return s.gy() * Sign(s.x()); });
    case kCopysign: return Rules({kX0 | kY, [](S s) { return s.gy() * Sign(s.x(0)) * Sign(s.y()); }},
                                 {kNone, [](S) { return Array(); }});
    case kSquare: return Rule(kX, [](S s) { return s.gy() * s.x() * 2; });

    case kSqrt: return Rule(kY, [](S s) { return s.gy() / (2 * s.y()); });
    case kExp: return Rule(kY, [](S s) { return OntoGy(s, kMultiply, s.y()); });
    case kExp2: return Rule(kY, [](S s) { return s.gy() * s.y() * ln2; });
    case kExpm1: return Rule(kY, [](S s) { return s.gy() * (s.y() + 1); });
    case kLog: return Rule(kX, [](S s) { return s.gy() / s.x(); });
    case kLog2: return Rule(kX, [](S s) { return s.gy() / (s.x() * ln2); });
    case kLog10: return Rule(kX, [](S s) { return s.gy() / (s.x() * ln10); });
    case kLog1p: return Rule(kX, [](S s) { return s.gy() / (s.x() + 1); });
    case kSin: return Rule(kX, [](S s) { return s.gy() * Cos(s.x()); });
    case kCos: return Rule(kX, [](S s) { return -s.gy() * Sin(s.x()); });
    case kTan: return Rule(kY, [](S s) { return s.gy() * (1 + Square(s.y())); });
    case kArcsin: return Rule(kX, [](S s) { return s.gy() / Sqrt(1 - Square(s.x())); });
    case kArccos: return Rule(kX, [](S s) { return -s.gy() / Sqrt(1 - Square(s.x())); });
    case kArctan: return Rule(kX, [](S s) { return s.gy() / (1 + Square(s.x())); });
    case kArctan2: return Rules({kBoth, [](S s) { return s.gy() * Like(s, 1) / SquaredRadius(s); }},
                                {kBoth, [](S s) { return s.gy() * -Like(s, 0) / SquaredRadius(s); }});
    case kSinh: return Rule(kX, [](S s) { return s.gy() * Cosh(s.x()); });
    case kCosh: return Rule(kX, [](S s) { return s.gy() * Sinh(s.x()); });
    case kTanh: return Rule(kY, [](S s) { return OntoGy(s, kTanhGrad, s.y()); });
    case kArcsinh: return Rule(kY, [](S s) { return s.gy() / Cosh(s.y()); });
    case kArccosh: return Rule(kX, [](S s) { return s.gy() / Sqrt(Square(s.x()) - 1); });
    case kArctanh: return Rule(kX, [](S s) { return s.gy() / (1 - Square(s.x())); });
    case kErf: return Rule(kX, [](S s) { return s.gy() * ErfSlope(s.x()); });
    case kErfc: return Rule(kX, [](S s) { return -s.gy() * ErfSlope(s.x()); });
    case kNormalCdf: return Rule(kX, [](S s) { return s.gy() * NormalPdf(s.x()); });

    case kTanhGrad: return Rules({kX1, Again<kTanhGrad>}, {kBoth, [](S s) { return s.gy() * s.x(0) * s.x(1) * -2; }});
    case kSigmoid: return Rule(kY, [](S s) { return OntoGy(s, kSigmoidGrad, s.y()); });
    case kSigmoidGrad: return Rules({kX1, Again<kSigmoidGrad>},
                                    {kBoth, [](S s) { return s.gy() * s.x(0) * (1 - 2 * s.x(1)); }});
    case kRelu: return Rule(kX, [](S s) { return OntoGy(s, kReluGrad, s.x()); });
    case kReluGrad: return Rule(kX1, Again<kReluGrad>);
    case kLeakyRelu: return Rule(kBoth, [](S s) { return OntoGy(s, kLeakyReluGrad, s.x(0), s.x(1)); });
    case kLeakyReluGrad: return Rule(kX1 | kX2, Again<kLeakyReluGrad>);
    case kStrictRelu: return Rule(kY, [](S s) { return OntoGy(s, kStrictReluGrad, s.y()); });
    case kStrictReluGrad: return Rule(kX1, Again<kStrictReluGrad>);
    case kStrictLeakyRelu: return Rule(kBoth, [](S s) { return OntoGy(s, kStrictLeakyReluGrad, s.x(0), s.x(1)); });
    case kStrictLeakyReluGrad: return Rule(kX1 | kX2, Again<kStrictLeakyReluGrad>);
    case kStrictClippedRelu: return Rule(kBoth, [](S s) { return OntoGy(s, kStrictClippedReluGrad, s.x(0), s.x(1)); });
    case kStrictClippedReluGrad: return Rule(kX1 | kX2, Again<kStrictClippedReluGrad>);
    case kSoftplus: return Rule(kBoth, [](S s) { return s.gy() * Sigmoid(s.x(0) * s.x(1)); });
    case kElu: return Rule(kBoth, [](S s) { return OntoGy(s, kEluGrad, s.x(0), s.x(1)); });
    case kEluGrad: return Rules({kX1 | kX2, Again<kEluGrad>},
                                {kX1 | kY, [](S s) { return Where(Greater(s.x(1), 0), 0, s.gy() * s.y()); }});
    case kBounded: return Rule(kX | kY, [](S s) { return Where(Equal(s.x(), s.y()), s.gy(), 0); });
    case kSilu: return Rule(kX, [](S s) { return OntoGy(s, kSiluGrad, s.x()); });
    case kSiluGrad: return Rules({kX1, Again<kSiluGrad>},
                                 {kBoth, [](S s) { return s.gy() * s.x(0) * SiluCurvature(Bounded(s.x(1))); }});
    case kGelu: return Rule(kX, [](S s) { return OntoGy(s, kGeluGrad, s.x()); });
    case kGeluGrad: return Rules({kX1, Again<kGeluGrad>}, {kBoth, [](S s) {
                                   return s.gy() * s.x(0) * NormalPdf(s.x(1)) * (2 - Square(NearZero(s.x(1)))); }});
    case kGeluGate: return Rule(kX | kY, [](S s) { return SigmoidGrad(s.gy() * GateSlope(NearZero(s.x())), s.y()); });
    case kGeluTanh: return Rule(kX, [](S s) { return OntoGy(s, kGeluTanhGrad, s.x()); });
    case kGeluTanhGrad: return Rules({kX1, Again<kGeluTanhGrad>}, {kBoth, [](S s) {
                                       return s.gy() * s.x(0) * GeluTanhCurvature(NearZero(s.x(1))); }});
  }
  return {};
}
// clang-format on

}  // namespace chainerx
