#include "replay/fusion.h"

#include <cstring>
#include <map>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/elementwise.h"

namespace chainerx::replay {
namespace {

constexpr int64_t kBlock = 1024;
constexpr int kLongestRun = 32;

bool IsDense(const View& view) {
  int64_t step = ItemSize(view.dtype);
  for (int i = view.shape.size() - 1; i >= 0; --i) {
    if (view.shape[i] != 1 && view.strides[i] != step) return false;
    step *= view.shape[i];
  }
  return view.offset % ItemSize(view.dtype) == 0;
}

// Whether broadcasting only repeats the operand end to end, as it does a bias.
bool Repeats(const View& in, const Shape& shape) {
  int lead = 0;
  while (lead < in.shape.size() && in.shape[lead] == 1) ++lead;
  return std::equal(in.shape.begin() + lead, in.shape.end(), shape.end() - (in.shape.size() - lead));
}

bool IsPlain(const Step& step, const std::vector<Slot>& slots) {
  const std::optional<Elementwise> op = ElementwiseOf(*step.kernel);
  if (!op || IsPredicate(*op)) return false;
  const View& out = step.out[0];
  const Slot& slot = slots[out.slot];
  if (slot.kind != Slot::kTemporary || slot.bytes == 0 || !slot.device->is_native() || !IsDense(out)) return false;
  return out.dtype == static_cast<Dtype>(step.attrs[0].as_int()) && std::ranges::all_of(step.in, [&](const View& in) {
           if (!in) return true;
           const bool aligned = slots[in.slot].kind != Slot::kConstant ||
                                reinterpret_cast<uintptr_t>(slots[in.slot].held->data) % 8 == 0;
           return in.dtype == out.dtype && aligned && IsDense(in) && Repeats(in, out.shape);
         });
}

}  // namespace

int FusedRun::Length(std::span<const Step> steps, const std::vector<Slot>& slots) {
  // A slot that the run writes must be visited item by item in step with it, by every step.
  struct Use {
    int64_t offset;
    bool in_step, written;
  };
  std::map<int, Use> uses;
  int64_t period = 1;
  int length = 0;
  for (const Step& step : steps) {
    if (length == kLongestRun || !IsPlain(step, slots)) break;
    const View &out = step.out[0], &first = steps[0].out[0];
    const int64_t size = Product(first.shape);
    bool fits = Product(out.shape) == size && out.dtype == first.dtype;
    const auto visit = [&](const View& view, bool written) {
      const int64_t items = Product(view.shape);
      if (items != size && items != 1) {
        fits &= items <= kBlock && (period == 1 || period == items);
        period = items;
      }
      Use& use = uses.try_emplace(view.slot, Use{view.offset, true, false}).first->second;
      use.in_step &= items == size && view.offset == use.offset;
      use.written |= written;
      fits &= use.in_step || !use.written;
    };
    for (const View& in : step.in) {
      if (in) visit(in, false);
    }
    visit(out, true);
    if (!fits) break;
    ++length;
  }
  return length;
}

FusedRun::FusedRun(std::span<const Step> steps, FunctionRef<bool(int)> is_local)
    : dtype_(steps[0].out[0].dtype), size_(Product(steps[0].out[0].shape)) {
  std::map<int, int> buffer_of;
  int64_t period = 1;
  const auto place = [&](const View& view, Scalar scalar) -> Place {
    if (const int64_t items = view ? Product(view.shape) : 1; !view || items != size_) {
      period = std::max(period, items);
      patterns_.push_back({buffers_, {view.slot, view.offset}, items, scalar});
      return {-1, buffers_++};
    }
    if (!is_local(view.slot)) return {view.slot, view.offset};
    const auto [entry, is_new] = buffer_of.try_emplace(view.slot, buffers_);
    buffers_ += is_new;
    return {-1, entry->second};
  };
  for (const Step& step : steps) {
    Instruction instruction{*ElementwiseOf(*step.kernel), {}, place(step.out[0], {})};
    for (size_t i = 0; i < step.in.size(); ++i) instruction.in.push_back(place(step.in[i], step.attrs[1 + i]));
    cost_ += InfoOf(instruction.op).cost;
    instructions_.push_back(std::move(instruction));
  }
  block_ = std::min(size_, kBlock / period * period);
}

void FusedRun::Run(const std::vector<std::shared_ptr<Storage>>& slots) const {
  ParallelFor(CeilDiv(size_, block_), GrainFor(block_ * cost_),
              [&](int64_t first, int64_t last) { RunBlocks(slots, first, last); });
}

void FusedRun::RunBlocks(const std::vector<std::shared_ptr<Storage>>& slots, int64_t first, int64_t last) const {
  const int64_t item = ItemSize(dtype_), stride = CeilDiv(block_ * item, 64) * 64;
  const Scratch<char> buffers(buffers_ * stride);
  const auto address = [&](const Place& place, int64_t begin) {
    return place.slot < 0 ? buffers.data() + place.offset * stride
                          : slots[place.slot]->data + place.offset + begin * item;
  };

  for (const Pattern& pattern : patterns_) {
    alignas(8) char scalar[8];
    if (pattern.source.slot < 0) StoreScalar(pattern.scalar, dtype_, scalar);
    const char* from = pattern.source.slot < 0 ? scalar : address(pattern.source, 0);
    char* to = buffers.data() + pattern.buffer * stride;
    std::memcpy(to, from, pattern.length * item);
    for (int64_t done = pattern.length; done < block_; done *= 2) {
      std::memcpy(to + done * item, to, std::min(done, block_ - done) * item);
    }
  }

  for (int64_t begin = first * block_; begin < std::min(last * block_, size_); begin += block_) {
    for (const Instruction& instruction : instructions_) {
      const void* in[3];
      for (int i = 0; i < instruction.in.size(); ++i) in[i] = address(instruction.in[i], begin);
      LoopOf(instruction.op, dtype_)(std::min(block_, size_ - begin), address(instruction.out, begin), in);
    }
  }
}

}  // namespace chainerx::replay
