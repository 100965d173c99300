#include "kernels/lanes.h"

#include "kernels/simd/narrow.h"
#include "kernels/simd/transpose.h"

#define CHAINERX_UNROLL _Pragma("GCC unroll 16")

namespace chainerx {
namespace {

using Floats = Vec<float>;
constexpr int kWidth = kLanes<float>;

// A block of the product is held in registers, of which AVX-512 and NEON have 32 and the others 16.
constexpr int kBlockRows = 6;
#if defined(__aarch64__)
constexpr int kBlockVectors = 4;
#else
constexpr int kBlockVectors = kVectorBytes == 64 ? 4 : 2;
#endif
// Sums are made in runs of this length, which keeps `b` in the first-level cache and the rounding error small.
constexpr int64_t kBlockDepth = kVectorBytes == 64 ? 96 : 256;

float* RowOf(const LaneRows& rows, int64_t i) {
  return rows.data + rows.stride * (rows.places != nullptr ? rows.places[i] : i);
}

// The processor does not follow so many short streams by itself. The planes that come next are usually the next needed.
template <bool kWrite>
void PrefetchNextPlanes(const float* item, int64_t stride) {
  CHAINERX_UNROLL for (int j = 0; j < kWidth; ++j) __builtin_prefetch(item + (kWidth + j) * stride, kWrite, 2);
}

void ToLanes(Planes<const float> from, LaneRows to) {
  for (int64_t first = 0; first < from.count; first += kWidth, to.data += kWidth) {
    const int64_t planes = from.count - first;
    ForEachVector<float>(from.length, [&](auto at) {
      Floats v[kWidth];
      const float* plane = from.data + first * from.stride;
      CHAINERX_UNROLL for (int j = 0; j < kWidth; ++j) v[j] = j < planes ? at.load(plane + j * from.stride) : Floats{};
      PrefetchNextPlanes<false>(plane + at.index, from.stride);
      TransposeVectors(v);
      CHAINERX_UNROLL for (int i = 0; i < kWidth; ++i) {
        if (i < at.count) Store(RowOf(to, at.index + i), v[i]);
      }
    });
  }
}

void FromLanes(LaneRows from, const float* bias, Planes<float> to) {
  for (int64_t first = 0; first < to.count; first += kWidth, from.data += kWidth) {
    const int64_t planes = Min<int64_t>(to.count - first, kWidth);
    const Floats shift = bias != nullptr ? Load(bias + first, planes) : Floats{};
    ForEachVector<float>(to.length, [&](auto at) {
      Floats v[kWidth];
      CHAINERX_UNROLL for (int i = 0; i < kWidth; ++i) v[i] = i < at.count ? Load(RowOf(from, at.index + i)) : Floats{};
      if (bias != nullptr) {
        CHAINERX_UNROLL for (int i = 0; i < kWidth; ++i) v[i] += shift;
      }
      TransposeVectors(v);
      float* plane = to.data + first * to.stride;
      PrefetchNextPlanes<true>(plane + at.index, to.stride);
      CHAINERX_UNROLL for (int j = 0; j < kWidth; ++j) {
        if (j < planes) at.store(plane + j * to.stride, v[j]);
      }
    });
  }
}

void Copy(Planes<const float> from, float* to, int64_t to_stride) {
  for (int64_t i = 0; i < from.count; ++i, from.data += from.stride, to += to_stride) {
    ForEachVector<float>(from.length, [&](auto at) {
      // The caller copies what lies to the right next, and there are too many rows for the processor to follow.
      if (from.stride > from.length) __builtin_prefetch(from.data + from.length + at.index, 0, 2);
      at.store(to, at.load(from.data));
    });
  }
}

// Does the rows from `first` to `end`, kRows at a time.
template <Arithmetic kArithmetic, bool kByLane, int kVectors, int kRows>
void MultiplyRows(const GatherProduct product, int64_t first, int64_t end) {
  constexpr int64_t kItem = kByLane ? kWidth : 1;
  const int64_t tail = product.width - (kVectors - 1) * kWidth;
  for (; first < end; first += kRows) {
    const float* a[kRows];
    Floats sums[kRows][kVectors];
    CHAINERX_UNROLL for (int i = 0; i < kRows; ++i) {
      a[i] = product.a + product.rows.data[first + i] * kItem;
      const Floats bias = !kByLane && product.bias != nullptr ? Splat(product.bias[first + i]) : Floats{};
      CHAINERX_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] = bias;
    }
    const float* b_row = product.b;
    for (int64_t k = 0; k < product.depth.count; ++k, b_row += product.b_stride) {
      const int64_t offset = product.depth.data[k] * kItem;
      Floats b[kVectors];
      CHAINERX_UNROLL for (int j = 0; j < kVectors; ++j) b[j] = Load(b_row + j * kWidth);
      CHAINERX_UNROLL for (int i = 0; i < kRows; ++i) {
        const Floats factor = kByLane ? Load(a[i] + offset) : Broadcast(a[i] + offset);
        CHAINERX_UNROLL for (int j = 0; j < kVectors; ++j) AddProduct<kArithmetic>(sums[i][j], factor, b[j]);
      }
    }
    CHAINERX_UNROLL for (int i = 0; i < kRows; ++i) {
      float* c = RowOf(product.c, first + i);
      CHAINERX_UNROLL for (int j = 0; j < kVectors; ++j, c += kWidth) {
        if (kByLane || j + 1 < kVectors || tail == kWidth) {
          Store(c, product.accumulate ? sums[i][j] + Load(c) : sums[i][j]);
        } else {
          Store(c, product.accumulate ? sums[i][j] + Load(c, tail) : sums[i][j], tail);
        }
      }
    }
  }
}

template <Arithmetic kArithmetic, bool kByLane, int kVectors>
void MultiplyPanel(GatherProduct product) {
  // Blocks of one or two rows would wait on their own sums, so any count above 5 is made of sixes, fours and threes.
  static_assert(kBlockRows == 6);
  constexpr int kFours[] = {0, 1, 2, 0, 1, 2}, kThrees[] = {0, 1, 0, 1, 0, 1};
  const int64_t rows = product.rows.count, depth = product.depth.count;
  int64_t fours = kFours[rows % 6], threes = kThrees[rows % 6];
  if (4 * fours + 3 * threes > rows) fours = rows / 4, threes = 0;
  const int64_t sixes_end = (rows - 4 * fours - 3 * threes) / 6 * 6;
  const int64_t fours_end = sixes_end + 4 * fours, threes_end = fours_end + 3 * threes;

  for (int64_t done = 0; done < depth; done += kBlockDepth) {
    product.depth.count = Min(kBlockDepth, depth - done);
    if (sixes_end > 0) MultiplyRows<kArithmetic, kByLane, kVectors, 6>(product, 0, sixes_end);
    if (fours > 0) MultiplyRows<kArithmetic, kByLane, kVectors, 4>(product, sixes_end, fours_end);
    if (threes > 0) MultiplyRows<kArithmetic, kByLane, kVectors, 3>(product, fours_end, threes_end);
    if (threes_end < rows) MultiplyRows<kArithmetic, kByLane, kVectors, 1>(product, threes_end, rows);
    product.depth.data += product.depth.count;
    product.b += product.depth.count * product.b_stride;
    product.accumulate = true;
    product.bias = nullptr;
  }
}

template <Arithmetic kArithmetic, int kVectors = kBlockVectors>
void Multiply(const GatherProduct& product) {
  if constexpr (kVectors > 1) {
    if (product.width <= (kVectors - 1) * kWidth) return Multiply<kArithmetic, kVectors - 1>(product);
  }
  MultiplyPanel<kArithmetic, false, kVectors>(product);
}

void MultiplyPairs(const GatherProduct& product, Arithmetic arithmetic) {
  VisitArithmetic(arithmetic, [&](auto constant) { Multiply<constant()>(product); });
}

void MultiplyLanes(const GatherProduct& product) { MultiplyPanel<Arithmetic::kFloats, true, 1>(product); }

void Maximum(const float* a, OffsetList rows, OffsetList depth, float* values, float* indices) {
  for (int64_t i = 0; i < rows.count; ++i) {
    const float* window = a + rows.data[i] * kWidth;
    Floats best = Load(window + depth.data[0] * kWidth);
    Vec<int32_t> index{};
    for (int32_t k = 1; k < depth.count; ++k) {
      const Floats v = Load(window + depth.data[k] * kWidth);
      const Floats candidate = v <= best ? best : v;
      const Vec<int32_t> candidate_index = v <= best ? index : Splat(k);
      index = best == best ? candidate_index : index;
      best = best == best ? candidate : best;
    }
    Store(values + i * kWidth, best);
    Store(indices + i * kWidth, (Floats)index);
  }
}

}  // namespace

CHAINERX_DEFINE_LOOPS(LaneLoops, {kWidth, kBlockVectors * kWidth, ToLanes, FromLanes, Copy,
                                  Multiply<Arithmetic::kFloats>, MultiplyPairs, MultiplyLanes, Maximum})

}  // namespace chainerx
