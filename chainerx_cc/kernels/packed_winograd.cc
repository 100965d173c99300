// F(4x4, 3x3), as in conv_winograd.cc. With the channels last, the transforms read and write the images in place.

#include <algorithm>
#include <cmath>

#include "kernels/copy.h"
#include "kernels/isa.h"
#include "kernels/lanes.h"
#include "kernels/packed_layer.h"

namespace chainerx {
namespace {

constexpr int64_t kComponents = 36;

// A matrix for each component, with a row for each tile.
class Components {
 public:
  Components(int64_t rows, int64_t columns)
      : stride(columns | 16), size_(RoomFor(rows * stride)), data_(kComponents * size_) {}

  float* operator[](int64_t component) const { return data_.data() + component * size_; }
  Tile At(int64_t row, int64_t column) const { return {data_.data() + row * stride + column, 6 * size_, size_}; }

  const int64_t stride;

 private:
  int64_t size_;
  ThreadScratch data_;
};

// The images under a window of 6x6 pixels for each tile of the result.
WindowedImages Tiled(WindowedImages x) {
  for (WindowAxis* axis : {&x.down, &x.across})
    axis->taps = 6, axis->stride = 4, axis->points = CeilDiv(axis->points, 4);
  return x;
}

// Where a tile starts in the result. Tiles are numbered through the batch.
struct Place {
  Place(const WindowedImages& tiled, int64_t tile)
      : image(tile / tiled.across.points / tiled.down.points),
        top(tile / tiled.across.points % tiled.down.points * 4),
        left(tile % tiled.across.points * 4) {}

  int64_t image, top, left;
};

void TransformInput(const WindowedImages& tiled, int64_t tile, float* spare, const Components& to, int64_t row) {
  const Place place(tiled, tile);
  const int64_t top = place.top - tiled.down.pad, left = place.left - tiled.across.pad, channels = tiled.channels;
  Tile from{spare, 6 * channels, channels};
  if (top < 0 || left < 0 || top + 6 > tiled.down.pixels || left + 6 > tiled.across.pixels) {
    Gather(tiled, tile, 1, spare, kComponents * channels, 0);
  } else {
    from = {const_cast<float*>(tiled.At(place.image, top, left)), tiled.across.pixels * channels, channels};
  }
  const auto transform = Loops<WinogradLoops>().from_image;
  const int64_t lanes = Loops<LaneLoops>().lanes;
  for (int64_t channel = 0; channel < channels; channel += lanes, from.data += lanes)
    transform(from, to.At(row, channel));
}

void TransformOutput(const PackedLayer& layer, const Place& place, const Block& block, float* spare,
                     const Components& from, int64_t row, float* y) {
  const int64_t height = layer.x.down.points, width = layer.x.across.points, n = layer.outputs;
  const int64_t rows = std::min<int64_t>(height - place.top, 4), columns = std::min<int64_t>(width - place.left, 4);
  const int64_t corner = ((place.image * height + place.top) * width + place.left) * n + block.column;
  const bool is_whole = rows == 4 && columns == 4;
  Tile to = is_whole ? Tile{y + corner, width * n, n} : Tile{spare, 4 * block.columns, block.columns};
  const auto transform = Loops<WinogradLoops>().to_output;
  const int64_t lanes = Loops<LaneLoops>().lanes;
  for (int64_t column = 0; column < block.columns; column += lanes, to.data += lanes)
    transform(from.At(row, column), to);
  for (int64_t i = 0; i < rows; ++i) {
    const int64_t offset = corner + i * width * n;
    for (int64_t j = 0; !is_whole && j < columns; ++j)
      std::copy_n(spare + (4 * i + j) * block.columns, block.columns, y + offset + j * n);
    Loops<ChannelLoops>().finish(columns, block.columns, y + offset, n, layer.epilogue.From(offset, block.column));
  }
}

}  // namespace

void ConvolveByWinograd(const PackedLayer& layer, float* y) {
  const WindowedImages tiled = Tiled(layer.x);
  const int64_t tiles = layer.batch * tiled.down.points * tiled.across.points, channels = tiled.channels;
  // Small weights are cheap to read again, and then a block's components stay in the second-level cache.
  const int64_t most_tiles = layer.w.nbytes() <= 1 << 20 ? 12 : 36;
  ForEachBlock(tiles, layer.outputs, most_tiles, kComponents * channels, [&](Block block) {
    const Components inputs(block.rows, channels), sums(block.rows, block.columns);
    const ThreadScratch spare(RoomFor(kComponents * std::max(channels, block.columns)));
    const auto filters = [&](int64_t i) {
      return layer.w.data<uint32_t>() + (i % kComponents * layer.outputs + block.column) * channels;
    };
    for (int64_t i = 0; i < block.rows; ++i) TransformInput(tiled, block.row + i, spare.data(), inputs, i);
    for (int64_t i = 0; i < kComponents; ++i) {
      Loops<PackedLoops>().multiply[static_cast<int>(Precision::kFloat32)](
          {block.rows, block.columns, channels, inputs[i], 4 * inputs.stride, filters(i), sums[i], sums.stride,
           Epilogue{nullptr, nullptr, -INFINITY, INFINITY, nullptr}, filters(i + 1)});
    }
    for (int64_t i = 0; i < block.rows; ++i)
      TransformOutput(layer, Place(tiled, block.row + i), block, spare.data(), sums, i, y);
  });
}

Array WinogradFilters(const Array& filters) {
  const Array from = Dense(filters);
  const Array to = Empty({6, 6, from.dim(0), from.dim(1), kPanelColumns}, Dtype::kFloat32, from.device());
  const int64_t size = to.size() / kComponents;
  for (int64_t i = 0; i < size; i += Loops<LaneLoops>().lanes) {
    float* taps = from.data<float>() + i / kPanelColumns * 9 * kPanelColumns + i % kPanelColumns;
    Loops<WinogradLoops>().from_filter({taps, 3 * kPanelColumns, kPanelColumns},
                                       {to.data<float>() + i, 6 * size, size});
  }
  return to;
}

}  // namespace chainerx
