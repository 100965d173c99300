#pragma once

#include "array/array.h"

namespace chainerx {

Array Concatenate(List<Array> arrays, int64_t axis);
Array Stack(List<Array> arrays, int64_t axis);

// Views, made by one operation so that their gradients are joined at once and not padded one by one.
Arrays SplitAt(const Array& a, const Ints& indices, int64_t axis);
Arrays Unstack(const Array& a, int64_t axis);

}  // namespace chainerx
