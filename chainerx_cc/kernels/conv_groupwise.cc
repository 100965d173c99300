// Convolution whose groups have too few channels to fill a vector, as in a depthwise one. A unit is one group of one
// image, and each lane works on a unit of its own.

#include "kernels/bands.h"
#include "kernels/conv_methods.h"
#include "kernels/isa.h"

namespace chainerx {
namespace {

// Gives each lane the `size` values of its unit's group.
void Spread(const Convolution& conv, const float* values, int64_t size, int64_t unit, int64_t count, float* to) {
  const LaneLoops& loops = Loops<LaneLoops>();
  const int64_t group = unit % conv.groups;
  if (conv.groups == 1 || group + count <= conv.groups) {
    return loops.to_lanes({values + group * size, conv.groups == 1 ? 0 : size, count, size}, {to, loops.lanes});
  }
  for (int64_t lane = 0; lane < loops.lanes; ++lane) {
    const float* from = values + (group + lane) % conv.groups * size;
    for (int64_t i = 0; i < size; ++i) to[i * loops.lanes + lane] = from[i];
  }
}

// The working memory for one vector of units in one band.
struct Units {
  Units(const Convolution& conv, const Band& band, int64_t grid_channels)
      : conv(conv),
        band(band),
        box_size(conv.inputs * band.frame.size * lanes),
        box(box_size),
        grid(grid_channels * band.points() * lanes),
        filters(conv.outputs * conv.depth() * lanes),
        biases(std::max(conv.inputs, conv.outputs) * lanes) {}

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

  void ClearBox() const { std::fill_n(box.data(), box_size, 0.0f); }
  void ReadInputs(const float* x) const {
    for (int64_t c = 0; c < conv.inputs; ++c) loops.to_lanes(InputPlanes(x, c), BoxRows(c));
  }

  const LaneLoops& loops = Loops<LaneLoops>();
  const Convolution& conv;
  const Band& band;
  const int64_t lanes = loops.lanes, pixels = conv.window.pixels(), points = conv.window.points(), box_size;
  const Scratch<float> box, grid, filters, biases;
  int64_t first = 0, count = 0;
};

void Forward(const Convolution& conv, const float* x, Filters filters, const float* bias, float* y) {
  const WideFilters wide(conv, filters);
  const float* w = wide.data();
  const LaneLoops& loops = Loops<LaneLoops>();
  const int64_t lanes = loops.lanes, depth = conv.depth();
  const Bands bands(conv.window, conv.batch * conv.groups, conv.inputs, Bands::kGrid);
  bands.ForEach(conv.outputs * depth, [&](const Band& band, int64_t begin, int64_t end) {
    Units units(conv, band, 1);
    units.ClearBox();
    for (int64_t unit = begin; unit < end; unit += lanes) {
      units.Select(unit, end);
      units.ReadInputs(x);
      Spread(conv, w, conv.outputs * depth, unit, units.count, units.filters.data());
      if (bias) Spread(conv, bias, conv.outputs, unit, units.count, units.biases.data());
      for (int64_t o = 0; o < conv.outputs; ++o) {
        const LaneRows sums{units.grid.data(), lanes};
        loops.multiply_lanes({units.box.data(), band.frame.corners, band.frame.taps, &units.filters[o * depth * lanes],
                              lanes, lanes, sums});
        loops.from_lanes(sums, bias ? &units.biases[o * lanes] : nullptr, units.OutputPlanes(y, o));
        conv.Finish(units.OutputPlanes(y, o));
      }
    }
  });
}

void Transpose(const Convolution& conv, const float* y, Filters filters, const float* bias, float* x) {
  const WideFilters wide(conv, filters);
  const float* w = wide.data();
  // Gathering is faster than scattering, unless most of what it gathers is zeros.
  const Convolution reversed = conv.Reversed();
  if (conv.window.has_unit_stride() && conv.window.pixels() < 2 * conv.window.points()) {
    return Forward(reversed, y, ReversedFilters(conv, w).data(), bias, x);
  }
  const LaneLoops& loops = Loops<LaneLoops>();
  const int64_t lanes = loops.lanes, depth = conv.depth();
  const Bands bands(conv.window, conv.batch * conv.groups, conv.inputs, Bands::kImage);
  bands.ForEach(conv.outputs * depth, [&](const Band& band, int64_t begin, int64_t end) {
    Units units(conv, band, conv.outputs);
    const Offsets points = Offsets().Then(band.points(), 1), channels = Offsets().Then(conv.outputs, band.points());
    for (int64_t unit = begin; unit < end; unit += lanes) {
      units.Select(unit, end);
      units.ClearBox();
      Spread(conv, w, conv.outputs * depth, unit, units.count, units.filters.data());
      if (bias) Spread(conv, bias, conv.inputs, unit, units.count, units.biases.data());
      for (int64_t o = 0; o < conv.outputs; ++o) {
        loops.to_lanes(units.OutputPlanes(y, o), {&units.grid[channels[o] * lanes], lanes});
      }
      for (int64_t tap = 0; tap < depth; ++tap) {
        const LaneRows targets{&units.box[band.frame.taps[tap] * lanes], lanes, band.frame.corners.data()};
        loops.multiply_lanes(
            {units.grid.data(), points, channels, &units.filters[tap * lanes], depth * lanes, lanes, targets, true});
      }
      for (int64_t c = 0; c < conv.inputs; ++c) {
        loops.from_lanes(units.BoxRows(c), bias ? &units.biases[c * lanes] : nullptr, units.InputPlanes(x, c));
        conv.Finish(units.InputPlanes(x, c));
      }
    }
  });
}

void FilterGrad(const Convolution& conv, const float* x, const float* y, float* w) {
  const LaneLoops& loops = Loops<LaneLoops>();
  const int64_t lanes = loops.lanes, depth = conv.depth(), size = conv.outputs * depth;
  const int64_t unit_count = conv.batch * conv.groups;
  const Bands bands(conv.window, unit_count, conv.inputs, Bands::kGrid);
  const Scratch<float> terms(bands.count() * unit_count * size);
  bands.ForEach(size, [&](const Band& band, int64_t begin, int64_t end) {
    Units units(conv, band, 1);
    units.ClearBox();
    for (int64_t unit = begin; unit < end; unit += lanes) {
      units.Select(unit, end);
      units.ReadInputs(x);
      for (int64_t o = 0; o < conv.outputs; ++o) {
        loops.to_lanes(units.OutputPlanes(y, o), {units.grid.data(), lanes});
        loops.multiply_lanes({units.box.data(),
                              band.frame.taps,
                              band.frame.corners,
                              units.grid.data(),
                              lanes,
                              lanes,
                              {&units.filters[o * depth * lanes], lanes}});
      }
      loops.from_lanes({units.filters.data(), lanes}, nullptr,
                       {&terms[(band.index * unit_count + unit) * size], size, units.count, size});
    }
  });

  SumInPairs(terms.data(), bands.count() * conv.batch, conv.groups * size, w);
}

}  // namespace

const ConvMethod kGroupwiseConv{Forward, Transpose, FilterGrad};

}  // namespace chainerx
