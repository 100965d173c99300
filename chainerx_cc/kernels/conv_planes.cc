// Depthwise convolution, one plane at a time, with neighbouring pixels in the lanes. Nothing is transposed or padded.
// A volume is a stack of planes, and each tap along its depth is one more pass.

#include <span>
#include <utility>

#include "base/parallel.h"
#include "kernels/conv_methods.h"
#include "kernels/isa.h"
#include "kernels/planes_loops.h"

namespace chainerx {
namespace {

// The planes that a pass reads, and the window over each.
class Sources {
 public:
  Sources(const Window& plane, bool transposed, const float* data, int64_t count)
      : source_(transposed ? plane.grid : plane.image),
        size_(Product(source_)),
        margin_(MarginFor(plane, transposed)),
        inside_(source_[1] + 2 * margin_),
        data_(data),
        total_(count * size_),
        copy_(size_ + 2 * margin_) {
    std::fill_n(&inside_[margin_], source_[1], -1);
    const Ints& target = transposed ? plane.image : plane.grid;
    const int64_t dilate = plane.dilate[0];
    for (int64_t first = 0; first < std::min(dilate, target[0]); ++first) {
      const int64_t lead = transposed ? first + plane.pad[0] : plane.pad[0] - first;
      const int64_t top = transposed ? lead / dilate : (lead + dilate - 1) / dilate;
      const int64_t source = transposed ? lead % dilate : top * dilate - lead;
      sets_.push_back({source * source_[1], (source_[0] - source + dilate - 1) / dilate, first * target[1],
                       CeilDiv(target[0] - first, dilate), top});
    }
    window = {sets_.data(), std::ssize(sets_), dilate * source_[1], dilate * target[1], target[1],
              plane.pad[1], plane.ksize[1],    plane.dilate[1],     &inside_[margin_]};
  }

  // Those at the ends of the array are copied, lest a vector reach beyond it.
  const float* operator[](int64_t index) {
    const int64_t start = index * size_;
    if (start >= margin_ && start + size_ + margin_ <= total_) return data_ + start;
    if (std::exchange(copied_, index) != index) std::copy_n(data_ + start, size_, &copy_[margin_]);
    return &copy_[margin_];
  }

  PlaneWindow window;

 private:
  // How far beyond a row of the source the last strip may load, which is no less than the padding before it.
  static int64_t MarginFor(const Window& plane, bool transposed) {
    const int64_t stride = plane.stride[1], image = plane.image[1], grid = plane.grid[1];
    const int64_t excess = transposed ? CeilDiv(image, stride) - grid : grid * stride - image;
    return std::max<int64_t>(excess, 0) + plane.span(1) + 2 * Loops<LaneLoops>().lanes;
  }

