#pragma once

#include <string>
#include <unordered_map>

#include "replay/program.h"

namespace chainerx::replay {

// Watches an ordinary, eager run and writes it down. Set it as the thread's observer.
//
// Externals are recognized by address, since a NumPy array gets a new Storage each time that a function wraps it.
class Recorder : public Observer {
 public:
  // Each returns the index of the external or the seed.
  int AddExternal(const Array& array) { return Add(Slot::kExternal, array); }
  int AddSeed(const Array& array) { return Add(Slot::kSeed, array); }

  void OnLaunch(const Kernel& kernel, const KernelCall& call) override;
  void OnHostAccess(const Array& array) override;

  // Later launches belong to the backward pass.
  void EndForward(List<Array> outputs);
  void EndBackward(List<Array> gradients);

  // Why the recording cannot be replayed; empty if it can. The first reason stands.
  const std::string& problem() const { return problem_; }
  void Fail(const std::string& problem);

  // Lets go of the externals and seeds.
  void ForgetArrays() { given_.clear(); }

  // Why this recording cannot be trusted, given another of the same forward pass alone; empty if they agree.
  std::string Disagreement(const Recorder& other) const;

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

  int Add(Slot::Kind kind, const Array& array);
  void CheckGraphs(const Array& array);
  int NewSlot(Slot slot);
  const Given* FindGiven(const Array& array);
  const Known* FindKnown(const Array& array) const;
  View Resolve(const Array& array, bool written);

  Program program_;
  std::vector<Given> given_;
  std::unordered_map<const Storage*, Known> known_;
  std::vector<std::pair<int, Array>> constants_;  // The values that each had when it was read, by slot.
  int counts_[2] = {};
  bool in_backward_ = false;
  std::string problem_;
};

}  // namespace chainerx::replay
