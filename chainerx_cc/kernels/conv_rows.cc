// Convolution from or onto images of a few channels, as in a network's first or last layer. Those would leave the lanes
// empty, or the sums too short to repay transposing them, so neighbouring pixels fill the lanes: for each row of the
// grid, y (outputs by points) = w (outputs by taps) windows (taps by points), which are read in place from a padded
// band.

#include "base/parallel.h"
#include "kernels/conv_methods.h"
#include "kernels/isa.h"

namespace chainerx {
namespace {

// The padded rows of the image that some rows of the grid read: a box for each channel, and in a volume for each tap
// along the depth. A row is stored as one run of columns for each remainder by the stride, with room for whole vectors.
class RowBoxes {
 public:
  static int64_t RowSize(const Window& plane) {
    const int64_t lanes = Loops<LaneLoops>().lanes, width = plane.pad[1] + std::max(plane.image[1], plane.reach(1));
    return plane.stride[1] * (CeilDiv(width, plane.stride[1] * lanes) + 1) * lanes;
  }

  RowBoxes(const Window& plane, int64_t count, int64_t most_rows)
      : row_size(RowSize(plane)),
        plane_(plane),
        box_size_(HeightFor(most_rows) * row_size),
        memory_(count * box_size_ + loops_.lanes),
        data_(&memory_[loops_.lanes - Place(plane.pad[1]) % loops_.lanes]) {  // The copy then writes aligned vectors.
    std::fill_n(memory_.data(), count * box_size_ + loops_.lanes, 0.0f);
  }

  // A null image is a slice of padding.
  void Load(int64_t box, const float* image, Interval rows) const {
    const int64_t top = rows.begin * plane_.stride[0] - plane_.pad[0], height = HeightFor(rows.end - rows.begin);
    const int64_t first = std::max<int64_t>(-top, 0), width = plane_.image[1], left = plane_.pad[1];
    const int64_t last = image != nullptr ? std::clamp(plane_.image[0] - top, first, height) : first;
    float *start = data_ + box * box_size_, *to = start + first * row_size;
    std::fill(start, to, 0.0f);
    std::fill(start + last * row_size, start + height * row_size, 0.0f);
    if (first == last) return;
    const Planes<const float> from{image + (top + first) * width, width, last - first, width};
    if (plane_.stride[1] == 1) return loops_.copy(from, to + left, row_size);
    loops_.split(from, to + Place(left), to + Place(left + 1), row_size);
  }

  const float* data() const { return data_; }
  // Where a tap starts, for the first point.
  int64_t Tap(int64_t box, int64_t i, int64_t j) const {
    return box * box_size_ + i * plane_.dilate[0] * row_size + Place(j * plane_.dilate[1]);
  }

  const int64_t row_size;

 private:
  int64_t HeightFor(int64_t rows) const { return (rows - 1) * plane_.stride[0] + plane_.span(0); }
  int64_t Place(int64_t column) const {
    const int64_t phases = plane_.stride[1];
    return column % phases * (row_size / phases) + column / phases;
  }

  const LaneLoops& loops_ = Loops<LaneLoops>();
  const Window& plane_;
  int64_t box_size_;
  Scratch<float> memory_;
  float* data_;
};

// Divides the rows of a grid evenly into bands whose boxes stay in the cache.
struct RowBands {
  RowBands(const Window& plane, int64_t boxes) : rows(plane.grid[0]), step(plane.stride[0] * RowBoxes::RowSize(plane)) {
    constexpr int64_t kItems = 1 << 13;
    const LaneLoops& loops = Loops<LaneLoops>();
    together = plane.grid[1] <= loops.lanes ? loops.panel_width / loops.lanes : 1;
    count = CeilDiv(rows, CeilDiv(std::max(kItems / (boxes * step), 2 * plane.span(0)), together) * together);
    most_rows = CeilDiv(rows, count);
  }

  Interval operator[](int64_t band) const { return {band * rows / count, (band + 1) * rows / count}; }

