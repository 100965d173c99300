#pragma once

#include <optional>

#include "array/array.h"

namespace chainerx {

Array LogSumExp(const Array& x, const OptionalAxes& axes = std::nullopt, bool keepdims = false);

// With no axes, these work on axis 1.
Array Softmax(const Array& x, const OptionalAxes& axes = std::nullopt);
Array LogSoftmax(const Array& x, const OptionalAxes& axes = std::nullopt);

// Of logits (N, C) and labels (N): each row's loss, or the mean over the rows that are not ignored.
Array CrossEntropy(const Array& x, const Array& t, std::optional<int64_t> ignore_label, bool mean);

}  // namespace chainerx
