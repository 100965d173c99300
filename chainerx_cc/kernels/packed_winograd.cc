// Winograd's method, with the tiles, phases and transforms of conv_winograd.cc. With the channels last, the transforms
// read and write the images in place.

#include <algorithm>
#include <cmath>

#include "kernels/copy.h"
#include "kernels/isa.h"
#include "kernels/packed_layer.h"
#include "kernels/winograd_loops.h"

namespace chainerx {
namespace {

// A tile is a square, or else a line across the image.
struct Form {
  explicit Form(int64_t taps_down, int64_t taps_across)
      : is_square(taps_down > 1),
        across(taps_across + 3),
        down(is_square ? across : 1),
        loops((is_square ? Loops<WinogradForms>().square : Loops<WinogradForms>().column)[taps_across - 2]) {}

  int64_t components() const { return down * across; }
  // Calls a transform on each vector of some channels. Steps go down and across.
  void Apply(WinogradLoops::Transform transform, int64_t channels, Tile from, Tile to) const {
    if (!is_square) from.row_stride = from.stride, to.row_stride = to.stride;
    for (; channels > 0; channels -= lanes, from.data += lanes, to.data += lanes) transform(from, to);
  }

  const bool is_square;
  const int64_t across, down;  // The components along each axis.
  const WinogradLoops& loops;
  const int64_t lanes = Loops<LaneLoops>().lanes;
};

// A matrix for each component, with a row for each tile.
class Components {
 public:
  Components(const Form& form, int64_t rows, int64_t columns)
      : stride(columns | 16), size_(RoomFor(rows * stride)), across_(form.across), data_(form.components() * size_) {}

  float* operator[](int64_t component) const { return data_.data() + component * size_; }
  Tile At(int64_t row, int64_t column) const { return {data_.data() + row * stride + column, across_ * size_, size_}; }

  const int64_t stride;

 private:
  int64_t size_, across_;
  Scratch<float> data_;
};

// Along an axis, a tile has this many points. They lie as far apart as the taps, so tiles may interleave.
int64_t TilePoints(const WindowAxis& axis) { return axis.taps > 1 ? 4 : 1; }
int64_t TileCount(const WindowAxis& axis) { return CeilDiv(axis.points, TilePoints(axis) * axis.dilate) * axis.dilate; }

// The first point of a tile, and how many of its points are on the grid.
struct Span {
  Span(const WindowAxis& axis, int64_t tile)
      : first(tile / axis.dilate * TilePoints(axis) * axis.dilate + tile % axis.dilate),
        count(first < axis.points ? std::min(CeilDiv(axis.points - first, axis.dilate), TilePoints(axis)) : 0) {}

  int64_t first, count;
};

// Tiles are numbered through the batch.
struct Place {
  Place(const WindowedImages& x, int64_t tile)
      : image(tile / TileCount(x.across) / TileCount(x.down)),
        down(x.down, tile / TileCount(x.across) % TileCount(x.down)),
        across(x.across, tile % TileCount(x.across)) {}

