#pragma once

#include "base/allocator.h"
#include "base/function_ref.h"
#include "kernels/epilogue.h"
#include "kernels/matrix.h"
#include "kernels/window.h"

// The ways to compute a convolution of dense float32 arrays, none of them empty.

namespace chainerx {

// x is (batch, groups, inputs, *image), w is (groups, outputs, inputs, *ksize) and y is (batch, groups, outputs,
// *grid).
struct Convolution {
  Window window;
  int64_t batch, groups, inputs, outputs;
  // Only the direct method and lines take pairs, which then count as one channel or one image.
  Arithmetic arithmetic = Arithmetic::kFloats;
  int64_t loose_channels = 0;  // Lines pair their images as they copy them, from this many channels in each group.
  const EpiloguePass* epilogue = nullptr;
  const float* result = nullptr;  // Where the array that the epilogue is for starts.

  int64_t depth() const { return inputs * window.taps(); }
  int64_t filter_size() const { return groups * outputs * depth(); }
  Convolution Reversed() const {
    return {window.Reversed(), batch, groups, outputs, inputs, arithmetic, loose_channels, epilogue, result};
  }

  void Multiply(const GatherProduct& product) const;
  // Applies the epilogue. A method calls it once for each part of the result, as soon as that is complete.
  void Finish(const Planes<float>& planes) const;
};

// Dense filters of float32, float16 or bfloat16.
struct Filters {
  Filters(const void* data, Dtype dtype) : data(data), dtype(dtype) {}
  Filters(const float* data) : Filters(data, Dtype::kFloat32) {}

  const void* data;
  Dtype dtype;
};

// All the filters as float32, for the methods that have few. Others widen them as they load a FilterPanel.
class WideFilters {
 public:
  WideFilters(const Convolution& conv, Filters w);
  const float* data() const { return data_; }

 private:
  std::vector<float> copy_;
  const float* data_;
};

// The filters of conv.Reversed(): each group's inputs and outputs are exchanged, and the taps reversed.
std::vector<float> ReversedFilters(const Convolution& conv, Filters w);

enum class ConvPass { kForward, kTranspose, kFilterGrad };

// Each function finds one of x, w and y from the other two. A bias may be null.
struct ConvMethod {
  void (*forward)(const Convolution& conv, const float* x, Filters w, const float* bias, float* y);
  void (*transpose)(const Convolution& conv, const float* y, Filters w, const float* bias, float* x);
  void (*filter_grad)(const Convolution& conv, const float* x, const float* y, float* w);
};

extern const ConvMethod kDirectConv;     // Any shape. Channels fill the lanes.
extern const ConvMethod kLineConv;       // One axis with no stride. Pixels fill the lanes.
extern const ConvMethod kGroupwiseConv;  // Any shape. Groups and images fill the lanes.
extern const ConvMethod kPlaneConv;      // Depthwise, on images or volumes. Pixels fill the lanes.
extern const ConvMethod kWinogradConv;   // Images or volumes, with 2 to 5 taps for each step of the stride.

// If the alternative is in pairs, it is that much faster.
bool WinogradIsFaster(const Convolution& conv, bool against_pairs);

// Whether each group has one input, in rows that fill their vectors well enough.
bool SuitsPlanes(const Convolution& conv, ConvPass pass);

// Ways from or onto images of a few channels, in rows that fill their vectors.
bool SuitsRows(const Convolution& conv);
void ConvolveRows(const Convolution& conv, const float* x, const float* w, const float* bias, float* y);
bool SuitsTransposeByRows(const Convolution& conv);
void TransposeByRows(const Convolution& conv, const float* y, const float* w, const float* bias, float* x);

// Adds up `count` arrays, which it overwrites. Adding them in pairs keeps the error from growing with their number.
void SumInPairs(float* terms, int64_t count, int64_t size, float* sum);

// The grain at which a range is worth a thread, if each item costs this many multiplications.
constexpr int64_t GrainForProducts(int64_t products) { return 1 + (int64_t{1} << 18) / products; }

// Into how many equal blocks to divide `size` points or strips, at most `most` to a block, if each meets every panel of
// the outputs. A few are rounded up so that no thread idles. One stays whole, as the panels divide more cheaply.
int64_t BlockCount(const Convolution& conv, int64_t size, int64_t most);

// Divides the columns of a product evenly into panels of whole vectors, each narrow enough for the registers.
class Panels {
 public:
  // If threads share out the panels of `copies` products, there may be more of them, to keep every thread busy.
  explicit Panels(int64_t columns, int64_t copies = 0);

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

struct TapRows {
  int64_t first, step;
};

// Some filters as the right-hand side of a product: a panel of outputs, in one row for each input channel and tap.
class FilterPanel {
 public:
  // If `exchanged`, w has the inputs before the outputs.
  FilterPanel(const Convolution& conv, const Panels& panels, Filters w, bool exchanged, int64_t most_inputs)
      : conv_(conv),
        panels_(panels),
        w_(w),
        exchanged_(exchanged),
        rows_(most_inputs * conv.window.taps() * panels.stride()) {}

  // Panels are numbered through all the groups. Returns false if these filters were there already.
  // If w is exchanged, `order` may say where each tap goes: that of input c, to row c * order[tap].step +
  // order[tap].first.
  bool Load(int64_t panel, Interval inputs, List<TapRows> order = {});
  float* data() const { return rows_.data(); }

 private:
  // Some runs of the filters as floats, from item `first` on.
  Planes<const float> Runs(int64_t first, int64_t stride, int64_t count, int64_t length);

  const Convolution& conv_;
  const Panels& panels_;
  Filters w_;
  bool exchanged_;
  Scratch<float> rows_;
  int64_t loaded_ = -1;
  std::vector<float> widened_;
};

// Shares out a gradient that is a sum over blocks of the batch. The body writes the sum over some blocks for some
// panels, in the layout of FilterPanel, from the first of those panels on.
void SumFilterGrad(const Convolution& conv, const Panels& panels, int64_t blocks, float* w,
                   FunctionRef<void(Interval blocks, Interval panels, float* sums)> body);

}  // namespace chainerx
