#pragma once

#include <optional>

#include "kernels/copy.h"
#include "kernels/elementwise.h"

namespace chainerx {

// An elementwise primitive of one operand, or none.
using Activation = std::optional<Elementwise>;

inline Scalar AttrOf(Activation activation) { return activation ? static_cast<int64_t>(*activation) : int64_t{-1}; }

// What a product or a convolution does to each finished run of its float32 result, while that is in the cache: it adds
// a residual, and then applies an activation. The bias is not here, since sums start from it.
class EpiloguePass {
 public:
  EpiloguePass() = default;
  // The residual is null or has the result's shape. The activation is as AttrOf gives it.
  EpiloguePass(const Array& residual, Scalar activation) {
    if (residual) residual_ = Dense(residual, Dtype::kFloat32), add_ = LoopOf(Elementwise::kAdd, Dtype::kFloat32);
    if (activation.as_int() >= 0) activate_ = LoopOf(static_cast<Elementwise>(activation.as_int()), Dtype::kFloat32);
  }

  explicit operator bool() const { return add_ != nullptr || activate_ != nullptr; }

  // The values are the items of the result from `index` on, in C order.
  void Apply(float* values, int64_t index, int64_t count) const {
    const void* operands[] = {values, add_ != nullptr ? residual_.data<float>() + index : nullptr};
    if (add_ != nullptr) add_(count, values, operands);
    if (activate_ != nullptr) activate_(count, values, operands);
  }

 private:
  Array residual_;
  Loop add_ = nullptr, activate_ = nullptr;
};

}  // namespace chainerx
