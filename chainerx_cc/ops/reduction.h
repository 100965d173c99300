#pragma once

#include <optional>

#include "array/array.h"

// Narrow floats are summed in float32, and integers in int64.

namespace chainerx {

Array Sum(const Array& a, const OptionalAxes& axes = std::nullopt, bool keepdims = false);
Array Mean(const Array& a, const OptionalAxes& axes = std::nullopt, bool keepdims = false);
Array Var(const Array& a, const OptionalAxes& axes = std::nullopt, bool keepdims = false);
// Every item that ties for the result gets the whole gradient.
Array AMax(const Array& a, const OptionalAxes& axes = std::nullopt, bool keepdims = false);
Array AMin(const Array& a, const OptionalAxes& axes = std::nullopt, bool keepdims = false);
Array All(const Array& a, const OptionalAxes& axes = std::nullopt, bool keepdims = false);
Array Any(const Array& a, const OptionalAxes& axes = std::nullopt, bool keepdims = false);

// The inverse of broadcasting.
Array SumTo(const Array& a, const Shape& shape);

// With no axis, these work on the flattened array.
Array ArgMax(const Array& a, std::optional<int64_t> axis = std::nullopt);
Array ArgMin(const Array& a, std::optional<int64_t> axis = std::nullopt);
Array Cumsum(const Array& a, std::optional<int64_t> axis = std::nullopt);

}  // namespace chainerx
