#include "kernels/elementwise.h"

#include <functional>

#include "kernels/copy.h"
#include "kernels/isa.h"

namespace chainerx {
namespace {

// Walking along such an array would fetch a cache line for each item, so it pays to transpose it first.
bool IsLargeAndTransposed(const Array& a) {
  return a.size() >= 1 << 14 && a.dim(-1) >= 16 && a.strides().back() >= 64 && a.strides().contains(a.item_size()) &&
         !a.strides().contains(0);
}

bool HasHalfLoop(Elementwise op, const KernelCall& call) {
  const auto is_half = [](const Array& a) { return a && a.dtype() == Dtype::kFloat16; };
  return is_half(call.out[0]) && std::ranges::all_of(call.in, is_half) &&
         Loops<ElementwiseLoops>().map[static_cast<int>(op)][static_cast<int>(Dtype::kFloat16)] != nullptr;
}

void Run(Elementwise op, const KernelCall& call) {
  const auto compute = HasHalfLoop(op, call) ? Dtype::kFloat16 : static_cast<Dtype>(call.attrs[0].as_int());
  StridedIterator iterator(call.out[0], IsPredicate(op) ? Dtype::kBool : compute, compute);
  Array upright[StridedIterator::kMostInputs];
  for (int i = 0; i < call.in.size(); ++i) {
    const Array& a = call.in[i];
    if (!a) {
      iterator.AddInput(call.attrs[1 + i]);
    } else {
      iterator.AddInput(IsLargeAndTransposed(a) ? upright[i] = Dense(a) : a);
    }
  }
  iterator.Run(LoopOf(op, compute), InfoOf(op).cost,
               Loops<ElementwiseLoops>().repeating[static_cast<int>(op)][static_cast<int>(compute)]);
}

#define CHAINERX_KERNEL(id, name, ...) {name, [](const KernelCall& call) { Run(Elementwise::k##id, call); }},
const Kernel kKernels[] = {CHAINERX_ELEMENTWISE(CHAINERX_KERNEL)};

}  // namespace

const Kernel& KernelOf(Elementwise op) { return kKernels[static_cast<int>(op)]; }

std::optional<Elementwise> ElementwiseOf(const Kernel& kernel) {
  if (std::less()(&kernel, kKernels) || !std::less()(&kernel, std::end(kKernels))) return std::nullopt;
  return static_cast<Elementwise>(&kernel - kKernels);
}

Loop LoopOf(Elementwise op, Dtype compute) {
  const Loop loop = Loops<ElementwiseLoops>().map[static_cast<int>(op)][static_cast<int>(compute)];
  if (loop == nullptr) throw DtypeError(KernelOf(op).name, " is not defined for ", compute);
  return loop;
}

void MapInto(const Array& out, Elementwise op, Dtype dtype, List<Operand> operands) {
  Arrays arrays;
  Scalars attrs{static_cast<int>(ComputeType(dtype))};
  for (const Operand& operand : operands) {
    arrays.push_back(operand.array);
    attrs.push_back(operand.scalar);
  }
  Launch(KernelOf(op), arrays, List<Array>(&out, 1), attrs);
}

Array Map(Elementwise op, Dtype dtype, List<Operand> operands) {
  Shape shape;
  Device* device = nullptr;
  for (const Operand& operand : operands) {
    if (!operand.array) continue;
    if (!(shape == operand.array.shape())) shape = BroadcastShapes(shape, operand.array.shape());
    device = &operand.array.device();
  }
  Array out = Empty(shape, IsPredicate(op) ? Dtype::kBool : dtype, device != nullptr ? *device : DefaultDevice());
  MapInto(out, op, dtype, operands);
  return out;
}

}  // namespace chainerx
