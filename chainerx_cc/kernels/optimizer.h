#pragma once

#include <string_view>

#include "array/array.h"
#include "base/scalar.h"

namespace chainerx {

// Each of these is one launch, for any number of arrays on one device, and ignores the graphs that they are in.

// Updates parameters and their state in place. `states` holds the state of one parameter after another.
//
//   rule       state   hyperparameters
//   sgd                lr
//   momentum   v       lr, momentum
//   nesterov   v       lr, momentum
//   adagrad    h       lr, eps
//   rmsprop    ms      lr, alpha, eps
//   adam       m, v    alpha_t, beta1, beta2, eps, eta, weight_decay_rate
void OptimizerStep(std::string_view rule, List<Array> params, List<Array> grads, List<Array> states,
                   List<Scalar> hyper);

// The sum of the squares of all their items, as a float64.
Array SumOfSquares(List<Array> arrays);
// Multiplies them in place by a float64 of no axes, which is on their device.
void ScaleAll(List<Array> arrays, const Array& factor);

}  // namespace chainerx
