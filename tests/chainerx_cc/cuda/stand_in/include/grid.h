// Runs a kernel's threads one after another. This follows the kernel's source, so it knows Operand.

#include <type_traits>

namespace stand_in {

enum Status { kDone, kWrongArguments, kWrongMemory, kMissedBarrier };

constexpr int kTagShift = 60;
alignas(8) static char arguments[4096];
static void (*thread_body)();
static void (*current_kernel)();
static char stacks[1024][1 << 15];
static bool finished[1024];

// Device addresses carry their device's tag, which makes them fault on the host.
inline bool Untag(Operand* operand, uint64 tag) {
  const auto address = reinterpret_cast<uint64>(operand->data);
  if (address == 0) return true;
  operand->data = reinterpret_cast<char*>(address ^ tag << kTagShift);
  return address >> kTagShift == tag;
}
inline bool Untag(void*, uint64) { return true; }

template <class A>
A* Next(char*& cursor) {
  return reinterpret_cast<A*>((cursor += sizeof(A)) - sizeof(A));
}

// Braces evaluate their items in order.
template <class... A>
struct Call {
  explicit Call(A*... args) { reinterpret_cast<void (*)(A...)>(current_kernel)(*args...); }
};

inline Status RunBlock() {
  for (unsigned i = 0; i < blockDim.x; ++i) {
    getcontext(&coroutines[i]);
    coroutines[i].uc_stack = {stacks[i], 0, sizeof stacks[i]};
    coroutines[i].uc_link = &scheduler;
    makecontext(&coroutines[i], [] { thread_body(), finished[threadIdx.x] = true; }, 0);
    finished[i] = false;
  }
  for (unsigned done = 0; done == 0;) {
    for (unsigned i = 0; i < blockDim.x; ++i) {
      threadIdx.x = blockIdx.x % 2 ? blockDim.x - 1 - i : i;  // A race shows in one order or the other.
      swapcontext(&scheduler, &coroutines[threadIdx.x]);
      done += finished[threadIdx.x];
    }
    if (done != 0 && done != blockDim.x) return kMissedBarrier;
  }
  return kDone;
}

// `header` is the blocks, the threads, the tag, and the number and the sizes of the arguments; a double's size is -8.
template <class... A>
int Launch(void (*kernel)(A...), const int64* header, const char* packed) {
  const int64* size = header + 4;
  if (header[3] != sizeof...(A) || (... || (*size++ != (std::is_same_v<A, double> ? -8 : int64{sizeof(A)})))) {
    return kWrongArguments;
  }
  static_assert((... + sizeof(A)) <= sizeof arguments);
  __builtin_memcpy(arguments, packed, (... + sizeof(A)));
  char* cursor = arguments;
  if (!(... && Untag(Next<A>(cursor), header[2]))) return kWrongMemory;

  current_kernel = reinterpret_cast<void (*)()>(kernel);
  thread_body = [] {
    char* cursor = arguments;
    Call<A...>{Next<A>(cursor)...};
  };
  gridDim.x = header[0];
  blockDim.x = header[1];
  for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) {
    if (HAS_BARRIERS) {
      if (const Status status = RunBlock()) return status;
    } else {
      for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) thread_body();
    }
  }
  return kDone;
}

}  // namespace stand_in
