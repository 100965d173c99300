#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>

#include "base/small_vector.h"

namespace chainerx {

inline constexpr int kMaxNdim = 32;

using Ints = SmallVector<int64_t, 6>;
using Shape = Ints;
using Strides = Ints;  // in bytes
using Axes = Ints;
using OptionalAxes = std::optional<Axes>;  // absent means all

std::ostream& operator<<(std::ostream& stream, const Ints& ints);

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

inline int64_t Product(const Ints& ints, int begin, int end) {
  int64_t product = 1;
  for (int i = begin; i < end; ++i) product *= ints[i];
  return product;
}
inline int64_t Product(const Ints& ints) { return Product(ints, 0, ints.size()); }
inline Ints Part(const Ints& ints, int begin, int end) { return Ints(ints.begin() + begin, ints.begin() + end); }
Ints Join(Ints head, const Ints& tail);
Ints Range(int count);

// Refuses a shape that is negative, has too many axes, or whose size in bytes overflows.
void CheckShape(const Shape& shape, int64_t item_size);

Strides ContiguousStrides(const Shape& shape, int64_t item_size);
Shape BroadcastShapes(const Shape& a, const Shape& b);
bool BroadcastsTo(const Shape& from, const Shape& to);

int NormalizeAxis(int64_t axis, int ndim);
// Makes axes non-negative and refuses repeats.
Axes NormalizeAxes(const Axes& axes, int ndim);
Axes SortedAxes(const OptionalAxes& axes, int ndim);
Shape ReducedShape(const Shape& shape, const Axes& axes, bool keepdims);

}  // namespace chainerx
