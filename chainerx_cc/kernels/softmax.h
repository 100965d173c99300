#pragma once

#include "kernels/launch.h"

namespace chainerx {

// Over the last axis. attrs: whether it is the logarithm of softmax.
extern const Kernel kSoftmax;      // in: x. out: y.
extern const Kernel kSoftmaxGrad;  // in: y, gy. out: gx.

// in: logits (N, C) and labels (N). out: the losses (N) or their mean (), and null or its gradient for the logits,
// in their compute type.
// attrs: the label to ignore, if there is one. Any other label out of range throws ValueError.
extern const Kernel kCrossEntropy;

}  // namespace chainerx
