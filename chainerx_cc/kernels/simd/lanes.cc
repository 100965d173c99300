#include "kernels/lanes.h"

#include "kernels/simd/narrow.h"
#include "kernels/simd/transpose.h"

#define CHAINERX_UNROLL _Pragma("GCC unroll 16")

namespace chainerx {
namespace {

using Floats = Vec<float>;
constexpr int kWidth = kLanes<float>;
constexpr auto kAllLanes = std::make_integer_sequence<int, kWidth>();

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

// Keeps the compiler from working out every row's address beforehand, which short planes do not repay.
template <class T>
[[gnu::always_inline]] inline void Advance(T*& pointer, int64_t step) {
  pointer += step;
  asm("" : "+r"(pointer));
}

// Calls visit(j, item) for an item in each of a vector of planes. The processor does not follow so many short streams
// by itself, so this fetches the planes that come next, which are usually the next needed.
template <class T, class Visit>
[[gnu::always_inline]] inline void ForEachPlane(T* item, int64_t stride, int64_t planes, Visit visit) {
  CHAINERX_UNROLL for (int j = 0; j < kWidth; ++j, Advance(item, stride)) {
    __builtin_prefetch(item + kWidth * stride, !std::is_const_v<T>, 2);
    if (j < planes) visit(j, item);
  }
}

// Calls visit(i, row) for up to a vector of rows.
template <class Visit>
[[gnu::always_inline]] inline void ForEachRow(const LaneRows& rows, int64_t first, int64_t count, Visit visit) {
  if (rows.places != nullptr) {
    CHAINERX_UNROLL for (int i = 0; i < kWidth; ++i) {
      if (i < count) visit(i, rows.data + rows.stride * rows.places[first + i]);
    }
  } else {
    float* row = rows.data + rows.stride * first;
    CHAINERX_UNROLL for (int i = 0; i < kWidth; ++i, Advance(row, rows.stride)) {
      if (i < count) visit(i, row);
    }
  }
}

// Calls body(first, count) for each vector of planes, with a constant count if it is whole.
template <class Body>
[[gnu::always_inline]] inline void ForEachVectorOfPlanes(int64_t planes, Body body) {
  int64_t first = 0;
  for (; first + kWidth <= planes; first += kWidth) body(first, std::integral_constant<int64_t, kWidth>());
  if (first < planes) body(first, planes - first);
}

// A tail this short, as that of a 7x7 image, is moved item by item.
constexpr int64_t kShortTail = kWidth / 8;

[[gnu::flatten]] void ToLanes(const Planes<const float>& from, const LaneRows& given) {
  const int64_t stride = from.stride, length = from.length, tail = length % kWidth <= kShortTail ? length % kWidth : 0;
  ForEachVectorOfPlanes(from.count, [&](int64_t first, auto planes) {
    const float* plane = from.data + first * stride;
    const LaneRows to{given.data + first, given.stride, given.places};
    ForEachVector<float>(length - tail, [=](auto at) {
      Floats v[kWidth] = {};
      const decltype(at) here{0, at.count};
      ForEachPlane(plane + at.index, stride, planes, [&](int j, const float* item) { v[j] = here.load(item); });
      TransposeVectors(v);
      ForEachRow(to, at.index, at.count, [&](int i, float* row) { Store(row, v[i]); });
    });
    for (int64_t i = length - tail; i < length; ++i) {
      Floats v{};
      ForEachPlane(plane + i, stride, planes, [&](int j, const float* item) { v[j] = *item; });
      Store(RowOf(to, i), v);
    }
  });
}

[[gnu::flatten]] void FromLanes(const LaneRows& given, const float* bias, const Planes<float>& to) {
  const int64_t stride = to.stride, length = to.length, tail = length % kWidth <= kShortTail ? length % kWidth : 0;
  ForEachVectorOfPlanes(to.count, [&](int64_t first, auto planes) {
    float* plane = to.data + first * stride;
    const LaneRows from{given.data + first, given.stride, given.places};
    const Floats shift = bias != nullptr ? Load(bias + first, planes) : Floats{};
    ForEachVector<float>(length - tail, [=](auto at) {
      Floats v[kWidth] = {};
      ForEachRow(from, at.index, at.count, [&](int i, const float* row) { v[i] = Load(row); });
      if (bias != nullptr) {
        CHAINERX_UNROLL for (int i = 0; i < kWidth; ++i) v[i] += shift;
      }
      TransposeVectors(v);
      const decltype(at) here{0, at.count};
      ForEachPlane(plane + at.index, stride, planes, [&](int j, float* item) { here.store(item, v[j]); });
    });
    for (int64_t i = length - tail; i < length; ++i) {
      const Floats v = bias != nullptr ? Load(RowOf(from, i)) + shift : Load(RowOf(from, i));
      ForEachPlane(plane + i, stride, planes, [&](int j, float* item) { *item = v[j]; });
    }
  });
}

void Copy(const Planes<const float>& given, float* to, int64_t to_stride) {
  Planes<const float> from = given;
  for (int64_t i = 0; i < from.count; ++i, from.data += from.stride, to += to_stride) {
    ForEachVector<float>(from.length, [&](auto at) {
      // The caller copies what lies to the right next, and there are too many rows for the processor to follow.
      if (from.stride > from.length) __builtin_prefetch(from.data + from.length + at.index, 0, 2);
      at.store(to, at.load(from.data));
    });
  }
}

void Split(const Planes<const float>& given, float* even, float* odd, int64_t to_stride) {
  Planes<const float> rows = given;
  for (int64_t row = 0; row < rows.count; ++row, rows.data += rows.stride, even += to_stride, odd += to_stride) {
    const auto load = [&](int64_t i) {
      return i + kWidth <= rows.length ? Load(rows.data + i) : Load(rows.data + i, Max<int64_t>(rows.length - i, 0));
    };
    for (int64_t i = 0; i < rows.length; i += 2 * kWidth) {
      for (int j = 0; j < 2 * kWidth; j += 16) __builtin_prefetch(rows.data + i + j + 1024);
      const Floats a = load(i), b = load(i + kWidth);
      Store(even + i / 2, EveryOther<0>(a, b, kAllLanes));
      Store(odd + i / 2, EveryOther<1>(a, b, kAllLanes));
    }
  }
}

void JoinRows(const float* even, const float* odd, int64_t from_stride, const Planes<float>& given) {
  Planes<float> rows = given;
  for (int64_t row = 0; row < rows.count; ++row, rows.data += rows.stride, even += from_stride, odd += from_stride) {
    ForEachVector<float>(rows.length, [&](auto at) {
      const int64_t first = at.index / (2 * kWidth) * kWidth;
      const Floats a = Load(even + first), b = Load(odd + first);
      at.store(rows.data, at.index & kWidth ? Alternate<1>(a, b, kAllLanes) : Alternate<0>(a, b, kAllLanes));
    });
  }
}

// What a product reads through tables: only the windows, or also whole vectors of them, or the rows of b as well.
enum class Reading { kItems, kVectors, kPlacedRows };

// Does the rows from `first` to `end`, kRows at a time, for some of the terms. The product is not copied, since that
// would wait for all earlier stores.
template <Arithmetic kArithmetic, Reading kReading, int kVectors, int kRows>
void MultiplyRows(const GatherProduct& product, int64_t first, int64_t end, int64_t term, int64_t terms) {
  constexpr bool kByLane = kReading == Reading::kVectors, kPlaced = kReading == Reading::kPlacedRows;
  constexpr int64_t kItem = kByLane ? kWidth : 1;
  const bool stacked = kByLane || (kPlaced && product.stack.count > 1);
  const int64_t b_step = stacked ? product.stack.b_step : kWidth, c_step = stacked ? product.stack.c_step : kWidth;
  const int64_t tail = product.width - (stacked ? 0 : (kVectors - 1) * kWidth), b_stride = product.b_stride;
  const int64_t *depth = product.depth.data + term, *b_places = kPlaced ? product.b_places + term : nullptr;
  const float *biases = term == 0 ? product.bias : nullptr, *first_row = product.b + term * b_stride;
  const bool accumulate = product.accumulate || term > 0, fetches = product.fetches && term == 0;
  const LaneRows c_rows{product.c.data, product.c.stride, product.c.places};
  for (; first < end; first += kRows) {
    const float* a[kRows];
    Floats sums[kRows][kVectors];
    CHAINERX_UNROLL for (int i = 0; i < kRows; ++i) {
      a[i] = product.a + product.rows.data[first + i] * kItem;
      const Floats bias = !kByLane && biases != nullptr ? Splat(biases[first + i]) : Floats{};
      CHAINERX_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] = bias;
    }
    if (fetches) {
      const float* next = c_rows.data + first * c_rows.stride + kBlockVectors * kWidth;
      CHAINERX_UNROLL for (int i = 0; i < kRows; ++i, next += c_rows.stride) {
        CHAINERX_UNROLL for (int j = 0; j < kVectors * kWidth; j += 16) __builtin_prefetch(next + j, 1, 2);
      }
    }
    const float* b_row = first_row;
    for (int64_t k = 0; k < terms; ++k, b_row += b_stride) {
      const int64_t offset = depth[k] * kItem;
      if constexpr (kPlaced) b_row = first_row + b_places[k];
      Floats b[kVectors];
      CHAINERX_UNROLL for (int j = 0; j < kVectors; ++j) b[j] = Load(b_row + j * b_step);
      CHAINERX_UNROLL for (int i = 0; i < kRows; ++i) {
        const Floats factor = kByLane ? Load(a[i] + offset) : Broadcast(a[i] + offset);
        CHAINERX_UNROLL for (int j = 0; j < kVectors; ++j) AddProduct<kArithmetic>(sums[i][j], factor, b[j]);
      }
    }
    CHAINERX_UNROLL for (int i = 0; i < kRows; ++i) {
      float* c = RowOf(c_rows, first + i);
      CHAINERX_UNROLL for (int j = 0; j < kVectors; ++j, c += c_step) {
        if (kByLane || (j + 1 < kVectors && !stacked) || tail == kWidth) {
          Store(c, accumulate ? sums[i][j] + Load(c) : sums[i][j]);
        } else {
          Store(c, accumulate ? sums[i][j] + Load(c, tail) : sums[i][j], tail);
        }
      }
    }
  }
}

template <Arithmetic kArithmetic, Reading kReading, int kVectors>
void MultiplyPanel(const GatherProduct& product) {
  // Blocks of one or two rows would wait on their own sums, so any count above 5 is made of sixes, fours and threes.
  static_assert(kBlockRows == 6);
  static constexpr int kFours[] = {0, 1, 2, 0, 1, 2}, kThrees[] = {0, 1, 0, 1, 0, 1};
  // Even six sums of one vector would, so there eights come first.
  const int64_t all = product.rows.count, depth = product.depth.count;
  const int64_t eights_end = kVectors > 1 || all < 8 ? 0 : (all - (all % 8 == 1 || all % 8 == 2 ? 8 : 0)) / 8 * 8;
  const int64_t rows = all - eights_end;
  int64_t fours = kFours[rows % 6], threes = kThrees[rows % 6];
  if (4 * fours + 3 * threes > rows) fours = rows / 4, threes = 0;
  const int64_t sixes_end = eights_end + (rows - 4 * fours - 3 * threes) / 6 * 6;
  const int64_t fours_end = sixes_end + 4 * fours, threes_end = fours_end + 3 * threes;

  for (int64_t term = 0; term < depth; term += kBlockDepth) {
    const int64_t terms = Min(kBlockDepth, depth - term);
    if constexpr (kVectors == 1) {
      if (eights_end > 0) MultiplyRows<kArithmetic, kReading, 1, 8>(product, 0, eights_end, term, terms);
    }
    if (sixes_end > eights_end)
      MultiplyRows<kArithmetic, kReading, kVectors, 6>(product, eights_end, sixes_end, term, terms);
    if (fours > 0) MultiplyRows<kArithmetic, kReading, kVectors, 4>(product, sixes_end, fours_end, term, terms);
    if (threes > 0) MultiplyRows<kArithmetic, kReading, kVectors, 3>(product, fours_end, threes_end, term, terms);
    if (threes_end < all) MultiplyRows<kArithmetic, kReading, kVectors, 1>(product, threes_end, all, term, terms);
  }
}

template <Arithmetic kArithmetic, Reading kReading, int kVectors = kBlockVectors>
void MultiplyVectors(const GatherProduct& product) {
  if constexpr (kVectors > 1) {
    if (product.width <= (kVectors - 1) * kWidth && product.stack.count < kVectors)
      return MultiplyVectors<kArithmetic, kReading, kVectors - 1>(product);
  }
  MultiplyPanel<kArithmetic, kReading, kVectors>(product);
}

void Multiply(const GatherProduct& product) {
  if (product.b_places != nullptr) return MultiplyVectors<Arithmetic::kFloats, Reading::kPlacedRows>(product);
  MultiplyVectors<Arithmetic::kFloats, Reading::kItems>(product);
}

void MultiplyPairs(const GatherProduct& product, Arithmetic arithmetic) {
  VisitArithmetic(arithmetic, [&](auto constant) { MultiplyVectors<constant(), Reading::kItems>(product); });
}

void MultiplyLanes(const GatherProduct& product) { MultiplyVectors<Arithmetic::kFloats, Reading::kVectors>(product); }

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

CHAINERX_DEFINE_LOOPS(LaneLoops, {kWidth, kBlockVectors * kWidth, ToLanes, FromLanes, Copy, Split, JoinRows, Multiply,
                                  MultiplyPairs, MultiplyLanes, Maximum})

}  // namespace chainerx
