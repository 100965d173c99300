// Convolution as a matrix product that reads its windows in place, through tables of offsets.

#include <optional>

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

  int64_t block_count() const { return CeilDiv(conv_.batch * points_, kBlockPoints); }
  const float* OfGroup(int64_t group) const { return data_ + group * conv_.inputs * frame.size; }

  // Calls visit(image, first point, first row of the block, count) for each image's part of a block.
  template <class Visit>
  void ForEachRun(int64_t block, Visit visit) const {
    const int64_t begin = block * kBlockPoints, end = std::min(begin + kBlockPoints, conv_.batch * points_);
    for (int64_t i = begin, count; i < end; i += count) {
      count = std::min(points_ - i % points_, end - i);
      visit(i / points_, i % points_, i - begin, count);
    }
  }

  OffsetList Corners(int64_t block, int64_t (&corners)[kBlockPoints]) const {
    const int64_t image_size = conv_.groups * conv_.inputs * frame.size;
    OffsetList list{corners, 0};
    ForEachRun(block, [&](int64_t image, int64_t point, int64_t row, int64_t count) {
      for (int64_t i = 0; i < count; ++i) corners[row + i] = image * image_size + frame.corners[point + i];
      list.count += count;
    });
    return list;
  }

  const PaddedImage frame;

 private:
  const Convolution& conv_;
  int64_t points_;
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
        loops.multiply({w + channel * conv.depth() + tap,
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
    }
  });
}

// y (points by outputs) = windows (points by taps) filters (taps by outputs)
void Forward(const Convolution& conv, const float* x, const float* w, const float* bias, float* y) {
  if (HasFewOutputs(conv)) return ForwardToFew(conv, x, w, bias, y);
  // From one channel, with few taps, transposing the sums would cost nearly as much as making them.
  if (conv.depth() <= 9 && HasWidePlanes(conv)) return ConvolvePlanes(conv, {1, 1}, x, w, bias, y);
  const LaneLoops& loops = Loops<LaneLoops>();
  const Windows windows(conv, x);
  const Panels panels(conv.outputs, CeilDiv(ThreadCount(), windows.block_count() * conv.groups));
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
      loops.multiply({windows.OfGroup(group),
                      windows.Corners(block, corners),
                      windows.frame.taps,
                      filters.data(),
                      stride,
                      panels.padded_width(panel),
                      {sums.data(), stride}});
      windows.ForEachRun(block, [&](int64_t image, int64_t point, int64_t row, int64_t count) {
        float* first = y + (image * conv.groups * conv.outputs + channel) * points + point;
        loops.from_lanes({&sums[row * stride], stride}, bias ? bias + channel : nullptr,
                         {first, points, panels.width(panel), count});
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
  const Panels panels(conv.outputs, CeilDiv(ThreadCount(), windows.block_count() * conv.groups));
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
        loops.multiply({windows.OfGroup(group),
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

// Whether the transpose is better computed as the forward pass of the reversed problem.
bool SuitsReversal(const Convolution& conv) {
  const Window& window = conv.window;
  if (!IsReversible(window)) return false;
  if (HasFewOutputs(conv) || HasFewOutputs(conv.Reversed())) return true;
  // Going tap by tap makes short sums if there are few outputs. The reverse has long ones, but covers every pixel.
  return conv.outputs <= 64 && conv.batch * window.pixels() >= 1024 && 10 * window.points() >= 9 * window.pixels();
}

// For each tap, x at that tap (points by inputs) += y (points by outputs) filters (outputs by inputs)
void Transpose(const Convolution& conv, const float* y, const float* w, const float* bias, float* x) {
  const Convolution exchanged = conv.Reversed();
  if (SuitsReversal(conv)) return Forward(exchanged, y, ReversedFilters(conv, w).data(), bias, x);
  const LaneLoops& loops = Loops<LaneLoops>();
  const PaddedImage frame(conv.window);
  const int64_t points = conv.window.points(), pixels = conv.window.pixels(), taps = conv.window.taps();
  const int64_t together = std::clamp<int64_t>(kBlockPoints / points, 1, conv.batch);
  const int64_t blocks = CeilDiv(conv.batch, together);
  const Panels panels(conv.inputs, CeilDiv(ThreadCount(), blocks * conv.groups));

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
          loops.multiply({y + first * y_size + group * conv.outputs * points,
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
      }
    }
  });
}

// y (outputs by pixels) = w (outputs by inputs) x (inputs by pixels), which needs nothing transposed.
void MultiplyPlanes(const Convolution& conv, const float* x, const float* w, int64_t output_step, int64_t input_step,
                    const float* bias, float* y) {
  constexpr int64_t kBlockOutputs = 24;
  const LaneLoops& loops = Loops<LaneLoops>();
  const int64_t pixels = conv.window.pixels(), blocks = CeilDiv(conv.outputs, kBlockOutputs);
  const Panels panels(pixels);
  const Offsets outputs = Offsets().Then(conv.outputs, output_step), inputs = Offsets().Then(conv.inputs, input_step);
  const int64_t stride = panels.stride(), grain = GrainForProducts(kBlockOutputs * conv.inputs * stride);

  ParallelFor(conv.batch * conv.groups * panels.count() * blocks, grain, [&](int64_t begin, int64_t end) {
    const Scratch<float> packed(conv.inputs * stride);
    std::fill_n(packed.data(), conv.inputs * stride, 0.0f);
    for (int64_t i = begin, count; i < end; i += count) {
      count = std::min(blocks - i % blocks, end - i);
      const int64_t unit = i / blocks / panels.count(), group = unit % conv.groups, panel = i / blocks % panels.count();
      const int64_t first = i % blocks * kBlockOutputs, rows = std::min(count * kBlockOutputs, conv.outputs - first);
      const int64_t pixel = panels.begin(panel), width = panels.width(panel);
      loops.copy({x + unit * conv.inputs * pixels + pixel, pixels, conv.inputs, width}, packed.data(), stride);
      loops.multiply({w + group * conv.outputs * conv.inputs,
                      outputs.Part(first, rows),
                      inputs,
                      packed.data(),
                      stride,
                      width,
                      {y + (unit * conv.outputs + first) * pixels + pixel, pixels},
                      false,
                      bias ? bias + group * conv.outputs + first : nullptr});
    }
  });
}

void PointwiseForward(const Convolution& conv, const float* x, const float* w, const float* bias, float* y) {
  MultiplyPlanes(conv, x, w, conv.inputs, 1, bias, y);
}

void PointwiseTranspose(const Convolution& conv, const float* y, const float* w, const float* bias, float* x) {
  MultiplyPlanes(conv.Reversed(), y, w, 1, conv.inputs, bias, x);
}

}  // namespace

const ConvMethod kDirectConv{Forward, Transpose, FilterGrad};
const ConvMethod kPointwiseConv{PointwiseForward, PointwiseTranspose, FilterGrad};

}  // namespace chainerx
