#pragma once

#include "array/array.h"

namespace chainerx {

// One item of a basic index. A slice's bounds are as in Python, and may be far out of range.
struct Index {
  enum Kind { kInteger, kSlice, kNewAxis, kEllipsis };
  Kind kind = kSlice;
  int64_t start = 0, stop = INT64_MAX, step = 1;
};
using Key = SmallVector<Index, 4>;

// a[key], as a view.
Array At(const Array& a, const Key& key);
// a[..., start:stop] on one axis.
Array Slice(const Array& a, int axis, int64_t start, int64_t stop);
// Zeros with b at the key.
Array Embed(const Array& b, const Shape& shape, const Key& key);
// A copy of a with b, broadcast, at the key.
Array Replace(const Array& a, const Key& key, const Array& b);

// Negative indices count from the end.
Array Take(const Array& a, const Array& indices, int64_t axis);
// A copy of a with b added at the indices; repeats accumulate.
Array AddAt(const Array& a, const Array& indices, int64_t axis, const Array& b);

}  // namespace chainerx