  const Ints& source_;
  int64_t size_, margin_;
  std::vector<RowSet> sets_;
  std::vector<int32_t> inside_;
  const float* data_;
  int64_t total_, copied_ = -1;
  Scratch<float> copy_;
};

const PlaneLoops::Form& FormOf(const Window& plane) {
  return Loops<PlaneLoops>().forms[plane.stride[0] - 1][plane.ksize[0] - 1];
}

// How far ahead to fetch: a plane, or several small ones.
int64_t Lead(int64_t size) { return std::max<int64_t>(size, 768); }

template <bool kTranspose>
void Slide(const Convolution& conv, const float* from, Filters filters, const float* bias, float* to) {
  const WideFilters w(conv, filters);
  const Window plane = conv.window.Plane(), depth = conv.window.Depth();
  const auto slide = kTranspose ? FormOf(plane).transpose : FormOf(plane).forward;
  const int64_t source_size = kTranspose ? plane.points() : plane.pixels(),
                size = kTranspose ? plane.pixels() : plane.points();
  const int64_t source_slices = kTranspose ? depth.points() : depth.pixels(),
                slices = kTranspose ? depth.pixels() : depth.points();
  const int64_t units = conv.batch * conv.groups, channels = conv.groups * conv.outputs;
  const int64_t passes = depth.taps(), taps = plane.taps(), outputs = conv.outputs;
  const bool flat = conv.window.ndim() == 2;

  ParallelFor(units, GrainFor(conv.window.pixels() + outputs * conv.window.points()), [&](int64_t begin, int64_t end) {
    Sources sources(plane, kTranspose, from, units * source_slices);
    float* target = to + begin * outputs * slices * size;
    for (int64_t unit = begin, channel = begin % conv.groups * outputs; unit < end; ++unit) {
      for (int64_t o = 0; o < outputs; ++o, ++channel) {
        for (int64_t slice = 0; slice < slices; ++slice, target += size) {
          PlaneCall call{nullptr, nullptr, target, bias ? bias[channel] : 0, false, nullptr, target + Lead(size)};
          for (int64_t pass = 0; pass < passes; ++pass) {
            const int64_t own = flat ? 0 : kTranspose ? depth.PointAt(slice, pass) : depth.PixelAt(slice, pass);
            const int64_t index = unit * source_slices + own;
            if (own < 0) continue;
            call.source = sources[index];
            call.next_source = from + index * source_size + Lead(source_size);
            call.taps = w.data() + (channel * passes + pass) * taps;
            slide(sources.window, call);
            call.accumulate = true;
          }
          if (!call.accumulate) std::fill_n(target, size, call.bias);
          if (conv.epilogue) conv.Finish({target, size, 1, size});
        }
      }
      if (channel == channels) channel = 0;
    }
  });
}

// The rows of a window in sets of a few, so that no sum down a strip grows long enough to lose precision.
std::vector<RowSet> ShortSets(const PlaneWindow& window, int64_t stride) {
  constexpr int64_t kMostRows = 96;
  std::vector<RowSet> parts;
  for (const RowSet& set : std::span(window.sets, window.set_count)) {
    const int64_t rows = CeilDiv(set.target_height, CeilDiv(set.target_height, kMostRows));
    for (int64_t row = 0; row < set.target_height; row += rows) {
      parts.push_back({set.source_start, set.source_height, set.target_start + row * window.target_step,
                       std::min(rows, set.target_height - row), set.top - row * stride});
    }
  }
  return parts;
}

// One filter's gradient. It stays in vectors through a few planes, since summing their lanes costs as much as a small
// plane, and then moves on to doubles.
class FilterSums {
 public:
  explicit FilterSums(int64_t size) : vectors_(size * Loops<LaneLoops>().lanes), floats_(size), totals_(size) {
    std::fill_n(vectors_.data(), size * Loops<LaneLoops>().lanes, 0.0f);
  }

  float* VectorsFor(int64_t tap, int64_t points) {
    constexpr int64_t kMostPoints = 1 << 14;
    if (points_ >= kMostPoints) Flush();
    points_ += points;
    return &vectors_[tap * Loops<LaneLoops>().lanes];
  }

  // Leaves the sums at zero.
  void MoveTo(float* sums) {
    Flush();
    for (double& total : totals_) *sums++ = std::exchange(total, 0);
  }

 private:
  void Flush() {
    Loops<PlaneLoops>().sum_lanes(vectors_.data(), std::ssize(floats_), floats_.data());
    for (size_t i = 0; i < floats_.size(); ++i) totals_[i] += floats_[i];
    points_ = 0;
  }

