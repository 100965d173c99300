#pragma once

#include <mutex>
#include <optional>

#include "base/allocator.h"
#include "replay/fusion.h"

namespace chainerx::replay {

// When each step of some runs took place. The steps of a fused pass share its time equally.
struct Timeline {
  struct Span {
    Label label;
    const char* kernel;
    int64_t bytes;  // Of the arrays that it makes.
    int64_t start = 0, end = 0;
  };

  std::mutex mutex;
  std::vector<Span> spans;
};

// Where each slot is in one run. A temporary has a storage here only if it outlives the plan that computes it.
struct Frame {
  struct Binding {
    std::shared_ptr<Storage> storage;
    int64_t offset = 0;
  };

  void Bind(int slot, const Array& array) { bindings[slot] = {array.storage(), array.offset()}; }
  Array ArrayOf(const View& view, const std::vector<Slot>& slots) const;

  std::vector<Binding> bindings;
  Numbers numbers{};
  std::shared_ptr<Timeline> timeline{};  // Null unless the run is being profiled.
};

// Steps made ready to run, fused where they can be. Small temporaries have fixed places in an arena. A large one is
// allocated just before its first use and handed back just after its last, so that plans do not hoard memory.
class Plan {
 public:
  // Slots in `given` come from the frame. Temporaries in `kept` are left in it, in its memory if it has some.
  Plan(Steps steps, const std::vector<Slot>& slots, const SlotSet& given, const SlotSet& kept);

  void Run(Frame& frame) const;

  int pass_count() const { return static_cast<int>(passes_.size()); }

 private:
  // One kernel, or one fused run.
  struct Pass {
    Step step;
    std::optional<FusedRun> fused;
    std::vector<int> allocate, release;
    std::vector<Timeline::Span> spans{};
  };

  // The kernels' operands, built once as views of placeholder storages that each run points at its own memory.
  struct Operands {
    std::shared_ptr<Storage> arena;
    std::vector<std::shared_ptr<Storage>> placeholders;
    std::vector<std::pair<Arrays, Arrays>> arrays;  // The inputs and outputs of each pass.
  };

  void Note(const Pass& pass, int64_t start, Timeline& timeline) const;
  void PlaceInArena(const SlotSet& kept);
  std::unique_ptr<Operands> TakeOperands() const;
  void RunPasses(Frame& frame, const Operands& operands) const;

  const std::vector<Slot>& slots_;
  std::vector<int> inputs_;
  std::vector<Pass> passes_;
  std::vector<std::pair<int, int64_t>> in_arena_;  // Slots and their offsets.
  int64_t arena_bytes_ = 0;
  bool is_long_ = false;

  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Operands>> idle_;  // More than one only if threads run the plan at once.
};

}  // namespace chainerx::replay
