#include "ops/elementwise.h"

#include "kernels/elementwise.h"
#include "ops/elementwise_gradients.h"
#include "ops/op.h"
#include "ops/views.h"

namespace chainerx {
namespace {

using enum Elementwise;

Arrays RunRow(const OpDef& op, List<Argument> arguments);

#define CHAINERX_OP(id, name, takes, cost, operands, ...) {name, #operands, OpDef::kElementwise, RunRow},
constexpr OpDef kOps[] = {CHAINERX_ELEMENTWISE(CHAINERX_OP)};

Arrays RunRow(const OpDef& op, List<Argument> arguments) {
  const auto row = static_cast<Elementwise>(&op - kOps);
  if (arguments.size() != InfoOf(row).arity()) internal::RefuseArguments(op);
  std::vector<Operand> operands;
  for (const Argument& argument : arguments) operands.push_back(internal::FromArgument<Operand>(op, argument));
  return {Apply(row, operands)};
}

Dtype DtypeOf(const Operand& x) { return x.array ? x.array.dtype() : x.scalar.dtype(); }

// A scalar decides only the kind of the result, never its width.
Dtype ResultType(const Operand& a, const Operand& b) {
  if (a.array && b.array) return Promote(a.array.dtype(), b.array.dtype());
  const auto narrowest = [](Dtype dtype) {
    return IsFloat(dtype) ? Dtype::kFloat32 : IsInteger(dtype) ? Dtype::kInt32 : dtype;
  };
  if (!a.array && !b.array) return narrowest(Promote(DtypeOf(a), DtypeOf(b)));
  const Dtype array = DtypeOf(a.array ? a : b), scalar = DtypeOf(a.array ? b : a);
  return (IsFloat(scalar) && !IsFloat(array)) || array == Dtype::kBool ? narrowest(scalar) : array;
}

// The call in terms of others, if it is better so; otherwise null.
Array Rewritten(Elementwise op, List<Operand> operands) {
  const Array& a = operands[0].array;
  // Cast to the type of the values, a small condition would become zero.
  if (op == kWhere && a && a.dtype() != Dtype::kBool) return Where(AsType(a, Dtype::kBool), operands[1], operands[2]);
  if (op != kPower || !a || !IsFloat(a.dtype()) || operands[1].array || DtypeOf(operands[1]) == Dtype::kBool) return {};
  // The C library's pow is tens of times slower than these.
  const double p = operands[1].scalar.as_double();
  if (p == 1) return Copy(a);
  if (p == 2) return Square(a);
  if (p == 3) return Square(a) * a;
  if (p == 0.5) return Sqrt(a);
  return p == -1 ? 1 / a : Array();
}

// Keeps only what the gradients of the operands that are in a graph will read.
void RecordGradient(Elementwise op, List<Operand> operands, const Array& y) {
  const Partials partials = GradientOf(op);
  if (partials[0].rule == nullptr && partials[1].rule == nullptr) return;
  SmallVector<Array, 3> inputs;
  std::array<Scalar, 3> scalars;
  unsigned reads = 0;
  for (int i = 0; i < operands.size(); ++i) {
    const Array& x = operands[i].array;
    const bool in_graph = x && x.body()->vertex;
    if (in_graph) reads |= partials[i].reads;
    inputs.push_back(in_graph && partials[i].rule == nullptr ? x.View() : x);
    scalars[i] = operands[i].scalar;
  }
  Record(InfoOf(op).name, inputs, List<Array>(&y, 1), {.inputs = reads, .outputs = (reads & Partial::kY) != 0},
         [op, scalars](const Saved& s, int i) { return GradientOf(op)[i].rule({s, scalars, i}); });
}

}  // namespace

Dtype OperandType(Elementwise op, List<Operand> operands) {
  const ElementwiseInfo& info = InfoOf(op);
  if (op == kWhere) return ResultType(operands[1], operands[2]);
  if (operands.size() == 1) {
    const Dtype x = DtypeOf(operands[0]);
    if (info.takes == info.kNumbers && x == Dtype::kBool) throw DtypeError(info.name, " does not take bool");
    return info.takes == info.kFloats ? FloatType(x) : x;
  }
  const Operand &a = operands[0], &b = operands[1];
  const Dtype result = ResultType(a, b), x = DtypeOf(a), y = DtypeOf(b);
  const int bools = (x == Dtype::kBool) + (y == Dtype::kBool);
  const auto only_if = [&](bool allowed, Dtype dtype) {
    if (!allowed) throw DtypeError(info.name, " does not take ", x, " with ", y);
    return dtype;
  };
  if (op == kMultiply) return result;
  if (op == kMaximum || op == kMinimum) return only_if(bools != 1, result);
  if (op == kLeftShift || op == kRightShift) return only_if(IsInteger(x) && IsInteger(y), a.array ? x : Dtype::kInt64);
  if (info.takes == info.kIntegers) return only_if(!IsFloat(result), a.array && b.array ? result : a.array ? x : y);
  if (info.takes == info.kFloats) return only_if(bools == 0 || op != kDivide, FloatType(result));
  return only_if(bools == 0 || (IsPredicate(op) && (bools == 2 || !a.array || !b.array)), result);
}

Array Apply(Elementwise op, List<Operand> operands) {
  OpScope scope(kOps[static_cast<int>(op)], operands);
  if (Array y = Rewritten(op, operands)) return scope.Done(std::move(y));
  Array y = Map(op, OperandType(op, operands), operands);
  if (std::ranges::any_of(operands, [](const Operand& x) { return x.array && x.array.body()->vertex; }))
    RecordGradient(op, operands, y);
  return scope.Done(std::move(y));
}

#define CHAINERX_DEFINITION(id, name, takes, cost, operands, ...) \
  Array id(CHAINERX_DECLARE(const Operand&, operands)) { return Apply(k##id, {CHAINERX_NAMES operands}); }
CHAINERX_ELEMENTWISE(CHAINERX_DEFINITION)

}  // namespace chainerx
