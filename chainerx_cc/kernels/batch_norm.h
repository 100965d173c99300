#pragma once

#include "kernels/launch.h"

namespace chainerx {

// x is not empty, and its channels are the axes from `first` up to `end`. Every other array is shaped as x or has one
// item for each channel, and may be of any float dtype.

// in: x, gamma, beta, either a fixed mean and variance or nulls, and either the running mean and variance or nulls.
// out: y, either nulls or the mean and variance, and the running ones, which are no wider than the compute type.
// attrs: first, end, eps, the decay of the running statistics, and the weights in them of the mean and the variance.
extern const Kernel kBatchNorm;

// in: x, gy, gamma, mean, variance. out: gx or null, g_gamma, g_beta.
// attrs: first, end, eps, and whether the statistics were fixed.
extern const Kernel kBatchNormGrad;

}  // namespace chainerx
