#pragma once

#include <mutex>
#include <optional>

#include "replay/fusion.h"

namespace chainerx::replay {

// Where each slot is in one run. A temporary has a storage here only if it outlives the plan that computes it.
struct Frame {
  struct Binding {
    std::shared_ptr<Storage> storage;
    int64_t offset = 0;
  };

  void Bind(int slot, const Array& array) { bindings[slot] = {array.storage(), array.offset()}; }
  Array ArrayOf(const View& view, const std::vector<Slot>& slots) const;

  std::vector<Binding> bindings;
};

// Steps made ready to run: fused where they can be, with each temporary allocated just before its first use and handed
// back just after its last, so that the next one of its size finds it in the cache.
class Plan {
 public:
  // Slots in `given` come from the frame. Temporaries in `kept` are left in it.
  Plan(Steps steps, const std::vector<Slot>& slots, const SlotSet& given, const SlotSet& kept);

  void Run(Frame& frame) const;

  int step_count() const { return static_cast<int>(steps_.size()); }
  int pass_count() const { return static_cast<int>(passes_.size()); }

 private:
  // One kernel, or one fused run.
  struct Pass {
    int step;
    std::optional<FusedRun> fused;
    std::vector<int> allocate, release;
  };

  // The kernels' operands, built once as views of placeholder storages that each run points at its own memory.
  struct Operands {
    std::vector<std::shared_ptr<Storage>> placeholders;
    std::vector<std::pair<Arrays, Arrays>> arrays;  // The inputs and outputs of each pass.
  };

  std::unique_ptr<Operands> TakeOperands() const;
  void RunPasses(Frame& frame, const Operands& operands) const;

  Steps steps_;
  const std::vector<Slot>& slots_;
  std::vector<int> inputs_;
  std::vector<Pass> passes_;
  bool is_long_ = false;

  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Operands>> idle_;  // More than one only if threads run the plan at once.
};

}  // namespace chainerx::replay
