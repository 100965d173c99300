#include "kernels/copy.h"
#include "ops/elementwise.h"
#include "ops/elementwise_rules.h"
#include "ops/views.h"

namespace chainerx {
namespace {

using enum Elementwise;
using In = const Operand&;

// The operand as an array that can meet gy, without the loss of precision that its own dtype might bring.
Array Like(const Array& gy, In x) {
  return x.array ? AsType(x.array, gy.dtype()) : Full({}, x.scalar, gy.dtype(), gy.device());
}

Array Gate(const Array& condition, bool open, const Array& gy) {
  return open ? Where(condition, gy, 0) : Where(condition, 0, gy);
}

// A zero base has a finite gradient wherever the derivative exists, though the formulas give 0 times infinity.
Array PowerGradient(const Saved& s, int i, In a, In b) {
  if (!b.array) {
    const double p = b.scalar.as_double();
    return p == 0 ? FullLike(s.gy(), 0) : s.gy() * (p * Power(a, p - 1));
  }
  const Array x = Like(s.gy(), a), p = Like(s.gy(), b);
  if (i == 0) return s.gy() * p * Power(Where(LogicalOr(x, p), x, 1), p - 1);
  return s.gy() * s.y() * Log(Where(Equal(x, 0), 1, x));
}

}  // namespace

Array Add(In a, In b) {
  return Binary(kAdd, a, b, kKeepNothing, [](const Saved& s, int, In, In) { return s.gy(); });
}

Array Subtract(In a, In b) {
  return Binary(kSubtract, a, b, kKeepNothing, [](const Saved& s, int i, In, In) { return i == 0 ? s.gy() : -s.gy(); });
}

Array Multiply(In a, In b) {
  // Each factor is needed only for the other's gradient.
  const auto in_graph = [](In x) -> uint64_t { return x.array && x.array.body()->vertex; };
  const Keep keep{.inputs = in_graph(b) | in_graph(a) << 1};
  return Binary(kMultiply, a, b, keep, [](const Saved& s, int i, In a, In b) { return s.gy() * (i == 0 ? b : a); });
}

Array Divide(In a, In b) {
  const Keep keep = b.array ? Keep{.inputs = 0b10, .outputs = 1} : kKeepNothing;
  return Binary(kDivide, a, b, keep,
                [](const Saved& s, int i, In, In b) { return i == 0 ? s.gy() / b : -(s.gy() * s.y()) / b; });
}

Array FloorDivide(In a, In b) { return Constant(kFloorDivide, a, b); }

Array Mod(In a, In b) {
  return Binary(kMod, a, b, kKeepInputs,
                [](const Saved& s, int i, In a, In b) { return i == 0 ? s.gy() : -s.gy() * FloorDivide(a, b); });
}

Array Fmod(In a, In b) {
  return Binary(kFmod, a, b, kKeepAll,
                [](const Saved& s, int i, In a, In b) { return i == 0 ? s.gy() : s.gy() * Rint((s.y() - a) / b); });
}

Array Power(In a, In b) {
  if (a.array && IsFloat(a.array.dtype()) && !b.array && b.scalar.dtype() != Dtype::kBool) {
    // The C library's pow is tens of times slower than these.
    const double p = b.scalar.as_double();
    if (p == 1) return Copy(a.array);
    if (p == 2) return Square(a.array);
    if (p == 3) return Square(a.array) * a;
    if (p == 0.5) return Sqrt(a.array);
    if (p == -1) return Reciprocal(a.array);
  }
  return Binary(kPower, a, b, b.array ? kKeepAll : kKeepInputs, PowerGradient);
}

Array Maximum(In a, In b) {
  return Binary(kMaximum, a, b, kKeepInputs,
                [](const Saved& s, int i, In a, In b) { return Gate(Less(a, b), i == 1, s.gy()); });
}

Array Minimum(In a, In b) {
  return Binary(kMinimum, a, b, kKeepInputs,
                [](const Saved& s, int i, In a, In b) { return Gate(Less(b, a), i == 1, s.gy()); });
}

Array Copysign(In a, In b) {
  return Binary(kCopysign, a, b, kKeepAll, [](const Saved& s, int i, In a, In) {
    return i == 0 ? s.gy() * Sign(a.array) * Sign(s.y()) : Array();
  });
}

Array Arctan2(In a, In b) {
  return Binary(kArctan2, a, b, kKeepInputs, [](const Saved& s, int i, In a, In b) {
    const Array y = Like(s.gy(), a), x = Like(s.gy(), b);
    return s.gy() * (i == 0 ? x : -y) / (Square(x) + Square(y));
  });
}

Array Where(const Array& condition, In a, In b) {
  const Array mask = AsType(condition, Dtype::kBool);
  return Recorded("where", {a.array, b.array}, Map(kWhere, ResultType(a, b), {mask, a, b}), kKeepNothing,
                  [mask](const Saved& s, int i) { return Gate(mask, i == 0, s.gy()); });
}

Array Negative(const Array& x) {
  return Unary(kNegative, x, kKeepNothing, [](const Saved& s) { return -s.gy(); }, x.dtype());
}

Array Absolute(const Array& x) {
  return Unary(kAbsolute, x, kKeepInputs, [](const Saved& s) { return s.gy() * Sign(s.x()); }, x.dtype());
}

Array Square(const Array& x) {
  return Unary(kSquare, x, kKeepInputs, [](const Saved& s) { return s.gy() * s.x() * 2; }, x.dtype());
}

Array Fabs(const Array& x) { return Absolute(AsType(x, FloatType(x.dtype()))); }
Array Reciprocal(const Array& x) { return Divide(1, x); }

Array Sign(const Array& x) {
  if (x.dtype() == Dtype::kBool) throw DtypeError("sign does not take bool");
  return Map(kSign, x.dtype(), {x});
}

Array Ceil(const Array& x) { return Map(kCeil, FloatType(x.dtype()), {x}); }
Array Floor(const Array& x) { return Map(kFloor, FloatType(x.dtype()), {x}); }
Array Trunc(const Array& x) { return Map(kTrunc, FloatType(x.dtype()), {x}); }
Array Rint(const Array& x) { return Map(kRint, FloatType(x.dtype()), {x}); }

Array BitwiseAnd(In a, In b) { return Constant(kBitwiseAnd, a, b); }
Array BitwiseOr(In a, In b) { return Constant(kBitwiseOr, a, b); }
Array BitwiseXor(In a, In b) { return Constant(kBitwiseXor, a, b); }
Array LeftShift(In a, In b) { return Constant(kLeftShift, a, b); }
Array RightShift(In a, In b) { return Constant(kRightShift, a, b); }

Array Equal(In a, In b) { return Constant(kEqual, a, b); }
Array NotEqual(In a, In b) { return Constant(kNotEqual, a, b); }
Array Less(In a, In b) { return Constant(kLess, a, b); }
Array LessEqual(In a, In b) { return Constant(kLessEqual, a, b); }
Array Greater(In a, In b) { return Less(b, a); }
Array GreaterEqual(In a, In b) { return LessEqual(b, a); }
Array LogicalAnd(In a, In b) { return Constant(kLogicalAnd, a, b); }
Array LogicalOr(In a, In b) { return Constant(kLogicalOr, a, b); }
Array LogicalXor(In a, In b) { return Constant(kLogicalXor, a, b); }
Array LogicalNot(const Array& x) { return Map(kLogicalNot, x.dtype(), {x}); }
Array IsNan(const Array& x) { return Map(kIsNan, x.dtype(), {x}); }
Array IsInf(const Array& x) { return Map(kIsInf, x.dtype(), {x}); }
Array IsFinite(const Array& x) { return Map(kIsFinite, x.dtype(), {x}); }

}  // namespace chainerx
