// Winograd's F(4x4, 3x3): each 4x4 tile of the output takes 36 multiplications for a pair of channels, not 144.
//
// Tiles and filters are transformed to 36 components, and the sum over channels is a matrix product for each component.
// All of that is done for one block of tiles at a time, so the transformed arrays never leave the cache.

#include "base/parallel.h"
#include "kernels/conv_methods.h"
#include "kernels/isa.h"

namespace chainerx {

namespace {

constexpr int64_t kComponents = 36, kBlockTiles = 64, kBlockChannels = 64;

// One matrix for each component.
class Components {
 public:
  // The extra cache line keeps a tile's components out of each other's cache sets.
  Components(int64_t rows, int64_t stride) : stride_(stride), size_(rows * stride | 16), data_(kComponents * size_) {}

  float* operator[](int64_t component) const { return &data_[component * size_]; }
  Tile At(int64_t row, int64_t column) const { return {&data_[row * stride_ + column], 6 * size_, size_}; }

 private:
  int64_t stride_, size_;
  Scratch<float> data_;
};

// Divides a batch into strips, each one tile high and as wide as the image, and the strips evenly into blocks.
struct Tiling {
  explicit Tiling(const Convolution& conv)
      : down(CeilDiv(conv.window.grid[0], 4)), across(CeilDiv(conv.window.grid[1], 4)), strips(conv.batch * down) {
    blocks = CeilDiv(strips, std::max<int64_t>(kBlockTiles / across, 1));
    most_strips = CeilDiv(strips, blocks);
  }

  Interval StripsOf(int64_t block) const { return {block * strips / blocks, (block + 1) * strips / blocks}; }
  int64_t TilesOf(int64_t block) const { return (StripsOf(block).end - StripsOf(block).begin) * across; }
  int64_t most_tiles() const { return most_strips * across; }

  int64_t down, across, strips, blocks, most_strips;
};

// Moves the tiles of a block between planes and the transformed domain, one vector of channels at a time.
class TileMover {
 public:
  // Tiles start `pad` pixels before the planes do, and overlap by `overlap`.
  TileMover(const Tiling& tiling, const Ints& shape, const Ints& pad, int64_t overlap, int64_t channels)
      : tiling_(tiling),
        height_(shape[0]),
        width_(shape[1]),
        channels_(channels),
        top_(pad[0]),
        overlap_(overlap),
        margin_(std::max<int64_t>(-pad[1], 0)),
        box_width_(margin_ + std::max(4 * tiling.across + overlap, width_ + pad[1])),
        box_height_(4 * std::min(tiling.most_strips, tiling.down) + overlap),
        places_(Offsets(margin_ + pad[1]).Then(box_height_, box_width_).Then(width_, 1)),
        box_(box_height_ * box_width_ * loops_.lanes) {
    ClearRows(0, box_height_);
  }

  // `to(tile, channel)` says where a vector of channels goes, counting both from the first.
  template <class To>
  void Read(int64_t block, const float* planes, Interval channels, WinogradLoops::Transform transform, To to) const {
    ForEachImage(block, [&](const Piece& piece) {
      ClearRows(0, piece.rows.begin);
      ClearRows(piece.rows.end, 4 * piece.strips + overlap_);
      for (int64_t c = channels.begin; c < channels.end; c += loops_.lanes) {
        loops_.to_lanes(PlanesOf(piece, planes, c, channels.end), RowsOf(piece));
        ForEachTile(piece, [&](int64_t tile, const Tile& pixels) { transform(pixels, to(tile, c - channels.begin)); });
      }
    });
  }

  void Write(int64_t block, const Components& from, const float* bias, float* planes, Interval channels) const {
    const WinogradLoops::Transform transform = Loops<WinogradLoops>().to_output;
    ForEachImage(block, [&](const Piece& piece) {
      for (int64_t c = channels.begin; c < channels.end; c += loops_.lanes) {
        ForEachTile(piece,
                    [&](int64_t tile, const Tile& pixels) { transform(from.At(tile, c - channels.begin), pixels); });
        loops_.from_lanes(RowsOf(piece), bias ? bias + c : nullptr, PlanesOf(piece, planes, c, channels.end));
      }
    });
  }

