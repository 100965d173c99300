#pragma once

#include "kernels/matrix.h"

namespace chainerx {

// Floats to be rounded to bfloat16 and joined in pairs. An odd last one is joined with zero. `to` may be `from` itself.
struct Pairing {
  Arithmetic arithmetic;
  FloatMatrix from;  // Its rows are read as they lie in memory.
  int64_t rows, columns;
  float* to;
  int64_t to_stride;
};

struct PairLoops {
  void (*down)(const Pairing& pairing);   // Joins each item with the one below it, which leaves half the rows.
  void (*along)(const Pairing& pairing);  // Joins neighbours in a row, which leaves half the columns.
};

}  // namespace chainerx
