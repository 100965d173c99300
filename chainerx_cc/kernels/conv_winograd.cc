// Winograd's F(4x4, 3x3): each 4x4 tile of the output takes 36 multiplications for a pair of channels, not 144.
//
// Tiles and filters are transformed to 36 components, and the sum over channels is a matrix product for each component.
// All of that is done for one block of tiles at a time, so the transformed arrays never leave the cache.
//
// Other windows come down to the same, or to its forms for 2, 4 or 5 taps and for one axis. With dilation, a tile's
// items lie that far apart, and tiles interleave. With a stride of 2, the even and the odd pixels along each axis are
// phases, and each phase meets half the taps: a 4x4 filter is four of 2x2, which take 100 multiplications, not 256. A
// volume is a batch of slices, and each tap along its depth is one more phase, which reads another slice.

#include "base/parallel.h"
#include "kernels/conv_methods.h"
#include "kernels/isa.h"
#include "kernels/winograd_loops.h"

namespace chainerx {

namespace {

// How tiles lie along one axis of the planes that are read, or of those that are written.
struct TileAxis {
  int64_t size;     // of the planes
  int64_t pad;      // The first tile starts so far before them.
  int64_t spacing;  // between the items of a tile
  int64_t step;     // from one group of interleaved tiles to the next
  int64_t overlap;  // how far a group reaches into the next
  int64_t phases, phase_step;
};

// The same across the slices of a volume, where a tile is one item thick.
struct SliceAxis {
  int64_t size, pad, taps, tap_step;
};

// Divides a batch into strips, each one group of tiles high and as wide as the image, and the strips evenly into
// blocks.
struct Tiling {
  // If `transposed`, the tiles cover the image, and otherwise the grid.
  Tiling(const Convolution& conv, bool transposed)
      : window(conv.window.Plane()), depth(conv.window.Depth()), transposed(transposed) {
    const auto groups = [&](int axis) {
      const int64_t cells = transposed ? CeilDiv(window.image[axis], window.stride[axis]) : window.grid[axis];
      return CeilDiv(cells, outputs(axis) * window.dilate[axis]);
    };
    down = groups(0), across = groups(1), strips = conv.batch * TargetSlices().size * down;
    strip_tiles = across * window.dilate[0] * window.dilate[1];
    blocks = BlockCount(transposed ? conv.Reversed() : conv, strips,
                        std::max<int64_t>((is_column() ? 192 : 64) / strip_tiles, 1));
    most_strips = CeilDiv(strips, blocks);
  }

  bool is_column() const { return window.ksize[1] == 1; }
  int64_t taps(int axis) const { return window.ksize[axis] / window.stride[axis]; }  // of one phase
  int64_t outputs(int axis) const { return taps(axis) > 1 ? std::min<int64_t>(7 - taps(axis), 4) : 1; }
  int64_t side(int axis) const { return outputs(axis) + taps(axis) - 1; }
  int64_t components() const { return side(0) * side(1); }
  int64_t phases() const { return window.stride[0] * window.stride[1] * depth.taps(); }
  const WinogradLoops& transforms() const {
    return (is_column() ? Loops<WinogradForms>().column : Loops<WinogradForms>().square)[taps(0) - 2];
  }

  TileAxis Source(int axis) const {
    const int64_t stride = window.stride[axis], dilate = window.dilate[axis], pad = window.pad[axis];
    const int64_t step = outputs(axis) * dilate, overlap = (taps(axis) - 1) * dilate;
    if (!transposed) return {window.image[axis], pad, stride * dilate, stride * step, stride * overlap, stride, 1};
    // Under an odd padding, the odd pixels are made from points that lie one further on.
    const int64_t shift = pad % stride;
    return {window.grid[axis], overlap - pad / stride, dilate, step, overlap + shift, stride, shift};
  }

  TileAxis Target(int axis) const {
    const int64_t phases = transposed ? window.stride[axis] : 1, spacing = phases * window.dilate[axis];
    return {(transposed ? window.image : window.grid)[axis], 0, spacing, outputs(axis) * spacing, 0, phases, 1};
  }