  Scratch<float> vectors_;
  std::vector<float> floats_;
  std::vector<double> totals_;
  int64_t points_ = 0;
};

void FilterGrad(const Convolution& conv, const float* x, const float* y, float* w) {
  constexpr int64_t kMostTogether = 8;
  const Window plane = conv.window.Plane(), depth = conv.window.Depth();
  const auto correlate = FormOf(plane).filter_grad;
  const int64_t pixels = plane.pixels(), points = plane.points(), source_slices = depth.pixels(),
                slices = depth.points();
  const int64_t passes = depth.taps(), taps = plane.taps(), channels = conv.groups * conv.outputs;
  const int64_t together =
      std::clamp<int64_t>(std::min(conv.batch / ThreadCount(), 4096 / conv.window.points()), 1, kMostTogether);
  const int64_t parts = CeilDiv(conv.batch, together), size = passes * taps;
  const Scratch<float> terms(parts * channels * size);

  const int64_t grain = GrainFor(together * (conv.window.pixels() + conv.window.points()));
  ParallelFor(parts * channels, grain, [&](int64_t begin, int64_t end) {
    Sources sources(plane, false, x, conv.batch * conv.groups * source_slices);
    const std::vector<RowSet> sets = ShortSets(sources.window, plane.stride[0]);
    const int64_t spread = plane.stride[0] * plane.stride[1];
    FilterSums sums(size);
    for (int64_t i = begin; i < end; ++i) {
      const int64_t first = i / channels * together, channel = i % channels, group = channel / conv.outputs;
      for (int64_t image = first; image < std::min(first + together, conv.batch); ++image) {
        for (int64_t slice = 0; slice < slices; ++slice) {
          float* target = const_cast<float*>(y) + ((image * channels + channel) * slices + slice) * points;
          for (int64_t pass = 0; pass < passes; ++pass) {
            const int64_t own = depth.PixelAt(slice, pass);
            const int64_t index = (image * conv.groups + group) * source_slices + own;
            if (own < 0) continue;
            for (const RowSet& set : sets) {
              const float *next_source = x + (index + 1) * pixels + spread * set.target_start,
                          *next_target = target + points + set.target_start;
              correlate(sources.window, set, {sources[index], nullptr, target, 0, true, next_source, next_target},
                        sums.VectorsFor(pass * taps, set.target_height * plane.grid[1]));
            }
          }
        }
      }
      sums.MoveTo(&terms[i * size]);
    }
  });
  SumInPairs(terms.data(), parts, channels * size, w);
}

}  // namespace

bool SuitsPlanes(const Convolution& conv, ConvPass pass) {
  const bool transposed = pass == ConvPass::kTranspose;
  const Window& window = conv.window;
  if (conv.inputs > 1 || (transposed && conv.outputs > 1) || window.ndim() < 2 || window.ndim() > 3) return false;
  const Window plane = window.Plane();
  for (const int axis : {0, 1}) {
    // Dilation makes several problems, which must not be tiny.
    if (plane.dilate[axis] > 1 && (plane.stride[axis] > 1 || 12 * plane.dilate[axis] > plane.image[axis])) return false;
    if (plane.pad[axis] < 0 || plane.pad[axis] >= plane.span(axis)) return false;
  }
  if (plane.ksize[0] > PlaneLoops::kMostHeight || plane.ksize[1] > PlaneLoops::kMostColumns ||
      plane.stride[0] > PlaneLoops::kMostStride || plane.stride[1] != plane.stride[0])
    return false;
  const int64_t lanes = Loops<LaneLoops>().lanes, width = plane.grid[1];
  // The alternative has a plane in each lane, which is faster for narrow ones if there are enough of them, unless it
  // has to scatter.
  const int64_t room = CeilDiv(width, lanes) * lanes;
  if (conv.batch * conv.groups < lanes || (transposed && !window.has_unit_stride())) return 3 * width >= room;
  // Narrow vectors transpose cheaply, and mostly come with too few registers for the gradient of a tall filter.
  if (lanes <= 8 && pass == ConvPass::kFilterGrad && plane.ksize[0] > 4) return false;
  return 2 * width > room && (lanes >= 8 || width >= 16);
}

const ConvMethod kPlaneConv{Slide<false>, Slide<true>, FilterGrad};

}  // namespace chainerx
