#pragma once

#include <vector>

#include "kernels/launch.h"

// A recording of kernel launches. Views are only arithmetic on layouts, so they leave no trace but the operands' own.

namespace chainerx::replay {

// An operand. Its slot is -1 if it is absent.
struct View {
  explicit operator bool() const { return slot >= 0; }
  bool Describes(const Array& a) const { return a.dtype() == dtype && a.shape() == shape && a.strides() == strides; }
  friend bool operator==(const View&, const View&) = default;

  int slot = -1;
  int64_t offset = 0;
  Shape shape{};
  Strides strides{};
  Dtype dtype = Dtype::kBool;
};

// A storage, as a program knows it.
struct Slot {
  enum Kind {
    kExternal,   // An array that each run is given. Offsets count from its first item.
    kSeed,       // The gradient of an output, likewise.
    kTemporary,  // Written by the program before it is read.
    kConstant,   // Neither: memory that the program holds on to.
  };

  Kind kind;
  int index = 0;                            // Of an external or a seed.
  int64_t bytes = 0;                        // Of a temporary or a seed.
  std::shared_ptr<Storage> held = nullptr;  // Of a constant.
  Device* device = nullptr;
  View layout{};  // Of an external.
};

struct Step {
  const Kernel* kernel;
  std::vector<View> in, out;
  Scalars attrs;
};
using Steps = std::vector<Step>;

struct Program {
  std::vector<Slot> slots;
  Steps forward;
  std::vector<View> outputs;
  Steps backward;               // From a seed for every output that has a gradient.
  std::vector<View> gradients;  // One for each external.
};

// One flag for each slot.
using SlotSet = std::vector<char>;

void Mark(SlotSet& set, const std::vector<View>& views);
bool AnyMarked(const SlotSet& set, const std::vector<View>& views);
bool Mentions(const Step& step, int slot);

// Keeps the steps that lead to a live slot or write to an external, and marks all that they read as live.
Steps WithoutDeadSteps(const Steps& steps, const std::vector<Slot>& slots, SlotSet& live);

// Marks every slot that is computed from a marked one.
void MarkDependents(const Steps& steps, SlotSet& set);

}  // namespace chainerx::replay
