// Convolution whose groups have too few channels to fill a vector, as in a depthwise one. A unit is one group of one
// image, and each lane works on a unit of its own.

#include "kernels/bands.h"
#include "kernels/conv_methods.h"
#include "kernels/isa.h"

namespace chainerx {
namespace {

// Some values for each group, transposed so that one load gives each lane those of its unit. Each thread makes its own,
// for its range of units: that is faster than reading what another core has just written.
class GroupTable {
 public:
  GroupTable(const float* values, int64_t groups, int64_t size, Interval units)
      : count_(std::min(groups, units.end - units.begin)),
        first_(units.begin),
        stride_((CeilDiv(count_, 16) * 16 + 16) | 16),
        rows_(values != nullptr ? size * stride_ : 0) {
    if (values == nullptr) return;
    const LaneLoops& loops = Loops<LaneLoops>();
    const int64_t group = first_ % groups, before_wrap = std::min(count_, groups - group);
    loops.to_lanes({values + group * size, size, before_wrap, size}, {rows_.data(), stride_});
    loops.to_lanes({values, size, count_ - before_wrap, size}, {&rows_[before_wrap], stride_});
    for (float* row = rows_.data(); row < &rows_[size * stride_]; row += stride_) {
      for (int64_t i = 0; i < loops.lanes; ++i) row[count_ + i] = row[i];  // Units run on into the next image.
    }
  }

  const float* At(int64_t unit, int64_t item) const { return &rows_[item * stride_ + (unit - first_) % count_]; }
  int64_t stride() const { return stride_; }

 private:
  int64_t count_, first_, stride_;
  Scratch<float> rows_;
};

// How many channels, of which each is one vector, to take at a time.
int64_t StackFor(int64_t channels) {
  const LaneLoops& loops = Loops<LaneLoops>();
  return CeilDiv(channels, CeilDiv(channels, loops.panel_width / loops.lanes));
}

// The working memory for one vector of units in one band.
struct Units {
  Units(const Convolution& conv, const Band& band, int64_t grid_channels)
      : conv(conv),
        band(band),
        box_size(conv.inputs * band.frame.size * lanes),
        box(box_size),
        grid(grid_channels * band.points() * lanes) {}

  void Select(int64_t unit, int64_t end) {
    first = unit;
    count = std::min(lanes, end - unit);
  }

  template <class T>
  Planes<T> InputPlanes(T* x, int64_t channel) const {
    return {x + (first * conv.inputs + channel) * pixels + band.first_pixel, conv.inputs * pixels, count,
            band.pixels()};
  }

  template <class T>
  Planes<T> OutputPlanes(T* y, int64_t channel) const {
    return {y + (first * conv.outputs + channel) * points + band.first_point, conv.outputs * points, count,
            band.points()};
  }

  LaneRows BoxRows(int64_t channel) const {
    return {&box[channel * band.frame.size * lanes], lanes, band.frame.pixels.data()};
  }

  LaneRows GridRows(int64_t channel) const { return {&grid[channel * band.points() * lanes], lanes}; }

  void ClearBox() const { std::fill_n(box.data(), box_size, 0.0f); }
  void ReadInputs(const float* x) const {
    for (int64_t c = 0; c < conv.inputs; ++c) loops.to_lanes(InputPlanes(x, c), BoxRows(c));
  }

