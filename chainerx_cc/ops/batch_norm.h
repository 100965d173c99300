#pragma once

#include "array/array.h"

// (x - mean) / sqrt(variance + eps) * gamma + beta, in x's dtype. `axes` are those that the statistics are taken over.
// The other arrays have any shape and float dtype, and one item for each position on the remaining axes.

namespace chainerx {

// Uses the statistics of x. Each running one that is not null moves towards them in place, the variance unbiased.
Array BatchNorm(const Array& x, const Array& gamma, const Array& beta, const Array& running_mean,
                const Array& running_var, double eps, double decay, const Axes& axes);

Array FixedBatchNorm(const Array& x, const Array& gamma, const Array& beta, const Array& mean, const Array& var,
                     double eps, const Axes& axes);

}  // namespace chainerx
