#include "base/dtype.h"

#include <algorithm>
#include <ostream>

namespace chainerx {

Dtype Promote(Dtype a, Dtype b) {
  const auto [low, high] = std::minmax(a, b);
  if (high == Dtype::kUInt8 && low != Dtype::kBool && low != high) return std::max(low, Dtype::kInt16);
  return high;
}

const char* DtypeName(Dtype dtype) {
  constexpr const char* kNames[] = {"bool",  "int8",    "int16",   "int32",  "int64",
                                    "uint8", "float16", "float32", "float64"};
  return kNames[static_cast<int>(dtype)];
}

std::ostream& operator<<(std::ostream& stream, Dtype dtype) { return stream << DtypeName(dtype); }

}  // namespace chainerx
