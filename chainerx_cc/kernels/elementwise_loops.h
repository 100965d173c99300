#pragma once

#include <cstdint>

#include "kernels/elementwise_table.h"

namespace chainerx {

// Maps n contiguous items of each input to n of the output, which may be one of the inputs.
using Loop = void (*)(int64_t n, void* out, const void* const* in);

struct ElementwiseLoops {
  Loop map[kElementwiseCount][kDtypeCount];  // Filled in for the compute types that the operation takes.
  // For the commonest operations, the loop in which the first or the second input is one item that repeats.
  Loop repeating[kElementwiseCount][kDtypeCount][2];
};

struct CastLoops {
  Loop cast[kDtypeCount][kDtypeCount];  // [from][to], where one of the two is a compute type.

  [[gnu::always_inline]] void Cast(int64_t n, Dtype from_type, const void* from, Dtype to_type, void* to) const {
    cast[static_cast<int>(from_type)][static_cast<int>(to_type)](n, to, &from);
  }
};

// Rows of items anywhere in memory. Steps are in bytes, and nothing need be aligned.
struct Plane {
  char* data;
  int64_t row_step, step;
};

struct MoveLoops {
  void (*move[9])(int64_t rows, int64_t n, Plane to, Plane from);  // By item size.
};

}  // namespace chainerx
