#include "kernels/bands.h"

#include "base/parallel.h"
#include "kernels/isa.h"

namespace chainerx {

constexpr int64_t kBandItems = 1 << 15;

Bands::Bands(const Window& window, int64_t units, int64_t channels, Divided divided)
    : window_(window), units_(units), channels_(channels), divided_(divided) {
  if (window.ndim() == 0) return;
  // A band is several times as high as the rows that it shares with its neighbours.
  const int64_t overlap = std::max<int64_t>(window.span(0) - window.stride[0], 0);
  const int64_t most = std::min({window.image[0] / (8 * overlap + 1), window.grid[0], window.image[0]});
  count_ =
      std::max<int64_t>(std::min(CeilDiv(channels * window.pixels() * Loops<LaneLoops>().lanes, kBandItems), most), 1);
}

Band Bands::MakeBand(int64_t index) const {
  if (count_ == 1) return {0, 0, 0, PaddedImage(window_, channels_)};
  const int64_t height = window_.image[0], rows = window_.grid[0];
  const int64_t stride = window_.stride[0], pad = window_.pad[0], span = window_.span(0);
  int64_t top, bottom, first_row, end_row;
  if (divided_ == kGrid) {
    first_row = index * rows / count_;
    end_row = (index + 1) * rows / count_;
    top = std::clamp<int64_t>(first_row * stride - pad, 0, height);
    bottom = std::clamp<int64_t>((end_row - 1) * stride - pad + span, top, height);
  } else {
    top = index * height / count_;
    bottom = (index + 1) * height / count_;
    first_row = std::clamp<int64_t>(CeilDiv(top + pad - span + 1, stride), 0, rows);
    end_row = std::clamp<int64_t>(CeilDiv(bottom + pad, stride), first_row, rows);
  }
  Window part = window_;
  part.image[0] = bottom - top;
  part.grid[0] = end_row - first_row;
  part.pad[0] = pad + top - first_row * stride;
  return {index, top * (window_.pixels() / height), first_row * (window_.points() / rows),
          PaddedImage(part, channels_)};
}

void Bands::ForEach(int64_t work, FunctionRef<void(const Band&, int64_t, int64_t)> body) const {
  const int64_t lanes = Loops<LaneLoops>().lanes;
  const int64_t grain = GrainFor(lanes * (channels_ * window_.pixels() + work * window_.points()) / count_);
  // A thread gets consecutive units, as in the kernels before and after, but goes through them band by band.
  ParallelFor(CeilDiv(units_, lanes) * count_, grain, [&](int64_t begin, int64_t end) {
    for (int64_t index = 0; index < count_; ++index) {
      const int64_t first_vector = CeilDiv(begin - index, count_), end_vector = CeilDiv(end - index, count_);
      if (first_vector < end_vector) body(MakeBand(index), first_vector * lanes, std::min(end_vector * lanes, units_));
    }
  });
}

}  // namespace chainerx
