#pragma once

#include "kernels/iterator.h"

// Writing to an existing array. It acts as if from a copy, and is refused where it would corrupt a graph.

namespace chainerx {

// Broadcasts and casts.
void Assign(const Array& to, const Operand& from);

// a = op(a, b). The result may be narrowed to a's dtype, but not from float to integer.
void ApplyInPlace(Elementwise op, const Array& a, const Operand& b);

}  // namespace chainerx
