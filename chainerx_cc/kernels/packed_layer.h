#pragma once

#include "base/allocator.h"
#include "base/function_ref.h"
#include "kernels/packed.h"
#include "kernels/packed_loops.h"

// What the methods of packed_layers share.

namespace chainerx {

struct PackedLayer {
  int64_t points() const { return batch * x.down.points * x.across.points; }
  int64_t lines() const { return batch * x.down.points; }
  int64_t line_size() const { return x.across.points * outputs; }

  int64_t batch, outputs;
  WindowedImages x;
  Array w, vectors;
  Epilogue epilogue;
  Arithmetic arithmetic;
};

struct Block {
  int64_t row, rows, column, columns;
};

// Divides a product into blocks of at most `most_rows`, and shares them among the threads. An item of the result costs
// `work` multiplications.
void ForEachBlock(int64_t rows, int64_t columns, int64_t most_rows, int64_t work, FunctionRef<void(Block)> body);

// Copies what lies under the window at `count` points, numbered through the batch: see ChannelLoops::gather.
void Gather(const WindowedImages& x, int64_t point, int64_t count, float* to, int64_t length, int64_t stride);

// Room for n floats and a vector, in an odd number of cache lines, which keeps rows out of each other's cache sets.
constexpr int64_t RoomFor(int64_t n) { return ((CeilDiv(n, 16) + 1) | 1) * 16; }

void ConvolveByWinograd(const PackedLayer& layer, float* y);

}  // namespace chainerx
