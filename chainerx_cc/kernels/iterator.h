#pragma once

#include "array/array.h"
#include "base/scalar.h"
#include "kernels/elementwise_loops.h"

namespace chainerx {

// An array, or a scalar in its place.
struct Operand {
  Operand(Array array) : array(std::move(array)) {}
  template <std::convertible_to<Scalar> T>
  Operand(T scalar) : scalar(scalar) {}

  Array array;
  Scalar scalar;
};

// Walks arrays of any strides and dtypes together, broadcast to the output, and presents them as short contiguous
// blocks of one type. Where an array is not already so, its block passes through a buffer that stays in the cache.
// So each elementwise operation needs only one plain loop for each compute type.
class StridedIterator {
 public:
  static constexpr int kMostInputs = 3;
  static constexpr int64_t kBlock = 1024;

  // The loop will read items of `input_type` and write items of `output_type`.
  StridedIterator(const Array& out, Dtype output_type, Dtype input_type);
  void AddInput(const Array& array);
  void AddInput(Scalar scalar);

  // A null loop copies the one input. `cost` is that of one item, in additions.
  // `repeating` holds the variants of ElementwiseLoops::repeating, if there are any.
  void Run(Loop loop, int64_t cost, const Loop* repeating = nullptr);

 private:
  struct Stream {
    char* data = nullptr;  // Null for a scalar.
    Dtype dtype;
    Dtype wanted;
    bool aligned = true;
    bool flat = false;    // Contiguous over the whole iteration.
    bool single = false;  // The loop reads one item of it for a whole row.
    Strides strides;
    alignas(8) char scalar[8];
  };
  class Walker;

  void Add(const Array& array, Dtype wanted);
  void MergeAxes();
  void CopyPlanes();

  Shape shape_;
  int64_t size_;
  Dtype input_type_;
  Stream streams_[1 + kMostInputs];  // The output comes first.
  int count_ = 0;
};

// Writes the scalar as one item of the dtype.
void StoreScalar(Scalar scalar, Dtype dtype, void* to);

}  // namespace chainerx
