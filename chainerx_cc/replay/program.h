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
  int index = 0;                            // Of an external.
  int64_t bytes = 0;                        // Of a temporary or a seed.
  std::shared_ptr<Storage> held = nullptr;  // Of a constant.
  Device* device = nullptr;
  View layout{};  // Of an external.
};

// What a step belongs to, for a profile.
struct Label {
  int number = 0;
  bool is_backward = false;
};

struct Step {
  const Kernel* kernel;
  std::vector<View> in, out;
  Scalars attrs;
  std::vector<int> numbers{};  // If not empty: for each attribute, which of a run's numbers replaces it, or -1.
  Label label{};

  int NumberAt(int attr) const { return numbers.empty() ? -1 : numbers[attr]; }
};
using Steps = std::vector<Step>;
using Numbers = std::vector<double>;

// The backward pass of one part of the forward pass, from seeds to the gradients of that part's inputs.
struct Segment {
  std::vector<int> seeds;  // A slot for each output of the part, or -1.
  Steps steps;
  std::vector<View> gradients;
};

struct Program {
  std::vector<Slot> slots;
  int external_count = 0;
  Steps forward;
  std::vector<View> outputs;
  std::vector<Segment> backward;
};

// One flag for each slot.
using SlotSet = std::vector<char>;

void Mark(SlotSet& set, const std::vector<View>& views);
bool AnyMarked(const SlotSet& set, const std::vector<View>& views);

// Visits the operands that are present.
template <class StepType, class Visit>
void ForEachView(StepType& step, Visit visit) {
  for (auto* views : {&step.in, &step.out}) {
    for (auto& view : *views) {
      if (view) visit(view);
    }
  }
}

// Keeps the steps that lead to a live slot or write to an external, and marks all that they read as live.
Steps WithoutDeadSteps(const Steps& steps, const std::vector<Slot>& slots, SlotSet& live);

// Marks every slot that is computed from a marked one.
void MarkDependents(const Steps& steps, SlotSet& set);

}  // namespace chainerx::replay