  SliceAxis SourceSlices() const {
    if (!transposed) return {depth.image[0], depth.pad[0], depth.taps(), depth.dilate[0]};
    return {depth.grid[0], -depth.pad[0], depth.taps(), -depth.dilate[0]};
  }
  SliceAxis TargetSlices() const { return {(transposed ? depth.image : depth.grid)[0], 0, 1, 0}; }

  // The taps of one phase, in a filter whose taps are `stride` apart.
  Tile TapsOf(int64_t phase, float* filter, int64_t stride) const {
    filter += phase % depth.taps() * window.taps() * stride;
    phase /= depth.taps();
    int64_t steps[] = {window.ksize[1] * stride, stride};
    for (const int axis : {0, 1}) {
      const int64_t phases = window.stride[axis], own = (axis == 0 ? phase / window.stride[1] : phase) % phases;
      filter += (transposed ? (own + window.pad[axis]) % phases + window.ksize[axis] - phases : own) * steps[axis];
      steps[axis] *= transposed ? -phases : phases;
    }
    return {filter, steps[0], steps[1]};
  }

  Interval StripsOf(int64_t block) const { return {block * strips / blocks, (block + 1) * strips / blocks}; }
  int64_t TilesOf(int64_t block) const { return (StripsOf(block).end - StripsOf(block).begin) * strip_tiles; }
  int64_t most_tiles() const { return most_strips * strip_tiles; }

  Window window, depth;
  bool transposed;
  int64_t down, across, strips, strip_tiles, blocks, most_strips;
};

// One matrix for each component.
class Components {
 public:
  // The extra cache line keeps a tile's components out of each other's cache sets.
  Components(const Tiling& tiling, int64_t rows, int64_t stride)
      : stride_(stride), size_(rows * stride | 16), side_(tiling.side(1)), data_(tiling.components() * size_) {}

  float* operator[](int64_t component) const { return &data_[component * size_]; }
  Tile At(int64_t row, int64_t column) const { return {&data_[row * stride_ + column], side_ * size_, size_}; }

 private:
  int64_t stride_, size_, side_;
  Scratch<float> data_;
};

// Moves the tiles of a block between planes and the transformed domain, one vector of channels at a time. Tiles are
// numbered through one phase after another, with room for the most that a block has.
class TileMover {
 public:
  TileMover(const Tiling& tiling, const SliceAxis& z, const TileAxis& y, const TileAxis& x, int64_t channels)
      : tiling_(tiling),
        z_(z),
        y_(y),
        x_(x),
        channels_(channels),
        margin_(std::max<int64_t>(-x.pad, 0)),
        box_width_(margin_ + std::max(tiling.across * x.step + x.overlap, x.size + x.pad)),
        most_strips_(std::min(tiling.most_strips, tiling.down)),
        box_height_(most_strips_ * y.step + y.overlap),
        places_(Offsets(margin_ + x.pad).Then(box_height_, box_width_).Then(x.size, 1)),
        phases_(Offsets(margin_).Then(y.phases, y.phase_step * box_width_).Then(x.phases, x.phase_step)),
        corners_(Offsets()
                     .Then(most_strips_, y.step * box_width_)
                     .Then(tiling.window.dilate[0], box_width_)
                     .Then(tiling.across, x.step)
                     .Then(tiling.window.dilate[1], 1)),
        box_(box_height_ * box_width_ * loops_.lanes) {
    ClearRows(0, box_height_);
  }

  // `to(tile, channel)` says where a vector of channels goes, counting both from the first.
  template <class To>
  void Read(int64_t block, const float* planes, Interval channels, WinogradLoops::Transform transform, To to) const {
    ForEachImage(block, [&](const Piece& piece) {
      ClearRows(0, piece.rows.begin);
      ClearRows(piece.rows.end, piece.strips * y_.step + y_.overlap);
      for (int64_t c = channels.begin; c < channels.end; c += loops_.lanes) {
        loops_.to_lanes(PlanesOf(piece, planes, c, channels.end), RowsOf(piece));
        ForEachTile(piece, [&](int64_t tile, const Tile& pixels) { transform(pixels, to(tile, c - channels.begin)); });
      }
    });
  }

