#include "replay/replayer.h"

#include "kernels/copy.h"

namespace chainerx::replay {

SegmentReplayer::SegmentReplayer(Segment segment, const std::vector<Slot>& slots, const SlotSet& from_forward)
    : segment_(std::move(segment)) {
  SlotSet live(slots.size());
  Mark(live, segment_.gradients);
  segment_.steps = WithoutDeadSteps(segment_.steps, slots, live);

  std::map<int, int> numbers;
  const auto renumber = [&](int& slot) {
    if (slot < 0) return;
    const auto [entry, is_new] = numbers.try_emplace(slot, slots_.size());
    if (is_new) slots_.push_back(slots[slot]);
    if (is_new && from_forward[slot]) saved_.emplace_back(slot, entry->second);
    slot = entry->second;
  };
  for (int& seed : segment_.seeds) renumber(seed);
  for (Step& step : segment_.steps) ForEachView(step, [&](View& view) { renumber(view.slot); });
  for (View& gradient : segment_.gradients) renumber(gradient.slot);
}

Frame SegmentReplayer::Save(const Frame& forward) const {
  Frame frame{std::vector<Frame::Binding>(slots_.size()), forward.numbers, forward.timeline};
  for (const auto& [theirs, ours] : saved_) frame.bindings[ours] = forward.bindings[theirs];
  return frame;
}

// The backward pass is linear in its seeds, so whatever depends on absent ones alone is zero.
const SegmentReplayer::Variant& SegmentReplayer::VariantFor(const std::vector<char>& flags) {
  std::lock_guard lock(mutex_);
  if (const auto found = variants_.find(flags); found != variants_.end()) return found->second;

  SlotSet seeded(slots_.size()), zero(slots_.size()), given(slots_.size());
  for (int i = 0; i < output_count(); ++i) {
    if (const int seed = segment_.seeds[i]; seed >= 0) zero[seed] = given[seed] = true, seeded[seed] = flags[i];
  }
  MarkDependents(segment_.steps, zero);
  MarkDependents(segment_.steps, seeded);
  for (size_t i = 0; i < slots_.size(); ++i) zero[i] &= !seeded[i];

  Variant variant{segment_.gradients, {}, nullptr};
  for (int i = 0; i < input_count(); ++i) {
    View& gradient = variant.gradients[i];
    if (gradient && (!flags[output_count() + i] || zero[gradient.slot])) gradient = {};
  }
  SlotSet kept(slots_.size()), mentioned(slots_.size());
  Mark(kept, variant.gradients);
  Steps steps = segment_.steps;
  std::erase_if(steps, [&](const Step& step) {
    return std::ranges::all_of(step.out, [&](const View& out) { return !out || zero[out.slot]; });
  });
  SlotSet live = kept;
  steps = WithoutDeadSteps(steps, slots_, live);
  for (const Step& step : steps) Mark(mentioned, step.in), Mark(mentioned, step.out);
  for (const auto& [theirs, ours] : saved_) given[ours] = true;
  for (size_t i = 0; i < slots_.size(); ++i) {
    given[i] |= zero[i];
    if (zero[i] && mentioned[i]) variant.zeros.push_back(i);
  }
  variant.plan = std::make_unique<Plan>(std::move(steps), slots_, given, kept);
  return variants_.emplace(flags, std::move(variant)).first->second;
}

Arrays SegmentReplayer::Run(Frame frame, List<Array> seeds, const Mask& needed) {
  if (seeds.size() != output_count() || needed.size() != input_count())
    throw ValueError("the segment has ", input_count(), " inputs and ", output_count(), " outputs");
  std::vector<char> flags;
  for (int i = 0; i < seeds.size(); ++i) {
    const int slot = segment_.seeds[i];
    flags.push_back(slot >= 0 && seeds[i]);
    if (!flags.back()) continue;
    const View& layout = slots_[slot].layout;
    if (seeds[i].shape() != layout.shape || seeds[i].dtype() != layout.dtype ||
        &seeds[i].device() != slots_[slot].device) {
      throw GradientError("a gradient of ", seeds[i].dtype(), seeds[i].shape(), " does not fit an output of ",
                          layout.dtype, layout.shape);
    }
    frame.Bind(slot, Dense(seeds[i]));
  }
  flags.insert(flags.end(), needed.begin(), needed.end());
  const Variant& variant = VariantFor(flags);
  for (int i : variant.zeros) frame.Bind(i, Zeros({slots_[i].bytes}, Dtype::kUInt8, *slots_[i].device));
  variant.plan->Run(frame);
  Arrays gradients;
  for (const View& view : variant.gradients) gradients.push_back(frame.ArrayOf(view, slots_));
  return gradients;
}

Replayer::Replayer(Program program)
    : program_(std::move(program)), used_(program_.external_count), written_(program_.external_count) {
  const std::vector<Slot>& slots = program_.slots;
  SlotSet given(slots.size()), kept(slots.size()), written(slots.size());
  const auto count_numbers = [&](const Steps& steps) {
    for (const Step& step : steps) {
      for (int number : step.numbers) number_count_ = std::max(number_count_, number + 1);
    }
  };
  count_numbers(program_.forward);
  for (const Step& step : program_.forward) Mark(written, step.out);
  SlotSet from_forward = written;
  for (size_t i = 0; i < slots.size(); ++i) {
    given[i] = slots[i].kind == Slot::kExternal || slots[i].kind == Slot::kConstant;
    from_forward[i] |= given[i];
  }
  for (Segment& segment : std::exchange(program_.backward, {})) {
    count_numbers(segment.steps);
    for (const auto& [slot, _] : segments_.emplace_back(std::move(segment), slots, from_forward).saved()) {
      if (!std::exchange(kept[slot], true)) saved_bytes_ += slots[slot].bytes;
    }
  }
  Mark(kept, program_.outputs);
  SlotSet live = kept, touched = kept;
  program_.forward = WithoutDeadSteps(program_.forward, slots, live);
  for (const Step& step : program_.forward) Mark(touched, step.in), Mark(touched, step.out);

  for (size_t i = 0; i < slots.size(); ++i) {
    if (given[i] && touched[i]) given_.push_back(i);
    if (slots[i].kind == Slot::kExternal) used_[slots[i].index] = touched[i], written_[slots[i].index] = written[i];
  }
  forward_.emplace(program_.forward, slots, given, kept);
}

int Replayer::step_count() const {
  int count = program_.forward.size();
  for (const SegmentReplayer& segment : segments_) count += segment.step_count();
  return count;
}

int Replayer::CountPasses() {
  int count = forward_->pass_count();
  for (SegmentReplayer& segment : segments_) count += segment.CountPasses();
  return count;
}

bool Replayer::has_constants() const {
  return std::ranges::any_of(program_.slots, [](const Slot& slot) { return slot.kind == Slot::kConstant; });
}

Frame Replayer::Forward(List<Array> externals, Numbers numbers, std::shared_ptr<Timeline> timeline,
                        List<Array> spare) const {
  if (externals.size() != used_.size() || std::ssize(numbers) < number_count_)
    throw ValueError("the program takes ", used_.size(), " arrays and ", number_count_, " numbers");
  Frame frame{std::vector<Frame::Binding>(program_.slots.size()), std::move(numbers), std::move(timeline)};
  for (int i : given_) {
    const Slot& slot = program_.slots[i];
    if (slot.kind == Slot::kConstant) {
      frame.bindings[i] = {slot.held};
      continue;
    }
    const Array& array = externals[slot.index];
    if (!array || &array.device() != slot.device || !slot.layout.Describes(array) ||
        (written_[slot.index] && !array.storage()->writable)) {
      throw ValueError("array ", slot.index, " differs in layout from the one that the program was recorded with");
    }
    frame.Bind(i, array);
  }
  for (int i = 0; i < spare.size(); ++i) {
    const View& view = program_.outputs.at(i);
    const Slot& slot = program_.slots[view.slot];
    if (spare[i] && slot.kind == Slot::kTemporary && view.Describes(spare[i]) && &spare[i].device() == slot.device &&
        spare[i].storage()->bytes == slot.bytes) {
      frame.Bind(view.slot, spare[i]);
    }
  }
  forward_->Run(frame);
  return frame;
}

Array Replayer::Output(const Frame& frame, int index) const {
  return frame.ArrayOf(program_.outputs.at(index), program_.slots);
}

void Replayer::Attach(int index, const Frame& frame, List<Array> inputs, List<Array> outputs,
                      Differentiate differentiate) {
  SegmentReplayer* part = &segment(index);
  Record("static_graph", inputs, outputs, kKeepNothing,
         [self = shared_from_this(), part, frame = part->Save(frame), differentiate](Saved& s) {
           Arrays gys;
           Mask needed;
           for (int i = 0; i < s.output_count(); ++i) gys.push_back(s.gy(i));
           for (int i = 0; i < s.input_count(); ++i) needed.push_back(s.needs(i));
           s.gx = s.differentiable() ? differentiate(gys) : part->Run(frame, gys, needed);
           s.gx.resize(s.input_count());
         });
}

}  // namespace chainerx::replay
