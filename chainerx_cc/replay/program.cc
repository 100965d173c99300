#include "replay/program.h"

namespace chainerx::replay {

void Mark(SlotSet& set, const std::vector<View>& views) {
  for (const View& view : views) {
    if (view) set[view.slot] = true;
  }
}

bool AnyMarked(const SlotSet& set, const std::vector<View>& views) {
  return std::ranges::any_of(views, [&](const View& view) { return view && set[view.slot]; });
}

// A step may write only part of a slot, so a slot stays live all the way back.
Steps WithoutDeadSteps(const Steps& steps, const std::vector<Slot>& slots, SlotSet& live) {
  for (size_t i = 0; i < slots.size(); ++i) live[i] |= slots[i].kind == Slot::kExternal;
  Steps kept;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    if (!AnyMarked(live, step->out)) continue;
    Mark(live, step->in);
    kept.push_back(*step);
  }
  std::ranges::reverse(kept);
  return kept;
}

void MarkDependents(const Steps& steps, SlotSet& set) {
  for (const Step& step : steps) {
    if (AnyMarked(set, step.in)) Mark(set, step.out);
  }
}

}  // namespace chainerx::replay
