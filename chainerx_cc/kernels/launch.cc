#include "kernels/launch.h"

#include <utility>

namespace chainerx {
namespace {

// Below this many items, handing the lock to another thread would cost more than the kernel.
constexpr int64_t kLongKernel = 1 << 15;

thread_local Observer* observer = nullptr;
LockHooks lock_hooks;

std::vector<const Kernel*>& Registry() {
  static std::vector<const Kernel*> kernels;
  return kernels;
}

class ObserverPause {
 public:
  ObserverPause() : paused_(std::exchange(observer, nullptr)) {}
  ~ObserverPause() { observer = paused_; }
  Observer* paused() const { return paused_; }

 private:
  Observer* paused_;
};

}  // namespace

Kernel::Kernel(const char* name, Function run, Accepts accepts) : name(name), run(run), accepts(accepts) {
  Registry().push_back(this);
}

const std::vector<const Kernel*>& AllKernels() { return Registry(); }

void Launch(const Kernel& kernel, List<Array> in, List<Array> out, List<Scalar> attrs) {
  Device* device = nullptr;
  int64_t items = 0;
  for (List<Array> arrays : {out, in}) {
    for (const Array& a : arrays) {
      if (!a) continue;
      if (device != nullptr && &a.device() != device) {
        throw DeviceError(kernel.name, ": the arrays are on different devices, ", device->name(), " and ",
                          a.device().name());
      }
      device = &a.device();
      items |= a.size();
    }
  }
  if (device == nullptr) return;

  const KernelCall call{in, out, attrs};
  const ObserverPause pause;
  if (pause.paused() != nullptr) pause.paused()->OnLaunch(kernel, call);
  if (!device->is_native()) return device->backend().Run(kernel, call);
  const Unlocked unlocked(items >= kLongKernel);
  kernel.run(call);
}

bool Supports(const Kernel& kernel, const KernelCall& call) {
  const Device& device = call.in[0].device();
  return kernel.accepts(call) && (device.is_native() || device.backend().Accepts(kernel, call));
}

bool TryLaunch(const Kernel& kernel, List<Array> in, List<Array> out, List<Scalar> attrs) {
  return Supports(kernel, {in, out, attrs}) && (Launch(kernel, in, out, attrs), true);
}

Observer* CurrentObserver() { return observer; }
bool IsTracing() { return observer != nullptr && observer->is_tracer; }
Observer* SetObserver(Observer* new_observer) { return std::exchange(observer, new_observer); }

void NoteHostAccess(const Array& array) {
  if (observer != nullptr) observer->OnHostAccess(array);
}

void SetLockHooks(LockHooks hooks) { lock_hooks = hooks; }

Unlocked::Unlocked(bool release) : state_(release && lock_hooks.release != nullptr ? lock_hooks.release() : nullptr) {}

// Not noexcept: at exit, Python ends a daemon thread by unwinding it from inside `acquire`.
Unlocked::~Unlocked() noexcept(false) {
  if (state_ != nullptr) lock_hooks.acquire(state_);
}

}  // namespace chainerx
