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

// Divides each line into runs of whole vectors, evenly, since threads take equal numbers of them.
class Runs {
 public:
  explicit Runs(const Convolution& conv) : points_(conv.window.points()), lanes_(Loops<LaneLoops>().lanes) {
    constexpr int64_t kItems = 1 << 15;
    const int64_t shortest = 4 * Loops<LaneLoops>().panel_width, longest = IsShallow(conv) ? 1024 : 256;
    vectors_ = CeilDiv(points_, lanes_);
    count = CeilDiv(points_, std::clamp(kItems / conv.depth(), shortest, longest));
    length = CeilDiv(vectors_, count) * lanes_;
  }

  Interval operator[](int64_t run) const { return {Start(run), std::min(Start(run + 1), points_)}; }

  int64_t count, length;  // of the longest

 private:
  int64_t Start(int64_t run) const { return run * vectors_ / count * lanes_; }

  int64_t points_, lanes_, vectors_;
};

// The windows at a run of points, in one row for each channel and tap. Read in place, the channels of a long signal
// would be a multiple of a page apart, and so share a few sets of the cache.
class Columns {
 public:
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
  const int64_t block_outputs = IsShallow(conv) ? 12 : 24, blocks = CeilDiv(conv.outputs, block_outputs);
  const int64_t points = conv.window.points(), units = conv.batch * conv.groups, terms = conv.depth();
  const int64_t lanes = Loops<LaneLoops>().lanes, widest = Loops<LaneLoops>().panel_width;
  const Runs runs(conv);
  // A last point that would have a vector to itself, as in a 7x7 image, is a dot product with each filter.
  const bool has_straggler =
      points % lanes == 1 && terms >= 8 * lanes && depth[1] == depth[0] + 1 && conv.arithmetic == Arithmetic::kFloats;

  const int64_t grain = GrainForProducts(block_outputs * terms * runs.length);
  ParallelFor(units * runs.count * blocks, grain, [&](int64_t begin, int64_t end) {
    const Columns columns(conv, x, runs.length);
    const Scratch<float> straggler(has_straggler ? terms : 0);
    for (int64_t i = begin; i < end; ++i) {
      const int64_t unit = i / blocks / runs.count, group = unit % conv.groups;
      const int64_t first = i % blocks * block_outputs, rows = std::min(block_outputs, conv.outputs - first);
      const auto [point, stop] = runs[i / blocks % runs.count];
      const int64_t count = stop - point, in_vectors = count - (has_straggler && stop == points);
      if (i == begin || first == 0) {
        columns.Load(unit, point, count);
        for (int64_t k = 0; k < terms && in_vectors < count; ++k)
          straggler[k] = columns.data()[k * columns.stride + in_vectors];
      }
      const float *filters = w + group * conv.outputs * terms,
                  *biases = bias ? bias + group * conv.outputs + first : nullptr;
      float* out = y + (unit * conv.outputs + first) * points + point;
      for (int64_t j = 0, width; j < in_vectors; j += width) {
        // The last two panels share their vectors evenly: a narrow one waits on its loads.
        const int64_t left = in_vectors - j;
        width = left <= widest ? left : std::min(widest, CeilDiv(left, 2 * lanes) * lanes);
        conv.Multiply({filters,
                       outputs.Part(first, rows),
                       depth,
                       columns.data() + j,
                       columns.stride,
                       width,
                       {out + j, points},
                       false,
                       biases,
                       true});
      }
      if (in_vectors < count) {
        Loops<GemmLoops>().multiply({rows,
                                     1,
                                     terms,
                                     {filters + outputs[first], terms},
                                     {straggler.data(), terms, true},
                                     out + in_vectors,
                                     points,
                                     biases,
                                     1});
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
  const Runs runs(conv);
  const int64_t length = runs.length;
  const Panels panels(conv.outputs);
  const int64_t stride = panels.stride();

  SumFilterGrad(conv, panels, conv.batch * runs.count, w, [&](Interval blocks, Interval own, float* sums) {
    const Columns columns(conv, x, length);
    const Offsets taps = Offsets().Then(conv.depth(), columns.stride), places = Offsets().Then(length, 1);
    const Scratch<float> rows(length * stride), pairs(paired ? stride * length / 2 : 0);
    for (int64_t block = blocks.begin; block < blocks.end; ++block) {
      const Interval run = runs[block % runs.count];
      const int64_t point = run.begin, count = run.end - point;
      const int64_t terms = paired ? CeilDiv(count, 2) : count;
      const auto pair = [&](const float* from, int64_t from_stride, int64_t lines, float* to, int64_t to_stride) {
        if (paired) Loops<PairLoops>().along({conv.arithmetic, {from, from_stride}, lines, count, to, to_stride});
        return paired ? Planes<const float>{to, to_stride, lines, terms}
                      : Planes<const float>{from, from_stride, lines, terms};
      };
      for (int64_t i = own.begin; i < own.end; ++i) {
        const int64_t unit = block / runs.count * conv.groups + i / panels.count(), panel = i % panels.count();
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
