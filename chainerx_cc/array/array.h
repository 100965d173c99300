#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "array/device.h"
#include "array/storage.h"
#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"

namespace chainerx {

struct ArrayBody;
struct Vertex;

// A shared handle to a strided view of a storage. It may be null, which stands for an absent array.
// The layout never changes, and no method here touches the graph: the differentiable forms are in ops/.
class Array {
 public:
  Array() = default;
  explicit Array(std::shared_ptr<ArrayBody> body) : body_(std::move(body)) {}
  // The caller vouches that the view lies inside the storage.
  Array(Shape shape, Strides strides, Dtype dtype, Device& device, std::shared_ptr<Storage> storage, int64_t offset);

  explicit operator bool() const { return body_ != nullptr; }
  const std::shared_ptr<ArrayBody>& body() const { return body_; }

  const Shape& shape() const;
  const Strides& strides() const;
  int64_t dim(int axis) const { return shape()[axis < 0 ? axis + ndim() : axis]; }
  int ndim() const { return shape().size(); }
  int64_t size() const;
  Dtype dtype() const;
  int64_t item_size() const { return ItemSize(dtype()); }
  int64_t nbytes() const { return size() * item_size(); }
  Device& device() const;
  const std::shared_ptr<Storage>& storage() const;
  int64_t offset() const;
  bool is_contiguous() const;
  // Contiguous and aligned: safe to read as a plain C array.
  bool is_dense() const { return is_contiguous() && (reinterpret_cast<uintptr_t>(data()) & (item_size() - 1)) == 0; }
  bool is_aligned() const;
  // Whether the array spans its storage and nothing else can see it, so that it may be overwritten or handed on.
  bool is_exclusive() const;

  template <class T = char>
  T* data() const {
    return reinterpret_cast<T*>(storage()->data + offset());
  }

  // Another view of the same storage, in no graph. `shift` is added to the offset.
  Array View(Shape shape, Strides strides, int64_t shift = 0) const;
  Array View() const;
  // For a contiguous array only.
  Array Reshaped(const Shape& shape) const { return View(shape, ContiguousStrides(shape, item_size())); }
  Array Permuted(const Axes& axes) const;
  Array Narrowed(int axis, int64_t start, int64_t length) const;
  Array Broadcast(const Shape& shape) const;

 private:
  std::shared_ptr<ArrayBody> body_;
};

using Arrays = SmallVector<Array, 4>;

// A borrowed list, made from a container or from braces: Launch(kernel, {x, w}, {y}).
template <class T>
struct List : std::span<const T> {
  using std::span<const T>::span;
  List(std::initializer_list<T> items) : std::span<const T>(items.begin(), items.size()) {}
  int size() const { return static_cast<int>(std::span<const T>::size()); }
};

struct StoredGrad {
  uint64_t graph;
  Array value;
};

struct ArrayBody {
  Shape shape;
  Strides strides;
  std::shared_ptr<Storage> storage;
  Device* device;
  int64_t offset;
  int64_t size;
  Dtype dtype;
  bool is_contiguous;

  std::shared_ptr<Vertex> vertex;  // Null unless the array is in a graph.
  std::vector<StoredGrad> grads;   // One for each graph on which the gradient is required.
  uint64_t label = 0;              // Which value of a trace this is. A whole view is the same value.
  void* wrapper = nullptr;         // The Python object for this body, while there is one.
};

inline const Shape& Array::shape() const { return body_->shape; }
inline const Strides& Array::strides() const { return body_->strides; }
inline int64_t Array::size() const { return body_->size; }
inline Dtype Array::dtype() const { return body_->dtype; }
inline Device& Array::device() const { return *body_->device; }
inline const std::shared_ptr<Storage>& Array::storage() const { return body_->storage; }
inline int64_t Array::offset() const { return body_->offset; }
inline bool Array::is_contiguous() const { return body_->is_contiguous; }

Array Empty(const Shape& shape, Dtype dtype, Device& device = DefaultDevice());
inline Array EmptyLike(const Array& a) { return Empty(a.shape(), a.dtype(), a.device()); }

// The bytes that a view touches, as [first, second) from its first item.
std::pair<int64_t, int64_t> ByteRange(const Shape& shape, const Strides& strides, int64_t item_size);

// A view given in bytes from the start of the storage; refused if it leaves the storage.
Array CheckedView(const Array& a, const Shape& shape, const Strides& strides, int64_t offset);

bool MayOverlap(const Array& a, const Array& b);

}  // namespace chainerx
