#pragma once

#include "kernels/iterator.h"

// Arithmetic, comparisons and mathematical functions: one for each row of kernels/elementwise_table.h. Arrays
// broadcast, and an operand may be a scalar.

namespace chainerx {

Array Apply(Elementwise op, List<Operand> operands);

// The dtype that an operation calculates in; throws if it does not take these operands.
Dtype OperandType(Elementwise op, List<Operand> operands);

#define CHAINERX_FUNCTION(id, name, takes, cost, operands, ...) Array id(CHAINERX_DECLARE(const Operand&, operands));
CHAINERX_ELEMENTWISE(CHAINERX_FUNCTION)

inline Array operator+(const Operand& a, const Operand& b) { return Add(a, b); }
inline Array operator-(const Operand& a, const Operand& b) { return Subtract(a, b); }
inline Array operator*(const Operand& a, const Operand& b) { return Multiply(a, b); }
inline Array operator/(const Operand& a, const Operand& b) { return Divide(a, b); }
inline Array operator-(const Array& x) { return Negative(x); }

}  // namespace chainerx
