// What every kernel shares. Each .cu file is compiled after this one, once for each type that it calculates in:
// COMPUTE is float, double or int64, and INTEGRAL tells the last from the others. DTYPES lists the core's dtypes.

#include <cuda_fp16.h>

using int64 = long long;
using uint64 = unsigned long long;
using T = COMPUTE;

#define KERNEL extern "C" __global__ void
#define DEVICE __device__ __forceinline__

// The threads of the whole grid, or of one block, share the range; the blocks share the rows.
#define FOR_ITEMS(i, n) \
  for (int64 i = int64{blockIdx.x} * blockDim.x + threadIdx.x; i < (n); i += int64{gridDim.x} * blockDim.x)
#define FOR_ROWS(i, n) for (int64 i = blockIdx.x; i < (n); i += gridDim.x)
#define FOR_COLUMNS(i, n) for (int64 i = threadIdx.x; i < (n); i += blockDim.x)

constexpr int kMaxNdim = 32;

enum Dtype : int { DTYPES };
constexpr Dtype kCompute = INTEGRAL ? kInt64 : sizeof(T) == 4 ? kFloat32 : kFloat64;

// A bfloat16 is the upper half of a float.
union FloatBits {
  float value;
  unsigned bits;
};

// Of the two floats around x, the odd one never lies on a tie, so x is rounded only once.
DEVICE unsigned short ToBfloat16(double x) {
  FloatBits near{float(x)};
  if (x != x) return near.bits >> 16 | 0x40;
  const unsigned bits = (near.bits - (fabs(double(near.value)) > fabs(x))) | (near.value != x);
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

DEVICE float FromBfloat16(unsigned short x) {
  FloatBits wide;
  wide.bits = unsigned{x} << 16;
  return wide.value;
}

// The conversions are kept out of line, so that a kernel stays small. They give what the native ones give.
__device__ __noinline__ T LoadConverted(const char* item, Dtype dtype) {
  switch (dtype) {
    case kBool: return *item != 0;
    case kInt8: return *reinterpret_cast<const signed char*>(item);
    case kInt16: return *reinterpret_cast<const short*>(item);
    case kInt32: return static_cast<T>(*reinterpret_cast<const int*>(item));
    case kInt64: return static_cast<T>(*reinterpret_cast<const int64*>(item));
    case kUint8: return *reinterpret_cast<const unsigned char*>(item);
    case kFloat16: return static_cast<T>(__half2float(*reinterpret_cast<const __half*>(item)));
    case kBfloat16: return static_cast<T>(FromBfloat16(*reinterpret_cast<const unsigned short*>(item)));
    case kFloat32: return static_cast<T>(*reinterpret_cast<const float*>(item));
    default: return static_cast<T>(*reinterpret_cast<const double*>(item));
  }
}

DEVICE int64 ToInteger(T x) {
  constexpr int64 kLowest = -0x7fffffffffffffff - 1;
  return INTEGRAL || (x >= T(kLowest) && -x > T(kLowest)) ? static_cast<int64>(x) : kLowest;
}

__device__ __noinline__ void StoreConverted(char* item, Dtype dtype, T x) {
  switch (dtype) {
    case kBool: *item = x != 0; break;
    case kInt8:
    case kUint8: *item = static_cast<char>(ToInteger(x)); break;
    case kInt16: *reinterpret_cast<short*>(item) = static_cast<short>(ToInteger(x)); break;
    case kInt32: *reinterpret_cast<int*>(item) = static_cast<int>(ToInteger(x)); break;
    case kInt64: *reinterpret_cast<int64*>(item) = ToInteger(x); break;
    case kFloat16:
      *reinterpret_cast<__half*>(item) = kCompute == kFloat32 ? __float2half(float(x)) : __double2half(double(x));
      break;
    case kBfloat16: *reinterpret_cast<unsigned short*>(item) = ToBfloat16(double(x)); break;
    case kFloat32: *reinterpret_cast<float*>(item) = static_cast<float>(x); break;
    default: *reinterpret_cast<double*>(item) = static_cast<double>(x);
  }
}

// An array of any dtype and strides, indexed as if it were flat, or a scalar if `data` is null. Neighbouring axes are
// merged and the innermost comes first, so a contiguous array costs no division. _launch.py packs it.
struct Operand {
  char* data;
  union {
    int64 integer;
    double real;
  };
  Dtype dtype;
  int ndim;
  int64 shape[kMaxNdim], strides[kMaxNdim];

  DEVICE char* At(int64 i) const {
    char* item = data;
#pragma unroll 1  // Unrolled divisions would make every kernel slow to compile.
    for (int axis = 0; axis + 1 < ndim; ++axis) {
      item += i % shape[axis] * strides[axis];
      i /= shape[axis];
    }
    return item + i * strides[ndim - 1];
  }
  DEVICE T operator[](int64 i) const {
    if (data == nullptr) return INTEGRAL ? T(integer) : T(real);
    const char* item = At(i);
    return dtype == kCompute ? *reinterpret_cast<const T*>(item) : LoadConverted(item, dtype);
  }
  DEVICE void Set(int64 i, T x) const {
    char* item = At(i);
    dtype == kCompute ? void(*reinterpret_cast<T*>(item) = x) : StoreConverted(item, dtype, x);
  }
  // For an array of int32 or int64, whose items T may not hold exactly.
  DEVICE int64 Integer(int64 i) const {
    const char* item = At(i);
    return dtype == kInt32 ? *reinterpret_cast<const int*>(item) : *reinterpret_cast<const int64*>(item);
  }
};

// Where a kernel reports a bad index or label. It is in host memory, so that looking at it costs the host nothing.
struct Fault {
  enum Kind : int64 { kNone, kIndex, kLabel };
  volatile int64 kind, value, bound;

  DEVICE void Report(Kind new_kind, int64 new_value, int64 new_bound) {
    if (kind != kNone) return;
    value = new_value;
    bound = new_bound;
    __threadfence_system();
    kind = new_kind;
  }
};