  void Write(const Convolution& conv, int64_t block, const Components& from, const float* bias, float* planes,
             Interval channels) const {
    const WinogradLoops::Transform transform = tiling_.transforms().to_output;
    ForEachImage(block, [&](const Piece& piece) {
      for (int64_t c = channels.begin; c < channels.end; c += loops_.lanes) {
        ForEachTile(piece,
                    [&](int64_t tile, const Tile& pixels) { transform(from.At(tile, c - channels.begin), pixels); });
        loops_.from_lanes(RowsOf(piece), bias ? bias + c : nullptr, PlanesOf(piece, planes, c, channels.end));
        conv.Finish(PlanesOf(piece, planes, c, channels.end));
      }
    });
  }

 private:
  // The part of a block that is in one image, or for one tap in one slice.
  struct Piece {
    int64_t first_tile, strips;
    int64_t first_pixel;  // in the array, for channel 0
    Interval rows;        // those of the box that are inside the image
  };

  template <class Visit>
  void ForEachImage(int64_t block, Visit visit) const {
    const auto [begin, end] = tiling_.StripsOf(block);
    for (int64_t i = begin, strips; i < end; i += strips) {
      strips = std::min(tiling_.down - i % tiling_.down, end - i);
      const int64_t top = i % tiling_.down * y_.step - y_.pad, rows = strips * y_.step + y_.overlap;
      const Interval inside{std::clamp<int64_t>(-top, 0, rows), std::clamp<int64_t>(y_.size - top, 0, rows)};
      const int64_t slices = tiling_.TargetSlices().size, image = i / tiling_.down / slices;
      for (int64_t tap = 0; tap < z_.taps; ++tap) {
        const int64_t slice = i / tiling_.down % slices - z_.pad + tap * z_.tap_step;
        const int64_t first_tile = tap * tiling_.most_tiles() + (i - begin) * tiling_.strip_tiles;
        const int64_t row = (image * channels_ * z_.size + slice) * y_.size + std::clamp<int64_t>(top, 0, y_.size);
        const bool is_padding = slice < 0 || slice >= z_.size;
        visit(is_padding ? Piece{first_tile, strips, 0, {0, 0}} : Piece{first_tile, strips, row * x_.size, inside});
      }
    }
  }

  template <class Visit>
  void ForEachTile(const Piece& piece, Visit visit) const {
    const int64_t lanes = loops_.lanes, count = piece.strips * tiling_.strip_tiles;
    Tile pixels{nullptr, y_.spacing * box_width_ * lanes, x_.spacing * lanes};
    for (int64_t phase = 0; phase < phases_.size(); ++phase) {
      const int64_t first = phase * z_.taps * tiling_.most_tiles() + piece.first_tile;
      for (int64_t i = 0; i < count; ++i) {
        pixels.data = &box_[(phases_[phase] + corners_[i]) * lanes];
        visit(first + i, pixels);
      }
    }
  }

  template <class T>
  Planes<T> PlanesOf(const Piece& piece, T* planes, int64_t channel, int64_t end) const {
    const int64_t stride = z_.size * y_.size * x_.size;
    return {planes + piece.first_pixel + channel * stride, stride, std::min(loops_.lanes, end - channel),
            (piece.rows.end - piece.rows.begin) * x_.size};
  }

  LaneRows RowsOf(const Piece& piece) const {
    return {box_.data(), loops_.lanes, places_.data() + piece.rows.begin * x_.size};
  }

  void ClearRows(int64_t begin, int64_t end) const {
    std::fill_n(box_.data() + begin * box_width_ * loops_.lanes, (end - begin) * box_width_ * loops_.lanes, 0.0f);
  }

