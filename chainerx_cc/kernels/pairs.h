#pragma once

#include <string>

#include "array/array.h"
#include "kernels/matrix.h"

// Products in bfloat16. AVX512-BF16 multiplies two pairs of bfloat16 and adds both products to a float32, in the time
// of one float32 product. So the factors are rounded, and neighbours along the summed axis are joined into 32-bit
// items. What remains is a float32 problem of half the depth, but for one instruction, which has a portable twin.

namespace chainerx {

// "native" uses the instruction, "emulated" its twin, and "off" leaves products in float32. CHAINERX_BFLOAT16 gives
// the first value; by default that is "native" where the instruction is the faster, and otherwise "off".
std::string BFloat16Mode();
void SetBFloat16Mode(const std::string& name);

// The arithmetic of that mode. The first time that it is the instruction, it is compared with its twin, and if they
// differ the mode becomes "off" and `warn_of_instruction` is called.
Arithmetic PairArithmetic();
extern void (*warn_of_instruction)(const char* message);

// Takes floats of shape (outer, count, inner), in C order, to pairs of shape (outer, ceil(count / 2), inner). An odd
// last item is joined with zero. The result has the dtype float32, but its items are no floats.
Array PairUp(const Array& a, int64_t outer, int64_t count, int64_t inner, Arithmetic arithmetic);

}  // namespace chainerx