  int64_t image;
  Span down, across;
};

// The pixels of one phase of a tile, as a window at one point.
WindowAxis PixelsOf(const WindowAxis& axis, const Span& span, int64_t phase, int64_t count) {
  return {axis.pixels, 1, count, 1, -axis.Pixel(span.first, phase), axis.stride * axis.dilate};
}

bool IsInside(const WindowAxis& axis) { return axis.FirstTap(0) == 0 && axis.EndTap(0) == axis.taps; }

// The phases are put side by side, as if they were further channels.
void TransformInput(const WindowedImages& x, const Form& form, const Place& place, float* spare, const Components& to,
                    int64_t row) {
  const int64_t channels = x.channels;
  for (int64_t phase = 0; phase < x.down.stride * x.across.stride; ++phase) {
    const WindowAxis down = PixelsOf(x.down, place.down, phase / x.across.stride, form.down);
    const WindowAxis across = PixelsOf(x.across, place.across, phase % x.across.stride, form.across);
    Tile from{spare, form.across * channels, channels};
    if (IsInside(down) && IsInside(across)) {
      from = {const_cast<float*>(x.At(place.image, -down.pad, -across.pad)), down.dilate * across.pixels * channels,
              across.dilate * channels};
    } else {
      Gather({x.data, channels, down, across}, place.image, 1, spare, form.components() * channels, 0);
    }
    form.Apply(form.loops.from_image, channels, from, to.At(row, phase * channels));
  }
}

void TransformOutput(const PackedLayer& layer, const Form& form, const Place& place, const Block& block, float* spare,
                     const Tile& from, float* y) {
  const WindowAxis &down = layer.x.down, &across = layer.x.across;
  const int64_t row_step = down.dilate * layer.line_size(), step = across.dilate * layer.outputs;
  const int64_t corner = (place.image * down.points + place.down.first) * layer.line_size() +
                         place.across.first * layer.outputs + block.column;
  const bool is_whole = place.down.count == TilePoints(down) && place.across.count == 4;
  form.Apply(form.loops.to_output, block.columns, from,
             is_whole ? Tile{y + corner, row_step, step} : Tile{spare, 4 * block.columns, block.columns});
  for (int64_t i = 0; i < place.down.count; ++i) {
    const int64_t offset = corner + i * row_step;
    for (int64_t j = 0; !is_whole && j < place.across.count; ++j)
      std::copy_n(spare + (4 * i + j) * block.columns, block.columns, y + offset + j * step);
    Loops<ChannelLoops>().finish(place.across.count, block.columns, y + offset, step,
                                 layer.epilogue.From(offset, block.column));
  }
}

}  // namespace

void ConvolveByWinograd(const PackedLayer& layer, float* y) {
  const WindowedImages& x = layer.x;
  const Form form(x.down.taps / x.down.stride, x.across.taps / x.across.stride);
  const int64_t tiles = layer.batch * TileCount(x.down) * TileCount(x.across), terms = layer.w.dim(3);
  // Small weights are cheap to read again, and then a block's components stay in the second-level cache.
  const int64_t most_tiles = form.is_square && layer.w.nbytes() <= 1 << 20 ? 12 : 36;
  ForEachBlock(tiles, layer.outputs, most_tiles, form.components() * terms, [&](Block block) {
    const Components inputs(form, block.rows, terms), sums(form, block.rows, block.columns);
    const Scratch<float> spare(RoomFor(form.components() * std::max(x.channels, block.columns)));
    const auto filters = [&](int64_t i) {
      return layer.w.data<uint32_t>() + (i % form.components() * layer.outputs + block.column) * terms;
    };
    for (int64_t i = 0; i < block.rows; ++i) TransformInput(x, form, Place(x, block.row + i), spare.data(), inputs, i);
    for (int64_t i = 0; i < form.components(); ++i) {
      Loops<PackedLoops>().multiply[static_cast<int>(Precision::kFloat32)](
          {block.rows,
           block.columns,
           terms,
           inputs[i],
           4 * inputs.stride,
           filters(i),
           sums[i],
           sums.stride,
           {nullptr, nullptr, -INFINITY, INFINITY, nullptr},
           filters(i + 1)});
    }
    for (int64_t i = 0; i < block.rows; ++i)
      TransformOutput(layer, form, Place(x, block.row + i), block, spare.data(), sums.At(i, 0), y);
  });
}

Array WinogradFilters(const Array& filters) {
  const Array from = Dense(filters);
  const Form form(from.dim(2), from.dim(3));
  const Array to =
      Empty({form.down, form.across, from.dim(0), from.dim(1), kPanelColumns}, from.dtype(), from.device());
  const int64_t size = to.size() / form.components(), row = from.dim(3) * kPanelColumns;
  for (int64_t i = 0; i < size / kPanelColumns; ++i) {
    form.Apply(form.loops.from_filter, kPanelColumns, {from.data<float>() + i * from.dim(2) * row, row, kPanelColumns},
               {to.data<float>() + i * kPanelColumns, form.across * size, size});
  }
  return to;
}

}  // namespace chainerx
