// Convolution as a matrix product that reads its windows in place, through tables of offsets.

#include <optional>
#include <utility>

#include "base/parallel.h"
#include "kernels/conv_methods.h"
#include "kernels/isa.h"

namespace chainerx {
namespace {

// Points of the grid are taken in blocks, which run on from one image to the next.
constexpr int64_t kBlockPoints = 192;

// The windows of a batch of images, which is copied only if it needs padding.
class Windows {
 public:
  Windows(const Convolution& conv, const float* x)
      : frame(conv.window, conv.inputs), conv_(conv), points_(conv.window.points()), data_(x) {
    const int64_t total = conv.batch * points_;
    block_points_ = CeilDiv(total, 12 * BlockCount(conv, total, kBlockPoints)) * 12;  // Products take rows in sixes.
    const int64_t planes = conv.batch * conv.groups * conv.inputs, pixels = conv.window.pixels();
    if (frame.size == pixels) return;
    float* padded = padded_.emplace(planes * frame.size).data();
    data_ = padded;
    const int ndim = conv.window.ndim();
    const int64_t width = conv.window.image.back(), height = ndim > 1 ? conv.window.image[ndim - 2] : 1;
    ParallelFor(planes, GrainFor(frame.size), [&](int64_t begin, int64_t end) {
      const LaneLoops& loops = Loops<LaneLoops>();
      for (int64_t plane = begin; plane < end; ++plane) {
        float* box = padded + plane * frame.size;
        std::fill_n(box, frame.size, 0.0f);
        for (int64_t i = 0; i < pixels; i += height * width) {
          loops.copy({x + plane * pixels + i, width, height, width}, box + frame.pixels[i], frame.shape.back());
        }
      }
    });
  }

  int64_t block_count() const { return CeilDiv(conv_.batch * points_, block_points_); }
  const float* OfGroup(int64_t group) const { return data_ + group * conv_.inputs * frame.size; }

  // Calls visit(image, first point, first row, count) for each image's part of some points of the batch.
  template <class Visit>
  void ForEachRun(int64_t begin, int64_t end, Visit visit) const {
    for (int64_t i = begin, count; i < end; i += count) {
      count = std::min(points_ - i % points_, end - i);
      visit(i / points_, i % points_, i - begin, count);
    }
  }
  template <class Visit>
  void ForEachRun(int64_t block, Visit visit) const {
    ForEachRun(block * block_points_, EndOf(block), visit);
  }

  OffsetList Corners(int64_t begin, int64_t end, int64_t* corners) const {
    const int64_t image_size = conv_.groups * conv_.inputs * frame.size;
    ForEachRun(begin, end, [&](int64_t image, int64_t point, int64_t row, int64_t count) {
      for (int64_t i = 0; i < count; ++i) corners[row + i] = image * image_size + frame.corners[point + i];
    });
    return {corners, end - begin};
  }
  OffsetList Corners(int64_t block, int64_t (&corners)[kBlockPoints]) const {
    return Corners(block * block_points_, EndOf(block), corners);
  }

  const PaddedImage frame;

 private:
  int64_t EndOf(int64_t block) const { return std::min((block + 1) * block_points_, conv_.batch * points_); }

