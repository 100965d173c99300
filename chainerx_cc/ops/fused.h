#pragma once

#include "autograd/pullback.h"
#include "kernels/launch.h"

namespace chainerx {

// An operation with a kernel for speed, and a composite twin that is written in other operations. The twin runs where
// the backend lacks the kernel or declines the call, and gives the gradient wherever that must be differentiable.
//
// - `kernel` is `Arrays()`: it allocates the results and returns them if TryLaunch succeeds, and otherwise returns
// none.
// - `backward` is `bool(Saved&)`: it fills in the gradients and returns true, unless its own launch is declined.
// - `composite` is `Arrays(const Arrays& inputs)`.
template <class Backward, class Composite>
Arrays Fused(const char* name, const Arrays& inputs, FunctionRef<Arrays()> kernel, Backward backward,
             Composite composite) {
  Arrays results = kernel();
  if (results.empty()) return composite(inputs);
  Record(name, inputs, results, kKeepInputs, [backward = std::move(backward), composite](Saved& s) {
    if (!s.differentiable() && backward(s)) return;
    s.gx = Arrays(s.input_count());
    DifferentiateComposite(s, composite);
  });
  return results;
}

}  // namespace chainerx
