// What every kernel shares. Each .cu file is compiled after this one, once for each type that it calculates in:
// COMPUTE is float, double or int64, and INTEGRAL tells the last from the others. DTYPES lists the core's dtypes.

#include <cuda_fp16.h>

using int64 = long long;
using uint64 = unsigned long long;
using T = COMPUTE;

#define DEVICE __device__ __forceinline__

// CuPy's cost for a launch grows with the number of arguments, so they come as one struct. The size of each is a
// multiple of 8 bytes, which leaves no gaps.
template <class First, class... Rest>
struct Pack {
  First first;
  Pack<Rest...> rest;

  template <auto kBody, class... Earlier>
  DEVICE void Call(const Earlier&... earlier) const { rest.template Call<kBody>(earlier..., first); }
};

template <class Last>
struct Pack<Last> {
  Last first;

  template <auto kBody, class... Earlier>
  DEVICE void Call(const Earlier&... earlier) const { kBody(earlier..., first); }
};

template <class A> struct Stored { using Type = A; };
template <class A> struct Stored<const A&> { using Type = A; };
template <class Body> struct PackOf;
template <class... A> struct PackOf<void(A...)> { using Type = Pack<typename Stored<A>::Type...>; };

// Followed by the body. Large parameters are references, or each thread would copy them to its stack.
#define KERNEL(name, ...)                                                                                    \
  DEVICE void name##_body(__VA_ARGS__);                                                                      \
  extern "C" __global__ void name(const PackOf<void(__VA_ARGS__)>::Type pack) { pack.Call<name##_body>(); } \
  DEVICE void name##_body(__VA_ARGS__)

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

DEVICE T Load(const char* item, Dtype dtype) {
  return dtype == kCompute ? *reinterpret_cast<const T*>(item) : LoadConverted(item, dtype);
}

DEVICE void Store(char* item, Dtype dtype, T x) {
  dtype == kCompute ? void(*reinterpret_cast<T*>(item) = x) : StoreConverted(item, dtype, x);
}

// A contiguous array of any dtype. One that is absent reads as zeros.
struct Flat {
  char* data;
  Dtype dtype;
  int item_size;

  DEVICE explicit operator bool() const { return data != nullptr; }
  DEVICE T operator[](int64 i) const { return data == nullptr ? 0 : Load(data + i * item_size, dtype); }
  DEVICE void Set(int64 i, T x) const { Store(data + i * item_size, dtype, x); }
  template <class V>
  DEVICE V* As() const { return reinterpret_cast<V*>(data); }
};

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
    return Load(At(i), dtype);
  }
  DEVICE void Set(int64 i, T x) const { Store(At(i), dtype, x); }
  DEVICE bool IsPlain() const { return dtype == kCompute && ndim == 1 && strides[0] == sizeof(T); }
  DEVICE T* Plain() const { return reinterpret_cast<T*>(data); }
  // For an array of int32 or int64, whose items T may not hold exactly.
  DEVICE int64 Integer(int64 i) const {
    const char* item = At(i);
    return dtype == kInt32 ? *reinterpret_cast<const int*>(item) : *reinterpret_cast<const int64*>(item);
  }
};

using Array = const Operand&;

// Many arrays for one launch. Each entry begins with its `first_chunk` and `size`, and the blocks share the chunks. A
// single entry comes in the argument, and several in the device's memory.
template <class Entry>
struct Table {
  int64 count, chunks, chunk_size;
  Flat table;
  Entry only;

  // Only for several entries.
  DEVICE const Entry& Find(int64 chunk) const {
    const Entry* entries = table.As<Entry>();
    int64 low = 0;
    for (int64 high = count; high - low > 1;) {
      const int64 middle = (low + high) / 2;
      (entries[middle].first_chunk <= chunk ? low : high) = middle;
    }
    return entries[low];
  }
  DEVICE Entry CopyOf(int64 chunk) const { return table ? Entry(Find(chunk)) : Entry(only); }

  // Calls body(i) for this thread's items of a chunk.
  template <class Body>
  DEVICE void ForItems(const Entry& entry, int64 chunk, Body body) const {
    const int64 start = (chunk - entry.first_chunk) * chunk_size, left = entry.size - start;
    FOR_COLUMNS(j, left < chunk_size ? left : chunk_size) body(start + j);
  }

