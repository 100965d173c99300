// Convolution along one axis with no stride, which includes every pointwise one. Neighbouring pixels fill the lanes, so
// no image is transposed: y (outputs by points) = w (outputs by taps) windows (taps by points).

#include "base/parallel.h"
#include "kernels/conv_methods.h"
#include "kernels/isa.h"
#include "kernels/pairs_loops.h"

namespace chainerx {
namespace {

// So short a sum leaves the time to writing the result, which goes faster in fewer and longer streams.
bool IsShallow(const Convolution& conv) { return conv.depth() <= 8; }

// The windows at a run of points, in one row for each channel and tap. Read in place, the channels of a long signal
// would be a multiple of a page apart, and so share a few sets of the cache.
class Columns {
 public:
  // Divides each line evenly into runs of whole panels.
  static int64_t RunLength(const Convolution& conv) {
    constexpr int64_t kItems = 1 << 15;
    const int64_t points = conv.window.points(), unit = Loops<LaneLoops>().panel_width;
    const int64_t longest = IsShallow(conv) ? 1024 : 256;
    const int64_t runs = CeilDiv(points, std::clamp(kItems / conv.depth(), 4 * unit, longest));
    return CeilDiv(points, runs * unit) * unit;
  }

  Columns(const Convolution& conv, const float* x, int64_t length)
      : stride(CeilDiv(length, 16) * 16 | 16), conv_(conv), x_(x), rows_(conv.depth() * stride) {}

  // A unit is one group of one image. Rows are filled up to whole vectors with zeros.
  void Load(int64_t unit, int64_t point, int64_t count) const {
    const LaneLoops& loops = Loops<LaneLoops>();
    const Window& window = conv_.window;
    const int64_t pixels = window.image[0], taps = window.ksize[0], end = CeilDiv(count, loops.lanes) * loops.lanes;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t pixel = point + tap * window.dilate[0] - window.pad[0];
      const int64_t first = std::clamp<int64_t>(-pixel, 0, count), last = std::clamp(pixels - pixel, first, count);
      float* row = &rows_[tap * stride];
      if (const int64_t channels = conv_.loose_channels; first < last && channels > 0) {
        Loops<PairLoops>().down({conv_.arithmetic,
                                 {x_ + unit * channels * pixels + pixel + first, pixels},
                                 channels,
                                 last - first,
                                 row + first,
                                 taps * stride});
      } else if (first < last) {
        loops.copy({x_ + unit * conv_.inputs * pixels + pixel + first, pixels, conv_.inputs, last - first}, row + first,
                   taps * stride);
      }
      for (int64_t c = 0; c < conv_.inputs && last - first < end; ++c, row += taps * stride) {
        std::fill(row, row + first, 0.0f);
        std::fill(row + last, row + end, 0.0f);
      }
    }
  }

  float* data() const { return rows_.data(); }

  const int64_t stride;

