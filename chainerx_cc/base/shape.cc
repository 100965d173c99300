#include "base/shape.h"

#include <ostream>

#include "base/error.h"

namespace chainerx {

std::ostream& operator<<(std::ostream& stream, const Ints& ints) {
  stream << '(';
  for (int i = 0; i < ints.size(); ++i) stream << (i > 0 ? ", " : "") << ints[i];
  return stream << (ints.size() == 1 ? ",)" : ")");
}

Ints Join(Ints head, const Ints& tail) {
  head.append(tail.begin(), tail.end());
  return head;
}

Ints Range(int count) {
  Ints range;
  for (int i = 0; i < count; ++i) range.push_back(i);
  return range;
}

void CheckShape(const Shape& shape, int64_t item_size) {
  if (shape.size() > kMaxNdim) throw DimensionError("an array has at most ", kMaxNdim, " axes, not ", shape.size());
  int64_t bytes = item_size;
  for (int64_t dim : shape) {
    if (dim < 0) throw DimensionError("shape ", shape, " has a negative dimension");
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(dim, 1), &bytes)) {
      throw DimensionError("shape ", shape, " is too large");
    }
  }
}

Strides ContiguousStrides(const Shape& shape, int64_t item_size) {
  Strides strides(shape.size());
  for (int i = shape.size() - 1; i >= 0; --i) {
    strides[i] = item_size;
    item_size *= std::max<int64_t>(shape[i], 1);
  }
  return strides;
}

Shape BroadcastShapes(const Shape& a, const Shape& b) {
  const bool a_is_longer = a.size() >= b.size();
  Shape result = a_is_longer ? a : b;
  const Shape& other = a_is_longer ? b : a;
  for (int i = 0; i < other.size(); ++i) {
    int64_t& dim = result[i + result.size() - other.size()];
    if (dim == 1) dim = other[i];
    if (other[i] != 1 && other[i] != dim) throw DimensionError("shapes ", a, " and ", b, " do not broadcast together");
  }
  return result;
}

bool BroadcastsTo(const Shape& from, const Shape& to) {
  const int lead = to.size() - from.size();
  if (lead < 0) return false;
  for (int i = 0; i < from.size(); ++i) {
    if (from[i] != 1 && from[i] != to[lead + i]) return false;
  }
  return true;
}

int NormalizeAxis(int64_t axis, int ndim) {
  if (axis < -ndim || axis >= ndim) throw DimensionError("axis ", axis, " is out of range for ", ndim, " dimensions");
  return static_cast<int>(axis < 0 ? axis + ndim : axis);
}

Axes NormalizeAxes(const Axes& axes, int ndim) {
  Axes result;
  for (int64_t axis : axes) {
    const int normalized = NormalizeAxis(axis, ndim);
    if (result.contains(normalized)) throw DimensionError("axes ", axes, " name an axis twice");
    result.push_back(normalized);
  }
  return result;
}

Axes SortedAxes(const OptionalAxes& axes, int ndim) {
  if (!axes) return Range(ndim);
  Axes result = NormalizeAxes(*axes, ndim);
  std::sort(result.begin(), result.end());
  return result;
}

Shape ReducedShape(const Shape& shape, const Axes& axes, bool keepdims) {
  Shape result;
  for (int i = 0; i < shape.size(); ++i) {
    if (!axes.contains(i)) {
      result.push_back(shape[i]);
    } else if (keepdims) {
      result.push_back(1);
    }
  }
  return result;
}

}  // namespace chainerx
