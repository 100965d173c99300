#pragma once

#include <vector>

#include "base/shape.h"
#include "kernels/lanes.h"
#include "kernels/launch.h"

namespace chainerx {

// A window that slides over an image, stopping at each point of a grid. Every member has one item for each axis.
// At point p, tap t lies on pixel p * stride + t * dilate - pad, which may be outside the image on either side.
struct Window {
  Ints image, grid, ksize, stride, pad, dilate;

  int ndim() const { return image.size(); }
  int64_t pixels() const { return Product(image); }
  int64_t points() const { return Product(grid); }
  int64_t taps() const { return Product(ksize); }
  int64_t span(int axis) const { return (ksize[axis] - 1) * dilate[axis] + 1; }
  // How far the taps reach from the start of the image.
  int64_t reach(int axis) const { return (grid[axis] - 1) * stride[axis] + span(axis) - pad[axis]; }
  bool has_unit_stride() const { return stride == Ints(ndim(), 1); }
  // Whether any tap lies outside the image.
  bool is_padded() const;

  // A kernel's attributes are ksize, stride, pad and dilate, in that order, and then one value of its own.
  Scalars Attrs(Scalar last = 0) const;
  // The sizes are read from the last axes of two of the kernel's arrays.
  static Window FromAttrs(List<Scalar> attrs, const Array& image, const Array& grid);

  // The transpose as a window of unit stride, its taps in reverse order. Its image is the grid, with the points as far
  // apart as the stride here.
  Window Reversed() const;
  // In a transpose, the image falls into cells as large as the stride. Pixels at the same place in their cells, a
  // phase, are reached by the same taps. This is the window that slides over the grid, once for each cell, and covers
  // them all.
  Window Cells() const;

  // The last two axes of an image or a volume, and the one before them, which in an image is one slice deep.
  Window Plane() const;
  Window Depth() const;
  // Along the first axis, the pixel that a tap lies on at a point, and the point at which it lies on a pixel; or -1.
  int64_t PixelAt(int64_t point, int64_t tap) const;
  int64_t PointAt(int64_t pixel, int64_t tap) const;
};

constexpr int64_t FloorDiv(int64_t a, int64_t b) { return a / b - (a % b < 0); }

// A table of offsets, made as a sum of ranges: Offsets().Then(2, 10).Then(3, 1) is 0, 1, 2, 10, 11, 12.
class Offsets {
 public:
  explicit Offsets(int64_t start = 0) : items_{start} {}
  Offsets Then(int64_t count, int64_t step) const;

  const int64_t* data() const { return items_.data(); }
  int64_t size() const { return static_cast<int64_t>(items_.size()); }
  int64_t operator[](int64_t i) const { return items_[i]; }
  OffsetList Part(int64_t begin, int64_t count) const { return {data() + begin, count}; }
  operator OffsetList() const { return Part(0, size()); }

 private:
  std::vector<int64_t> items_;
};

// A dense box that holds both an image and every tap of a window, so that loops over it need not test for borders.
// With several channels, one box follows another, and `taps` lists those of each in turn.
struct PaddedImage {
  explicit PaddedImage(const Window& window, int64_t channels = 1);

  Shape shape;
  int64_t size;     // of one channel's box
  Offsets pixels;   // where each pixel of the image lies
  Offsets corners;  // where the first tap lies at each point of the grid
  Offsets taps;     // from the corner
};

// in: (N, C, *image). out: (N, C, *ksize, *grid), of the same dtype. attrs: the window's, and the value of padding.
extern const Kernel kIm2col;
// The adjoint, which adds up the taps that lie on each pixel. attrs: the window's.
extern const Kernel kCol2im;

}  // namespace chainerx
