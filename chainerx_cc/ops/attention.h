#pragma once

#include <optional>
#include <string>

#include "array/array.h"

namespace chainerx {

// softmax(scale q k^T + mask) v, for q (..., queries, depth), k (..., keys, depth) and v (..., keys, width). The result
// has q's dtype. Leading axes broadcast; on the last of them, k and v may also have one head for each group of q's.
//
// - `mask` is null, floats to add, or bools that are true where a query may see a key.
// - `causal` aligns the "start" or the "end" of the queries with that of the keys, and hides later keys.
// - With a `key`, the weights are multiplied by DropoutMask(key, their shape, their dtype, dropout).
Array Attention(const Array& q, const Array& k, const Array& v, const Array& mask,
                const std::optional<std::string>& causal, double scale, double dropout, const Array& key);

}  // namespace chainerx
