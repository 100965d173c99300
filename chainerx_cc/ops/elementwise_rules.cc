#include "ops/elementwise_rules.h"

namespace chainerx {
namespace {

Dtype DtypeOf(const Operand& x) { return x.array ? x.array.dtype() : x.scalar.dtype(); }

}  // namespace

Dtype ResultType(const Operand& a, const Operand& b) {
  if (a.array && b.array) return Promote(a.array.dtype(), b.array.dtype());
  const auto narrowest = [](Dtype dtype) {
    return IsFloat(dtype) ? Dtype::kFloat32 : IsInteger(dtype) ? Dtype::kInt32 : dtype;
  };
  if (!a.array && !b.array) return narrowest(Promote(DtypeOf(a), DtypeOf(b)));
  const Dtype array = DtypeOf(a.array ? a : b), scalar = DtypeOf(a.array ? b : a);
  return (IsFloat(scalar) && !IsFloat(array)) || array == Dtype::kBool ? narrowest(scalar) : array;
}

Dtype BinaryType(Elementwise op, const Operand& a, const Operand& b) {
  const Dtype result = ResultType(a, b), x = DtypeOf(a), y = DtypeOf(b);
  const int bools = (x == Dtype::kBool) + (y == Dtype::kBool);
  const auto only_if = [&](bool allowed, Dtype dtype) {
    if (!allowed) throw DtypeError(KernelOf(op).name, " does not take ", x, " with ", y);
    return dtype;
  };
  switch (op) {
    using enum Elementwise;
    case kMultiply:
      return result;
    case kArctan2:
    case kCopysign:
      return FloatType(result);
    case kDivide:
      return only_if(bools == 0, FloatType(result));
    case kBitwiseAnd:
    case kBitwiseOr:
    case kBitwiseXor:
      return only_if(!IsFloat(result), a.array && b.array ? result : a.array ? x : y);
    case kLeftShift:
    case kRightShift:
      return only_if(IsInteger(x) && IsInteger(y), a.array ? x : Dtype::kInt64);
    case kMaximum:
    case kMinimum:
      return only_if(bools != 1, result);
    default:
      return only_if(bools == 0 || (IsPredicate(op) && (bools == 2 || !a.array || !b.array)), result);
  }
}

Array Unary(Elementwise op, const Array& x, Keep keep, UnaryRule rule, std::optional<Dtype> dtype) {
  if (dtype == Dtype::kBool) throw DtypeError(KernelOf(op).name, " does not take bool");
  return Recorded(KernelOf(op).name, {x}, Map(op, dtype.value_or(FloatType(x.dtype())), {x}), keep,
                  [rule](const Saved& s, int) { return rule(s); });
}

Array Binary(Elementwise op, const Operand& a, const Operand& b, Keep keep, BinaryRule rule) {
  return Recorded(KernelOf(op).name, {a.array, b.array}, Constant(op, a, b), keep,
                  [rule, a = a.scalar, b = b.scalar](const Saved& s, int i) {
                    return rule(s, i, s.x(0) ? Operand(s.x(0)) : a, s.x(1) ? Operand(s.x(1)) : b);
                  });
}

}  // namespace chainerx
