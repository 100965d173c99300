#include "replay/replayer.h"

#include "kernels/copy.h"

namespace chainerx::replay {

Replayer::Replayer(Program program)
    : program_(std::move(program)),
      used_(program_.gradients.size()),
      written_(program_.gradients.size()),
      differentiable_(program_.outputs.size()) {
  const std::vector<Slot>& slots = program_.slots;
  SlotSet live(slots.size()), given(slots.size()), touched(slots.size()), written(slots.size());
  Mark(live, program_.gradients);
  program_.backward = WithoutDeadSteps(program_.backward, slots, live);
  Mark(live, program_.outputs);
  const SlotSet kept = live;
  program_.forward = WithoutDeadSteps(program_.forward, slots, live);

  saved_.resize(slots.size());
  for (const Step& step : program_.backward) Mark(saved_, step.in);
  for (const Step& step : program_.forward) Mark(touched, step.in), Mark(written, step.out);
  Mark(touched, program_.outputs);
  for (size_t i = 0; i < slots.size(); ++i) {
    const Slot& slot = slots[i];
    given[i] = slot.kind != Slot::kTemporary;
    if (slot.kind == Slot::kTemporary) saved_[i] &= written[i];
    if (slot.kind == Slot::kSeed) differentiable_[slot.index] = true;
    if (slot.kind != Slot::kExternal) continue;
    used_[slot.index] = touched[i] || written[i] || saved_[i] || program_.gradients[slot.index];
    written_[slot.index] = written[i];
  }
  forward_.emplace(program_.forward, slots, given, kept);
}

int Replayer::CountPasses() {
  return forward_->pass_count() +
         BackwardFor(std::vector<char>(differentiable_.size() + used_.size(), true)).plan->pass_count();
}

bool Replayer::has_constants() const {
  return std::ranges::any_of(program_.slots, [](const Slot& slot) { return slot.kind == Slot::kConstant; });
}

int64_t Replayer::saved_bytes() const {
  int64_t bytes = 0;
  for (size_t i = 0; i < saved_.size(); ++i) bytes += saved_[i] ? program_.slots[i].bytes : 0;
  return bytes;
}

Arrays Replayer::Run(List<Array> externals, Differentiate differentiate) {
  const std::vector<Slot>& slots = program_.slots;
  if (externals.size() != used_.size())
    throw ValueError("the program takes ", used_.size(), " arrays, not ", externals.size());
  Frame frame{std::vector<Frame::Binding>(slots.size())};
  for (size_t i = 0; i < slots.size(); ++i) {
    const Slot& slot = slots[i];
    if (slot.kind == Slot::kConstant) frame.bindings[i] = {slot.held};
    if (slot.kind != Slot::kExternal || !used_[slot.index]) continue;
    const Array& array = externals[slot.index];
    if (!array || &array.device() != slot.device || !slot.layout.Describes(array) ||
        (written_[slot.index] && !array.storage()->writable)) {
      throw ValueError("array ", slot.index, " differs in layout from the one that the program was recorded with");
    }
    frame.Bind(i, array);
  }
  forward_->Run(frame);

  Arrays outputs, recorded;
  for (const View& view : program_.outputs) {
    outputs.push_back(frame.ArrayOf(view, slots));
    recorded.push_back(differentiable_[recorded.size()] ? outputs.back() : Array());
  }
  if (!differentiable_.contains(true)) return outputs;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (!saved_[i]) frame.bindings[i] = {};
  }
  Record("static_graph", externals, recorded, kKeepNothing,
         [self = shared_from_this(), frame = std::move(frame), differentiate = std::move(differentiate)](Saved& s) {
           if (!s.differentiable()) return self->RunBackward(frame, s);
           Arrays gys;
           for (int i = 0; i < s.output_count(); ++i) gys.push_back(s.gy(i));
           s.gx = differentiate(gys);
           s.gx.resize(s.input_count());
         });
  return outputs;
}

// The backward pass is linear in its seeds, so whatever depends on absent ones alone is zero.
const Replayer::Backward& Replayer::BackwardFor(const std::vector<char>& flags) {
  std::lock_guard lock(mutex_);
  if (const auto found = backwards_.find(flags); found != backwards_.end()) return found->second;

  const std::vector<Slot>& slots = program_.slots;
  SlotSet seeded(slots.size()), zero(slots.size());
  for (size_t i = 0; i < slots.size(); ++i) {
    zero[i] = slots[i].kind == Slot::kSeed;
    seeded[i] = zero[i] && flags[slots[i].index];
  }
  MarkDependents(program_.backward, zero);
  MarkDependents(program_.backward, seeded);
  for (size_t i = 0; i < slots.size(); ++i) zero[i] &= !seeded[i];

  Backward backward{program_.gradients, {}, nullptr};
  for (size_t i = 0; i < backward.gradients.size(); ++i) {
    View& gradient = backward.gradients[i];
    if (gradient && (!flags[program_.outputs.size() + i] || zero[gradient.slot])) gradient = {};
  }
  SlotSet kept(slots.size());
  Mark(kept, backward.gradients);
  Steps steps = program_.backward;
  std::erase_if(steps, [&](const Step& step) {
    return std::ranges::all_of(step.out, [&](const View& out) { return !out || zero[out.slot]; });
  });
  SlotSet live = kept, given = saved_;
  steps = WithoutDeadSteps(steps, slots, live);
  for (size_t i = 0; i < slots.size(); ++i) {
    given[i] |= zero[i] || slots[i].kind != Slot::kTemporary;
    if (zero[i] && std::ranges::any_of(steps, [&](const Step& step) { return Mentions(step, i); }))
      backward.zeros.push_back(i);
  }
  backward.plan = std::make_unique<Plan>(std::move(steps), slots, given, kept);
  return backwards_.emplace(flags, std::move(backward)).first->second;
}

void Replayer::RunBackward(Frame frame, Saved& s) {
  std::vector<char> flags;
  for (int i = 0; i < s.output_count(); ++i) flags.push_back(static_cast<bool>(s.gy(i)));
  for (int i = 0; i < s.input_count(); ++i) flags.push_back(s.needs(i));
  const Backward& backward = BackwardFor(flags);

  const std::vector<Slot>& slots = program_.slots;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (slots[i].kind == Slot::kSeed && s.gy(slots[i].index)) frame.Bind(i, Dense(s.gy(slots[i].index)));
  }
  for (int i : backward.zeros) frame.Bind(i, Zeros({slots[i].bytes}, Dtype::kUInt8, *slots[i].device));
  backward.plan->Run(frame);
  for (int i = 0; i < s.input_count(); ++i) s.gx[i] = frame.ArrayOf(backward.gradients[i], slots);
}

}  // namespace chainerx::replay
