#pragma once

#include <cstdint>
#include <iosfwd>

// X(identifier, NumPy's name, kind, the type of an item, the bits of a float's significand)
#define CHAINERX_DTYPES(X)                  \
  X(Bool, "bool", kBool, Bool, 0)           \
  X(Int8, "int8", kSigned, int8_t, 0)       \
  X(Int16, "int16", kSigned, int16_t, 0)    \
  X(Int32, "int32", kSigned, int32_t, 0)    \
  X(Int64, "int64", kSigned, int64_t, 0)    \
  X(UInt8, "uint8", kUnsigned, uint8_t, 0)  \
  X(Float16, "float16", kFloat, Half, 11)   \
  X(Float32, "float32", kFloat, float, 24)  \
  X(Float64, "float64", kFloat, double, 53) \
  X(BFloat16, "bfloat16", kFloat, BFloat16, 8)

namespace chainerx {

// Items that are only stored, and are cast for calculating. Any byte is a valid bool, since NumPy lets users store one.
enum class Bool : uint8_t {};
enum class Half : uint16_t {};
enum class BFloat16 : uint16_t {};

#define CHAINERX_ENUMERATOR(id, ...) k##id,
enum class Dtype : uint8_t { CHAINERX_DTYPES(CHAINERX_ENUMERATOR) };

struct DtypeInfo {
  enum Kind : int8_t { kBool, kUnsigned, kSigned, kFloat };
  const char* name;
  Kind kind;
  int8_t size, digits;
};

#define CHAINERX_DTYPE_INFO(id, name, kind, Item, digits) {name, DtypeInfo::kind, sizeof(Item), digits},
inline constexpr DtypeInfo kDtypes[] = {CHAINERX_DTYPES(CHAINERX_DTYPE_INFO)};
inline constexpr int kDtypeCount = sizeof(kDtypes) / sizeof(DtypeInfo);

constexpr const DtypeInfo& InfoOf(Dtype dtype) { return kDtypes[static_cast<int>(dtype)]; }
constexpr const char* DtypeName(Dtype dtype) { return InfoOf(dtype).name; }
constexpr int64_t ItemSize(Dtype dtype) { return InfoOf(dtype).size; }
constexpr bool IsFloat(Dtype dtype) { return InfoOf(dtype).kind == DtypeInfo::kFloat; }
constexpr bool IsInteger(Dtype dtype) { return dtype != Dtype::kBool && !IsFloat(dtype); }

// Kernels calculate in three types only: narrow floats are widened to float32, and everything integral to int64.
constexpr Dtype ComputeType(Dtype dtype) {
  return dtype == Dtype::kFloat64 ? dtype : IsFloat(dtype) ? Dtype::kFloat32 : Dtype::kInt64;
}

// The dtype of a mathematical function's result.
constexpr Dtype FloatType(Dtype dtype) { return IsFloat(dtype) ? dtype : Dtype::kFloat32; }

// The narrowest dtype that holds both, except that, unlike in NumPy, an integer never widens a float.
Dtype Promote(Dtype a, Dtype b);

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