  const Convolution& conv_;
  int64_t points_, block_points_;
  const float* data_;
  std::optional<Scratch<float>> padded_;
};

// Whether the problem's reverse is a plain convolution too: there is no stride, and no padding beyond the taps.
bool IsReversible(const Window& window) {
  for (int axis = 0; axis < window.ndim(); ++axis) {
    if (window.stride[axis] != 1 || window.pad[axis] < 0 || window.pad[axis] >= window.span(axis)) return false;
  }
  return true;
}

// Whether the outputs would leave most lanes empty, as where features become an image, while the problem and its
// reverse can both do without.
bool HasFewOutputs(const Convolution& conv) {
  const LaneLoops& loops = Loops<LaneLoops>();
  const Window& window = conv.window;
  if (!IsReversible(window)) return false;
  return 2 * conv.outputs <= loops.lanes && conv.inputs >= loops.lanes && window.points() >= loops.panel_width &&
         window.grid.back() >= window.span(window.ndim() - 1);
}

// For each tap, y (outputs by places) += filters (outputs by inputs) x (inputs by places). The places run through the
// padded image, so a few of them are no point of the grid.
void ForwardToFew(const Convolution& conv, const float* x, const float* w, const float* bias, float* y) {
  const LaneLoops& loops = Loops<LaneLoops>();
  const Windows windows(conv, x);
  const PaddedImage& frame = windows.frame;
  const int64_t points = conv.window.points(), taps = conv.window.taps(), width = loops.panel_width;
  const int64_t places = frame.corners[points - 1] + 1, panels = CeilDiv(places, width);
  const Offsets outputs = Offsets().Then(conv.outputs, conv.depth()), inputs = Offsets().Then(conv.inputs, taps);
  const int64_t *first_corner = frame.corners.data(), *end_corner = first_corner + points;

  const int64_t grain = GrainForProducts(conv.outputs * conv.depth() * width);
  ParallelFor(conv.batch * conv.groups * panels, grain, [&](int64_t begin, int64_t end) {
    const Scratch<float> sums(conv.outputs * width);
    for (int64_t i = begin; i < end; ++i) {
      const int64_t unit = i / panels, channel = unit % conv.groups * conv.outputs;
      // The last panel overlaps the one before, lest it read beyond the image.
      const int64_t own = i % panels * width, start = std::min(own, places - width);
      for (int64_t tap = 0; tap < taps; ++tap) {
        conv.Multiply({w + channel * conv.depth() + tap,
                       outputs,
                       inputs,
                       windows.OfGroup(unit) + start + frame.taps[tap],
                       frame.size,
                       width,
                       {sums.data(), width},
                       tap > 0,
                       bias && tap == 0 ? bias + channel : nullptr});
      }
      const int64_t* from = std::lower_bound(first_corner, end_corner, own);
      const int64_t* to = std::lower_bound(from, end_corner, own + width);
      for (int64_t o = 0; o < conv.outputs; ++o) {
        float* out = y + (unit * conv.outputs + o) * points + (from - first_corner);
        for (const int64_t* corner = from; corner < to; ++corner) *out++ = sums[o * width + *corner - start];
      }
      conv.Finish({y + unit * conv.outputs * points + (from - first_corner), points, conv.outputs, to - from});
    }
  });
}

// y (points by outputs) = windows (points by taps) filters (taps by outputs)
void Forward(const Convolution& conv, const float* x, Filters w, const float* bias, float* y) {
  if (SuitsRows(conv)) return ConvolveRows(conv, x, WideFilters(conv, w).data(), bias, y);
  if (HasFewOutputs(conv)) return ForwardToFew(conv, x, WideFilters(conv, w).data(), bias, y);
  const LaneLoops& loops = Loops<LaneLoops>();
  const Windows windows(conv, x);
  const Panels panels(conv.outputs, windows.block_count() * conv.groups);
  const int64_t points = conv.window.points(), stride = panels.stride(), blocks = windows.block_count();
  const int64_t grain = GrainForProducts(std::min(kBlockPoints, conv.batch * points) * conv.depth() * stride);

  ParallelFor(conv.groups * panels.count() * blocks, grain, [&](int64_t begin, int64_t end) {
    FilterPanel filters(conv, panels, w, false, conv.inputs);
    const Scratch<float> sums(kBlockPoints * stride);
    int64_t corners[kBlockPoints];
    for (int64_t i = begin; i < end; ++i) {
      const int64_t block = i % blocks, panel = i / blocks % panels.count(), group = i / blocks / panels.count();
      const int64_t channel = group * conv.outputs + panels.begin(panel);
      filters.Load(i / blocks, {0, conv.inputs});
      conv.Multiply({windows.OfGroup(group),
                     windows.Corners(block, corners),
                     windows.frame.taps,
                     filters.data(),
                     stride,
                     panels.padded_width(panel),
                     {sums.data(), stride}});
      windows.ForEachRun(block, [&](int64_t image, int64_t point, int64_t row, int64_t count) {
        float* first = y + (image * conv.groups * conv.outputs + channel) * points + point;
        const Planes<float> planes{first, points, panels.width(panel), count};
        loops.from_lanes({&sums[row * stride], stride}, bias ? bias + channel : nullptr, planes);
        conv.Finish(planes);
      });
    }
  });
}

// w (taps by outputs) = windows (taps by points) y (points by outputs)
void FilterGrad(const Convolution& conv, const float* x, const float* y, float* w) {
  if (HasFewOutputs(conv)) {
    const Scratch<float> reversed(conv.groups * conv.outputs * conv.depth());
    FilterGrad(conv.Reversed(), y, x, reversed.data());
    std::ranges::copy(ReversedFilters(conv.Reversed(), reversed.data()), w);
    return;
  }
  const LaneLoops& loops = Loops<LaneLoops>();
  const Windows windows(conv, x);
  const Panels panels(conv.outputs, windows.block_count() * conv.groups);
  const int64_t points = conv.window.points(), stride = panels.stride();

  SumFilterGrad(conv, panels, windows.block_count(), w, [&](Interval blocks, Interval own, float* sums) {
    const Scratch<float> rows(kBlockPoints * stride);
    int64_t corners[kBlockPoints];
    for (int64_t i = own.begin; i < own.end; ++i, sums += conv.depth() * stride) {
      const int64_t group = i / panels.count(), panel = i % panels.count();
      const int64_t channel = group * conv.outputs + panels.begin(panel);
      for (int64_t block = blocks.begin; block < blocks.end; ++block) {
        windows.ForEachRun(block, [&](int64_t image, int64_t point, int64_t row, int64_t count) {
          const float* first = y + (image * conv.groups * conv.outputs + channel) * points + point;
          loops.to_lanes({first, points, panels.width(panel), count}, {&rows[row * stride], stride});
        });
        conv.Multiply({windows.OfGroup(group),
                       windows.frame.taps,
                       windows.Corners(block, corners),
                       rows.data(),
                       stride,
                       panels.padded_width(panel),
                       {sums, stride},
                       block > blocks.begin});
      }
    }
  });
}

// The taps of a transpose, sorted by the phase that they reach.
struct Phases {
  Phases(const Convolution& conv, const Window& cells, const PaddedImage& frame)
      : count(Product(conv.window.stride)), order(conv.window.taps()), depth(count) {
    const Window& window = conv.window;
    const Strides steps = ContiguousStrides(frame.shape, 1);
    std::vector<std::vector<std::pair<int64_t, int64_t>>> taps(count);  // Each one's number, and where it reads.
    for (int64_t tap = 0; tap < window.taps(); ++tap) {
      int64_t phase = 0, offset = 0;
      for (int axis = 0; axis < window.ndim(); ++axis) {
        const int64_t index = tap / Product(window.ksize, axis + 1, window.ndim()) % window.ksize[axis];
        const int64_t pixel = index * window.dilate[axis] - window.pad[axis],
                      cell = FloorDiv(pixel, window.stride[axis]);
        phase = phase * window.stride[axis] + pixel - cell * window.stride[axis];
        offset += (cells.pad[axis] - cell) * steps[axis];
      }
      taps[phase].emplace_back(tap, offset);
    }
    for (int64_t phase = 0, row = 0; phase < count; ++phase) {
      const int64_t size = std::ssize(taps[phase]);
      for (int64_t i = 0; i < size; ++i) order[taps[phase][i].first] = {row + i, size};
      for (int64_t channel = 0; channel < conv.outputs; ++channel) {
        for (const auto& [tap, offset] : taps[phase]) depth[phase].push_back(channel * frame.size + offset);
      }
      row += conv.outputs * size;
    }
  }

