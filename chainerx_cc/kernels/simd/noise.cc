#include "kernels/noise_loops.h"
#include "kernels/simd/vec.h"

namespace chainerx {
namespace {

// MurmurHash3's finalizer. It uses 32-bit products, which every instruction set has in vectors.
inline uint32_t Mix(uint32_t x) {
  x = (x ^ (x >> 16)) * 0x85ebca6b;
  x = (x ^ (x >> 13)) * 0xc2b2ae35;
  return x ^ (x >> 16);
}

// Calls emit(i - begin, 32 random bits, 32 more).
template <class Emit>
void Generate(uint64_t key, int64_t begin, int64_t end, Emit emit) {
  for (const int64_t origin = begin; begin < end;) {
    const int64_t stop = Min(end, (begin | 0x3fffffff) + 1);
    const uint32_t first = Mix(key) + begin, second = Mix((key >> 32) + Mix(key + (begin >> 30)));
    for (int32_t i = 0; i < static_cast<int32_t>(stop - begin); ++i) {
      const uint32_t bits = Mix(Mix(first + i) ^ second);
      emit(begin - origin + i, bits, Mix(bits + first + i));
    }
    begin = stop;
  }
}

template <class T>
void Uniform(uint64_t key, int64_t begin, int64_t end, int bits, T* out) {
  const T unit = T{1} / (uint64_t{1} << bits);
  Generate(key, begin, end, [=](int64_t i, uint32_t high, uint32_t low) {
    if constexpr (sizeof(T) == 4) {
      out[i] = static_cast<int32_t>(high >> (32 - bits)) * unit;
    } else {
      out[i] = static_cast<int64_t>((uint64_t{high} << 32 | low) >> (64 - bits)) * unit;
    }
  });
}

template <class T>
void Dropout(uint64_t key, int64_t begin, int64_t end, double ratio, T* out) {
  const auto threshold = static_cast<uint32_t>(ratio * 0x1p32);
  const T scale = 1 / (1 - ratio);
  Generate(key, begin, end, [=](int64_t i, uint32_t bits, uint32_t) { out[i] = bits >= threshold ? scale : 0; });
}

}  // namespace

CHAINERX_DEFINE_LOOPS(NoiseLoops<float>, {Uniform<float>, Dropout<float>})
CHAINERX_DEFINE_LOOPS(NoiseLoops<double>, {Uniform<double>, Dropout<double>})

}  // namespace chainerx