 private:
  const Convolution& conv_;
  const float* x_;
  Scratch<float> rows_;
};

// The filter of output i has its item k at w[outputs[i] + depth[k]].
void MultiplyLines(const Convolution& conv, const float* x, const float* w, const Offsets& outputs,
                   const Offsets& depth, const float* bias, float* y) {
  const int64_t block_outputs = IsShallow(conv) ? 12 : 24;
  const int64_t points = conv.window.points(), units = conv.batch * conv.groups;
  const int64_t length = Columns::RunLength(conv), runs = CeilDiv(points, length);
  const int64_t blocks = CeilDiv(conv.outputs, block_outputs), width = Loops<LaneLoops>().panel_width;

  ParallelFor(
      units * runs * blocks, GrainForProducts(block_outputs * conv.depth() * length), [&](int64_t begin, int64_t end) {
        const Columns columns(conv, x, length);
        for (int64_t i = begin; i < end; ++i) {
          const int64_t unit = i / blocks / runs, group = unit % conv.groups, point = i / blocks % runs * length;
          const int64_t first = i % blocks * block_outputs, rows = std::min(block_outputs, conv.outputs - first);
          const int64_t count = std::min(length, points - point);
          if (i == begin || first == 0) columns.Load(unit, point, count);
          float* out = y + (unit * conv.outputs + first) * points + point;
          for (int64_t j = 0; j < count; j += width) {
            conv.Multiply({w + group * conv.outputs * conv.depth(),
                           outputs.Part(first, rows),
                           depth,
                           columns.data() + j,
                           columns.stride,
                           std::min(width, count - j),
                           {out + j, points},
                           false,
                           bias ? bias + group * conv.outputs + first : nullptr,
                           true});
          }
          conv.Finish({out, points, rows, count});
        }
      });
}

void Forward(const Convolution& conv, const float* x, Filters w, const float* bias, float* y) {
  MultiplyLines(conv, x, WideFilters(conv, w).data(), Offsets().Then(conv.outputs, conv.depth()),
                Offsets().Then(conv.depth(), 1), bias, y);
}

void Transpose(const Convolution& conv, const float* y, Filters w, const float* bias, float* x) {
  // Filters that are read across are slow, but copying them takes many points to repay.
  if (conv.batch * conv.window.points() >= 1024)
    return Forward(conv.Reversed(), y, ReversedFilters(conv, w).data(), bias, x);
  const int64_t taps = conv.window.taps();
  MultiplyLines(conv.Reversed(), y, WideFilters(conv, w).data(), Offsets().Then(conv.inputs, taps),
                Offsets(taps - 1).Then(conv.outputs, conv.depth()).Then(taps, -1), bias, x);
}

// w (taps by outputs) = windows (taps by points) y (points by outputs). Here pairs are of neighbouring points.
void FilterGrad(const Convolution& conv, const float* x, const float* y, float* w) {
  const int64_t points = conv.window.points();
  const bool paired = conv.arithmetic != Arithmetic::kFloats;
  const int64_t length = Columns::RunLength(conv), runs = CeilDiv(points, length);
  const Panels panels(conv.outputs);
  const int64_t stride = panels.stride();

  SumFilterGrad(conv, panels, conv.batch * runs, w, [&](Interval blocks, Interval own, float* sums) {
    const Columns columns(conv, x, length);
    const Offsets taps = Offsets().Then(conv.depth(), columns.stride), places = Offsets().Then(length, 1);
    const Scratch<float> rows(length * stride), pairs(paired ? stride * length / 2 : 0);
    for (int64_t block = blocks.begin; block < blocks.end; ++block) {
      const int64_t point = block % runs * length, count = std::min(length, points - point);
      const int64_t terms = paired ? CeilDiv(count, 2) : count;
      const auto pair = [&](const float* from, int64_t from_stride, int64_t lines, float* to, int64_t to_stride) {
        if (paired) Loops<PairLoops>().along({conv.arithmetic, {from, from_stride}, lines, count, to, to_stride});
        return paired ? Planes<const float>{to, to_stride, lines, terms}
                      : Planes<const float>{from, from_stride, lines, terms};
      };
      for (int64_t i = own.begin; i < own.end; ++i) {
        const int64_t unit = block / runs * conv.groups + i / panels.count(), panel = i % panels.count();
        if (i == own.begin || panel == 0) {
          columns.Load(unit, point, count);
          pair(columns.data(), columns.stride, conv.depth(), columns.data(), columns.stride);
        }
        const float* planes = y + (unit * conv.outputs + panels.begin(panel)) * points + point;
        Loops<LaneLoops>().to_lanes(pair(planes, points, panels.width(panel), pairs.data(), length / 2),
                                    {rows.data(), stride});
        conv.Multiply({columns.data(),
                       taps,
                       places.Part(0, terms),
                       rows.data(),
                       stride,
                       panels.padded_width(panel),
                       {sums + (i - own.begin) * conv.depth() * stride, stride},
                       block > blocks.begin});
      }
    }
  });
}

}  // namespace

const ConvMethod kLineConv{Forward, Transpose, FilterGrad};

}  // namespace chainerx
