#pragma once

#include "kernels/launch.h"

// Layer, group and RMS normalization. x is read as (N, groups, channels, run) and is not empty; gamma and beta have
// groups * channels items. All arrays have one dtype, float32 or float64. Inputs have any strides; outputs are dense.

namespace chainerx {

// in: x, gamma, and beta or null. out: y, and the statistics (N * groups, 2).
// attrs: groups, run, whether to subtract the mean, eps.
extern const Kernel kLayerNorm;
// in: x, gamma, the statistics, gy. out: gx, and (P, 2, groups * channels): the gradients of gamma and beta from each
// of P parts of the rows, which are to be summed. attrs: as above.
extern const Kernel kLayerNormGrad;

}  // namespace chainerx