  int64_t count;
  std::vector<TapRows> order;               // The filters' rows are those of one phase after another.
  std::vector<std::vector<int64_t>> depth;  // For each phase, where each of its rows reads.
};

// Where each pixel of the first few layers of cells lies, if the phases of a cell are adjacent.
std::vector<int64_t> PlacesInCells(const Window& window, const Window& cells, int64_t layers) {
  std::vector<int64_t> places{0};
  for (int axis = 0; axis < window.ndim(); ++axis) {
    const int64_t stride = window.stride[axis], size = axis == 0 ? layers * stride : window.image[axis];
    const int64_t cell_step = Product(cells.grid, axis + 1, window.ndim()) * Product(window.stride);
    const int64_t phase_step = Product(window.stride, axis + 1, window.ndim());
    std::vector<int64_t> along(size), outer = std::exchange(places, {});
    for (int64_t i = 0; i < size; ++i) along[i] = i / stride * cell_step + i % stride * phase_step;
    places.reserve(outer.size() * size);
    for (const int64_t start : outer) {
      for (const int64_t step : along) places.push_back(start + step);
    }
  }
  return places;
}

// For each phase, x (cells by inputs) = windows of y (cells by that phase's taps) filters (those taps by inputs)
void GatherByPhase(const Convolution& conv, const Window& cells, const float* y, Filters w, const float* bias,
                   float* x) {
  const Window& window = conv.window;
  const Convolution exchanged = conv.Reversed(), gathering{cells, conv.batch, conv.groups, conv.outputs, conv.inputs};
  const Windows windows(gathering, y);
  const Phases phases(conv, cells, windows.frame);
  // A block is some layers of cells along the first axis, so that its pixels are consecutive in each image.
  const int64_t layers = cells.grid[0], layer = cells.points() / layers, pixels = window.pixels();
  const int64_t layer_pixels = pixels / window.image[0] * window.stride[0];
  const int64_t together = CeilDiv(
      conv.batch * layers, BlockCount(exchanged, conv.batch * layers, std::max<int64_t>(kBlockPoints / layer, 1)));
  const int64_t blocks = CeilDiv(conv.batch * layers, together);
  const std::vector<int64_t> places = PlacesInCells(window, cells, std::min(together, layers));
  const Panels panels(conv.inputs, blocks * conv.groups);
  const int64_t stride = panels.stride(), cell_size = phases.count * stride;

  const int64_t grain = GrainForProducts(together * layer * exchanged.depth() * stride);
  ParallelFor(conv.groups * panels.count() * blocks, grain, [&](int64_t begin, int64_t end) {
    FilterPanel filters(exchanged, panels, w, true, conv.outputs);
    const Scratch<float> sums(together * layer * cell_size);
    std::fill_n(sums.data(), together * layer * cell_size, 0.0f);  // for a phase that no tap reaches
    std::vector<int64_t> corners(together * layer);
    for (int64_t i = begin; i < end; ++i) {
      const int64_t first = i % blocks * together, last = std::min(first + together, conv.batch * layers);
      const int64_t panel = i / blocks % panels.count(), group = i / blocks / panels.count();
      const int64_t channel = group * conv.inputs + panels.begin(panel);
      filters.Load(i / blocks, {0, conv.outputs}, phases.order);
      const OffsetList rows = windows.Corners(first * layer, last * layer, corners.data());
      const float* taps = filters.data();
      for (int64_t phase = 0; phase < phases.count; ++phase) {
        const OffsetList depth{phases.depth[phase].data(), std::ssize(phases.depth[phase])};
        conv.Multiply({windows.OfGroup(group),
                       rows,
                       depth,
                       taps,
                       stride,
                       panels.padded_width(panel),
                       {&sums[phase * stride], cell_size}});
        taps += depth.count * stride;
      }
      for (int64_t j = first, count; j < last; j += count) {
        count = std::min(layers - j % layers, last - j);
        const int64_t pixel = j % layers * layer_pixels;
        const Planes<float> planes{x + (j / layers * conv.groups * conv.inputs + channel) * pixels + pixel, pixels,
                                   panels.width(panel), std::min(count * layer_pixels, pixels - pixel)};
        Loops<LaneLoops>().from_lanes({&sums[(j - first) * layer * cell_size], stride, places.data()},
                                      bias ? bias + channel : nullptr, planes);
        conv.Finish(planes);
      }
    }
  });
}

// For each tap, x at that tap (points by inputs) += y (points by outputs) filters (outputs by inputs)
void ScatterByTap(const Convolution& conv, const float* y, Filters w, const float* bias, float* x) {
  const Convolution exchanged = conv.Reversed();
  const LaneLoops& loops = Loops<LaneLoops>();
  const PaddedImage frame(conv.window);
  const int64_t points = conv.window.points(), pixels = conv.window.pixels(), taps = conv.window.taps();
  const int64_t together =
      CeilDiv(conv.batch, BlockCount(exchanged, conv.batch, std::max<int64_t>(kBlockPoints / points, 1)));
  const int64_t blocks = CeilDiv(conv.batch, together);
  const Panels panels(conv.inputs, blocks * conv.groups);

  const int64_t stride = panels.stride(), y_size = conv.groups * conv.outputs * points;
  const Offsets sources = Offsets().Then(together, y_size).Then(points, 1);
  const Offsets channels = Offsets().Then(conv.outputs, points);
  std::vector<int64_t> corners(together * points);
  for (int64_t i = 0; i < together * points; ++i) corners[i] = i / points * frame.size + frame.corners[i % points];

  const int64_t grain = GrainForProducts(together * points * exchanged.depth() * stride);
  ParallelFor(conv.groups * panels.count() * blocks, grain, [&](int64_t begin, int64_t end) {
    FilterPanel filters(exchanged, panels, w, true, conv.outputs);
    const Scratch<float> boxes(together * frame.size * stride);
    for (int64_t i = begin; i < end; ++i) {
      const int64_t first = i % blocks * together, images = std::min(together, conv.batch - first);
      const int64_t panel = i / blocks % panels.count(), group = i / blocks / panels.count();
      filters.Load(i / blocks, {0, conv.outputs});
      std::fill_n(boxes.data(), images * frame.size * stride, 0.0f);
      for (int64_t row = 0; row < images * points; row += kBlockPoints) {
        const OffsetList rows = sources.Part(row, std::min(kBlockPoints, images * points - row));
        for (int64_t tap = 0; tap < taps; ++tap) {
          conv.Multiply({y + first * y_size + group * conv.outputs * points,
                         rows,
                         channels,
                         filters.data() + tap * stride,
                         taps * stride,
                         panels.padded_width(panel),
                         {&boxes[frame.taps[tap] * stride], stride, &corners[row]},
                         true});
        }
      }
      const int64_t channel = group * conv.inputs + panels.begin(panel);
      for (int64_t image = 0; image < images; ++image) {
        float* planes = x + ((first + image) * conv.groups * conv.inputs + channel) * pixels;
        loops.from_lanes({&boxes[image * frame.size * stride], stride, frame.pixels.data()},
                         bias ? bias + channel : nullptr, {planes, pixels, panels.width(panel), pixels});
        conv.Finish({planes, pixels, panels.width(panel), pixels});
      }
    }
  });
}

void Transpose(const Convolution& conv, const float* y, Filters w, const float* bias, float* x) {
  if (SuitsTransposeByRows(conv)) return TransposeByRows(conv, y, WideFilters(conv, w).data(), bias, x);
  const Convolution reversed = conv.Reversed();
  if (IsReversible(conv.window) && (HasFewOutputs(conv) || HasFewOutputs(reversed))) {
    return Forward(reversed, y, ReversedFilters(conv, w).data(), bias, x);
  }
  // Gathering makes longer sums, but at every cell, while scattering works only at the points and needs fewer tables.
  const Window cells = conv.window.Cells();
  const int64_t points = conv.window.points();
  const bool gathers = conv.batch * points >= 16 * GrainForProducts(conv.filter_size()) &&
                       10 * points >= 9 * cells.points() && Product(conv.window.stride) <= 16 &&
                       cells.taps() <= 16 * points;
  gathers ? GatherByPhase(conv, cells, y, w, bias, x) : ScatterByTap(conv, y, w, bias, x);
}

}  // namespace

const ConvMethod kDirectConv{Forward, Transpose, FilterGrad};

}  // namespace chainerx