 private:
  // The part of a block that is in one image.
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
      const int64_t top = i % tiling_.down * 4 - top_, rows = 4 * strips + overlap_;
      const Interval inside{std::clamp<int64_t>(-top, 0, rows), std::clamp<int64_t>(height_ - top, 0, rows)};
      const int64_t first_row = i / tiling_.down * channels_ * height_ + std::clamp<int64_t>(top, 0, height_);
      visit(Piece{(i - begin) * tiling_.across, strips, first_row * width_, inside});
    }
  }

  template <class Visit>
  void ForEachTile(const Piece& piece, Visit visit) const {
    const int64_t lanes = loops_.lanes;
    for (int64_t i = 0, tile = piece.first_tile; i < piece.strips; ++i) {
      for (int64_t j = 0; j < tiling_.across; ++j) {
        visit(tile++, Tile{&box_[(4 * i * box_width_ + 4 * j + margin_) * lanes], box_width_ * lanes, lanes});
      }
    }
  }

  template <class T>
  Planes<T> PlanesOf(const Piece& piece, T* planes, int64_t channel, int64_t end) const {
    return {planes + piece.first_pixel + channel * height_ * width_, height_ * width_,
            std::min(loops_.lanes, end - channel), (piece.rows.end - piece.rows.begin) * width_};
  }

  LaneRows RowsOf(const Piece& piece) const {
    return {box_.data(), loops_.lanes, places_.data() + piece.rows.begin * width_};
  }

  void ClearRows(int64_t begin, int64_t end) const {
    std::fill_n(box_.data() + begin * box_width_ * loops_.lanes, (end - begin) * box_width_ * loops_.lanes, 0.0f);
  }

  const LaneLoops& loops_ = Loops<LaneLoops>();
  const Tiling& tiling_;
  int64_t height_, width_, channels_, top_, overlap_, margin_, box_width_, box_height_;
  Offsets places_;
  Scratch<float> box_;
};

// The transformed input of one block and group: the left-hand side of the products.
class InputTiles {
 public:
  InputTiles(const Convolution& conv, const Tiling& tiling, const float* x)
      : conv_(conv),
        x_(x),
        mover_(tiling, conv.window.image, conv.window.pad, 2, conv.groups * conv.inputs),
        lanes_(Loops<LaneLoops>().lanes),
        components_(CeilDiv(conv.inputs, lanes_) * tiling.most_tiles(), lanes_),
        tiles(Offsets().Then(tiling.most_tiles(), lanes_)),
        channels(Offsets().Then(CeilDiv(conv.inputs, lanes_), tiles.size() * lanes_).Then(lanes_, 1)) {}

  void Load(int64_t block, int64_t group) {
    if (std::exchange(loaded_, block * conv_.groups + group) == block * conv_.groups + group) return;
    mover_.Read(block, x_, {group * conv_.inputs, (group + 1) * conv_.inputs}, Loops<WinogradLoops>().from_image,
                [&](int64_t tile, int64_t channel) { return components_.At(tile, channels[channel]); });
  }

  const float* operator[](int64_t component) const { return components_[component]; }

 private:
  const Convolution& conv_;
  const float* x_;
  TileMover mover_;
  int64_t lanes_, loaded_ = -1;
  Components components_;

 public:
  const Offsets tiles, channels;
};

Interval ChannelsOf(const Convolution& conv, const Panels& panels, int64_t group, int64_t panel) {
  const int64_t first = group * conv.outputs + panels.begin(panel);
  return {first, first + panels.width(panel)};
}

