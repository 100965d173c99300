#pragma once

#include "kernels/launch.h"

namespace chainerx {

// in: the key. out: contiguous floats.
extern const Kernel kRandomUniform;
extern const Kernel kDropoutMask;  // attrs: the ratio.

}  // namespace chainerx
