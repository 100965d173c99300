#pragma once

#include <vector>

#include "array/array.h"
#include "base/scalar.h"

namespace chainerx {

using Scalars = SmallVector<Scalar, 8>;

// A kernel writes all of each output, which its caller has allocated. An array that it updates in place is listed among
// both inputs and outputs. It keeps no state, so the same call can be replayed. Null arrays are absent operands.
struct KernelCall {
  List<Array> in;
  List<Array> out;
  List<Scalar> attrs;
};

// Define each as a global: `const Kernel kTake{"take", RunTake};`. Other backends know it by its name.
struct Kernel {
  using Function = void (*)(const KernelCall&);
  using Accepts = bool (*)(const KernelCall&);
  static bool Always(const KernelCall&) { return true; }

  // A kernel that says which calls it accepts is optional: its operation has a composite form, so a backend may lack
  // it.
  Kernel(const char* name, Function run, Accepts accepts = nullptr);

  const char* name;
  Function run;
  Accepts accepts;
};

const std::vector<const Kernel*>& AllKernels();

// The one place where work is done. It checks that all the arrays are on one device.
void Launch(const Kernel& kernel, List<Array> in, List<Array> out, List<Scalar> attrs = {});

// Whether an optional kernel can make this call on its arrays' device.
bool Supports(const Kernel& kernel, const KernelCall& call);
// Launches an optional kernel if it can.
bool TryLaunch(const Kernel& kernel, List<Array> in, List<Array> out, List<Scalar> attrs = {});

// Sees the launches of one thread, but not those that a kernel makes inside itself.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void OnLaunch(const Kernel& kernel, const KernelCall& call) = 0;
  // The array's values are about to be used in a way that no launch shows.
  virtual void OnHostAccess(const Array& array) = 0;

  bool is_tracer = false;  // See ops/op.h.
};

// Returns the previous observer.
Observer* SetObserver(Observer* observer);
Observer* CurrentObserver();
bool IsTracing();
void NoteHostAccess(const Array& array);

// Lets the host program give up its interpreter lock around long kernels.
struct LockHooks {
  void* (*release)() = nullptr;
  void (*acquire)(void* state) = nullptr;
};
void SetLockHooks(LockHooks hooks);

// Releases the interpreter lock for its lifetime, if this thread holds it.
class Unlocked {
 public:
  explicit Unlocked(bool release = true);
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() noexcept(false);

 private:
  void* state_;
};

}  // namespace chainerx
