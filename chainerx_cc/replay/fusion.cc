#include "replay/fusion.h"

#include <cstring>
#include <map>
#include <set>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/copy.h"
#include "kernels/elementwise.h"
#include "kernels/isa.h"

namespace chainerx::replay {
namespace {

constexpr int64_t kBlock = 1024;
constexpr size_t kLongestRun = 64, kLookAhead = 64;

// How many items the operand has, if broadcasting only repeats them end to end, as it does a bias; otherwise zero.
int64_t PeriodOf(const View& view, const Shape& shape) {
  int64_t items = 1;
  bool repeats = false;
  for (int i = view.shape.size() - 1, axis = shape.size() - 1; i >= 0; --i, --axis) {
    if (shape[axis] == 1) continue;
    if (view.shape[i] == 1 || view.strides[i] == 0) {
      repeats = true;
    } else if (repeats || view.strides[i] != items * ItemSize(view.dtype)) {
      return 0;
    } else {
      items *= view.shape[i];
    }
  }
  return view.offset % ItemSize(view.dtype) == 0 ? items : 0;
}

Loop CastLoop(Dtype from, Dtype to) { return Loops<CastLoops>().cast[static_cast<int>(from)][static_cast<int>(to)]; }

bool IsPlain(const Step& step, const std::vector<Slot>& slots) {
  const std::optional<Elementwise> op = ElementwiseOf(*step.kernel);
  if (!op && step.kernel != &kCopy && step.kernel != &kFill) return false;
  const View& out = step.out[0];
  const Slot& slot = slots[out.slot];
  if (slot.kind != Slot::kTemporary || slot.bytes == 0 || !slot.device->is_native()) return false;
  if (PeriodOf(out, out.shape) != Product(out.shape)) return false;
  if (op ? IsPredicate(*op) && out.dtype != Dtype::kBool
         : CastLoop(step.in.empty() ? out.dtype : step.in[0].dtype, out.dtype) == nullptr) {
    return false;
  }
  return std::ranges::all_of(step.in, [&](const View& in) {
    if (!in) return true;
    const Slot& source = slots[in.slot];
    const bool aligned = source.kind != Slot::kConstant || reinterpret_cast<uintptr_t>(source.held->data) % 8 == 0;
    return aligned && in.shape.size() <= out.shape.size() && PeriodOf(in, out.shape) > 0;
  });
}

// Decides which plain steps can share a run. A slot that the run writes must be visited item by item in step with it.
class Admission {
 public:
  explicit Admission(int64_t size) : size_(size) {}

  bool TryAdd(const Step& step) {
    const Shape& shape = step.out[0].shape;
    if (Product(shape) != size_) return false;
    Admission next = *this;
    bool fits = true;
    ForEachView(step,
                [&](const View& view) { fits &= next.Visit(view, PeriodOf(view, shape), &view == &step.out[0]); });
    if (fits) *this = std::move(next);
    return fits;
  }

  // Running a step early keeps its result alive for longer, which matters unless it is small or stays in the cache.
  bool GainsFrom(const Step& step) const {
    return size_ <= 16 * kBlock ||
           std::ranges::any_of(step.in, [&](const View& in) { return uses_.contains(in.slot); });
  }

 private:
  struct Use {
    int64_t offset;
    Dtype dtype;
    bool in_step, written;
  };

  bool Visit(const View& view, int64_t items, bool written) {
    if (items != size_ && items != 1) {
      if (items > kBlock || (period_ != 1 && period_ != items)) return false;
      period_ = items;
    }
    Use& use = uses_.try_emplace(view.slot, Use{view.offset, view.dtype, true, false}).first->second;
    use.in_step &= items == size_ && view.offset == use.offset && view.dtype == use.dtype;
    use.written |= written;
    return use.in_step || !use.written;
  }

