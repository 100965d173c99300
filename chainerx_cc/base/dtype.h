#pragma once

#include <cstdint>
#include <iosfwd>

namespace chainerx {

enum class Dtype : uint8_t { kBool, kInt8, kInt16, kInt32, kInt64, kUInt8, kFloat16, kFloat32, kFloat64 };
inline constexpr int kDtypeCount = 9;

constexpr int64_t ItemSize(Dtype dtype) {
  constexpr int8_t kSizes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8};
  return kSizes[static_cast<int>(dtype)];
}
constexpr bool IsFloat(Dtype dtype) { return dtype >= Dtype::kFloat16; }
constexpr bool IsInteger(Dtype dtype) { return dtype != Dtype::kBool && !IsFloat(dtype); }

// Kernels calculate in three types only: float16 is widened to float32, and everything integral to int64.
constexpr Dtype ComputeType(Dtype dtype) {
  return dtype == Dtype::kFloat64 ? dtype : IsFloat(dtype) ? Dtype::kFloat32 : Dtype::kInt64;
}

// The dtype of a mathematical function's result.
constexpr Dtype FloatType(Dtype dtype) { return IsFloat(dtype) ? dtype : Dtype::kFloat32; }

// Unlike in NumPy, an integer never widens a float.
Dtype Promote(Dtype a, Dtype b);

const char* DtypeName(Dtype dtype);
std::ostream& operator<<(std::ostream& stream, Dtype dtype);

// Calls f with a float or a double, whichever the dtype is calculated in.
template <class F>
auto VisitFloat(Dtype dtype, F&& f) {
  return dtype == Dtype::kFloat64 ? f(double{}) : f(float{});
}

// Calls f with a float, a double or an int64_t, whichever the dtype is calculated in.
template <class F>
auto VisitCompute(Dtype dtype, F&& f) {
  return IsFloat(dtype) ? VisitFloat(dtype, f) : f(int64_t{});
}

// Calls f with an unsigned integer as wide as the dtype, for kernels that only move items.
template <class F>
void VisitBits(Dtype dtype, F&& f) {
  const int64_t size = ItemSize(dtype);
  size == 4 ? f(uint32_t{}) : size == 8 ? f(uint64_t{}) : size == 2 ? f(uint16_t{}) : f(uint8_t{});
}

}  // namespace chainerx
