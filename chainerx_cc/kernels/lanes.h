#pragma once

#include <cstdint>

#include "kernels/matrix.h"

// The inner loops of convolution and pooling, in float32.
//
// Images are stored plane by plane, but these loops put one plane in each lane of a vector. Every pixel is then a whole
// vector, so strides, dilation, borders and the number of axes are only a matter of offsets, which come in tables.

namespace chainerx {

struct OffsetList {
  const int64_t* data;
  int64_t count;
};

// Rows of whole vectors. Row i starts at data + stride * places[i], or at data + stride * i if there are no places.
struct LaneRows {
  float* data;
  int64_t stride;
  const int64_t* places = nullptr;
};

template <class T>
struct Planes {
  T* data;
  int64_t stride;
  int64_t count;
  int64_t length;
};

// Products one vector wide that differ only in where b and c start, and so can share the loads of `a`.
struct ProductStack {
  int64_t count = 1, b_step = 0, c_step = 0;
};

// c[i][j] = bias[i] + the sum over k of a[rows[i] + depth[k]] * b[k][j], for j < width.
struct GatherProduct {
  const float* a;
  OffsetList rows, depth;
  const float* b;  // Its rows are read in whole vectors.
  int64_t b_stride;
  int64_t width;
  LaneRows c;
  bool accumulate = false;
  const float* bias = nullptr;
  bool fetches = false;               // Whether what follows each row of c is written next, and is not in the cache.
  const int64_t* b_places = nullptr;  // If given, row k of b starts at b + b_places[k]. Only for floats.
  ProductStack stack = {};            // Only with `b_places`, or for `multiply_lanes`. It is at most a panel.
};

// Arguments are passed by reference: a copy on the stack would wait for all earlier stores.
struct LaneLoops {
  int64_t lanes;
  int64_t panel_width;  // The widest product that fits the registers.

  // to[i][j] = item i of plane j. The lanes beyond the last plane are zeroed.
  void (*to_lanes)(const Planes<const float>& from, const LaneRows& to);
  // The reverse, adding bias[j] unless it is null.
  void (*from_lanes)(const LaneRows& from, const float* bias, const Planes<float>& to);
  void (*copy)(const Planes<const float>& from, float* to, int64_t to_stride);
  // Copies the even and the odd items of each row to different places, in whole vectors that end with zeros.
  void (*split)(const Planes<const float>& from, float* even, float* odd, int64_t to_stride);
  // The reverse. It reads whole vectors.
  void (*join)(const float* even, const float* odd, int64_t from_stride, const Planes<float>& to);

  void (*multiply)(const GatherProduct& product);
  void (*multiply_pairs)(const GatherProduct& product, Arithmetic arithmetic);  // The items are pairs of bfloat16.
  // The same one vector wide, where each item of `a` is a vector too: every lane is a product of its own.
  void (*multiply_lanes)(const GatherProduct& product);
  // For each row, the first largest of the vectors a[rows[i] + depth[k]], or the first NaN, and its k as an int32.
  void (*maximum)(const float* a, OffsetList rows, OffsetList depth, float* values, float* indices);
};

// A square of vectors, or a list of them if row_stride = side * stride.
struct Tile {
  float* data;
  int64_t row_stride, stride;
};

// The transforms of Winograd's F(4x4, 3x3). Each maps a tile to or from the 6x6 domain where convolution is a product.
struct WinogradLoops {
  using Transform = void (*)(const Tile& from, const Tile& to);
  Transform from_image, from_filter, to_output;
  Transform from_output, to_filter, add_to_filter;  // The adjoints, for the gradient of the filter.
};

}  // namespace chainerx