  const LaneLoops& loops_ = Loops<LaneLoops>();
  const Tiling& tiling_;
  SliceAxis z_;
  TileAxis y_, x_;
  int64_t channels_, margin_, box_width_, most_strips_, box_height_;
  Offsets places_, phases_, corners_;
  Scratch<float> box_;
};

// The transformed input of one block and group: the left-hand side of the products.
class InputTiles {
 public:
  // The sums run over `joined` phases of each channel: all of them, or in a transpose only those along the depth.
  InputTiles(const Convolution& conv, const Tiling& tiling, const float* x)
      : joined(tiling.transposed ? tiling.depth.taps() : tiling.phases()),
        block_channels(joined > 1 ? std::min<int64_t>(32, 128 / joined) : 64),
        conv_(conv),
        x_(x),
        transform_(tiling.transforms().from_image),
        mover_(tiling, tiling.SourceSlices(), tiling.Source(0), tiling.Source(1), conv.groups * conv.inputs),
        lanes_(Loops<LaneLoops>().lanes),
        phase_size_(tiling.most_tiles() * lanes_),
        components_(tiling, CeilDiv(conv.inputs, lanes_) * tiling.phases() * tiling.most_tiles(), lanes_),
        tiles_(Offsets().Then(tiling.most_tiles(), lanes_)),
        terms_(Offsets()
                   .Then(CeilDiv(conv.inputs, lanes_), tiling.phases() * phase_size_)
                   .Then(lanes_, 1)
                   .Then(joined, phase_size_)) {}

  void Load(int64_t block, int64_t group) {
    if (std::exchange(loaded_, block * conv_.groups + group) == block * conv_.groups + group) return;
    mover_.Read(block, x_, {group * conv_.inputs, (group + 1) * conv_.inputs}, transform_,
                [&](int64_t tile, int64_t channel) { return components_.At(tile, terms_[channel * joined]); });
  }

  const float* Of(int64_t component, int64_t phase = 0) const { return components_[component] + phase * phase_size_; }
  OffsetList Tiles(int64_t count) const { return tiles_.Part(0, count); }
  OffsetList Terms(int64_t channel, int64_t count) const { return terms_.Part(channel * joined, count * joined); }

  const int64_t joined, block_channels;

