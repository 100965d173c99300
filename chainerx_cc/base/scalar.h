#pragma once

#include <concepts>
#include <cstdint>
#include <limits>

#include "base/dtype.h"

namespace chainerx {

// Defined for every input: NaN and values out of range give the minimum, as x86 does.
constexpr int64_t FloatToInt(double x) {
  return x >= -0x1p63 && x < 0x1p63 ? static_cast<int64_t>(x) : std::numeric_limits<int64_t>::min();
}

// A number that knows whether it is a bool, an integer or a float, but has no width.
class Scalar {
 public:
  constexpr Scalar() : Scalar(0) {}
  template <std::integral T>
  constexpr Scalar(T value) : dtype_(std::same_as<T, bool> ? Dtype::kBool : Dtype::kInt64), int_(value) {}
  constexpr Scalar(double value) : dtype_(Dtype::kFloat64), float_(value) {}

  constexpr Dtype dtype() const { return dtype_; }
  constexpr int64_t as_int() const { return IsFloat(dtype_) ? FloatToInt(float_) : int_; }
  constexpr double as_double() const { return IsFloat(dtype_) ? float_ : static_cast<double>(int_); }
  constexpr bool as_bool() const { return as_double() != 0; }

  template <class T>
  constexpr T as() const {
    return std::floating_point<T> ? static_cast<T>(as_double()) : static_cast<T>(as_int());
  }

 private:
  Dtype dtype_;
  union {
    int64_t int_;
    double float_;
  };
};

}  // namespace chainerx
