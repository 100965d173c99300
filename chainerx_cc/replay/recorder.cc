#include "replay/recorder.h"

#include <bit>
#include <cstring>
#include <set>

#include "kernels/copy.h"

namespace chainerx::replay {
namespace {

std::pair<const char*, const char*> Extent(const Array& a) {
  const auto [low, high] = ByteRange(a.shape(), a.strides(), a.item_size());
  return {a.data() + low, a.data() + high};
}

uint64_t Bits(double value) { return std::bit_cast<uint64_t>(value); }

bool SameScalar(const Scalar& a, const Scalar& b) {
  return a.dtype() == b.dtype() && a.as_int() == b.as_int() && Bits(a.as_double()) == Bits(b.as_double());
}

bool Match(Step& step, const Step& other, const Numbers& numbers, const Numbers& others) {
  if (step.kernel != other.kernel || step.in != other.in || step.out != other.out ||
      step.attrs.size() != other.attrs.size()) {
    return false;
  }
  for (int i = 0; i < step.attrs.size(); ++i) {
    if (SameScalar(step.attrs[i], other.attrs[i])) continue;
    size_t k = 0;
    while (k < numbers.size() && !(SameScalar(step.attrs[i], numbers[k]) && SameScalar(other.attrs[i], others[k]))) ++k;
    if (k == numbers.size()) return false;
    step.numbers.resize(step.attrs.size(), -1);
    step.numbers[i] = k;
  }
  return true;
}

bool MatchAll(Steps& steps, const Steps& other, const Numbers& numbers, const Numbers& others) {
  return std::equal(steps.begin(), steps.end(), other.begin(), other.end(),
                    [&](Step& a, const Step& b) { return Match(a, b, numbers, others); });
}

// The engine takes nodes by rank, so a backward pass's order depends on the graphs behind the call's inputs. Each of
// its floats must then be told from a constant by the other pass's steps as a whole.
bool MatchFloats(Steps& steps, const Steps& other, const Numbers& numbers, const Numbers& others) {
  std::set<std::tuple<const Kernel*, int, uint64_t>> theirs;
  for (const Step& step : other) {
    for (int i = 0; i < step.attrs.size(); ++i) {
      if (IsFloat(step.attrs[i].dtype())) theirs.emplace(step.kernel, i, Bits(step.attrs[i].as_double()));
    }
  }
  for (Step& step : steps) {
    step.numbers.clear();
    for (int i = 0; i < step.attrs.size(); ++i) {
      if (!IsFloat(step.attrs[i].dtype())) continue;
      size_t k = 0;
      while (k < numbers.size() && !(SameScalar(step.attrs[i], numbers[k]) && Bits(numbers[k]) != Bits(others[k]) &&
                                     theirs.contains({step.kernel, i, Bits(others[k])}))) {
        ++k;
      }
      const bool is_number = k < numbers.size();
      if (is_number == theirs.contains({step.kernel, i, Bits(step.attrs[i].as_double())})) return false;
      if (is_number) step.numbers.resize(step.attrs.size(), -1), step.numbers[i] = k;
    }
  }
  return true;
}

}  // namespace

void Recorder::Fail(const std::string& problem) {
  if (problem_.empty()) problem_ = problem;
}

void Recorder::CheckGraphs(const Array& array) {
  const std::shared_ptr<Vertex>& vertex = array.body()->vertex;
  if (vertex && std::ranges::any_of(vertex->graphs, [](GraphId graph) { return graph != kDefaultGraph; }))
    Fail("it takes part in a graph other than the default one");
}

int Recorder::NewSlot(Slot slot) {
  program_.slots.push_back(std::move(slot));
  return static_cast<int>(program_.slots.size()) - 1;
}

int Recorder::Add(Slot::Kind kind, const Array& array, int index) {
  if (!array) return -1;
  CheckGraphs(array);
  const View layout{0, 0, array.shape(), array.strides(), array.dtype()};
  given_.push_back({array.View(), NewSlot({kind, index, kind == Slot::kSeed ? array.nbytes() : 0, nullptr,
                                           &array.device(), layout})});
  return given_.back().slot;
}

const Recorder::Known* Recorder::FindKnown(const Array& array) const {
  const auto found = known_.find(array.storage().get());
  return found != known_.end() ? &found->second : nullptr;
}

// Arrays that begin at one address will do so in every run, so either will serve. Others may overlap only today.
const Recorder::Given* Recorder::FindGiven(const Array& array) {
  const auto [begin, end] = Extent(array);
  const Storage& storage = *array.storage();
  const Given *found = nullptr, *exact = nullptr;
  bool ambiguous = false;
  for (const Given& given : given_) {
    const auto extent = Extent(given.array);
    if (&given.array.device() != &array.device() || end <= extent.first || extent.second <= begin) continue;
    const bool wraps_it =
        storage.borrowed && storage.data == extent.first && storage.data + storage.bytes == extent.second;
    const bool is_it = array.data() == given.array.data() && array.shape() == given.array.shape() &&
                       array.strides() == given.array.strides();
    if (exact == nullptr && (wraps_it || is_it)) exact = &given;
    const bool contains = extent.first <= begin && end <= extent.second;
    ambiguous |= !contains || (found != nullptr && found->array.data() != given.array.data());
    if (found == nullptr) found = &given;
  }
  if (exact == nullptr && ambiguous) Fail("an array overlaps its inputs in memory");
  return exact != nullptr ? exact : found;
}

View Recorder::Resolve(const Array& array, bool written) {
  if (!array) return {};
  View view{-1, array.offset(), array.shape(), array.strides(), array.dtype()};
  Device* device = &array.device();
  if (array.size() == 0) {
    view.slot = NewSlot({.kind = Slot::kTemporary, .device = device});
    view.offset = 0;
    return view;
  }

  if (const Known* known = FindKnown(array)) {
    view.slot = known->slot;
  } else if (const Given* given = FindGiven(array)) {
    view.slot = given->slot;
    view.offset = array.data() - given->array.data();
    if (!given->array.is_aligned()) Fail("an array is not aligned in memory");
  } else {
    const std::shared_ptr<Storage>& storage = array.storage();
    view.slot = NewSlot(written && !storage->borrowed
                            ? Slot{.kind = Slot::kTemporary, .bytes = storage->bytes, .device = device}
                            : Slot{.kind = Slot::kConstant, .held = storage, .device = device});
    known_[storage.get()] = {storage, view.slot};
  }

  if (program_.slots[view.slot].kind == Slot::kConstant) {
    if (written) Fail("it writes to an array that is not one of the chain's attributes");
    if (!in_backward_) constants_.emplace_back(view.slot, Transfer(array, device->context().host()));
  }
  return view;
}

Label Recorder::CurrentLabel() const {
  const auto found = running != nullptr ? node_labels_.find(running->order.serial) : node_labels_.end();
  if (found != node_labels_.end()) return {found->second, true};
  return {label_now && problem_.empty() ? label_now() : 0, in_backward_};
}

void Recorder::OnLaunch(const Kernel& kernel, const KernelCall& call) {
  if (!problem_.empty()) return;
  Step step{&kernel, {}, {}, Scalars(call.attrs.begin(), call.attrs.end())};
  step.label = CurrentLabel();
  for (const Array& array : call.in) step.in.push_back(Resolve(array, false));
  for (const Array& array : call.out) step.out.push_back(Resolve(array, true));
  (in_backward_ ? segment_.steps : program_.forward).push_back(std::move(step));
}

void Recorder::OnHostAccess(const Array& array) {
  if (array.size() == 0) return;
  const Known* known = FindKnown(array);
  if (known != nullptr ? program_.slots[known->slot].kind == Slot::kTemporary : FindGiven(array) != nullptr) {
    Fail("it reads an array's values outside the core's kernels");
  }
}

void Recorder::EndForward(List<Array> outputs) {
  for (const Array& output : outputs) {
    if (!output) throw ValueError("an output of a recording cannot be absent");
    CheckGraphs(output);
    program_.outputs.push_back(Resolve(output, false));
    if (program_.slots[program_.outputs.back().slot].kind == Slot::kConstant)
      Fail("it returns an array that no function computed");
  }
  in_backward_ = true;
  forward_slots_ = program_.slots.size();
}

void Recorder::EndBackward(List<Array> gradients) {
  for (const Array& gradient : gradients) {
    const View& view = segment_.gradients.emplace_back(Resolve(gradient, false));
    if (view && program_.slots[view.slot].kind == Slot::kConstant)
      Fail("a gradient is computed outside the core's kernels");
  }
  program_.backward.push_back(std::exchange(segment_, {}));
}

const Program& Recorder::Finished() const {
  if (!problem_.empty()) throw ValueError("the recording cannot be replayed: ", problem_);
  if (!in_backward_) throw ValueError("the recording has not been ended");
  return program_;
}

bool Recorder::HasAttribute(double value) const {
  const auto has = [&](const Step& step) {
    return std::ranges::any_of(step.attrs, [&](const Scalar& attr) { return SameScalar(attr, value); });
  };
  return std::ranges::any_of(program_.forward, has) ||
         std::ranges::any_of(program_.backward, [&](const Segment& s) { return std::ranges::any_of(s.steps, has); });
}

std::string Recorder::Reconcile(const Recorder& other, const Numbers& numbers, const Numbers& others) {
  Program& a = program_;
  const Program& b = other.program_;
  const auto same_slot = [](const Slot& x, const Slot& y) {
    return x.kind == y.kind && x.index == y.index && x.bytes == y.bytes && x.device == y.device;
  };
  const auto same_segment = [&](Segment& x, const Segment& y) {
    return MatchAll(x.steps, y.steps, numbers, others) || MatchFloats(x.steps, y.steps, numbers, others);
  };
  if (!in_backward_ || !other.in_backward_) throw ValueError("the recordings have not been ended");
  if (numbers.size() != others.size() || constants_.size() != other.constants_.size() ||
      forward_slots_ != other.forward_slots_ ||
      !std::equal(a.slots.begin(), a.slots.begin() + forward_slots_, b.slots.begin(), same_slot) ||
      a.outputs != b.outputs || !MatchAll(a.forward, b.forward, numbers, others) ||
      !std::equal(a.backward.begin(), a.backward.end(), b.backward.begin(), b.backward.end(), same_segment)) {
    return "its operations, or the numbers given to them, differ from call to call";
  }
  for (size_t i = 0; i < other.constants_.size(); ++i) {
    const auto& [slot, x] = constants_[i];
    // The same memory may change: a replay will read it afresh, as the function would.
    if (a.slots[slot].held->data != b.slots[slot].held->data &&
        std::memcmp(x.data(), other.constants_[i].second.data(), x.nbytes()) != 0) {
      return "it makes an array outside the core's kernels, with other values in each call";
    }
  }
  for (const auto& [storage, known] : known_) {
    if (a.slots[known.slot].kind == Slot::kTemporary && other.known_.contains(storage)) {
      return "it writes to an array that is not one of the chain's attributes";
    }
  }
  return "";
}

}  // namespace chainerx::replay
