#pragma once

#include "base/allocator.h"
#include "base/function_ref.h"
#include "kernels/window.h"

// The ways to compute a convolution of dense float32 arrays, none of them empty.

namespace chainerx {

// x is (batch, groups, inputs, *image), w is (groups, outputs, inputs, *ksize) and y is (batch, groups, outputs,
// *grid).
struct Convolution {
  Window window;
  int64_t batch, groups, inputs, outputs;

  int64_t depth() const { return inputs * window.taps(); }
  Convolution Reversed() const { return {window.Reversed(), batch, groups, outputs, inputs}; }
};

// The filters of conv.Reversed(): each group's inputs and outputs are exchanged, and the taps reversed.
std::vector<float> ReversedFilters(const Convolution& conv, const float* w);

// Each function finds one of x, w and y from the other two. A bias may be null.
struct ConvMethod {
  void (*forward)(const Convolution& conv, const float* x, const float* w, const float* bias, float* y);
  void (*transpose)(const Convolution& conv, const float* y, const float* w, const float* bias, float* x);
  void (*filter_grad)(const Convolution& conv, const float* x, const float* y, float* w);
};

extern const ConvMethod kDirectConv;     // Any shape. Channels fill the lanes.
extern const ConvMethod kPointwiseConv;  // One tap on every pixel. Pixels fill the lanes.
extern const ConvMethod kGroupwiseConv;  // Any shape. Groups and images fill the lanes.
extern const ConvMethod kWinogradConv;   // 3x3 with no stride or dilation.

// Whether each output plane comes from one input plane, in rows that fill their vectors. Then ConvolvePlanes is the
// faster way forward, as it transposes nothing.
bool HasWidePlanes(const Convolution& conv);
// The window's image is x with its pixels `spacing` apart, among zeros. A spacing is 1, or else 2 with unit strides.
void ConvolvePlanes(const Convolution& conv, const Ints& spacing, const float* x, const float* w, const float* bias,
                    float* y);

// The grain at which a range is worth a thread, if each item costs this many multiplications.
constexpr int64_t GrainForProducts(int64_t products) { return 1 + (int64_t{1} << 18) / products; }

// Divides the columns of a product evenly into panels of whole vectors, each narrow enough for the registers.
class Panels {
 public:
  // Makes at least `wanted` panels, if there are as many vectors.
  explicit Panels(int64_t columns, int64_t wanted = 1);

  int64_t count() const { return count_; }
  int64_t stride() const { return CeilDiv(vectors_, count_) * lanes_; }  // room for a row of any panel
  int64_t begin(int64_t panel) const { return panel * vectors_ / count_ * lanes_; }
  int64_t padded_width(int64_t panel) const { return begin(panel + 1) - begin(panel); }
  int64_t width(int64_t panel) const { return std::min(begin(panel + 1), columns_) - begin(panel); }

 private:
  int64_t columns_, lanes_, vectors_, count_;
};

struct Interval {
  int64_t begin, end;
};

// Some filters as the right-hand side of a product: a panel of outputs, in one row for each input channel and tap.
class FilterPanel {
 public:
  // If `exchanged`, w has the inputs before the outputs.
  FilterPanel(const Convolution& conv, const Panels& panels, const float* w, bool exchanged, int64_t most_inputs)
      : conv_(conv),
        panels_(panels),
        w_(w),
        exchanged_(exchanged),
        rows_(most_inputs * conv.window.taps() * panels.stride()) {}

  // Panels are numbered through all the groups. Returns false if these filters were there already.
  bool Load(int64_t panel, Interval inputs);
  float* data() const { return rows_.data(); }

 private:
  const Convolution& conv_;
  const Panels& panels_;
  const float* w_;
  bool exchanged_;
  Scratch<float> rows_;
  int64_t loaded_ = -1;
};

// Shares out a gradient that is a sum over blocks of the batch. The body writes the sum over some blocks for some
// panels, in the layout of FilterPanel, from the first of those panels on.
void SumFilterGrad(const Convolution& conv, const Panels& panels, int64_t blocks, float* w,
                   FunctionRef<void(Interval blocks, Interval panels, float* sums)> body);

}  // namespace chainerx
