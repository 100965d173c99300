// Runs a kernel's threads one after another.

#include <type_traits>

namespace stand_in {

enum Status { kDone, kWrongArguments, kWrongMemory, kMissedBarrier };

constexpr int kTagShift = 60;
alignas(8) static char arguments[4096];
static void (*thread_body)();
static void (*current_kernel)();
static char stacks[1024][(1 << 15) + 64];
static bool finished[1024];
static unsigned started;

// Device addresses carry their device's tag, which makes them fault on the host. The kernels' structs that hold
// some are known by their members.
template <class A>
bool Untag(A& a, uint64 tag) {
  if constexpr (requires { a.data; }) {
    const auto address = reinterpret_cast<uint64>(a.data);
    if (address != 0) a.data = reinterpret_cast<char*>(address ^ tag << kTagShift);
    return address == 0 || address >> kTagShift == tag;
  } else if constexpr (requires { a.table; }) {
    bool is_right = Untag(a.table, tag) && Untag(a.only, tag);
    for (int64 i = 0; is_right && a.table && i < a.count; ++i) {
      is_right = Untag(a.table.template As<decltype(a.only)>()[i], tag);
    }
    return is_right;
  } else if constexpr (requires { a.grad; }) {
    return Untag(a.grad, tag) && Untag(a.param, tag) && Untag(a.first, tag) && Untag(a.second, tag);
  } else if constexpr (requires { a.rest; }) {
    return Untag(a.first, tag) && Untag(a.rest, tag);
  } else if constexpr (requires { a.first; }) {
    return Untag(a.first, tag);
  } else if constexpr (requires { a.source; }) {
    return Untag(a.source, tag);
  } else if constexpr (requires { a.partial; }) {
    return Untag(a.partial, tag);
  }
  return true;
}

template <class A>
A* Next(char*& cursor) {
  return reinterpret_cast<A*>((cursor += sizeof(A)) - sizeof(A));
}

// Braces evaluate their items in order.
template <class... A>
struct Call {
  explicit Call(A*... args) { reinterpret_cast<void (*)(A...)>(current_kernel)(*args...); }
};

// A coroutine serves one kernel after another.
inline void Serve() {
  for (;;) {
    __syncthreads();
    thread_body();
    finished[threadIdx.x] = true;
  }
}

inline void Start(unsigned thread) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stacks[thread], 0, sizeof stacks[thread]};
  context.uc_link = nullptr;
  makecontext(&context, Serve, 0);
  threadIdx.x = thread;
  if (!_setjmp(scheduler)) setcontext(&context);
}

inline void Resume(unsigned thread) {
  threadIdx.x = thread;
  if (!_setjmp(scheduler)) _longjmp(coroutines[thread], 1);
}

// A race shows in one order of the threads or the other.
inline Status RunBlock(bool backwards) {
  for (; started < blockDim.x; ++started) Start(started);
  __builtin_memset(finished, 0, blockDim.x);
  for (unsigned done = 0; done == 0;) {
    for (unsigned i = 0; i < blockDim.x; ++i) {
      Resume(backwards ? blockDim.x - 1 - i : i);
      done += finished[threadIdx.x];
    }
    if (done != 0 && done != blockDim.x) return started = 0, kMissedBarrier;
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
  if (!(... && Untag(*Next<A>(cursor), header[2]))) return kWrongMemory;

  current_kernel = reinterpret_cast<void (*)()>(kernel);
  thread_body = [] {
    char* cursor = arguments;
    Call<A...>{Next<A>(cursor)...};
  };
  gridDim.x = header[0];
  blockDim.x = header[1];
  for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) {
    if (const Status status = RunBlock((blockIdx.x + gridDim.x) % 2)) return status;
  }
  return kDone;
}

}  // namespace stand_in
