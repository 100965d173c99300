#pragma once

#include <deque>
#include <functional>
#include <map>

#include "autograd/pullback.h"
#include "replay/plan.h"

namespace chainerx::replay {

// One segment of a backward pass, over slots of its own, with a plan for each set of seeds and wanted gradients.
class SegmentReplayer {
 public:
  SegmentReplayer(Segment segment, const std::vector<Slot>& slots, const SlotSet& from_forward);

  // What it needs of a forward pass's frame.
  Frame Save(const Frame& forward) const;
  // Absent gradients are null, both ways.
  Arrays Run(Frame frame, List<Array> seeds, const Mask& needed);

  // The program's slots that it reads.
  const std::vector<std::pair<int, int>>& saved() const { return saved_; }
  int input_count() const { return segment_.gradients.size(); }
  int output_count() const { return segment_.seeds.size(); }
  int step_count() const { return segment_.steps.size(); }
  int CountPasses() { return VariantFor(std::vector<char>(output_count() + input_count(), true)).plan->pass_count(); }

 private:
  struct Variant {
    std::vector<View> gradients;
    std::vector<int> zeros;  // The slots that it reads which depend only on absent seeds.
    std::unique_ptr<Plan> plan;
  };

  const Variant& VariantFor(const std::vector<char>& seeded_and_needed);

  Segment segment_;
  std::vector<Slot> slots_;
  std::vector<std::pair<int, int>> saved_;  // A slot of the program, and its number here.
  std::mutex mutex_;
  std::map<std::vector<char>, Variant> variants_;
};

// Runs a program. The program never changes; each run has a frame, of which the graph's nodes keep their parts.
class Replayer : public std::enable_shared_from_this<Replayer> {
 public:
  // The gradients of a segment's inputs from those of its outputs, computed with operations that can be recorded.
  using Differentiate = std::function<Arrays(const Arrays& gys)>;

  explicit Replayer(Program program);

  // Which externals a run reads or writes; the others may be null.
  const Mask& used() const { return used_; }
  const Mask& written() const { return written_; }
  bool has_constants() const;

  // The externals must have the layouts that they had when the program was recorded.
  // An output takes the memory of its item of `spare`, which nothing else may use, if that has the right layout.
  Frame Forward(List<Array> externals, Numbers numbers = {}, std::shared_ptr<Timeline> timeline = nullptr,
                List<Array> spare = {}) const;
  int output_count() const { return program_.outputs.size(); }
  Array Output(const Frame& frame, int index) const;

  // Whether the output took the memory of this spare array.
  bool IsIn(const Frame& frame, int index, const Array& spare) const {
    return frame.bindings[program_.outputs.at(index).slot].storage == spare.storage();
  }

  SegmentReplayer& segment(int index) { return segments_.at(index); }
  // Makes a segment the node between these inputs and outputs, which must be new handles.
  void Attach(int segment, const Frame& frame, List<Array> inputs, List<Array> outputs, Differentiate differentiate);

  int step_count() const;
  int CountPasses();
  // The memory that a run keeps for its backward pass.
  int64_t saved_bytes() const { return saved_bytes_; }

 private:
  Program program_;
  Mask used_, written_;
  int number_count_ = 0;
  int64_t saved_bytes_ = 0;
  std::vector<int> given_;  // The slots of constants and of the externals that are used.
  std::optional<Plan> forward_;
  std::deque<SegmentReplayer> segments_;
};

}  // namespace chainerx::replay
