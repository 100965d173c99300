#pragma once

#include <cstdint>

#include "base/dtype.h"
#include "kernels/matrix.h"

namespace chainerx {

// Contiguous rows, for each of several heads. Steps are in bytes.
struct HeadRows {
  char* data = nullptr;
  int64_t head_step = 0, row_step = 0;
  Dtype dtype{};
};

// One head of keys and values, and the `group` heads of queries that share it. Those are taken as one list of rows:
// row r is query r / group of head r % group.
struct AttentionHead {
  static constexpr int64_t kBlockRows = 128, kBlockKeys = 96;

  // A length in whole vectors of every instruction set.
  [[gnu::always_inline]] static int64_t Padded(int64_t n) { return (n + 15) / 16 * 16; }

  int64_t group, queries, keys, depth, width, diagonal;
  double scale, dropout;
  Arithmetic arithmetic;  // Pairs are for float32 only.
  uint64_t key;
  int64_t first_score;  // Its place among the scores of all heads, which decides the noise.
  HeadRows q, k, v, mask, y, statistics, gy, gq, g_mask;
};

// Each call takes the block of rows that begins at `row`.
template <class T>
struct AttentionLoops {
  int64_t (*scratch_size)(const AttentionHead& head);
  void (*forward)(const AttentionHead& head, int64_t row, T* scratch);
  // Adds to gk and gv, whose rows are Padded. It writes g_mask only for keys that the block reaches.
  void (*backward)(const AttentionHead& head, int64_t row, T* scratch, T* gk, T* gv);
};

}  // namespace chainerx
