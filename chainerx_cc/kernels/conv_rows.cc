// Convolution of images with a few channels, as in a network's first layer. With so short a sum, transposing the result
// would cost as much as making it, so neighbouring pixels fill the lanes: for each row of the grid,
// y (outputs by points) = w (outputs by taps) windows (taps by points), which are read in place from a padded band.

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
    for (int64_t box = 0; box < count; ++box) {
      for (int64_t i = 0; i < plane.ksize[0]; ++i) {
        for (int64_t j = 0; j < plane.ksize[1]; ++j) {
          taps.push_back(box * box_size_ + i * plane.dilate[0] * row_size + Place(j * plane.dilate[1]));
        }
      }
    }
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

  const int64_t row_size;
  std::vector<int64_t> taps;  // Where each starts, for the first point.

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

}  // namespace

bool SuitsRows(const Convolution& conv) {
  if (conv.window.ndim() < 2 || conv.window.ndim() > 3 || conv.arithmetic != Arithmetic::kFloats) return false;
  const Window plane = conv.window.Plane();
  for (const int axis : {0, 1}) {
    if (plane.pad[axis] < 0 || plane.pad[axis] >= plane.span(axis) || plane.span(axis) > plane.image[axis])
      return false;
  }
  const int64_t lanes = Loops<LaneLoops>().lanes, width = plane.grid[1];
  return plane.stride[1] <= 2 && conv.depth() <= 256 && 4 * width >= 3 * CeilDiv(width, lanes) * lanes;
}

void ConvolveRows(const Convolution& conv, const float* x, const float* w, const float* bias, float* y) {
  constexpr int64_t kBandItems = 1 << 13;
  const LaneLoops& loops = Loops<LaneLoops>();
  const Window plane = conv.window.Plane(), depth = conv.window.Depth();
  const int64_t rows = plane.grid[0], length = plane.grid[1], points = conv.window.points(), slices = depth.points();
  const int64_t box_count = conv.inputs * depth.taps(), step = plane.stride[0] * RowBoxes::RowSize(plane);
  // Rows of one vector are made several at a time.
  const int64_t together = length <= loops.lanes ? loops.panel_width / loops.lanes : 1;
  const int64_t band_rows = CeilDiv(std::max(kBandItems / (box_count * step), plane.span(0)), together) * together;
  const int64_t bands = CeilDiv(rows, band_rows);
  const Offsets outputs = Offsets().Then(conv.outputs, conv.depth()), terms = Offsets().Then(conv.depth(), 1);
  const Panels panels(length);

  const int64_t grain = GrainForProducts(conv.outputs * conv.depth() * CeilDiv(rows, bands) * length);
  ParallelFor(conv.batch * conv.groups * slices * bands, grain, [&](int64_t begin, int64_t end) {
    const RowBoxes boxes(plane, box_count, CeilDiv(rows, bands));
    for (int64_t i = begin; i < end; ++i) {
      const int64_t unit = i / bands / slices, slice = i / bands % slices, channel = unit % conv.groups * conv.outputs;
      const Interval band{i % bands * rows / bands, (i % bands + 1) * rows / bands};
      for (int64_t tap = 0; tap < depth.taps(); ++tap) {
        const int64_t own = depth.PixelAt(slice, tap);
        for (int64_t c = 0; c < conv.inputs; ++c) {
          const int64_t index = (unit * conv.inputs + c) * depth.image[0] + own;
          boxes.Load(c * depth.taps() + tap, own >= 0 ? x + index * plane.pixels() : nullptr, band);
        }
      }
      float* out = y + unit * conv.outputs * points + slice * rows * length;
      for (int64_t row = band.begin; row < band.end; row += together) {
        for (int64_t panel = 0; panel < panels.count(); ++panel) {
          loops.multiply({.a = w + channel * conv.depth(),
                          .rows = outputs,
                          .depth = terms,
                          .b = boxes.data() + (row - band.begin) * step + panels.begin(panel),
                          .b_stride = 0,
                          .width = panels.width(panel),
                          .c = {out + row * length + panels.begin(panel), points},
                          .bias = bias ? bias + channel : nullptr,
                          .fetches = true,
                          .b_places = boxes.taps.data(),
                          .stack = {std::min(together, band.end - row), step, length}});
        }
      }
      conv.Finish({out + band.begin * length, points, conv.outputs, (band.end - band.begin) * length});
    }
  });
}

}  // namespace chainerx