  int64_t size_, period_ = 1;
  std::map<int, Use> uses_;
};

}  // namespace

std::vector<Group> Schedule(Steps steps, const std::vector<Slot>& slots) {
  std::vector<Group> groups;
  std::vector<char> taken(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    if (taken[i]) continue;
    Admission admission(steps[i].out.empty() ? 0 : Product(steps[i].out[0].shape));
    const bool is_fused = IsPlain(steps[i], slots) && admission.TryAdd(steps[i]);
    Group& group = groups.emplace_back(Group{{std::move(steps[i])}, is_fused});

    std::set<int> read, written;  // By the steps that have been passed over.
    for (size_t j = i + 1, passed = 0; is_fused && j < steps.size() && passed < kLookAhead; ++j) {
      if (taken[j]) continue;
      const Step& step = steps[j];
      bool waits = false;
      ForEachView(step, [&](const View& view) { waits |= written.contains(view.slot); });
      if (!waits && IsPlain(step, slots) && !read.contains(step.out[0].slot) &&
          (passed == 0 || admission.GainsFrom(step)) && admission.TryAdd(step)) {
        group.steps.push_back(std::move(steps[j]));
        taken[j] = true;
        if (group.steps.size() == kLongestRun) break;
        continue;
      }
      // Memory from outside may be reached through more than one slot.
      const auto is_outside = [&](const View& out) { return out && slots[out.slot].kind != Slot::kTemporary; };
      if (std::ranges::any_of(step.out, is_outside)) break;
      ++passed;
      for (const View& in : step.in) read.insert(in.slot);
      for (const View& out : step.out) written.insert(out.slot);
    }
  }
  return groups;
}

// Turns steps into instructions. A buffer is used again once its value is dead, so that few are in the cache.
class FusedRun::Builder {
 public:
  Builder(FusedRun& run, const Steps& steps, FunctionRef<bool(int)> is_local) : run_(run), is_local_(is_local) {
    for (const Step& step : steps) ForEachView(step, [&](const View& view) { ++uses_left_[view.slot]; });
  }

  void Add(const Step& step) {
    const View& out = step.out[0];
    if (const std::optional<Elementwise> op = ElementwiseOf(*step.kernel)) {
      AddElementwise(*op, step);
    } else {
      const Place in = step.in.empty() ? Constant(step, 0, out.dtype, false) : PlaceOf(step.in[0], out.shape, false);
      Emit(CastLoop(in.dtype, out.dtype), {in}, PlaceOf(out, out.shape, false));
      ++run_.cost_;
    }
    ForEachView(step, [&](const View& view) {
      if (--uses_left_[view.slot] == 0 && buffer_of_.contains(view.slot)) free_.push_back(buffer_of_[view.slot]);
    });
    for (int buffer : std::exchange(passing_, {})) free_.push_back(buffer);
  }

  int64_t period = 1;

 private:
  void AddElementwise(Elementwise op, const Step& step) {
    const View& out = step.out[0];
    const auto compute = static_cast<Dtype>(step.attrs[0].as_int());
    const Loop* repeating = Loops<ElementwiseLoops>().repeating[static_cast<int>(op)][static_cast<int>(compute)];
    const Loop plain = LoopOf(op, compute);
    Loop loop = plain;
    SmallVector<Place, 3> ins;
    for (size_t i = 0; i < step.in.size(); ++i) {
      const View& view = step.in[i];
      const bool is_one = !view || (run_.size_ > 1 && view.dtype == compute && PeriodOf(view, out.shape) == 1);
      const bool is_single = is_one && i < 2 && loop == plain && repeating[i] != nullptr;
      if (is_single) loop = repeating[i];
      const Place in = view ? PlaceOf(view, out.shape, is_single) : Constant(step, 1 + i, compute, is_single);
      ins.push_back(in.dtype == compute ? in : Emit(CastLoop(in.dtype, compute), {in}, Passing(compute)));
    }
    const Place to = PlaceOf(out, out.shape, false);
    if (IsPredicate(op) || out.dtype == compute) {
      Emit(loop, ins, to);
    } else {
      Emit(CastLoop(compute, out.dtype), {Emit(loop, ins, Passing(compute))}, to);
    }
    run_.cost_ += InfoOf(op).cost;
  }

