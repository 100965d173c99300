#pragma once

#include <span>

#include "base/function_ref.h"
#include "kernels/elementwise_loops.h"
#include "replay/program.h"

namespace chainerx::replay {

// Neighbouring elementwise steps, run together on one short block of items after another. A value that only they use
// never leaves the cache, and needs no array. The loops are those of the eager kernels, so the results are too.
class FusedRun {
 public:
  // How many steps from the start of the list can be fused; zero if the first is not a plain elementwise step.
  static int Length(std::span<const Step> steps, const std::vector<Slot>& slots);

  // `is_local` tells whether a slot is used by these steps alone.
  FusedRun(std::span<const Step> steps, FunctionRef<bool(int slot)> is_local);

  // `slots` has a storage for each slot that is not local.
  void Run(const std::vector<std::shared_ptr<Storage>>& slots) const;

 private:
  struct Place {
    int slot = -1;       // If negative, the place is a block buffer.
    int64_t offset = 0;  // In the slot, or the number of the buffer.
  };
  struct Instruction {
    Elementwise op;
    SmallVector<Place, 3> in;
    Place out;
  };
  // A buffer that holds the same items for every block: a scalar, or a short array repeated.
  struct Pattern {
    int buffer;
    Place source;
    int64_t length;
    Scalar scalar;
  };

  void RunBlocks(const std::vector<std::shared_ptr<Storage>>& slots, int64_t first, int64_t last) const;

  std::vector<Instruction> instructions_;
  std::vector<Pattern> patterns_;
  Dtype dtype_;
  int64_t size_, block_ = 0, cost_ = 0;
  int buffers_ = 0;
};

}  // namespace chainerx::replay
