#pragma once

#include "kernels/launch.h"
#include "kernels/recurrent_loops.h"

// Fused recurrences. All arrays have one dtype, float32 or float64. Inputs have any strides; outputs are dense.

namespace chainerx {

// in: c (B, H) and x (b, 4H), with b <= B. out: the next c, whose rows beyond b are unchanged, and h (b, H).
extern const Kernel kLstm;
// in: c, x, and the outputs' gradients, either of which may be null. out: the gradients of c and x.
extern const Kernel kLstmGrad;

// Runs a cell of G gates over N rows, which are the steps one after another. A step advances the first rows of the
// state, as many as its size.
// in: the inputs' terms (N, GH), the state's weights (GH, H) and bias (GH), h (B, H), and c or null.
// out: y (N, H), the last h and c, and for the gradient: gates (N, GH), h_before (N, H), and memory (N, H) or null.
// attrs: the Cell, whether the steps run backwards, then the size of each.
extern const Kernel kRecurrence;
// in: the weights, gates, h_before, memory, and the gradients of y, h and c, each of which may be null.
// out: the gradients of the inputs' terms, of the state's terms (null except for a GRU), of h, and of c or null.
// attrs: as above.
extern const Kernel kRecurrenceGrad;

}  // namespace chainerx
