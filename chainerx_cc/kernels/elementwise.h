#pragma once

#include <optional>

#include "kernels/iterator.h"
#include "kernels/launch.h"

namespace chainerx {

// in: the operands, which broadcast to the output; null where the operand is a scalar. out: any strides and dtype.
// attrs: the compute type, then one scalar for each operand, which counts only if its array is null.
const Kernel& KernelOf(Elementwise op);
std::optional<Elementwise> ElementwiseOf(const Kernel& kernel);

Loop LoopOf(Elementwise op, Dtype compute);

// Calculates as the dtype would, and casts to the output. An operand either is the output or does not overlap it.
void MapInto(const Array& out, Elementwise op, Dtype dtype, List<Operand> operands);

// The same into a new array, which is in no graph.
Array Map(Elementwise op, Dtype dtype, List<Operand> operands);

}  // namespace chainerx
