#pragma once

#include "kernels/lanes.h"
#include "kernels/matrix.h"

namespace chainerx {

struct PairLoops {
  // LaneLoops::multiply where the items are pairs of bfloat16.
  void (*multiply)(const GatherProduct& product, Arithmetic arithmetic);
};

}  // namespace chainerx
