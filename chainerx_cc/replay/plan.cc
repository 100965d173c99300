#include "replay/plan.h"

#include <chrono>
#include <map>

#include "base/parallel.h"

namespace chainerx::replay {
namespace {

constexpr int64_t kSmall = 1 << 16, kLargestArena = 1 << 21;

int64_t Now() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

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

Plan::Plan(Steps steps, const std::vector<Slot>& slots, const SlotSet& given, const SlotSet& kept) : slots_(slots) {
  std::vector<Group> groups = Schedule(std::move(steps), slots);
  const int count = groups.size();
  std::vector<int> first(slots.size(), count), last(slots.size(), -1);
  for (int i = 0; i < count; ++i) {
    for (const Step& step : groups[i].steps)
      ForEachView(step, [&](const View& v) { first[v.slot] = std::min(first[v.slot], i), last[v.slot] = i; });
  }
  const auto is_local = [&](int slot) {
    return !given[slot] && !kept[slot] && first[slot] == last[slot] && groups[last[slot]].is_fused;
  };

  SlotSet made = given;
  for (const Group& group : groups) {
    Pass& pass = passes_.emplace_back(Pass{group.steps[0], std::nullopt, {}, {}});
    if (group.is_fused) pass.fused.emplace(group.steps, is_local);
    for (const Step& step : group.steps) {
      int64_t bytes = 0;
      for (const View& out : step.out) {
        if (out && !is_local(out.slot) && !std::exchange(made[out.slot], true)) bytes += slots[out.slot].bytes;
      }
      pass.spans.push_back({step.label, step.kernel->name, bytes});
    }
    is_long_ |= group.is_fused && Product(pass.step.out[0].shape) >= GrainFor(1);
  }
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    if (last[slot] < 0 || is_local(slot)) continue;
    (given[slot] ? inputs_ : passes_[first[slot]].allocate).push_back(slot);
    if (!given[slot] && !kept[slot]) passes_[last[slot]].release.push_back(slot);
  }
  PlaceInArena(kept);
}

// The place that was freed last is taken first, since it is still in the cache.
void Plan::PlaceInArena(const SlotSet& kept) {
  std::map<int64_t, std::vector<int64_t>> free_by_size;
  std::map<int, int64_t> offsets;
  const auto size_of = [&](int slot) { return (CeilDiv(slots_[slot].bytes, 64) + 1) * 64; };
  for (Pass& pass : passes_) {
    std::erase_if(pass.allocate, [&](int slot) {
      if (kept[slot] || slots_[slot].bytes > kSmall || !slots_[slot].device->is_native()) return false;
      std::vector<int64_t>& free = free_by_size[size_of(slot)];
      if (free.empty() && arena_bytes_ >= kLargestArena) return false;
      if (free.empty()) free.push_back(std::exchange(arena_bytes_, arena_bytes_ + size_of(slot)));
      offsets[slot] = free.back();
      free.pop_back();
      return true;
    });
    std::erase_if(pass.release, [&](int slot) {
      if (offsets.contains(slot)) free_by_size[size_of(slot)].push_back(offsets[slot]);
      return offsets.contains(slot);
    });
  }
  in_arena_.assign(offsets.begin(), offsets.end());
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
  if (!in_arena_.empty()) {
    Device& host = *slots_[in_arena_[0].first].device;
    operands->arena = host.backend().Allocate(host, arena_bytes_);
  }
  for (const auto& [slot, offset] : in_arena_) {
    operands->placeholders[slot]->data = operands->arena->data + offset;
    operands->placeholders[slot]->bytes = slots_[slot].bytes;
  }
  const auto arrays_of = [&](const std::vector<View>& views) {
    Arrays arrays;
    for (const View& view : views)
      arrays.push_back(view ? ViewOf(view, slots_, operands->placeholders[view.slot], 0) : Array());
    return arrays;
  };
  for (const Pass& pass : passes_) operands->arrays.emplace_back(arrays_of(pass.step.in), arrays_of(pass.step.out));
  return operands;
}

void Plan::Note(const Pass& pass, int64_t start, Timeline& timeline) const {
  ForEachView(pass.step,
              [&](const View& view) { slots_[view.slot].device->backend().Synchronize(*slots_[view.slot].device); });
  const int64_t share = (Now() - start) / std::ssize(pass.spans);
  std::lock_guard lock(timeline.mutex);
  for (Timeline::Span span : pass.spans) {
    span.start = start;
    span.end = start += share;
    timeline.spans.push_back(span);
  }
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
    const int64_t start = frame.timeline ? Now() : 0;
    for (int slot : pass.allocate) {
      Device& device = *slots_[slot].device;
      if (!frame.bindings[slot].storage) frame.bindings[slot] = {device.backend().Allocate(device, slots_[slot].bytes)};
      point(slot);
    }
    if (pass.fused) {
      const Unlocked unlocked(is_long_);
      pass.fused->Run(operands.placeholders, frame.numbers);
    } else {
      Scalars attrs = pass.step.attrs;
      for (int k = 0; k < std::ssize(pass.step.numbers); ++k) {
        if (pass.step.numbers[k] >= 0) attrs[k] = frame.numbers[pass.step.numbers[k]];
      }
      Launch(*pass.step.kernel, operands.arrays[i].first, operands.arrays[i].second, attrs);
    }
    if (frame.timeline) Note(pass, start, *frame.timeline);
    for (int slot : pass.release) frame.bindings[slot] = {};
  }
}

}  // namespace chainerx::replay
