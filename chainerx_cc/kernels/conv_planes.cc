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

  ParallelFor(conv.batch * conv.groups, GrainFor(size + conv.outputs * points), [&](int64_t begin, int64_t end) {
    const Scratch<float> memory(size + loops.lanes);
    std::fill_n(memory.data(), size + loops.lanes, 0.0f);
    float* box = &memory[loops.lanes - place(left) % loops.lanes];  // So that the copy writes aligned vectors.
    float *first = box + top * row_stride + place(left), *second = box + top * row_stride + place(left + 1);
    for (int64_t unit = begin; unit < end; ++unit) {
      const Planes<const float> rows{x + unit * height * width, width, height, width};
      if (phases == 2) {
        plane_loops.split(rows, first, second, row_stride);
      } else {
        (spacing[1] == 2 ? plane_loops.spread : loops.copy)(rows, first, spacing[0] * row_stride);
      }
      for (int64_t o = 0, filter = unit % conv.groups * conv.outputs; o < conv.outputs; ++o, ++filter) {
        const OffsetList offsets{columns.data(), columns.size()};
        slide({box, row_stride, offsets, w + filter * taps, bias ? bias[filter] : 0, rows.data + height * width},
              {y + (unit * conv.outputs + o) * points, window.grid[1], window.grid[0], window.grid[1]});
      }
      conv.Finish({y + unit * conv.outputs * points, points, conv.outputs, points});
    }
  });
}

}  // namespace chainerx
