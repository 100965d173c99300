#pragma once

#include "kernels/launch.h"

// Copies and fills that stay outside the graph.

namespace chainerx {

// in: any array that broadcasts to the output and does not overlap it. out: any strides and dtype.
extern const Kernel kCopy;
// out: any strides. attrs: the value.
extern const Kernel kFill;

inline void CopyInto(const Array& to, const Array& from) { Launch(kCopy, {from}, {to}); }
inline void Fill(const Array& to, Scalar value) { Launch(kFill, {}, {to}, {value}); }

Array Full(const Shape& shape, Scalar value, Dtype dtype, Device& device = DefaultDevice());
inline Array Zeros(const Shape& shape, Dtype dtype, Device& device = DefaultDevice()) {
  return Full(shape, 0, dtype, device);
}
inline Array FullLike(const Array& a, Scalar value) { return Full(a.shape(), value, a.dtype(), a.device()); }

Array DenseCopy(const Array& a, Dtype dtype);
// The array itself if it can be read as a plain C array of that dtype, otherwise a copy that can.
inline Array Dense(const Array& a, Dtype dtype) { return a.dtype() == dtype && a.is_dense() ? a : DenseCopy(a, dtype); }
inline Array Dense(const Array& a) { return Dense(a, a.dtype()); }

// A C-ordered copy on the device.
Array Transfer(const Array& a, Device& device);
// The value of an array of one item.
Scalar Item(const Array& a);

// Where a kernel can write a result as a plain C array of `dtype`. Commit() delivers it if that is not `out` itself.
class DenseOutput {
 public:
  DenseOutput(const Array& out, Dtype dtype)
      : out_(out), dense_(out.dtype() == dtype && out.is_dense() ? out : Empty(out.shape(), dtype, out.device())) {}

  const Array& array() const { return dense_; }
  template <class T>
  T* data() const {
    return dense_.data<T>();
  }
  void Commit() const {
    if (dense_.body() != out_.body()) CopyInto(out_, dense_);
  }

 private:
  Array out_, dense_;
};

}  // namespace chainerx
