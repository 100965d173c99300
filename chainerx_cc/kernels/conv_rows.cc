// Convolution of images with a few channels, as in a network's first layer. With so short a sum, transposing the result
// would cost as much as making it, so neighbouring pixels fill the lanes: for each row of the grid,
// y (outputs by points) = w (outputs by taps) windows (taps by points), which are read in place from a padded band.

#include "base/parallel.h"
#include "kernels/conv_methods.h"
#include "kernels/isa.h"

namespace chainerx {

bool SuitsRows(const Convolution& conv) {
  const Window& window = conv.window;
  if (window.ndim() != 2 || window.stride[1] > 2 || conv.arithmetic != Arithmetic::kFloats) return false;
  for (const int axis : {0, 1}) {
    if (window.pad[axis] < 0 || window.pad[axis] >= window.span(axis) || window.span(axis) > window.image[axis])
      return false;
  }
  const int64_t lanes = Loops<LaneLoops>().lanes, width = window.grid[1];
  return conv.depth() <= 160 && 4 * width >= 3 * CeilDiv(width, lanes) * lanes;
}

void ConvolveRows(const Convolution& conv, const float* x, const float* w, const float* bias, float* y) {
  constexpr int64_t kBandItems = 1 << 13;
  const LaneLoops& loops = Loops<LaneLoops>();
  const Window& window = conv.window;
  const int64_t height = window.image[0], width = window.image[1], left = window.pad[1], step = window.stride[0];
  const int64_t rows = window.grid[0], length = window.grid[1], points = window.points(), pixels = window.pixels();

  // A padded row is stored as one run of columns for each remainder by the stride, with room for whole vectors.
  const int64_t phases = window.stride[1], padded_width = left + std::max(width, window.reach(1));
  const int64_t run = (CeilDiv(padded_width, phases * loops.lanes) + 1) * loops.lanes, row_size = phases * run;
  const auto place = [&](int64_t column) { return column % phases * run + column / phases; };
  const int64_t bands = CeilDiv(rows, std::max(kBandItems / (conv.inputs * step * row_size), window.span(0)));
  const int64_t box_size = ((CeilDiv(rows, bands) - 1) * step + window.span(0)) * row_size;
  std::vector<int64_t> taps;
  for (int64_t c = 0; c < conv.inputs; ++c) {
    for (int64_t i = 0; i < window.ksize[0]; ++i) {
      for (int64_t j = 0; j < window.ksize[1]; ++j) {
        taps.push_back(c * box_size + i * window.dilate[0] * row_size + place(j * window.dilate[1]));
      }
    }
  }
  const Offsets outputs = Offsets().Then(conv.outputs, conv.depth()), depth = Offsets().Then(conv.depth(), 1);
  const Panels panels(length);

  const int64_t grain = GrainForProducts(conv.outputs * conv.depth() * CeilDiv(points, bands));
  ParallelFor(conv.batch * conv.groups * bands, grain, [&](int64_t begin, int64_t end) {
    const Scratch<float> memory(conv.inputs * box_size + loops.lanes);
    std::fill_n(memory.data(), conv.inputs * box_size + loops.lanes, 0.0f);
    float* boxes = &memory[loops.lanes - place(left) % loops.lanes];  // So that the copy writes aligned vectors.
    for (int64_t i = begin; i < end; ++i) {
      const int64_t unit = i / bands, channel = unit % conv.groups * conv.outputs;
      const int64_t first = i % bands * rows / bands, last = (i % bands + 1) * rows / bands;
      const int64_t top = first * step - window.pad[0], count = (last - first - 1) * step + window.span(0);
      const Interval inside{std::max<int64_t>(-top, 0), std::clamp<int64_t>(height - top, 0, count)};
      for (int64_t c = 0; c < conv.inputs; ++c) {
        float *box = boxes + c * box_size, *to = box + inside.begin * row_size;
        std::fill(box, to, 0.0f);
        std::fill(box + inside.end * row_size, box + count * row_size, 0.0f);
        const Planes<const float> from{x + (unit * conv.inputs + c) * pixels + (top + inside.begin) * width, width,
                                       inside.end - inside.begin, width};
        phases == 1 ? loops.copy(from, to + left, row_size)
                    : loops.split(from, to + place(left), to + place(left + 1), row_size);
      }
      float* out = y + unit * conv.outputs * points;
      for (int64_t row = first; row < last; ++row) {
        for (int64_t panel = 0; panel < panels.count(); ++panel) {
          loops.multiply({w + channel * conv.depth(),
                          outputs,
                          depth,
                          boxes + (row - first) * step * row_size + panels.begin(panel),
                          0,
                          panels.width(panel),
                          {out + row * length + panels.begin(panel), points},
                          false,
                          bias ? bias + channel : nullptr,
                          taps.data(),
                          true});
        }
      }
      conv.Finish({out + first * length, points, conv.outputs, (last - first) * length});
    }
  });
}

}  // namespace chainerx
