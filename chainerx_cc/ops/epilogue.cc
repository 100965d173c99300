#include "ops/epilogue.h"

#include "ops/elementwise.h"
#include "ops/views.h"

namespace chainerx {

using enum Elementwise;

Elementwise ActivationNamed(const std::string& name) {
  if (name == "relu") return kStrictRelu;
  for (const Elementwise op : {kSigmoid, kTanh, kSilu, kGelu, kGeluTanh}) {
    if (name == InfoOf(op).name) return op;
  }
  throw ValueError("activation must be 'relu', 'sigmoid', 'tanh', 'silu', 'gelu', 'gelu_tanh' or None, not '", name,
                   "'");
}

Dtype CommonDtype(List<Array> arrays) {
  Dtype dtype = Dtype::kBool;
  for (const Array& a : arrays) dtype = a ? Promote(dtype, a.dtype()) : dtype;
  return dtype;
}

void MakeReadable(std::initializer_list<Array*> arrays, Dtype compute) {
  for (Array* a : arrays) {
    if (*a && ComputeType(a->dtype()) != compute) *a = AsType(*a, compute);
  }
}

Array Widened(const Array& a, Dtype compute) { return a && a.dtype() != compute ? AsType(a, compute) : a; }

bool AnyIsNot(Dtype dtype, std::initializer_list<const Array*> arrays) {
  return std::ranges::any_of(arrays, [&](const Array* a) { return *a && a->dtype() != dtype; });
}

bool NeedsSums(Activation activation) {
  return activation && activation != kStrictRelu && activation != kSigmoid && activation != kTanh;
}

Array BeforeActivation(const Saved& s, Activation activation) {
  if (!activation) return s.gy();
  const Elementwise slope = activation == kStrictRelu ? kStrictReluGrad
                            : activation == kTanh     ? kTanhGrad
                                                      : kSigmoidGrad;
  return Apply(slope, {s.gy(), s.y()});
}

Array Finished(const Array& sums, const Array& residual, Activation activation) {
  const Array total = residual ? sums + residual : sums;
  return activation ? Apply(*activation, {total}) : total;
}

void CheckResidual(const Array& residual, const Shape& shape) {
  if (residual && residual.shape() != shape) {
    throw DimensionError("the residual has shape ", residual.shape(), ", but the result has ", shape);
  }
}

}  // namespace chainerx
