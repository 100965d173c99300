#pragma once

#include "base/function_ref.h"
#include "kernels/elementwise_loops.h"
#include "replay/program.h"

namespace chainerx::replay {

// Steps that run as one pass: elementwise ones that are fused, or else a single one.
struct Group {
  Steps steps;
  bool is_fused;
};

// Orders the steps so that elementwise ones of a size come together wherever their dependencies allow.
std::vector<Group> Schedule(Steps steps, const std::vector<Slot>& slots);

// Elementwise steps, casts and fills, run together on one short block of items after another. A value that only they
// use never leaves the cache, and needs no array. The loops are those of the eager kernels, so the results are too.
class FusedRun {
 public:
  // `is_local` tells whether a slot is used by these steps alone.
  FusedRun(const Steps& steps, FunctionRef<bool(int slot)> is_local);

  // `slots` has a storage for each slot that is not local.
  void Run(const std::vector<std::shared_ptr<Storage>>& slots, const Numbers& numbers) const;

 private:
  struct Place {
    int slot = -1;       // If negative, the place is a block buffer.
    int64_t offset = 0;  // In the slot, or the number of the buffer.
    Dtype dtype = Dtype::kBool;
  };
  struct Instruction {
    Loop loop;
    SmallVector<Place, 3> in;
    Place out;
  };
  // A buffer that holds the same items for every block: a scalar, or a short array repeated.
  struct Pattern {
    int buffer;
    Place source;
    int64_t length;
    bool is_single;  // Its loop reads only the first item.
    Scalar scalar;
    int number;
  };
  class Builder;

  void RunBlocks(const std::vector<std::shared_ptr<Storage>>& slots, const Numbers& numbers, int64_t first,
                 int64_t last) const;

  std::vector<Instruction> instructions_;
  std::vector<Pattern> patterns_;
  int64_t size_, block_ = 0, cost_ = 0, widest_ = 1;
  int buffers_ = 0;
};

}  // namespace chainerx::replay
