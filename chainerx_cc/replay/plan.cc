#include "replay/plan.h"

#include "base/parallel.h"

namespace chainerx::replay {
namespace {

template <class Visit>
void ForEachSlot(const Step& step, Visit visit) {
  for (const std::vector<View>* views : {&step.in, &step.out}) {
    for (const View& view : *views) {
      if (view) visit(view.slot);
    }
  }
}

Array ViewOf(const View& view, const std::vector<Slot>& slots, const std::shared_ptr<Storage>& storage,
             int64_t offset) {
  return Array(view.shape, view.strides, view.dtype, *slots[view.slot].device, storage, offset + view.offset);
}

}  // namespace

Array Frame::ArrayOf(const View& view, const std::vector<Slot>& slots) const {
  if (!view) return {};
  if (view.shape.contains(0)) return Empty(view.shape, view.dtype, *slots[view.slot].device);
  return ViewOf(view, slots, bindings[view.slot].storage, bindings[view.slot].offset);
}

Plan::Plan(Steps steps, const std::vector<Slot>& slots, const SlotSet& given, const SlotSet& kept)
    : steps_(std::move(steps)), slots_(slots) {
  const int count = step_count();
  std::vector<int> first(slots.size(), count), last(slots.size(), -1);
  for (int i = 0; i < count; ++i) {
    ForEachSlot(steps_[i], [&](int slot) { first[slot] = std::min(first[slot], i), last[slot] = i; });
  }
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    if (given[slot] && last[slot] >= 0) inputs_.push_back(slot);
  }

  for (int begin = 0, end; begin < count; begin = end) {
    const int fusable = FusedRun::Length(std::span(steps_).subspan(begin), slots);
    end = begin + std::max(fusable, 1);
    const auto is_local = [&](int slot) {
      return fusable > 0 && !given[slot] && !kept[slot] && first[slot] >= begin && last[slot] < end;
    };
    Pass pass{begin, std::nullopt, {}, {}};
    if (fusable > 0) pass.fused.emplace(std::span(steps_).subspan(begin, fusable), is_local);
    for (int i = begin; i < end; ++i) {
      ForEachSlot(steps_[i], [&](int slot) {
        if (given[slot] || is_local(slot)) return;
        if (first[slot] == i && std::ranges::count(pass.allocate, slot) == 0) pass.allocate.push_back(slot);
        if (last[slot] == i && !kept[slot]) pass.release.push_back(slot);
      });
      is_long_ |= fusable > 0 && Product(steps_[i].out[0].shape) >= GrainFor(1);
    }
    passes_.push_back(std::move(pass));
  }
}

std::unique_ptr<Plan::Operands> Plan::TakeOperands() const {
  {
    std::lock_guard lock(mutex_);
    if (!idle_.empty()) {
      std::unique_ptr<Operands> operands = std::move(idle_.back());
      idle_.pop_back();
      return operands;
    }
  }
  auto operands = std::make_unique<Operands>();
  for (size_t i = 0; i < slots_.size(); ++i) {
    operands->placeholders.push_back(std::make_shared<Storage>(nullptr, 0, nullptr));
    operands->placeholders.back()->borrowed = true;
  }
  const auto arrays_of = [&](const std::vector<View>& views) {
    Arrays arrays;
    for (const View& view : views)
      arrays.push_back(view ? ViewOf(view, slots_, operands->placeholders[view.slot], 0) : Array());
    return arrays;
  };
  for (const Pass& pass : passes_)
    operands->arrays.emplace_back(arrays_of(steps_[pass.step].in), arrays_of(steps_[pass.step].out));
  return operands;
}

void Plan::Run(Frame& frame) const {
  std::unique_ptr<Operands> operands = TakeOperands();
  RunPasses(frame, *operands);
  std::lock_guard lock(mutex_);
  idle_.push_back(std::move(operands));
}

void Plan::RunPasses(Frame& frame, const Operands& operands) const {
  const auto point = [&](int slot) {
    const auto& [storage, offset] = frame.bindings[slot];
    Storage& placeholder = *operands.placeholders[slot];
    placeholder.data = storage->data + offset;
    placeholder.bytes = storage->bytes - offset;
    placeholder.owner = storage->owner;
  };
  for (int slot : inputs_) point(slot);
  for (size_t i = 0; i < passes_.size(); ++i) {
    const Pass& pass = passes_[i];
    for (int slot : pass.allocate) {
      Device& device = *slots_[slot].device;
      frame.bindings[slot] = {device.backend().Allocate(device, slots_[slot].bytes)};
      point(slot);
    }
    if (pass.fused) {
      const Unlocked unlocked(is_long_);
      pass.fused->Run(operands.placeholders);
    } else {
      Launch(*steps_[pass.step].kernel, operands.arrays[i].first, operands.arrays[i].second, steps_[pass.step].attrs);
    }
    for (int slot : pass.release) frame.bindings[slot] = {};
  }
}

}  // namespace chainerx::replay
