#pragma once

#include "base/shape.h"

namespace chainerx {

// One item of a basic index. A slice's bounds are as in Python, and may be far out of range.
struct Index {
  enum Kind { kInteger, kSlice, kNewAxis, kEllipsis };
  Kind kind = kSlice;
  int64_t start = 0, stop = INT64_MAX, step = 1;
};
using Key = SmallVector<Index, 4>;

inline Key KeyOf(const Ints& integers) {
  Key key;
  for (int64_t integer : integers) key.push_back({Index::kInteger, integer});
  return key;
}

}  // namespace chainerx
