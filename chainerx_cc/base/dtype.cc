#include "base/dtype.h"

#include <ostream>

namespace chainerx {

Dtype Promote(Dtype a, Dtype b) {
  if (a == b || b == Dtype::kBool) return a;
  if (a == Dtype::kBool) return b;
  if (IsFloat(a) != IsFloat(b)) return IsFloat(a) ? a : b;
  if (ItemSize(a) != ItemSize(b)) return ItemSize(a) > ItemSize(b) ? a : b;
  return IsFloat(a) ? Dtype::kFloat32 : Dtype::kInt16;  // Two of one size, neither of which holds the other.
}

std::ostream& operator<<(std::ostream& stream, Dtype dtype) { return stream << DtypeName(dtype); }

}  // namespace chainerx
