#pragma once

#include "kernels/launch.h"

// Attention, a block of queries against a block of keys at a time. No array is empty. Each has any strides and its own
// float dtype, except that the mask may be bool. Outputs are contiguous along their last axis.
//
// y is (..., heads, queries, width). q (queries, depth), k (keys, depth), v (keys, width) and the mask (queries, keys)
// broadcast to its leading axes, but k and v have only one head for each `group` of its heads.
// attrs: the group, the diagonal (query i sees no key after i + diagonal), the scale, the ratio of dropout, and
// whether this is under autocast.

namespace chainerx {

// in: q, k, v, the mask or null, the key of dropout or null.
// out: y, and the statistics (..., heads, queries, 2), whose dtype is the one to calculate in.
extern const Kernel kAttention;
// in: the inputs and outputs above, and gy. out: the gradients of q, k, v and the mask, as those are after
// broadcasting. The mask's may be null.
extern const Kernel kAttentionGrad;

}  // namespace chainerx
