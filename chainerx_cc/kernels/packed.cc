#include <algorithm>
#include <optional>

#include "base/parallel.h"
#include "kernels/copy.h"
#include "kernels/elementwise.h"
#include "kernels/isa.h"
#include "kernels/packed_layer.h"
#include "kernels/pairs.h"
#include "kernels/pairs_loops.h"

namespace chainerx {
namespace {

// A block of this many rows reads each weight seldom enough for the memory, and stays in the second-level cache.
constexpr int64_t kBlockRows = 96;
constexpr int64_t kThreadWork = 1 << 17;

WindowedImages Under(const Scalar* window, const float* data, int64_t height, int64_t width, int64_t channels) {
  const auto axis = [&](int i, int64_t pixels) -> WindowAxis {
    const auto attr = [&](int first) { return window[first + i].as_int(); };
    return {pixels, attr(0), attr(2), attr(4), attr(6), attr(8)};
  };
  return {data, channels, axis(0, height), axis(1, width)};
}

// Layer i of a call, for images of this shape.
PackedLayer LayerOf(const KernelCall& call, int i, const float* data, const Shape& shape) {
  const Scalar *window = &call.attrs[i * kLayerAttrs], *rest = window + kWindowAttrs;
  const Array vectors = Dense(call.in[3 + 2 * i]);
  const int64_t row = rest[3].as_int();
  const Loop activation = row < 0 ? nullptr : LoopOf(static_cast<Elementwise>(row), Dtype::kFloat32);
  return {shape[0],
          rest[0].as_int(),
          Under(window, data, shape[1], shape[2], shape[3]),
          Dense(call.in[2 + 2 * i]),
          vectors,
          {vectors.data<float>(), nullptr, rest[1].as<float>(), rest[2].as<float>(), activation},
          call.in[2 + 2 * i].dtype() == Dtype::kBFloat16 ? PairArithmetic() : Arithmetic::kFloats};
}

bool IsIdentity(const WindowAxis& axis) {
  return axis.taps == 1 && axis.stride == 1 && axis.pad == 0 && axis.points == axis.pixels;
}

// Rounds the first `terms` floats in each row of a, and multiplies those.
void MultiplyInInt8(PackedProduct p, int64_t terms, const Array& vectors) {
  const PackedLoops& loops = Loops<PackedLoops>();
  const int64_t stride = RoomFor(p.words), columns = (vectors.size() - 4 * p.words) / 3;
  const float* factors = vectors.data<float>() + 3 * columns;
  const Scratch<float> rounded(p.m * stride), scales(p.m * sizeof(RowScale) / sizeof(float)), spare(terms);
  RowScale* row_scales = reinterpret_cast<RowScale*>(scales.data());
  for (int64_t i = 0; i < p.m; ++i) {
    const float* row = static_cast<const float*>(p.a) + i * p.a_stride / 4;
    uint8_t* bytes = reinterpret_cast<uint8_t*>(rounded.data() + i * stride);
    row_scales[i] = loops.quantize(terms, row, factors, spare.data(), bytes);
    std::fill(bytes + terms, bytes + 4 * p.words, 0);
  }
  p.a = rounded.data(), p.a_stride = 4 * stride, p.row_scales = row_scales;
  p.column_scales = p.epilogue.bias + columns, p.column_sums = p.column_scales + columns;
  loops.multiply[static_cast<int>(Precision::kInt8)](p);
}

void MultiplyInPairs(PackedProduct p, Arithmetic arithmetic) {
  const int64_t stride = RoomFor(p.words);
  const Scratch<float> pairs(p.m * stride);
  Loops<PairLoops>().along({arithmetic, {p.a, p.a_stride / 4}, p.m, 2 * p.words, pairs.data(), stride});
  p.a = pairs.data(), p.a_stride = 4 * stride;
  Loops<PackedLoops>().multiply_pairs(p, arithmetic);
}

// Makes a block of a dense layer's result, whose first item is at `to`.
void Multiply(const PackedLayer& layer, const Block& block, float* to) {
  const WindowedImages& x = layer.x;
  const int64_t words = layer.w.dim(1), terms = words * layer.w.dim(3), n = layer.outputs;
  PackedProduct product{block.rows,
                        block.columns,
                        words,
                        x.data + block.row * x.channels,
                        4 * x.channels,
                        layer.w.data<uint32_t>() + block.column * words,
                        to,
                        n,
                        layer.epilogue.From(block.row * n + block.column, block.column)};
  std::optional<Scratch<float>> windows;
  if (!IsIdentity(x.down) || !IsIdentity(x.across) || terms != x.channels) {
    Gather(x, block.row, block.rows, windows.emplace(block.rows * RoomFor(terms)).data(), terms, RoomFor(terms));
    product.a = windows->data(), product.a_stride = 4 * RoomFor(terms);
  }
  if (layer.w.dtype() == Dtype::kInt8) {
    return MultiplyInInt8(product, x.down.taps * x.across.taps * x.channels, layer.vectors);
  }
  if (layer.arithmetic != Arithmetic::kFloats) return MultiplyInPairs(product, layer.arithmetic);
  const Precision precision = layer.w.dtype() == Dtype::kBFloat16 ? Precision::kBFloat16 : Precision::kFloat32;
  Loops<PackedLoops>().multiply[static_cast<int>(precision)](product);
}

// Calls body(first, count) on nearly equal parts of some rows. Twelve rows are whole tiles in float32 and int8.
void InParts(int64_t first, int64_t count, int64_t most, FunctionRef<void(int64_t, int64_t)> body) {
  const int64_t step = std::min(CeilDiv(CeilDiv(count, CeilDiv(count, most)), 12) * 12, most);
  for (int64_t row = 0; row < count; row += step) body(first + row, std::min(step, count - row));
}

// Makes whole lines of a dense layer's result, on this thread.
void MultiplyLines(const PackedLayer& layer, int64_t line, int64_t count, float* to) {
  const int64_t first = line * layer.x.across.points;
  InParts(first, count * layer.x.across.points, kBlockRows, [&](int64_t row, int64_t rows) {
    Multiply(layer, {row, rows, 0, layer.outputs}, to + (row - first) * layer.outputs);
  });
}

void ForEachLine(const WindowedImages& x, int64_t lines, FunctionRef<void(int64_t line)> body) {
  const int64_t work = x.across.points * x.channels * std::min<int64_t>(x.down.taps * x.across.taps, 64) / 2;
  ParallelFor(lines, GrainFor(work), [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) body(line);
  });
}

void Convolve(const PackedLayer& layer, float* y) {
  switch (static_cast<Packing>(layer.w.ndim())) {
    case Packing::kWinograd:
      return ConvolveByWinograd(layer, y);
    case Packing::kDense:
      return ForEachBlock(layer.points(), layer.outputs, kBlockRows, layer.w.dim(1),
                          [&](Block block) { Multiply(layer, block, y + block.row * layer.outputs + block.column); });
    case Packing::kDepthwise:
      return ForEachLine(layer.x, layer.lines(), [&](int64_t line) {
        const int64_t offset = line * layer.line_size();
        Loops<ChannelLoops>().convolve_line(layer.x, INT64_MAX, line, layer.w.data<float>(),
                                            layer.epilogue.From(offset, 0), y + offset);
      });
  }
}

// Takes some lines through three layers, a few at a time. The first layer's lines are kept in a ring.
void ConvolveBand(const PackedLayer& first, PackedLayer each, PackedLayer last, int64_t line, int64_t end, float* y) {
  constexpr int64_t kFewestPoints = 48;
  const WindowAxis down = each.x.down;
  const int64_t step = CeilDiv(kFewestPoints, each.x.across.points);
  const int64_t ring = std::min((step - 1) * down.stride + (down.taps - 1) * down.dilate + 1, down.pixels);
  const Scratch<float> wide(ring * first.line_size()), filtered(step * each.line_size());
  const Epilogue ending = last.epilogue;
  each.x.data = wide.data(), last.x.data = filtered.data();
  for (int64_t made = 0, count; line < end; line += count) {
    const int64_t point = line % down.points, image = line / down.points * down.pixels;
    count = std::min({step, end - line, down.points - point});
    const auto row_of = [&](int64_t pixel) { return image + std::clamp<int64_t>(pixel, 0, down.pixels); };
    const int64_t needed = row_of(down.Pixel(point + count - 1, down.taps - 1) + 1);
    for (made = std::max(made, row_of(down.Pixel(point, 0))); made < needed;) {
      const int64_t rows = std::min(needed - made, ring - made % ring);
      MultiplyLines(first, made, rows, wide.data() + made % ring * first.line_size());
      made += rows;
    }
    for (int64_t i = 0; i < count; ++i) {
      Loops<ChannelLoops>().convolve_line(each.x, ring, line + i, each.w.data<float>(), each.epilogue,
                                          filtered.data() + i * each.line_size());
    }
    last.epilogue = ending.From(line * last.line_size(), 0);
    MultiplyLines(last, 0, count, y + line * last.line_size());
  }
}

void RunPackedLayers(const KernelCall& call) {
  const Array x = Dense(call.in[0]), residual = call.in[1] ? Dense(call.in[1]) : Array();
  float* y = call.out[0].data<float>();
  std::vector<PackedLayer> layers{LayerOf(call, 0, x.data<float>(), x.shape())};
  for (int i = 1; i < call.attrs.size() / kLayerAttrs; ++i) {
    const PackedLayer& before = layers.back();
    const Shape shape{before.batch, before.x.down.points, before.x.across.points, before.outputs};
    layers.push_back(LayerOf(call, i, nullptr, shape));
  }
  if (residual) layers.back().epilogue.residual = residual.data<float>();
  if (layers.size() == 1) return Convolve(layers[0], y);
  const int64_t line_work = layers[2].x.across.points * (layers[0].w.size() + layers[2].w.size());
  ParallelFor(layers[1].lines(), CeilDiv(kThreadWork, line_work),
              [&](int64_t begin, int64_t end) { ConvolveBand(layers[0], layers[1], layers[2], begin, end, y); });
}

void RunPackedMaxPool(const KernelCall& call) {
  const Array dense = Dense(call.in[0]);
  const WindowedImages x = Under(call.attrs.data(), dense.data<float>(), dense.dim(1), dense.dim(2), dense.dim(3));
  ForEachLine(x, dense.dim(0) * x.down.points, [&](int64_t line) {
    Loops<ChannelLoops>().maximum_line(x, line, call.out[0].data<float>() + line * x.across.points * x.channels);
  });
}

}  // namespace