 private:
  const Convolution& conv_;
  const float* x_;
  WinogradLoops::Transform transform_;
  TileMover mover_;
  int64_t lanes_, phase_size_, loaded_ = -1;
  Components components_;
  Offsets tiles_, terms_;
};

Interval ChannelsOf(const Convolution& conv, const Panels& panels, int64_t group, int64_t panel) {
  const int64_t first = group * conv.outputs + panels.begin(panel);
  return {first, first + panels.width(panel)};
}

// For a transpose, `conv` has its inputs and outputs exchanged; its window counts only for the number of taps.
void Convolve(const Convolution& conv, const Tiling& tiling, const float* x, Filters w, const float* bias, float* y) {
  const LaneLoops& loops = Loops<LaneLoops>();
  const WinogradLoops::Transform from_filter = tiling.transforms().from_filter;
  const Panels panels(conv.outputs, tiling.blocks * conv.groups);
  const int64_t stride = panels.stride(), panel_count = conv.groups * panels.count(), components = tiling.components();
  const int64_t filter_size = conv.window.taps() * stride, most_tiles = tiling.most_tiles();

  const int64_t grain = GrainForProducts(components * tiling.phases() * most_tiles * conv.inputs * stride);
  ParallelFor(tiling.blocks * panel_count, grain, [&](int64_t begin, int64_t end) {
    InputTiles input(conv, tiling, x);
    const int64_t joined = input.joined, apart = tiling.phases() / joined;
    const TileMover output(tiling, tiling.TargetSlices(), tiling.Target(0), tiling.Target(1),
                           conv.groups * conv.outputs);
    FilterPanel filters(conv, panels, w, tiling.transposed, input.block_channels);
    const Components weights(tiling, std::min(input.block_channels, conv.inputs) * joined, stride);
    const Components sums(tiling, apart * most_tiles, stride);
    for (int64_t i = begin; i < end; ++i) {
      const int64_t block = i / panel_count, group = i % panel_count / panels.count(), panel = i % panels.count();
      const int64_t width = panels.padded_width(panel);
      input.Load(block, group);
      for (int64_t first = 0; first < conv.inputs; first += input.block_channels) {
        const int64_t channels = std::min(input.block_channels, conv.inputs - first);
        const bool transforms = filters.Load(i % panel_count, {first, first + channels}) || apart > 1;
        for (int64_t phase = 0; phase < apart; ++phase) {
          for (int64_t part = 0; part < joined && transforms; ++part) {
            Tile taps = tiling.TapsOf(phase * joined + part, filters.data(), stride);
            for (int64_t c = 0; c < channels; ++c, taps.data += filter_size) {
              for (int64_t j = 0; j < width; j += loops.lanes) {
                from_filter({taps.data + j, taps.row_stride, taps.stride}, weights.At(c * joined + part, j));
              }
            }
          }
          const OffsetList tiles = input.Tiles(tiling.TilesOf(block)), depth = input.Terms(first, channels);
          for (int64_t k = 0; k < components; ++k) {
            const LaneRows rows{sums[k] + phase * most_tiles * stride, stride};
            loops.multiply({input.Of(k, phase * joined), tiles, depth, weights[k], stride, width, rows, first > 0});
          }
        }
      }
      output.Write(conv, block, sums, bias, y, ChannelsOf(conv, panels, group, panel));
    }
  });
}

// The same problem with whole phases. A filter of 5 taps at a stride of 2, say, gains a sixth, which is zero.
Convolution Completed(Convolution conv) {
  Window& window = conv.window;
  for (int axis = std::max(window.ndim() - 2, 0); axis < window.ndim(); ++axis) {
    if (window.stride[axis] == 2 && window.ksize[axis] > 3) window.ksize[axis] += window.ksize[axis] % 2;
  }
  return conv;
}

// Calls visit(item, completed item) for each item of the filters.
template <class Visit>
void ForEachItem(const Convolution& conv, const Convolution& completed, Visit visit) {
  const Window plane = conv.window.Plane(), whole = completed.window.Plane();
  const Offsets places = Offsets().Then(plane.ksize[0], whole.ksize[1]).Then(plane.ksize[1], 1);
  const int64_t taps = plane.taps(), whole_taps = whole.taps();
  ParallelFor(conv.filter_size() / taps, GrainFor(2 * taps), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      for (int64_t tap = 0; tap < taps; ++tap) visit(i * taps + tap, i * whole_taps + places[tap]);
    }
  });
}

template <bool kTranspose>
void Pass(const Convolution& conv, const float* from, Filters w, const float* bias, float* to) {
  const Convolution completed = Completed(conv);
  if (completed.window.ksize == conv.window.ksize) {
    return Convolve(kTranspose ? conv.Reversed() : conv, Tiling(conv, kTranspose), from, w, bias, to);
  }
  const WideFilters wide(conv, w);
  const Scratch<float> whole(completed.filter_size());
  ParallelFor(completed.filter_size(), GrainFor(1),
              [&](int64_t i, int64_t end) { std::fill(&whole[i], &whole[end], 0.0f); });
  ForEachItem(conv, completed, [own = wide.data(), to = whole.data()](int64_t i, int64_t j) { to[j] = own[i]; });
  Pass<kTranspose>(completed, from, whole.data(), bias, to);
}