  int64_t rows, step;  // The step is in the boxes, from one row of the grid to the next.
  int64_t together;    // Rows of one vector are made several at a time.
  int64_t count, most_rows;
};

// Whether the rows fill most of their vectors, and the boxes would not be mostly padding.
bool HasFullRows(const Window& plane) {
  for (const int axis : {0, 1}) {
    if (plane.pad[axis] < 0 || plane.pad[axis] >= plane.span(axis) || plane.span(axis) > plane.image[axis])
      return false;
  }
  const int64_t lanes = Loops<LaneLoops>().lanes, width = plane.grid[1];
  return plane.stride[1] <= 2 && 4 * width >= 3 * CeilDiv(width, lanes) * lanes;
}

bool IsFew(int64_t channels) { return channels < std::max<int64_t>(Loops<LaneLoops>().lanes / 2, 4); }

}  // namespace

bool SuitsRows(const Convolution& conv) {
  const int ndim = conv.window.ndim();
  return ndim >= 2 && ndim <= 3 && conv.arithmetic == Arithmetic::kFloats &&
         (conv.depth() <= 256 || IsFew(conv.outputs)) && HasFullRows(conv.window.Plane());
}

void ConvolveRows(const Convolution& conv, const float* x, const float* w, const float* bias, float* y) {
  const LaneLoops& loops = Loops<LaneLoops>();
  const Window plane = conv.window.Plane(), depth = conv.window.Depth();
  const int64_t rows = plane.grid[0], length = plane.grid[1], points = conv.window.points(), slices = depth.points();
  const RowBands bands(plane, conv.inputs * depth.taps());
  const Offsets outputs = Offsets().Then(conv.outputs, conv.depth()), terms = Offsets().Then(conv.depth(), 1);
  const Panels panels(length);

  const int64_t grain = GrainForProducts(conv.outputs * conv.depth() * bands.most_rows * length);
  ParallelFor(conv.batch * conv.groups * slices * bands.count, grain, [&](int64_t begin, int64_t end) {
    const RowBoxes boxes(plane, conv.inputs * depth.taps(), bands.most_rows);
    std::vector<int64_t> places;
    for (int64_t box = 0; box < conv.inputs * depth.taps(); ++box) {
      for (int64_t i = 0; i < plane.ksize[0]; ++i) {
        for (int64_t j = 0; j < plane.ksize[1]; ++j) places.push_back(boxes.Tap(box, i, j));
      }
    }
    for (int64_t i = begin; i < end; ++i) {
      const int64_t unit = i / bands.count / slices, slice = i / bands.count % slices,
                    channel = unit % conv.groups * conv.outputs;
      const Interval band = bands[i % bands.count];
      for (int64_t tap = 0; tap < depth.taps(); ++tap) {
        const int64_t own = depth.PixelAt(slice, tap);
        for (int64_t c = 0; c < conv.inputs; ++c) {
          const int64_t index = (unit * conv.inputs + c) * depth.image[0] + own;
          boxes.Load(c * depth.taps() + tap, own >= 0 ? x + index * plane.pixels() : nullptr, band);
        }
      }
      float* out = y + unit * conv.outputs * points + slice * rows * length;
      for (int64_t row = band.begin; row < band.end; row += bands.together) {
        for (int64_t panel = 0; panel < panels.count(); ++panel) {
          loops.multiply({.a = w + channel * conv.depth(),
                          .rows = outputs,
                          .depth = terms,
                          .b = boxes.data() + (row - band.begin) * bands.step + panels.begin(panel),
                          .b_stride = 0,
                          .width = panels.width(panel),
                          .c = {out + row * length + panels.begin(panel), points},
                          .bias = bias ? bias + channel : nullptr,
                          .fetches = true,
                          .b_places = places.data(),
                          .stack = {std::min(bands.together, band.end - row), bands.step, length}});
        }
      }
      conv.Finish({out + band.begin * length, points, conv.outputs, (band.end - band.begin) * length});
    }
  });
}

bool SuitsTransposeByRows(const Convolution& conv) {
  const Window& window = conv.window;
  if (window.ndim() != 2 || conv.arithmetic != Arithmetic::kFloats || !IsFew(conv.inputs)) return false;
  if (conv.outputs > 22 * conv.inputs) return false;  // A product that reads y once is then faster, with col2im.
  for (const int axis : {0, 1}) {                     // Every phase needs a tap.
    if (window.stride[axis] > 1 && (window.dilate[axis] > 1 || window.ksize[axis] < window.stride[axis])) return false;
  }
  return window.stride[1] <= 2 && HasFullRows(window.Cells());
}

// Each phase is a convolution of y with its own taps. Those of neighbouring columns are then interleaved.
void TransposeByRows(const Convolution& conv, const float* y, const float* w, const float* bias, float* x) {
  const LaneLoops& loops = Loops<LaneLoops>();
  const Window &window = conv.window, cells = window.Cells();
  const RowBands bands(cells, conv.outputs);
  const int64_t down = window.stride[0], across = window.stride[1], width = window.image[1], pixels = window.pixels();
  const int64_t run = CeilDiv(cells.grid[1], loops.lanes) * loops.lanes, size = bands.together * run;
  const Offsets inputs = Offsets().Then(conv.inputs, window.taps());
  const Panels panels(cells.grid[1]);

  const int64_t grain = GrainForProducts(conv.outputs * conv.depth() * bands.most_rows * run);
  ParallelFor(conv.batch * conv.groups * bands.count, grain, [&](int64_t begin, int64_t end) {
    const RowBoxes boxes(cells, conv.outputs, bands.most_rows);
    const Scratch<float> sums(across * conv.inputs * size);
    std::vector<std::vector<int64_t>> terms(down * across), places(down * across);
    for (int64_t tap = 0; tap < window.taps(); ++tap) {
      const int64_t i = tap / window.ksize[1] * window.dilate[0] - window.pad[0], row = FloorDiv(i, down);
      const int64_t j = tap % window.ksize[1] * window.dilate[1] - window.pad[1], column = FloorDiv(j, across);
      const int64_t phase = (i - row * down) * across + j - column * across;
      for (int64_t o = 0; o < conv.outputs; ++o) {
        terms[phase].push_back(o * conv.depth() + tap);
        places[phase].push_back(boxes.Tap(o, cells.pad[0] - row, cells.pad[1] - column));
      }
    }
    for (int64_t i = begin; i < end; ++i) {
      const int64_t unit = i / bands.count, group = unit % conv.groups;
      const Interval band = bands[i % bands.count];
      for (int64_t o = 0; o < conv.outputs; ++o) boxes.Load(o, y + (unit * conv.outputs + o) * window.points(), band);
      float* image = x + unit * conv.inputs * pixels;
      const int64_t bottom = std::min(band.end * down, window.image[0]);
      for (int64_t row = band.begin; row < band.end; row += bands.together) {
        for (int64_t top = row * down; top < std::min((row + 1) * down, bottom); ++top) {
          const int64_t count = std::min(bands.together, CeilDiv(bottom - top, down));
          for (int64_t k = 0; k < across * panels.count(); ++k) {
            const int64_t side = k / panels.count(), panel = k % panels.count(), phase = top % down * across + side;
            loops.multiply({.a = w + group * conv.outputs * conv.depth(),
                            .rows = inputs,
                            .depth = {terms[phase].data(), std::ssize(terms[phase])},
                            .b = boxes.data() + (row - band.begin) * bands.step + panels.begin(panel),
                            .b_stride = 0,
                            .width = panels.padded_width(panel),
                            .c = {&sums[side * conv.inputs * size + panels.begin(panel)], size},
                            .bias = bias ? bias + group * conv.inputs : nullptr,
                            .b_places = places[phase].data(),
                            .stack = {count, bands.step, run}});
          }
          for (int64_t c = 0; c < conv.inputs; ++c) {
            const Planes<float> to{image + c * pixels + top * width, down * width, count, width};
            across == 1 ? loops.copy({&sums[c * size], run, count, width}, to.data, to.stride)
                        : loops.join(&sums[c * size], &sums[(conv.inputs + c) * size], run, to);
          }
        }
      }
      conv.Finish({image + band.begin * down * width, pixels, conv.inputs, (bottom - band.begin * down) * width});
    }
  });
}

}  // namespace chainerx
