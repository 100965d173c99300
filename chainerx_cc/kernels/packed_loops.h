#pragma once

#include <cstdint>

#include "kernels/elementwise_loops.h"
#include "kernels/matrix.h"

// The inner loops of compiled inference, whose weights are packed once and whose images have their channels last.

namespace chainerx {

// Packed weights are the same for every instruction set: panels of 16 columns, each a list of rows of 16 words. A word
// has 32 bits, and holds one column's weights for 1, 2 or 4 successive terms. A panel has an even number of rows.
//
// Of eight successive int8 weights, take 0, 1, 4 and 5, or else 2, 3, 6 and 7. Neither the positive nor the negative
// ones among the four may add up to more than 128 in size. Then the sum of their products with bytes fits 16 bits.
inline constexpr int64_t kPanelColumns = 16;
enum class Precision { kFloat32, kBFloat16, kInt8 };

// A row of bytes q stands for low + step * q, plus `excess` at one index. A Transformer's rows often have one item far
// larger than the others, which would otherwise leave them few of the 256 levels.
struct RowScale {
  float low, step, excess;
  int32_t outlier;
};

// What is done to a sum before it leaves the cache: activation(clip(sum + bias + residual, low, high)).
struct Epilogue {
  const float* bias;      // It can be read in whole panels. May be null.
  const float* residual;  // Laid out as the result. May be null.
  float low, high;
  Loop activation;  // May be null.

  // For the part of the result that starts `offset` items on, in this column.
  [[gnu::always_inline]] Epilogue From(int64_t offset, int64_t column) const {
    return {bias ? bias + column : nullptr, residual ? residual + offset : nullptr, low, high, activation};
  }
};

// c (m by n) = epilogue(a w), where w has `words` rows in each panel.
struct PackedProduct {
  int64_t m, n, words;
  const void* a;     // Floats, pairs of bfloat16, or bytes for int8.
  int64_t a_stride;  // In bytes.
  const uint32_t* w;
  float* c;
  int64_t c_stride;
  Epilogue epilogue;
  const uint32_t* upcoming = nullptr;  // The weights to fetch as the product ends.
  // For int8: the scale of each row of a, that of each column of w, and the sum of each column once it is scaled.
  const RowScale* row_scales = nullptr;
  const float *column_scales = nullptr, *column_sums = nullptr;
};

struct PackedLoops {
  void (*multiply[3])(const PackedProduct& product);                            // By precision.
  void (*multiply_pairs)(const PackedProduct& product, Arithmetic arithmetic);  // a is in bfloat16 too.
  // Rounds x * factors to bytes, by way of n spare floats. If an item is not finite, the scale is NaN.
  RowScale (*quantize)(int64_t n, const float* x, const float* factors, float* spare, uint8_t* q);
};

// How a window slides along one axis. At point p, tap t lies on pixel p * stride + t * dilate - pad.
struct WindowAxis {
  int64_t pixels, points, taps, stride, pad, dilate;

  [[gnu::always_inline]] int64_t Pixel(int64_t point, int64_t tap) const { return point * stride + tap * dilate - pad; }
  // The taps from FirstTap up to EndTap lie inside the image.
  [[gnu::always_inline]] int64_t FirstTap(int64_t point) const { return TapsBefore(point, 0); }
  [[gnu::always_inline]] int64_t EndTap(int64_t point) const { return TapsBefore(point, pixels); }
  [[gnu::always_inline]] int64_t TapsBefore(int64_t point, int64_t pixel) const {
    const int64_t gap = pixel - Pixel(point, 0);
    return gap <= 0 ? 0 : gap > (taps - 1) * dilate ? taps : dilate == 1 ? gap : (gap + dilate - 1) / dilate;
  }
};

// Images (batch, height, width, channels) under a window.
struct WindowedImages {
  const float* data;
  int64_t channels;
  WindowAxis down, across;

  [[gnu::always_inline]] const float* At(int64_t image, int64_t y, int64_t x) const {
    return data + ((image * down.pixels + y) * across.pixels + x) * channels;
  }
};

// A line is one row of the grid. Lines, and the rows of the images, are numbered through the whole batch.
struct ChannelLoops {
  // Each channel with its own filter, (taps, channels). Row i of the images is stored as row i % `ring`.
  void (*convolve_line)(const WindowedImages& x, int64_t ring, int64_t line, const float* w, const Epilogue& epilogue,
                        float* y);
  void (*maximum_line)(const WindowedImages& x, int64_t line, float* y);
  // Copies what lies under the window at `count` points of a line, from `first` on, into rows of `length` floats that
  // are `stride` apart. The rest of each row is zeroed. It may write one vector beyond the end of a row.
  void (*gather)(const WindowedImages& x, int64_t line, int64_t first, int64_t count, float* to, int64_t length,
                 int64_t stride);
  // Applies an epilogue in place to `rows` runs of n sums.
  void (*finish)(int64_t rows, int64_t n, float* y, int64_t stride, const Epilogue& epilogue);
};

}  // namespace chainerx
