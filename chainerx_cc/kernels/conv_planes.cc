// Depthwise convolution of wide images, one padded plane at a time.

#include "base/parallel.h"
#include "kernels/conv_methods.h"
#include "kernels/isa.h"

namespace chainerx {

bool HasWidePlanes(const Convolution& conv) {
  const Window& window = conv.window;
  if (conv.inputs > 1 || window.ndim() != 2 || std::min(window.pad[0], window.pad[1]) < 0) return false;
  const int64_t lanes = Loops<LaneLoops>().lanes, width = window.grid[1];
  return window.ksize[0] <= PlaneFilter::kMostHeight && window.dilate[0] == 1 &&
         std::max(window.stride[0], window.stride[1]) <= PlaneFilter::kMostStride &&
         window.grid[0] >= PlaneFilter::kBlockRows && 4 * width >= 3 * CeilDiv(width, lanes) * lanes;
}

void ConvolvePlanes(const Convolution& conv, const Ints& spacing, const float* x, const float* w, const float* bias,
                    float* y) {
  const LaneLoops& loops = Loops<LaneLoops>();
  const PlaneLoops& plane_loops = Loops<PlaneLoops>();
  const Window& window = conv.window;
  const auto slide = plane_loops.slide[window.stride[0] - 1][window.ksize[0] - 1];
  const int64_t height = CeilDiv(window.image[0], spacing[0]), width = CeilDiv(window.image[1], spacing[1]);
  const int64_t top = window.pad[0], left = window.pad[1], points = window.points(), taps = window.taps();

  // A padded row is stored as one run of columns for each remainder by the stride, with room for whole vectors.
  const int64_t phases = window.stride[1], padded_width = left + std::max(window.image[1], window.reach(1));
  const int64_t run = (CeilDiv(padded_width, phases * loops.lanes) + spacing[1]) * loops.lanes;
  const int64_t row_stride = phases * run, size = (top + std::max(window.image[0], window.reach(0))) * row_stride;
  const auto place = [&](int64_t column) { return column % phases * run + column / phases; };
  Ints columns;
  for (int64_t i = 0; i < window.ksize[1]; ++i) columns.push_back(place(i * window.dilate[1]));

  // Small planes alternate between two boxes, since loads that straddle fresh stores must wait for them.
  constexpr int64_t kSmallBox = 2048;
  const int64_t ahead = size <= kSmallBox ? 1 : 0, pixels = height * width;
  const int64_t first = top * row_stride + place(left), second = top * row_stride + place(left + 1);

  ParallelFor(conv.batch * conv.groups, GrainFor(size + conv.outputs * points), [&](int64_t begin, int64_t end) {
    const Scratch<float> memory((1 + ahead) * size + loops.lanes);
    std::fill_n(memory.data(), (1 + ahead) * size + loops.lanes, 0.0f);
    float* boxes = &memory[loops.lanes - place(left) % loops.lanes];  // So that the copy writes aligned vectors.
    const auto load = [&](int64_t unit) {
      const Planes<const float> rows{x + unit * pixels, width, height, width};
      float* box = boxes + (unit & ahead) * size;
      if (phases == 2) return plane_loops.split(rows, box + first, box + second, row_stride);
      (spacing[1] == 2 ? plane_loops.spread : plane_loops.copy)(rows, box + first, spacing[0] * row_stride);
    };
    if (ahead > 0) load(begin);
    for (int64_t unit = begin, filter = begin % conv.groups * conv.outputs; unit < end; ++unit) {
      if (unit + ahead < end) load(unit + ahead);
      const float *box = boxes + (unit & ahead) * size, *upcoming = x + (unit + ahead + 1) * pixels;
      for (int64_t o = 0; o < conv.outputs; ++o, ++filter) {
        slide({box, row_stride, {columns.data(), columns.size()}, w + filter * taps, bias ? bias[filter] : 0, upcoming},
              {y + (unit * conv.outputs + o) * points, window.grid[1], window.grid[0], window.grid[1]});
      }
      if (filter == conv.groups * conv.outputs) filter = 0;
      conv.Finish({y + unit * conv.outputs * points, points, conv.outputs, points});
    }
  });
}

}  // namespace chainerx
