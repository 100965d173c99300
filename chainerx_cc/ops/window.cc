#include "ops/window.h"

#include <algorithm>

#include "ops/op.h"

namespace chainerx {
namespace {

const OpDef kIm2colOp = Describe<Im2col>("im2col", "x window padding");
const OpDef kCol2imOp = Describe<Col2im>("col2im", "columns window", OpDef::kLinear);

// Small enough that no sum of products of two of them overflows.
constexpr int64_t kLargestSetting = int64_t{1} << 30;

void CheckSetting(const char* name, const Ints& values, int ndim, int64_t least) {
  if (values.size() != ndim) throw DimensionError(name, " ", values, " does not suit ", ndim, " spatial axes");
  for (const int64_t value : values) {
    if (value < least || value > kLargestSetting) {
      throw DimensionError(name, " must be from ", least, " to ", kLargestSetting, " on every axis, but is ", values);
    }
  }
}

Window Unplaced(const Sliding& sliding, int ndim) {
  Window window{{}, {}, sliding.ksize, sliding.stride, sliding.pad.value_or(Ints(ndim, 0)), sliding.dilate};
  CheckSetting("the kernel size", window.ksize, ndim, 1);
  CheckSetting("stride", window.stride, ndim, 1);
  CheckSetting("pad", window.pad, ndim, 0);
  CheckSetting("dilate", window.dilate, ndim, 1);
  CheckShape(window.ksize, 8);
  return window;
}

// Fills in the grid, which is zero on an axis where the window does not fit.
Window Placed(Window window, const Ints& image, bool same_pad, bool cover_all) {
  window.image = image;
  for (int axis = 0; axis < image.size(); ++axis) {
    const int64_t stride = window.stride[axis];
    const int64_t room = image[axis] + 2 * window.pad[axis] - window.span(axis) + (cover_all ? stride - 1 : 0);
    window.grid.push_back(same_pad ? CeilDiv(image[axis], stride) : room < 0 ? 0 : room / stride + 1);
    if (!same_pad) continue;
    window.pad[axis] = std::max<int64_t>((window.grid[axis] - 1) * stride + window.span(axis) - image[axis], 0) / 2;
  }
  return window;
}

std::string InWords(const Window& window) {
  return Text("a kernel of size ", window.ksize, " with stride ", window.stride, ", pad ", window.pad, " and dilate ",
              window.dilate);
}

Shape Leading(const Array& a) { return Part(a.shape(), 0, 2); }

}  // namespace

Ints SpatialShape(const Array& a) {
  if (a.ndim() < 2) throw DimensionError("an array of shape ", a.shape(), " lacks a batch axis or a channel axis");
  return Part(a.shape(), 2, a.ndim());
}

void CheckSpatialShape(const Array& a, const Ints& size) {
  if (SpatialShape(a) != size) throw DimensionError("the window was made for size ", size, ", not shape ", a.shape());
}

Window WindowOver(const Ints& image, const Sliding& sliding, bool cover_all) {
  const Window window = Placed(Unplaced(sliding, image.size()), image, !sliding.pad, cover_all);
  if (window.grid.contains(0)) throw DimensionError(InWords(window), " does not fit in an image of size ", image);
  CheckShape(window.grid, 8);
  return window;
}

Window WindowOnto(const Ints& grid, const Sliding& sliding, const std::optional<Ints>& given_image) {
  const Window unplaced = Unplaced(sliding, grid.size());
  CheckSetting("the input's size", grid, grid.size(), 1);
  Ints image;
  for (int axis = 0; axis < grid.size(); ++axis) {
    const int64_t stride = unplaced.stride[axis], reach = (grid[axis] - 1) * stride + unplaced.span(axis);
    image.push_back(sliding.pad ? reach - 2 * unplaced.pad[axis] : grid[axis] * stride);
  }
  image = given_image.value_or(image);
  CheckSetting("the output's size", image, grid.size(), 1);
  CheckShape(image, 8);

  Window window = Placed(unplaced, image, !sliding.pad, false);
  const Ints most = Placed(unplaced, image, !sliding.pad, true).grid;
  for (int axis = 0; axis < grid.size(); ++axis) {
    if (grid[axis] < window.grid[axis] || grid[axis] > most[axis]) {
      throw DimensionError("an output of size ", image, " does not suit an input of size ", grid, ": ", InWords(window),
                           " would take it to size ", window.grid);
    }
  }
  window.grid = grid;
  return window;
}

Shape ImageShape(const Array& a, const Window& window) { return Join(Leading(a), window.image); }
Shape GridShape(const Array& a, const Window& window) { return Join(Leading(a), window.grid); }
Shape ColumnShape(const Array& a, const Window& window) { return Join(Join(Leading(a), window.ksize), window.grid); }

Array Im2col(const Array& x, const Window& window, Scalar padding) {
  OpScope op(kIm2colOp, x, window, padding);
  CheckSpatialShape(x, window.image);
  Array columns = Empty(ColumnShape(x, window), x.dtype(), x.device());
  Launch(kIm2col, {x}, {columns}, window.Attrs(padding));
  return op.Done({x}, std::move(columns), kKeepNothing,
                 [window](const Saved& s, int) { return Col2im(s.gy(), window); });
}

Array Col2im(const Array& columns, const Window& window) {
  OpScope op(kCol2imOp, columns, window);
  CheckSpatialShape(columns, Join(window.ksize, window.grid));
  Array x = Empty(ImageShape(columns, window), columns.dtype(), columns.device());
  Launch(kCol2im, {columns}, {x}, window.Attrs());
  return op.Done({columns}, std::move(x), kKeepNothing,
                 [window](const Saved& s, int) { return Im2col(s.gy(), window); });
}

}  // namespace chainerx