  // Calls body(entry, i) for all of this thread's items.
  template <class Body>
  DEVICE void ForEach(Body body) const {
    FOR_ROWS(chunk, chunks) {
      const Entry entry = CopyOf(chunk);
      ForItems(entry, chunk, [&](int64 i) { body(entry, i); });
    }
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

// Combines the values of `size` threads that lie `stride` apart, and gives each of them the result. Both are powers of
// two. All the threads of the block must call it.
template <class V, class Combine>
DEVICE V AcrossThreads(V value, Combine combine, unsigned size, unsigned stride) {
  constexpr int kMaxThreads = 256;
  __shared__ V partial[kMaxThreads];
  const unsigned me = threadIdx.x, rank = me / stride % size;
  partial[me] = value;
  __syncthreads();
  for (unsigned span = size / 2; span > 0; span /= 2) {
    if (rank < span) partial[me] = combine(partial[me], partial[me + span * stride]);
    __syncthreads();
  }
  value = partial[me - rank * stride];
  __syncthreads();  // Or a fast thread's next call would overwrite the result.
  return value;
}

template <class V>
DEVICE V BlockSum(V value) {
  return AcrossThreads(value, [](V a, V b) { return a + b; }, blockDim.x, 1);
}

// `count` rows of `length` items to reduce, which lie in an array of shape (length / run, count, run). A block takes
// `width` rows. If that leaves most of the chip idle, each row is divided into parts, and the kernel is launched twice:
// first to reduce each part, then to combine them and go on. _launch.py decides.
struct Rows {
  enum Pass : int64 { kOnly, kFirst, kSecond };
  int64 count, length, run, width, is_interleaved, parts, blocks;
  Pass pass;
  Flat partial;
};

// The threads that share one part of one row. If rows are interleaved in memory, so are the teams in a block.
struct Team {
  DEVICE Team(const Rows& all, int64 block) : rows(all) {
    const unsigned width = rows.width, me = threadIdx.x;
    const int64 tiles = (rows.count + width - 1) / width, share = (rows.length + rows.parts - 1) / rows.parts;
    size = blockDim.x / width;
    stride = rows.is_interleaved ? width : 1;
    rank = me / stride % size;
    row = block % tiles * width + (rows.is_interleaved ? me % width : me / size);
    part = block / tiles;
    begin = part * share;
    end = begin + share < rows.length ? begin + share : rows.length;
    // A team beyond the last row has no items, but must come to the barriers.
    is_idle = row >= rows.count;
    if (is_idle) row = 0, end = 0;
  }

  // True of one thread for each row.
  DEVICE bool IsLeader() const { return rank == 0 && part == 0 && !is_idle; }
  DEVICE int64 Index(int64 j) const { return (j / rows.run * rows.count + row) * rows.run + j % rows.run; }

  // Calls body(j) for this thread's items of the row.
  template <class Body>
  DEVICE void ForEach(Body body) const {
    for (int64 j = begin + rank; j < end; j += size) body(j);
  }

  // Combines item(j) for the whole row into `total`, which starts as the identity. False if it is not complete yet.
  template <class V, class Item, class Combine>
  DEVICE bool Reduce(V& total, Item item, Combine combine) const {
    static_assert(sizeof(V) <= 16, "_launch.py allows this much for a part");
    if (rows.pass == Rows::kSecond) {
      for (int64 p = rank; p < rows.parts; p += size) total = combine(total, Partial<V>(p));
    } else {
      ForEach([&](int64 j) { total = combine(total, item(j)); });
    }
    total = AcrossThreads(total, combine, size, stride);
    if (rows.pass == Rows::kFirst && rank == 0 && !is_idle) Partial<V>(part) = total;
    return rows.pass != Rows::kFirst;
  }

  template <class V, class Item>
  DEVICE bool Sum(V& total, Item item) const {
    return Reduce(total, item, [](V a, V b) { return a + b; });
  }

  template <class V>
  DEVICE V& Partial(int64 p) const { return rows.partial.As<V>()[row * rows.parts + p]; }

  Rows rows;
  int64 row, part, begin, end;
  unsigned size, stride, rank;
  bool is_idle;
};
