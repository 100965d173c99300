#include "replay/recorder.h"

#include <bit>
#include <cstring>

#include "autograd/node.h"
#include "kernels/copy.h"

namespace chainerx::replay {
namespace {

std::pair<const char*, const char*> Extent(const Array& a) {
  const auto [low, high] = ByteRange(a.shape(), a.strides(), a.item_size());
  return {a.data() + low, a.data() + high};
}

bool SameScalar(const Scalar& a, const Scalar& b) {
  return a.dtype() == b.dtype() && a.as_int() == b.as_int() &&
         std::bit_cast<uint64_t>(a.as_double()) == std::bit_cast<uint64_t>(b.as_double());
}

bool SameSteps(const Steps& a, const Steps& b) {
  return std::ranges::equal(a, b, [](const Step& x, const Step& y) {
    return x.kernel == y.kernel && x.in == y.in && x.out == y.out && std::ranges::equal(x.attrs, y.attrs, SameScalar);
  });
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

int Recorder::Add(Slot::Kind kind, const Array& array) {
  const int index = counts_[kind]++;
  if (!array) return index;
  CheckGraphs(array);
  const View layout{0, 0, array.shape(), array.strides(), array.dtype()};
  given_.push_back({array.View(), NewSlot({kind, index, kind == Slot::kSeed ? array.nbytes() : 0, nullptr,
                                           &array.device(), layout})});
  return index;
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
    constants_.emplace_back(view.slot, Transfer(array, device->context().host()));
  }
  return view;
}

void Recorder::OnLaunch(const Kernel& kernel, const KernelCall& call) {
  if (!problem_.empty()) return;
  Step step{&kernel, {}, {}, Scalars(call.attrs.begin(), call.attrs.end())};
  for (const Array& array : call.in) step.in.push_back(Resolve(array, false));
  for (const Array& array : call.out) step.out.push_back(Resolve(array, true));
  (in_backward_ ? program_.backward : program_.forward).push_back(std::move(step));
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
}

void Recorder::EndBackward(List<Array> gradients) {
  for (const Array& gradient : gradients) {
    const View& view = program_.gradients.emplace_back(Resolve(gradient, false));
    if (view && program_.slots[view.slot].kind == Slot::kConstant)
      Fail("a gradient is computed outside the core's kernels");
  }
}

const Program& Recorder::Finished() const {
  if (!problem_.empty()) throw ValueError("the recording cannot be replayed: ", problem_);
  if (std::ssize(program_.gradients) != counts_[Slot::kExternal] ||
      std::ssize(program_.outputs) != counts_[Slot::kSeed]) {
    throw ValueError(
        "a recording needs a seed for each output and a gradient for each external, though they may be null");
  }
  return program_;
}

std::string Recorder::Disagreement(const Recorder& other) const {
  const Program &a = program_, &b = other.program_;
  const auto same_slot = [](const Slot& x, const Slot& y) {
    return x.kind == y.kind && x.index == y.index && x.bytes == y.bytes && x.device == y.device;
  };
  if (a.slots.size() < b.slots.size() || !std::equal(b.slots.begin(), b.slots.end(), a.slots.begin(), same_slot) ||
      !SameSteps(a.forward, b.forward) || a.outputs != b.outputs) {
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
