#include "array/array.h"

namespace chainerx {
namespace {

// An array can own another, as its gradient or through borrowed memory. A long chain of them is freed in a loop.
struct Body : ArrayBody {
  ~Body() {
    using Queue = std::vector<std::shared_ptr<void>>;
    thread_local Queue* doomed = nullptr;
    if (grads.empty() && !(storage && storage->borrowed)) return;
    if (doomed != nullptr) {
      for (const StoredGrad& stored : grads) doomed->push_back(stored.value.body());
      doomed->push_back(std::move(storage));
      return;
    }
    Queue queue;
    doomed = &queue;
    grads.clear();
    storage.reset();
    while (!queue.empty()) {
      const std::shared_ptr<void> next = std::move(queue.back());
      queue.pop_back();
    }
    doomed = nullptr;
  }
};

}  // namespace

Array::Array(Shape shape, Strides strides, Dtype dtype, Device& device, std::shared_ptr<Storage> storage,
             int64_t offset) {
  const int64_t item_size = ItemSize(dtype);
  CheckShape(shape, item_size);
  int64_t size = 1;
  bool contiguous = true;
  for (int i = shape.size() - 1; i >= 0; --i) {
    contiguous &= shape[i] == 1 || strides[i] == size * item_size;
    size *= shape[i];
  }
  body_ = std::make_shared<Body>();
  body_->shape = std::move(shape);
  body_->strides = std::move(strides);
  body_->storage = std::move(storage);
  body_->device = &device;
  body_->offset = offset;
  body_->size = size;
  body_->dtype = dtype;
  body_->is_contiguous = contiguous || size == 0;
}

bool Array::is_aligned() const {
  auto bits = reinterpret_cast<uintptr_t>(data());
  for (int64_t stride : strides()) bits |= stride;
  return (bits & (item_size() - 1)) == 0;
}

bool Array::is_exclusive() const {
  const Storage& memory = *storage();
  return body_.use_count() == 1 && storage().use_count() == 1 && !memory.borrowed && is_contiguous() &&
         nbytes() == memory.bytes;
}

Array Array::View(Shape shape, Strides strides, int64_t shift) const {
  return Array(std::move(shape), std::move(strides), dtype(), device(), storage(), offset() + shift);
}

Array Array::View() const {
  Array view = View(shape(), strides());
  view.body_->label = body_->label;
  return view;
}

Array Array::Permuted(const Axes& axes) const {
  Shape new_shape;
  Strides new_strides;
  for (int64_t axis : axes) {
    new_shape.push_back(shape()[axis]);
    new_strides.push_back(strides()[axis]);
  }
  return View(std::move(new_shape), std::move(new_strides));
}

Array Array::Narrowed(int axis, int64_t start, int64_t length) const {
  Shape new_shape = shape();
  new_shape[axis] = length;
  return View(std::move(new_shape), strides(), length > 0 && size() > 0 ? start * strides()[axis] : 0);
}

Array Array::Broadcast(const Shape& target) const {
  if (!BroadcastsTo(shape(), target)) throw DimensionError("shape ", shape(), " does not broadcast to ", target);
  const int lead = target.size() - ndim();
  Strides new_strides(target.size());
  for (int i = 0; i < ndim(); ++i) new_strides[lead + i] = shape()[i] == 1 ? 0 : strides()[i];
  return View(target, std::move(new_strides));
}

Array Empty(const Shape& shape, Dtype dtype, Device& device) {
  const int64_t item_size = ItemSize(dtype);
  CheckShape(shape, item_size);
  std::shared_ptr<Storage> storage = device.backend().Allocate(device, Product(shape) * item_size);
  return Array(shape, ContiguousStrides(shape, item_size), dtype, device, std::move(storage), 0);
}

std::pair<int64_t, int64_t> ByteRange(const Shape& shape, const Strides& strides, int64_t item_size) {
  if (shape.contains(0)) return {0, 0};
  int64_t low = 0, high = item_size;
  for (int i = 0; i < shape.size(); ++i) {
    int64_t extent;
    int64_t& end = strides[i] < 0 ? low : high;
    if (__builtin_mul_overflow(shape[i] - 1, strides[i], &extent) || __builtin_add_overflow(end, extent, &end)) {
      throw DimensionError("strides ", strides, " are too large for shape ", shape);
    }
  }
  return {low, high};
}

Array CheckedView(const Array& a, const Shape& shape, const Strides& strides, int64_t offset) {
  if (shape.size() != strides.size())
    throw DimensionError("shape ", shape, " and strides ", strides, " differ in length");
  CheckShape(shape, a.item_size());
  const auto [low, high] = ByteRange(shape, strides, a.item_size());
  const int64_t bytes = a.storage()->bytes;
  if (offset < 0 || offset > bytes || low < -offset || high > bytes - offset) {
    throw DimensionError("a view of shape ", shape, " with strides ", strides, " at offset ", offset,
                         " leaves its storage of ", bytes, " bytes");
  }
  return a.View(shape, strides, offset - a.offset());
}

bool MayOverlap(const Array& a, const Array& b) {
  const auto [a_low, a_high] = ByteRange(a.shape(), a.strides(), a.item_size());
  const auto [b_low, b_high] = ByteRange(b.shape(), b.strides(), b.item_size());
  return a.data() + a_low < b.data() + b_high && b.data() + b_low < a.data() + a_high;
}

}  // namespace chainerx
