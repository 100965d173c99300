#pragma once

#include <cstdint>

namespace chainerx {

enum class UpdateRule { kSgd, kMomentum, kNesterov, kAdaGrad, kRmsProp, kAdam };
inline constexpr int kUpdateRuleCount = 6;

template <class T>
struct OptimizerLoops {
  // Updates n items of the parameter and of as many state arrays as the rule has.
  void (*step)(UpdateRule rule, int64_t n, T* param, const T* grad, T* first, T* second, const double* hyper);
  double (*sum_of_squares)(int64_t n, const T* x);
  void (*scale)(int64_t n, T* x, double factor);
};

}  // namespace chainerx
