#pragma once

#include <functional>
#include <map>

#include "autograd/pullback.h"
#include "replay/plan.h"

namespace chainerx::replay {

// Runs a program as one operation of the graph. The program never changes; each run has a frame, which its node owns.
class Replayer : public std::enable_shared_from_this<Replayer> {
 public:
  // The gradients of the externals from those of the outputs, computed with operations that can be recorded.
  using Differentiate = std::function<Arrays(const Arrays& gys)>;

  explicit Replayer(Program program);

  // Which externals a run reads, writes or gives a gradient; the others may be null.
  const Mask& used() const { return used_; }
  const Mask& written() const { return written_; }
  // Which outputs have a gradient.
  const Mask& differentiable() const { return differentiable_; }
  bool has_constants() const;

  // The externals must have the layouts that they had when the program was recorded.
  Arrays Run(List<Array> externals, Differentiate differentiate);

  int step_count() const { return static_cast<int>(program_.forward.size() + program_.backward.size()); }
  // Forward, and backward from every output to every external.
  int CountPasses();
  // The memory that a run keeps for its backward pass.
  int64_t saved_bytes() const;

 private:
  // The backward pass for some of the outputs and some of the externals.
  struct Backward {
    std::vector<View> gradients;
    std::vector<int> zeros;  // The slots that it reads which depend only on absent seeds.
    std::unique_ptr<Plan> plan;
  };

  const Backward& BackwardFor(const std::vector<char>& seeded_and_needed);
  void RunBackward(Frame frame, Saved& saved);

  Program program_;
  SlotSet saved_;
  Mask used_, written_, differentiable_;
  std::optional<Plan> forward_;
  std::mutex mutex_;
  std::map<std::vector<char>, Backward> backwards_;
};

}  // namespace chainerx::replay
