#pragma once

#include <string_view>

#include "array/array.h"
#include "base/scalar.h"

namespace chainerx {

// Updates a parameter and its state in place, in one pass, whatever graphs they are in.
//
//   rule       state   hyperparameters
//   sgd                lr
//   momentum   v       lr, momentum
//   nesterov   v       lr, momentum
//   adagrad    h       lr, eps
//   rmsprop    ms      lr, alpha, eps
//   adam       m, v    alpha_t, beta1, beta2, eps, eta, weight_decay_rate
void OptimizerStep(std::string_view rule, const Array& param, const Array& grad, List<Array> state, List<Scalar> hyper);

}  // namespace chainerx
