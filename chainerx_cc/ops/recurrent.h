#pragma once

#include <string>

#include "array/array.h"

namespace chainerx {

// The next cell and the output. Axis 1 of x holds a, i, f and o for each unit in turn. x may have fewer rows than c.
Arrays Lstm(const Array& c, const Array& x);

// One layer of "lstm", "gru", "tanh" or "relu" cells: its outputs for all steps, then its last h, and for an LSTM c.
// `terms` holds what the inputs add to the gates, for one step after another; w and b act on h.
Arrays Recurrence(const std::string& cell, const Array& terms, const Array& w, const Array& b, List<Array> states,
                  const Ints& sizes, bool reverse);

}  // namespace chainerx
