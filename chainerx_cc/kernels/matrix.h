#pragma once

#include <cstdint>

#include "base/dtype.h"

namespace chainerx {

// A row-major matrix whose rows are `stride` items apart, to be read as it is or transposed.
template <class T>
struct Matrix {
  const T* data;
  int64_t stride;
  bool transposed = false;

  [[gnu::always_inline]] int64_t row_step() const { return transposed ? 1 : stride; }
  [[gnu::always_inline]] int64_t column_step() const { return transposed ? stride : 1; }
  [[gnu::always_inline]] Matrix From(int64_t row, int64_t column) const {
    return {data + row * row_step() + column * column_step(), stride, transposed};
  }
  [[gnu::always_inline]] Matrix Transposed() const { return {data, stride, !transposed}; }
};

// The same with items of float32, float16 or bfloat16.
struct FloatMatrix {
  const void* data;
  int64_t stride;
  bool transposed = false;
  Dtype dtype = Dtype::kFloat32;

  [[gnu::always_inline]] int64_t item_size() const { return dtype == Dtype::kFloat32 ? 4 : 2; }
  [[gnu::always_inline]] int64_t row_step() const { return transposed ? 1 : stride; }
  [[gnu::always_inline]] int64_t column_step() const { return transposed ? stride : 1; }
  [[gnu::always_inline]] FloatMatrix From(int64_t row, int64_t column) const {
    const int64_t items = row * row_step() + column * column_step();
    return {static_cast<const char*>(data) + items * item_size(), stride, transposed, dtype};
  }
  [[gnu::always_inline]] FloatMatrix Transposed() const { return {data, stride, !transposed, dtype}; }
};

// How two 32-bit items are multiplied: as floats, or as pairs of bfloat16 whose two products are both added to the sum.
// Everything else about a product only moves items, so it is the same for all three. See kernels/pairs.h.
enum class Arithmetic { kFloats, kEmulatedPairs, kNativePairs };

// c (m by n) = start + a (m by k) b (k by n). `start` may be null, c itself, or a bias row with a stride of 0.
template <class T, class Factor = Matrix<T>>
struct MatrixProduct {
  int64_t m, n, k;
  Factor a, b;
  T* c;
  int64_t c_stride;
  const T* start = nullptr;
  int64_t start_stride = 0;
  Arithmetic arithmetic = Arithmetic::kFloats;

  // The product that makes one block of c.
  [[gnu::always_inline]] MatrixProduct Block(int64_t row, int64_t rows, int64_t column, int64_t columns) const {
    const T* first = start != nullptr ? start + row * start_stride + column : nullptr;
    return {rows,  columns,      k,         a.From(row, 0), b.From(0, column), c + row * c_stride + column, c_stride,
            first, start_stride, arithmetic};
  }

  // The product that adds `count` terms from `first` on, to what those before them have left in c.
  [[gnu::always_inline]] MatrixProduct Terms(int64_t first, int64_t count) const {
    return {m,
            n,
            count,
            a.From(0, first),
            b.From(first, 0),
            c,
            c_stride,
            first > 0 ? c : start,
            first > 0 ? c_stride : start_stride,
            arithmetic};
  }
};

// Factors of any float dtype up to float32, which are widened as they are read.
using MixedProduct = MatrixProduct<float, FloatMatrix>;

// Our own products, which sum in float32, on the calling thread. No size may be zero.
struct GemmLoops {
  int64_t panel_width;
  void (*multiply)(const MatrixProduct<float>& product);
  void (*multiply_mixed)(const MixedProduct& product);
  // Copies b (k by n) into panels of k by `panel_width`, one after another.
  void (*pack)(int64_t k, int64_t n, Matrix<float> b, float* panels);
  // Reads the panels in place of `product.b`.
  void (*multiply_packed)(const MatrixProduct<float>& product, const float* panels);
};

}  // namespace chainerx
