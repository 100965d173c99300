#pragma once

#include "array/array.h"
#include "ops/key.h"

namespace chainerx {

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
// As NumPy's function, for indices whose other axes are a's. It is only a short cut for one Take, and so gives null for
// other shapes, and where a backend or a trace would not know it.
Array TryTakeAlongAxis(const Array& a, const Array& indices, int64_t axis);
// Zeros with b added at the indices; repeats accumulate.
Array ScatterAdd(const Array& b, const Array& indices, int64_t axis, const Shape& shape);
// A copy of a with b added likewise.
Array AddAt(const Array& a, const Array& indices, int64_t axis, const Array& b);

}  // namespace chainerx
