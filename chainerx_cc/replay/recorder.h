#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "autograd/node_observer.h"
#include "replay/program.h"

namespace chainerx::replay {

// Watches an ordinary, eager run and writes it down. Set it as the thread's observer.
//
// Externals are recognized by address, since a NumPy array gets a new Storage each time that a function wraps it.
class Recorder : public NodeObserver {
 public:
  // Gives the number of the label for what is running now.
  std::function<int()> label_now;

  // Either may be null.
  void AddExternal(const Array& array) { Add(Slot::kExternal, array, program_.external_count++); }
  void AddSeed(const Array& array) { segment_.seeds.push_back(Add(Slot::kSeed, array, 0)); }

  void OnLaunch(const Kernel& kernel, const KernelCall& call) override;
  void OnRecord(const Node& node) override { node_labels_[node.order.serial] = CurrentLabel().number; }
  void OnHostAccess(const Array& array) override;

  // Later launches belong to segments of the backward pass, each from its seeds to EndBackward.
  void EndForward(List<Array> outputs);
  void EndBackward(List<Array> gradients);

  // Why the recording cannot be replayed; empty if it can. The first reason stands.
  const std::string& problem() const { return problem_; }
  void Fail(const std::string& problem);

  // Lets go of the externals and seeds.
  void ForgetArrays() { given_.clear(), node_labels_.clear(), label_now = nullptr; }

  // Why this recording cannot be trusted, given another; empty if they agree. An attribute may differ between the two
  // if it is, in each, that recording's value of one and the same number. It then becomes an input of the program.
  std::string Reconcile(const Recorder& other, const Numbers& numbers, const Numbers& others);

  // Whether any step has this attribute.
  bool HasAttribute(double value) const;

  // Throws unless the recording is complete and has no problem.
  const Program& Finished() const;

 private:
  struct Given {
    Array array;
    int slot;
  };
  // Weak, so as not to change which arrays may be overwritten. It still keeps the Storage's address from being reused.
  struct Known {
    std::weak_ptr<Storage> storage;
    int slot;
  };

  int Add(Slot::Kind kind, const Array& array, int index);
  Label CurrentLabel() const;
  void CheckGraphs(const Array& array);
  int NewSlot(Slot slot);
  const Given* FindGiven(const Array& array);
  const Known* FindKnown(const Array& array) const;
  View Resolve(const Array& array, bool written);

  Program program_;
  std::vector<Given> given_;
  std::unordered_map<const Storage*, Known> known_;
  std::vector<std::pair<int, Array>> constants_;   // The values that each had when it was read, by slot.
  std::unordered_map<uint64_t, int> node_labels_;  // By serial number.
  Segment segment_;
  size_t forward_slots_ = 0;
  bool in_backward_ = false;
  std::string problem_;
};

}  // namespace chainerx::replay