void Convolve(const Convolution& conv, const float* x, const float* w, bool reversed, const float* bias, float* y) {
  const LaneLoops& loops = Loops<LaneLoops>();
  const WinogradLoops& transforms = Loops<WinogradLoops>();
  const Tiling tiling(conv);
  const Panels panels(conv.outputs, CeilDiv(ThreadCount(), tiling.blocks * conv.groups));
  const int64_t stride = panels.stride(), panel_count = conv.groups * panels.count();
  const int64_t first_tap = reversed ? 8 * stride : 0, tap_step = reversed ? -stride : stride;

  const int64_t grain = GrainForProducts(kComponents * tiling.most_tiles() * conv.inputs * stride);
  ParallelFor(tiling.blocks * panel_count, grain, [&](int64_t begin, int64_t end) {
    InputTiles input(conv, tiling, x);
    const TileMover output(tiling, conv.window.grid, {0, 0}, 0, conv.groups * conv.outputs);
    FilterPanel filters(conv, panels, w, reversed, kBlockChannels);
    const Components weights(std::min(kBlockChannels, conv.inputs), stride), sums(tiling.most_tiles(), stride);
    for (int64_t i = begin; i < end; ++i) {
      const int64_t block = i / panel_count, group = i % panel_count / panels.count(), panel = i % panels.count();
      const int64_t width = panels.padded_width(panel);
      input.Load(block, group);
      for (int64_t first = 0; first < conv.inputs; first += kBlockChannels) {
        const int64_t channels = std::min(kBlockChannels, conv.inputs - first);
        if (filters.Load(i % panel_count, {first, first + channels})) {
          for (int64_t c = 0; c < channels; ++c) {
            float* filter = filters.data() + c * 9 * stride + first_tap;
            for (int64_t j = 0; j < width; j += loops.lanes) {
              transforms.from_filter({filter + j, 3 * tap_step, tap_step}, weights.At(c, j));
            }
          }
        }
        const OffsetList tiles = input.tiles.Part(0, tiling.TilesOf(block)),
                         depth = input.channels.Part(first, channels);
        for (int64_t k = 0; k < kComponents; ++k) {
          loops.multiply({input[k], tiles, depth, weights[k], stride, width, {sums[k], stride}, first > 0});
        }
      }
      output.Write(block, sums, bias, y, ChannelsOf(conv, panels, group, panel));
    }
  });
}

void Forward(const Convolution& conv, const float* x, const float* w, const float* bias, float* y) {
  Convolve(conv, x, w, false, bias, y);
}

void Transpose(const Convolution& conv, const float* y, const float* w, const float* bias, float* x) {
  Convolve(conv.Reversed(), y, w, true, bias, x);
}

void FilterGrad(const Convolution& conv, const float* x, const float* y, float* w) {
  const LaneLoops& loops = Loops<LaneLoops>();
  const WinogradLoops& transforms = Loops<WinogradLoops>();
  const Tiling tiling(conv);
  const Panels panels(conv.outputs, CeilDiv(ThreadCount(), tiling.blocks * conv.groups));
  const int64_t stride = panels.stride();

  SumFilterGrad(conv, panels, tiling.blocks, w, [&](Interval blocks, Interval own, float* filters) {
    InputTiles input(conv, tiling, x);
    const TileMover output(tiling, conv.window.grid, {0, 0}, 0, conv.groups * conv.outputs);
    const Components grads(tiling.most_tiles(), stride), sums(std::min(kBlockChannels, conv.inputs), stride);
    for (int64_t block = blocks.begin; block < blocks.end; ++block) {
      const WinogradLoops::Transform to_filter = block > blocks.begin ? transforms.add_to_filter : transforms.to_filter;
      for (int64_t i = own.begin; i < own.end; ++i) {
        const int64_t group = i / panels.count(), panel = i % panels.count(), width = panels.padded_width(panel);
        input.Load(block, group);
        output.Read(block, y, ChannelsOf(conv, panels, group, panel), transforms.from_output,
                    [&](int64_t tile, int64_t channel) { return grads.At(tile, channel); });
        for (int64_t first = 0; first < conv.inputs; first += kBlockChannels) {
          const OffsetList channels = input.channels.Part(first, std::min(kBlockChannels, conv.inputs - first));
          const OffsetList tiles = input.tiles.Part(0, tiling.TilesOf(block));
          for (int64_t k = 0; k < kComponents; ++k) {
            loops.multiply({input[k], channels, tiles, grads[k], stride, width, {sums[k], stride}});
          }
          for (int64_t c = 0; c < channels.count; ++c) {
            float* filter = filters + ((i - own.begin) * conv.inputs + first + c) * 9 * stride;
            for (int64_t j = 0; j < width; j += loops.lanes) to_filter(sums.At(c, j), {filter + j, 3 * stride, stride});
          }
        }
      }
    }
  });
}

}  // namespace

const ConvMethod kWinogradConv{Forward, Transpose, FilterGrad};

}  // namespace chainerx
