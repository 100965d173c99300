#include "kernels/pooling.h"

#include <algorithm>
#include <limits>

#include "base/parallel.h"
#include "kernels/bands.h"
#include "kernels/copy.h"
#include "kernels/isa.h"

namespace chainerx {
namespace {

void RunMaxPool(const KernelCall& call) {
  if (call.out[0].size() == 0) return;
  const Array x = Dense(call.in[0]);
  const DenseOutput y(call.out[0], Dtype::kFloat32), indices(call.out[1], Dtype::kInt32);
  const Window window = Window::FromAttrs(call.attrs, x, y.array());
  const LaneLoops& loops = Loops<LaneLoops>();
  const int64_t lanes = loops.lanes, pixels = window.pixels(), points = window.points();

  const Bands bands(window, x.dim(0) * x.dim(1), 1, Bands::kGrid);
  bands.ForEach(window.taps(), [&](const Band& band, int64_t begin, int64_t end) {
    const Scratch<float> box(band.frame.size * lanes), values(band.points() * lanes), taps(band.points() * lanes);
    std::fill_n(box.data(), band.frame.size * lanes, -std::numeric_limits<float>::infinity());
    for (int64_t plane = begin; plane < end; plane += lanes) {
      const int64_t count = std::min(lanes, end - plane), first = plane * points + band.first_point;
      loops.to_lanes({x.data<float>() + plane * pixels + band.first_pixel, pixels, count, band.pixels()},
                     {box.data(), lanes, band.frame.pixels.data()});
      loops.maximum(box.data(), band.frame.corners, band.frame.taps, values.data(), taps.data());
      loops.from_lanes({values.data(), lanes}, nullptr, {y.data<float>() + first, points, count, band.points()});
      loops.from_lanes({taps.data(), lanes}, nullptr, {indices.data<float>() + first, points, count, band.points()});
    }
  });
  y.Commit();
  indices.Commit();
}

void RunMaxUnpool(const KernelCall& call) {
  if (call.out[0].size() == 0) return;
  const Array y = Dense(call.in[0]), indices = Dense(call.in[1]);
  const DenseOutput x(call.out[0], Dtype::kFloat32);
  const Window window = Window::FromAttrs(call.attrs, x.array(), y);
  const PaddedImage frame(window);
  const int64_t pixels = window.pixels(), points = window.points();
  std::vector<int64_t> pixel_at(frame.size, -1);
  for (int64_t i = 0; i < pixels; ++i) pixel_at[frame.pixels[i]] = i;

  ParallelFor(y.dim(0) * y.dim(1), GrainFor(pixels + 8 * points), [&](int64_t begin, int64_t end) {
    const int64_t *corners = frame.corners.data(), *taps = frame.taps.data(), tap_count = frame.taps.size();
    for (int64_t plane = begin; plane < end; ++plane) {
      const float* values = y.data<float>() + plane * points;
      const int32_t* chosen = indices.data<int32_t>() + plane * points;
      float* image = x.data<float>() + plane * pixels;
      std::fill_n(image, pixels, 0.0f);
      for (int64_t i = 0; i < points; ++i) {
        if (chosen[i] < 0 || chosen[i] >= tap_count) continue;
        if (const int64_t pixel = pixel_at[corners[i] + taps[chosen[i]]]; pixel >= 0) image[pixel] += values[i];
      }
    }
  });
  x.Commit();
}

bool IsFloat32(const KernelCall& call) { return call.in[0].dtype() == Dtype::kFloat32; }

}  // namespace

const Kernel kMaxPool{"max_pool", RunMaxPool, IsFloat32};
const Kernel kMaxUnpool{"max_unpool", RunMaxUnpool, IsFloat32};

}  // namespace chainerx
