#pragma once

#include <cstdint>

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

// c (m by n) = start + a (m by k) b (k by n). `start` may be null, c itself, or a bias row with a stride of 0.
template <class T>
struct MatrixProduct {
  int64_t m, n, k;
  Matrix<T> a, b;
  T* c;
  int64_t c_stride;
  const T* start = nullptr;
  int64_t start_stride = 0;

  // The product that makes one block of c.
  [[gnu::always_inline]] MatrixProduct Block(int64_t row, int64_t rows, int64_t column, int64_t columns) const {
    const T* first = start != nullptr ? start + row * start_stride + column : nullptr;
    return {rows,     columns, k,           a.From(row, 0), b.From(0, column), c + row * c_stride + column,
            c_stride, first,   start_stride};
  }
};

// Our own float32 products, on the calling thread. No size may be zero.
struct GemmLoops {
  int64_t panel_width;
  void (*multiply)(const MatrixProduct<float>& product);
  // Copies b (k by n) into panels of k by `panel_width`, one after another.
  void (*pack)(int64_t k, int64_t n, Matrix<float> b, float* panels);
  // Reads the panels in place of `product.b`.
  void (*multiply_packed)(const MatrixProduct<float>& product, const float* panels);
};

}  // namespace chainerx