  const LaneLoops& loops = Loops<LaneLoops>();
  const Convolution& conv;
  const Band& band;
  const int64_t lanes = loops.lanes, pixels = conv.window.pixels(), points = conv.window.points(), box_size;
  const Scratch<float> box, grid;
  int64_t first = 0, count = 0;
};

void Forward(const Convolution& conv, const float* x, Filters filters, const float* bias, float* y) {
  const WideFilters wide(conv, filters);
  // Short rows make products too small to repay their calls, unless there are too few groups to be worth transposing.
  const bool is_wide = conv.groups == 1 || conv.window.grid.back() > 2 * Loops<LaneLoops>().lanes;
  if (is_wide && conv.outputs >= 3 && SuitsRows(conv)) return ConvolveRows(conv, x, wide.data(), bias, y);
  const LaneLoops& loops = Loops<LaneLoops>();
  const int64_t lanes = loops.lanes, depth = conv.depth(), stack = StackFor(conv.outputs);
  const Bands bands(conv.window, conv.batch * conv.groups, conv.inputs, Bands::kGrid);
  bands.ForEach(conv.outputs * depth, [&](const Band& band, int64_t begin, int64_t end) {
    const GroupTable w(wide.data(), conv.groups, conv.outputs * depth, {begin, end});
    const GroupTable biases(bias, conv.groups, conv.outputs, {begin, end});
    Units units(conv, band, stack);
    units.ClearBox();
    for (int64_t unit = begin; unit < end; unit += lanes) {
      units.Select(unit, end);
      units.ReadInputs(x);
      for (int64_t first = 0; first < conv.outputs; first += stack) {
        const int64_t count = std::min(stack, conv.outputs - first);
        loops.multiply_lanes({.a = units.box.data(),
                              .rows = band.frame.corners,
                              .depth = band.frame.taps,
                              .b = w.At(unit, first * depth),
                              .b_stride = w.stride(),
                              .width = lanes,
                              .c = units.GridRows(0),
                              .stack = {count, depth * w.stride(), band.points() * lanes}});
        for (int64_t o = first; o < first + count; ++o) {
          const Planes<float> planes = units.OutputPlanes(y, o);
          loops.from_lanes(units.GridRows(o - first), bias ? biases.At(unit, o) : nullptr, planes);
          conv.Finish(planes);
        }
      }
    }
  });
}

void Transpose(const Convolution& conv, const float* y, Filters filters, const float* bias, float* x) {
  // Gathering is faster than scattering, unless most of what it gathers is zeros.
  if (conv.window.has_unit_stride() && conv.window.pixels() < 2 * conv.window.points()) {
    return Forward(conv.Reversed(), y, ReversedFilters(conv, filters).data(), bias, x);
  }
  const LaneLoops& loops = Loops<LaneLoops>();
  const int64_t lanes = loops.lanes, depth = conv.depth(), taps = conv.window.taps(), stack = StackFor(conv.inputs);
  const WideFilters wide(conv, filters);
  const Bands bands(conv.window, conv.batch * conv.groups, conv.inputs, Bands::kImage);
  bands.ForEach(conv.outputs * depth, [&](const Band& band, int64_t begin, int64_t end) {
    const GroupTable w(wide.data(), conv.groups, conv.outputs * depth, {begin, end});
    const GroupTable biases(bias, conv.groups, conv.inputs, {begin, end});
    Units units(conv, band, conv.outputs);
    const Offsets points = Offsets().Then(band.points(), 1), channels = Offsets().Then(conv.outputs, band.points());
    for (int64_t unit = begin; unit < end; unit += lanes) {
      units.Select(unit, end);
      units.ClearBox();
      for (int64_t o = 0; o < conv.outputs; ++o) loops.to_lanes(units.OutputPlanes(y, o), units.GridRows(o));
      for (int64_t c = 0; c < conv.inputs; c += stack) {
        for (int64_t tap = c * taps; tap < (c + 1) * taps; ++tap) {
          loops.multiply_lanes(
              {.a = units.grid.data(),
               .rows = points,
               .depth = channels,
               .b = w.At(unit, tap),
               .b_stride = depth * w.stride(),
               .width = lanes,
               .c = {&units.box[band.frame.taps[tap] * lanes], lanes, band.frame.corners.data()},
               .accumulate = true,
               .stack = {std::min(stack, conv.inputs - c), taps * w.stride(), band.frame.size * lanes}});
        }
      }
      for (int64_t c = 0; c < conv.inputs; ++c) {
        const Planes<float> planes = units.InputPlanes(x, c);
        loops.from_lanes(units.BoxRows(c), bias ? biases.At(unit, c) : nullptr, planes);
        conv.Finish(planes);
      }
    }
  });
}

void FilterGrad(const Convolution& conv, const float* x, const float* y, float* w) {
  const LaneLoops& loops = Loops<LaneLoops>();
  const int64_t lanes = loops.lanes, depth = conv.depth(), size = conv.outputs * depth;
  const int64_t unit_count = conv.batch * conv.groups, stack = StackFor(conv.outputs);
  const Bands bands(conv.window, unit_count, conv.inputs, Bands::kGrid);
  const Scratch<float> terms(bands.count() * unit_count * size);
  bands.ForEach(size, [&](const Band& band, int64_t begin, int64_t end) {
    Units units(conv, band, stack);
    const Scratch<float> sums(size * lanes);
    units.ClearBox();
    for (int64_t unit = begin; unit < end; unit += lanes) {
      units.Select(unit, end);
      units.ReadInputs(x);
      for (int64_t first = 0; first < conv.outputs; first += stack) {
        const int64_t count = std::min(stack, conv.outputs - first);
        for (int64_t i = 0; i < count; ++i) loops.to_lanes(units.OutputPlanes(y, first + i), units.GridRows(i));
        loops.multiply_lanes({.a = units.box.data(),
                              .rows = band.frame.taps,
                              .depth = band.frame.corners,
                              .b = units.grid.data(),
                              .b_stride = lanes,
                              .width = lanes,
                              .c = {&sums[first * depth * lanes], lanes},
                              .stack = {count, band.points() * lanes, depth * lanes}});
      }
      loops.from_lanes({sums.data(), lanes}, nullptr,
                       {&terms[(band.index * unit_count + unit) * size], size, units.count, size});
    }
  });
  SumInPairs(terms.data(), bands.count() * conv.batch, conv.groups * size, w);
}

}  // namespace

const ConvMethod kGroupwiseConv{Forward, Transpose, FilterGrad};

}  // namespace chainerx