  Place Emit(Loop loop, const SmallVector<Place, 3>& in, Place out) {
    for (const Place& place : in) run_.widest_ = std::max<int64_t>(run_.widest_, ItemSize(place.dtype));
    run_.widest_ = std::max<int64_t>(run_.widest_, ItemSize(out.dtype));
    run_.instructions_.push_back({loop, in, out});
    return out;
  }

  int TakeBuffer() {
    if (free_.empty()) return run_.buffers_++;
    const int buffer = free_.back();
    free_.pop_back();
    return buffer;
  }

  // A buffer for the length of one step.
  Place Passing(Dtype dtype) { return {-1, passing_.emplace_back(TakeBuffer()), dtype}; }

  Place Constant(const Step& step, int attr, Dtype dtype, bool is_single) {
    run_.patterns_.push_back({run_.buffers_, {-1, 0, dtype}, 1, is_single, step.attrs[attr], step.NumberAt(attr)});
    return {-1, run_.buffers_++, dtype};
  }

  Place PlaceOf(const View& view, const Shape& shape, bool is_single) {
    const Place place{view.slot, view.offset, view.dtype};
    if (const int64_t items = PeriodOf(view, shape); items != run_.size_) {
      period = std::max(period, items);
      run_.patterns_.push_back({run_.buffers_, place, items, is_single, {}, -1});
      return {-1, run_.buffers_++, view.dtype};
    }
    if (!is_local_(view.slot)) return place;
    if (!buffer_of_.contains(view.slot)) buffer_of_[view.slot] = TakeBuffer();
    return {-1, buffer_of_[view.slot], view.dtype};
  }

  FusedRun& run_;
  FunctionRef<bool(int)> is_local_;
  std::map<int, int> uses_left_, buffer_of_;
  std::vector<int> free_, passing_;
};

FusedRun::FusedRun(const Steps& steps, FunctionRef<bool(int)> is_local) : size_(Product(steps[0].out[0].shape)) {
  Builder builder(*this, steps, is_local);
  for (const Step& step : steps) builder.Add(step);
  block_ = std::min(size_, kBlock / builder.period * builder.period);
}

void FusedRun::Run(const std::vector<std::shared_ptr<Storage>>& slots, const Numbers& numbers) const {
  ParallelFor(CeilDiv(size_, block_), GrainFor(block_ * cost_),
              [&](int64_t first, int64_t last) { RunBlocks(slots, numbers, first, last); });
}

void FusedRun::RunBlocks(const std::vector<std::shared_ptr<Storage>>& slots, const Numbers& numbers, int64_t first,
                         int64_t last) const {
  // One more line than is needed, so that the buffers do not all fall into the same sets of the cache.
  const int64_t stride = (CeilDiv(block_ * widest_, 64) + 1) * 64;
  const Scratch<char> buffers(buffers_ * stride);
  const auto address = [&](const Place& place, int64_t begin) {
    return place.slot < 0 ? buffers.data() + place.offset * stride
                          : slots[place.slot]->data + place.offset + begin * ItemSize(place.dtype);
  };

  for (const Pattern& pattern : patterns_) {
    const int64_t item = ItemSize(pattern.source.dtype);
    char* to = buffers.data() + pattern.buffer * stride;
    if (pattern.source.slot < 0) {
      StoreScalar(pattern.number < 0 ? pattern.scalar : numbers[pattern.number], pattern.source.dtype, to);
    } else {
      std::memcpy(to, address(pattern.source, 0), pattern.length * item);
    }
    for (int64_t done = pattern.length; done < block_ && !pattern.is_single; done *= 2) {
      std::memcpy(to + done * item, to, std::min(done, block_ - done) * item);
    }
  }

  for (int64_t begin = first * block_; begin < std::min(last * block_, size_); begin += block_) {
    for (const Instruction& instruction : instructions_) {
      const void* in[3];
      for (int i = 0; i < instruction.in.size(); ++i) in[i] = address(instruction.in[i], begin);
      instruction.loop(std::min(block_, size_ - begin), address(instruction.out, begin), in);
    }
  }
}

}  // namespace chainerx::replay
