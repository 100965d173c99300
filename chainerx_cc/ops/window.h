#pragma once

#include <optional>

#include "kernels/window.h"

namespace chainerx {

// How a caller describes a window. Each member has one item for each spatial axis.
struct Sliding {
  Ints ksize, stride;
  std::optional<Ints> pad;  // If absent, whatever makes the grid the image's size divided by the stride, rounded up.
  Ints dilate;
};

// The axes after those of the batch and the channels.
Ints SpatialShape(const Array& a);

// The window that slides over an image. With `cover_all` it overhangs the end rather than leave pixels out.
Window WindowOver(const Ints& image, const Sliding& sliding, bool cover_all);
// The window that gives this grid, over an image that is by default the smallest that needs no overhang.
Window WindowOnto(const Ints& grid, const Sliding& sliding, const std::optional<Ints>& image);

// Refuses an array whose spatial axes are not of this size.
void CheckSpatialShape(const Array& a, const Ints& size);

// The shapes of an array's batch and channels over the window's image, grid, or taps and grid.
Shape ImageShape(const Array& a, const Window& window);
Shape GridShape(const Array& a, const Window& window);
Shape ColumnShape(const Array& a, const Window& window);

// (N, C, *image) to (N, C, *ksize, *grid): what lies under each tap at each point.
Array Im2col(const Array& x, const Window& window, Scalar padding = 0);
// The adjoint: each pixel is the sum of the taps that lie on it.
Array Col2im(const Array& columns, const Window& window);

}  // namespace chainerx
