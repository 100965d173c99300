#pragma once

#include <cstdint>

namespace chainerx {

// Item i is a hash of the key and i, so the values do not depend on how the work is divided. `out` is
// the place of item `begin`.
template <class T>
struct NoiseLoops {
  // Multiples of 2^-bits in [0, 1).
  void (*uniform)(uint64_t key, int64_t begin, int64_t end, int bits, T* out);
  void (*dropout)(uint64_t key, int64_t begin, int64_t end, double ratio, T* out);
};

}  // namespace chainerx
