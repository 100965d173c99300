#pragma once

#include "ops/window.h"

// Pooling takes floats of shape (N, C, *image) to (N, C, *grid), and unpooling is its adjoint.

namespace chainerx {

// The largest item of each window, or NaN, and the first tap that holds it, as an int32. That tap gets the gradient.
Arrays MaxPool(const Array& x, const Window& window);
// Adds each item to the pixel under the tap that its index names, if there is one.
Array MaxUnpool(const Array& y, const Array& indices, const Window& window);

// The padding counts as zeros, or not at all.
Array AveragePool(const Array& x, const Window& window, bool count_padding);
// Adds each item to every pixel of its window.
Array SumUnpool(const Array& y, const Window& window);

}  // namespace chainerx