void FilterGrad(const Convolution& conv, const float* x, const float* y, float* w) {
  if (const Convolution completed = Completed(conv); !(completed.window.ksize == conv.window.ksize)) {
    const Scratch<float> whole(completed.filter_size());
    FilterGrad(completed, x, y, whole.data());
    return ForEachItem(conv, completed, [w, from = whole.data()](int64_t i, int64_t j) { w[i] = from[j]; });
  }
  const LaneLoops& loops = Loops<LaneLoops>();
  const Tiling tiling(conv, false);
  const WinogradLoops& transforms = tiling.transforms();
  const Panels panels(conv.outputs, tiling.blocks * conv.groups);
  const int64_t stride = panels.stride(), phases = tiling.phases(), filter_size = conv.window.taps() * stride;

  SumFilterGrad(conv, panels, tiling.blocks, w, [&](Interval blocks, Interval own, float* filters) {
    InputTiles input(conv, tiling, x);
    const TileMover output(tiling, tiling.TargetSlices(), tiling.Target(0), tiling.Target(1),
                           conv.groups * conv.outputs);
    const Components grads(tiling, tiling.most_tiles(), stride);
    const Components sums(tiling, std::min(input.block_channels, conv.inputs) * phases, stride);
    for (int64_t block = blocks.begin; block < blocks.end; ++block) {
      const WinogradLoops::Transform to_filter = block > blocks.begin ? transforms.add_to_filter : transforms.to_filter;
      for (int64_t i = own.begin; i < own.end; ++i) {
        const int64_t group = i / panels.count(), panel = i % panels.count(), width = panels.padded_width(panel);
        input.Load(block, group);
        output.Read(block, y, ChannelsOf(conv, panels, group, panel), transforms.from_output,
                    [&](int64_t tile, int64_t channel) { return grads.At(tile, channel); });
        for (int64_t first = 0; first < conv.inputs; first += input.block_channels) {
          const int64_t channels = std::min(input.block_channels, conv.inputs - first);
          const OffsetList terms = input.Terms(first, channels), tiles = input.Tiles(tiling.TilesOf(block));
          for (int64_t k = 0; k < tiling.components(); ++k) {
            loops.multiply({input.Of(k), terms, tiles, grads[k], stride, width, {sums[k], stride}});
          }
          for (int64_t phase = 0; phase < phases; ++phase) {
            Tile taps = tiling.TapsOf(phase, filters + ((i - own.begin) * conv.inputs + first) * filter_size, stride);
            for (int64_t c = 0; c < channels; ++c, taps.data += filter_size) {
              for (int64_t j = 0; j < width; j += loops.lanes) {
                to_filter(sums.At(c * phases + phase, j), {taps.data + j, taps.row_stride, taps.stride});
              }
            }
          }
        }
      }
    }
  });
}

bool HasForm(const Window& window) {
  // Each tap along the depth keeps its own transformed tiles, so many would take too much working memory.
  if (window.ndim() == 3) return window.stride[0] == 1 && window.ksize[0] <= 7 && HasForm(window.Plane());
  if (window.ndim() != 2) return false;
  for (const int axis : {0, 1}) {
    const int64_t stride = window.stride[axis], dilate = window.dilate[axis];
    if (stride > 2 || window.ksize[axis] % stride != 0 || (stride > 1 && dilate > 1)) return false;
    if (dilate > window.grid[axis] || window.pad[axis] < 0) return false;
  }
  const int64_t taps = window.ksize[0] / window.stride[0];
  return taps >= 2 && taps <= 5 && (window.ksize[1] == 1 || window.ksize[1] == taps * window.stride[1]);
}

}  // namespace

// Compares estimates of the cycles that one input channel and one vector of outputs take.
bool WinogradIsFaster(const Convolution& conv, bool against_pairs) {
  const Convolution completed = Completed(conv);
  if (!HasForm(completed.window)) return false;
  const Tiling tiling(completed, false);
  // The forms for one axis save at most half, which only a long signal of many channels keeps.
  const int64_t channels = std::min(conv.inputs, conv.outputs), points = conv.batch * conv.window.points();
  if (tiling.is_column() ? channels < 32 || points < 2048 : channels < 8) return false;
  const double transform = tiling.is_column() ? 70 : 200, tiles = tiling.strips * tiling.strip_tiles;
  const double tile = tiling.components() / 0.9 + transform / conv.inputs + transform / conv.outputs;
  // Completing the filters sends them through memory twice more.
  const double filter = completed.window.ksize == conv.window.ksize ? transform : 6 * transform;
  return tiling.phases() * (tiles * tile + filter) < conv.window.taps() * (against_pairs ? 0.55 : 1.0) * points;
}

const ConvMethod kWinogradConv{Pass<false>, Pass<true>, FilterGrad};

}  // namespace chainerx
