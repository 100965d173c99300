// The part of CUDA C++ that the kernels use, for the host's compiler. Every source includes this header first.

#include <math.h>
#include <setjmp.h>
#include <ucontext.h>

#define __global__ __attribute__((used))
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __shared__ static

#ifdef __aarch64__
using __half = __fp16;
#else
using __half = _Float16;
#endif
inline float __half2float(__half x) { return x; }
inline __half __float2half(float x) { return x; }
inline __half __double2half(double x) { return x; }

static struct {
  unsigned x;
} gridDim, blockDim, blockIdx, threadIdx;

template <class V>
void atomicAdd(V* total, V x) {
  *total += x;
}
inline void __threadfence_system() {}

// Each thread of a block is a coroutine that runs until its next barrier. Unlike swapcontext, a jump is no system call.
static jmp_buf scheduler, coroutines[1024];
inline void __syncthreads() {
  if (!_setjmp(coroutines[threadIdx.x])) _longjmp(scheduler, 1);
}