const Kernel kPackedLayers{"packed_layers", RunPackedLayers, Kernel::Always};
const Kernel kPackedMaxPool{"packed_max_pool", RunPackedMaxPool, Kernel::Always};

// A thread reads all the weights of its columns, and all the terms of its rows. So few rows are shared by columns.
void ForEachBlock(int64_t rows, int64_t columns, int64_t most_rows, int64_t work, FunctionRef<void(Block)> body) {
  // Even one row costs as much as several: reading the weights takes the time.
  const int64_t threads =
      std::clamp<int64_t>(std::max<int64_t>(rows, 4) * columns * work / kThreadWork, 1, ThreadCount());
  const int64_t panels = CeilDiv(columns, kPanelColumns);
  int64_t column_parts = 1;
  for (int64_t parts = 2; parts <= std::min(threads, panels); ++parts) {
    const int64_t thread_rows = rows * column_parts / threads;
    if (threads % parts == 0 && thread_rows < std::min(most_rows, columns / column_parts)) column_parts = parts;
  }
  const int64_t row_parts = std::min(threads / column_parts, rows);
  ParallelTasks(row_parts * column_parts, [&](int64_t task) {
    const int64_t i = task / column_parts, j = task % column_parts, first = rows * i / row_parts;
    const int64_t column = panels * j / column_parts * kPanelColumns;
    const int64_t end = std::min(panels * (j + 1) / column_parts * kPanelColumns, columns);
    InParts(first, rows * (i + 1) / row_parts - first, most_rows,
            [&](int64_t row, int64_t count) { body({row, count, column, end - column}); });
  });
}

void Gather(const WindowedImages& x, int64_t point, int64_t count, float* to, int64_t length, int64_t stride) {
  for (int64_t line = point / x.across.points, first = point % x.across.points; count > 0; ++line, first = 0) {
    const int64_t points = std::min(count, x.across.points - first);
    Loops<ChannelLoops>().gather(x, line, first, points, to, length, stride);
    count -= points, to += points * stride;
  }
}

}  // namespace chainerx
