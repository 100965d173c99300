// Products with weights that were packed once: see kernels/packed_loops.h.

#ifdef __AVX2__
#include <cpuid.h>
#endif

#include "kernels/packed_loops.h"
#include "kernels/simd/narrow.h"

namespace chainerx {
namespace {

using Floats = Vec<float>;
using Words = Vec<uint32_t>;
using Integers = Vec<int32_t>;

constexpr int kWidth = kLanes<float>;
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kTileVectors = 4;
#else
constexpr int kTileVectors = 2;
#endif

// The operands of one step of a tile: its rows of a, and two rows of words.
struct Terms {
  const char* a;
  int64_t a_stride;
  const uint32_t* w;
  int64_t panel_stride;

  template <class T>
  Vec<T> Factor(int row, int index) const {
    T item;
    std::memcpy(&item, a + row * a_stride + index * sizeof(T), sizeof(T));
    return Splat(item);
  }
  Words Weights(int64_t word, int vector) const {
    const int column = vector * kWidth;
    return Load(w + column / kPanelColumns * panel_stride + word * kPanelColumns + column % kPanelColumns);
  }
};

template <int kTermsInWord>
struct FloatFormat {
  using Sum = Floats;
  static constexpr int kMostRows = kTermsInWord == 1 ? 6 : 5;  // Widening takes registers.
  static constexpr int kWordBytes = 4 * kTermsInWord;          // The bytes of a that a word multiplies.

  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void Step(const Terms& terms, Sum (&sums)[kRows][kVectors]) {
#pragma GCC unroll 4
    for (int term = 0; term < 2 * kTermsInWord; ++term) {
      Floats w[kVectors];
#pragma GCC unroll 8
      for (int j = 0; j < kVectors; ++j) {
        const Words word = terms.Weights(term / kTermsInWord, j);
        w[j] = (Floats)(kTermsInWord == 1 ? word : term % 2 == 0 ? word << 16 : word & 0xffff0000);
      }
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) {
        const Floats factor = terms.Factor<float>(i, term);
#pragma GCC unroll 8
        for (int j = 0; j < kVectors; ++j) sums[i][j] += factor * w[j];
      }
    }
  }
};

// Both factors are pairs of bfloat16: see kernels/pairs.h.
template <Arithmetic kArithmetic>
struct PairFormat {
  using Sum = Floats;
  static constexpr int kMostRows = kArithmetic == Arithmetic::kNativePairs ? 6 : 2, kWordBytes = 4;

  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void Step(const Terms& terms, Sum (&sums)[kRows][kVectors]) {
#pragma GCC unroll 2
    for (int word = 0; word < 2; ++word) {
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) {
        const auto factor = (Floats)terms.Factor<uint32_t>(i, word);
#pragma GCC unroll 8
        for (int j = 0; j < kVectors; ++j) AddProduct<kArithmetic>(sums[i][j], factor, (Floats)terms.Weights(word, j));
      }
    }
  }
};

// Adds to each lane the products of its eight unsigned bytes in a0 and a1 with its signed bytes in w0 and w1.
[[gnu::always_inline]] inline Integers AddProducts(Integers sum, Words a0, Words w0, Words a1, Words w1) {
#if defined(__AVX512F__)
  const auto pairs = [](Words a, Words w) { return _mm512_maddubs_epi16((__m512i)a, (__m512i)w); };
  return sum + (Integers)_mm512_madd_epi16(_mm512_add_epi16(pairs(a0, w0), pairs(a1, w1)), _mm512_set1_epi16(1));
#elif defined(__AVX2__)
  const auto pairs = [](Words a, Words w) { return _mm256_maddubs_epi16((__m256i)a, (__m256i)w); };
  return sum + (Integers)_mm256_madd_epi16(_mm256_add_epi16(pairs(a0, w0), pairs(a1, w1)), _mm256_set1_epi16(1));
#else
  using Shorts = Vec<int16_t>;
  const auto pairs = [](Words a, Words w) {
    const Vec<uint16_t> bytes = (Vec<uint16_t>)a;
    return (Shorts)(bytes & 255) * ((Shorts)((Vec<uint16_t>)w << 8) >> 8) + (Shorts)(bytes >> 8) * ((Shorts)w >> 8);
  };
  const Words fours = (Words)(pairs(a0, w0) + pairs(a1, w1));
  return sum + ((Integers)(fours << 16) >> 16) + ((Integers)fours >> 16);
#endif
}

template <Integers (*kAddProducts)(Integers, Words, Words, Words, Words)>
struct Int8Format {
  using Sum = Integers;
  static constexpr int kMostRows = 4, kWordBytes = 4;

  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void Step(const Terms& terms, Sum (&sums)[kRows][kVectors]) {
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      const Words a0 = terms.Factor<uint32_t>(i, 0), a1 = terms.Factor<uint32_t>(i, 1);
#pragma GCC unroll 8
      for (int j = 0; j < kVectors; ++j) {
        sums[i][j] = kAddProducts(sums[i][j], a0, terms.Weights(0, j), a1, terms.Weights(1, j));
      }
    }
  }
};

// One pass down some columns of c, which adds the terms of some rows of words.
struct Pass {
  int64_t column, columns, word, words;
  const char* upcoming;  // The weights of the next pass. Each tile fetches its share of them.
  int64_t upcoming_step;
};

// Makes `count` tiles of kRows rows, from `row` on. The pass's columns need kVectors, and with kWhole they fill them.
template <class Format, int kRows, int kVectors, bool kWhole>
void Tiles(const PackedProduct& p, Pass& pass, int64_t row, int64_t count) {
  const bool is_first = pass.word == 0, is_last = pass.word + pass.words == p.words;
  const int64_t panel_stride = p.words * kPanelColumns, c_stride = p.c_stride, step = pass.upcoming_step;
  const int64_t last_lanes = pass.columns - (kVectors - 1) * kWidth;
  const uint32_t* w =
      p.w + pass.column / kPanelColumns * panel_stride + pass.word * kPanelColumns + pass.column % kPanelColumns;
  const char* upcoming = pass.upcoming;
  for (; count > 0; --count, row += kRows) {
    float* c = p.c + row * c_stride + pass.column;
    const float* start = is_first ? p.epilogue.From(c - p.c, 0).residual : c;
    typename Format::Sum sums[kRows][kVectors];
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
      for (int j = 0; j < kVectors; ++j) {
        sums[i][j] = typename Format::Sum{};
        if (j * kWidth % kPanelColumns != 0) continue;
        __builtin_prefetch(c + i * c_stride + j * kWidth, 1);
        if (start != nullptr) __builtin_prefetch(start + i * c_stride + j * kWidth);
      }
    }

    Terms terms{static_cast<const char*>(p.a) + row * p.a_stride + pass.word * Format::kWordBytes, p.a_stride, w,
                panel_stride};
    for (const uint32_t* end = w + pass.words * kPanelColumns; terms.w < end; upcoming += 2 * step) {
#pragma GCC unroll 8
      for (int column = 0; column < kVectors * kWidth; column += kPanelColumns) {
        const char* line = upcoming + column / kPanelColumns * panel_stride * sizeof(uint32_t);
        __builtin_prefetch(line, 0, 2), __builtin_prefetch(line + step, 0, 2);
      }
      Format::Step(terms, sums);
      terms.a += 2 * Format::kWordBytes, terms.w += 2 * kPanelColumns;
    }

    Floats values[kRows][kVectors];
    const auto each = [&](auto body) __attribute__((always_inline)) {
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
        for (int j = 0; j < kVectors; ++j) body(values[i][j], i, j, kWhole || j + 1 < kVectors);
      }
    };
    const auto of_column = [&](const float* items, int j) { return Load(items + pass.column + j * kWidth); };
    if constexpr (std::is_same_v<typename Format::Sum, Floats>) {
      each([&](Floats& v, int i, int j, bool) { v = sums[i][j]; });
    } else {
      each([&](Floats& v, int i, int j, bool) {
        const RowScale& scale = p.row_scales[row + i];
        v = __builtin_convertvector(sums[i][j], Floats) * scale.step;
        if (is_first) {
          const uint32_t outlier = scale.outlier;
          const Words word = Terms{nullptr, 0, w, panel_stride}.Weights(outlier / 4, j);
          v += __builtin_convertvector((Integers)(word << (24 - outlier % 4 * 8)) >> 24, Floats) * scale.excess;
        }
        v *= of_column(p.column_scales, j);
        if (is_first) v += of_column(p.column_sums, j) * scale.low;
      });
    }
    if (is_first && p.epilogue.bias != nullptr)
      each([&](Floats& v, int, int j, bool) { v += of_column(p.epilogue.bias, j); });
    if (start != nullptr) {
      each([&](Floats& v, int i, int j, bool whole) {
        const float* from = start + i * c_stride + j * kWidth;
        v += whole ? Load(from) : Load(from, last_lanes);
      });
    }
    if (is_last && p.epilogue.low > -__builtin_inff())
      each([&](Floats& v, int, int, bool) { v = Max(Splat(p.epilogue.low), v); });
    if (is_last && p.epilogue.high < __builtin_inff())
      each([&](Floats& v, int, int, bool) { v = Min(Splat(p.epilogue.high), v); });
    each([&](Floats& v, int i, int j, bool whole) {
      float* to = c + i * c_stride + j * kWidth;
      whole ? Store(to, v) : Store(to, v, last_lanes);
    });
  }
  pass.upcoming = upcoming;
}

using TilesFunction = void (*)(const PackedProduct&, Pass&, int64_t, int64_t);

// A lone row is bound by the memory, which is faster with several panels in flight.
constexpr int MostVectors(int64_t rows) { return rows == 1 ? 8 : kTileVectors; }

// Only a tile that is one vector wide can stop within it.
template <class Format, int kRows = Format::kMostRows, int kVectors = MostVectors(kRows)>
TilesFunction TilesFor(int64_t rows, int64_t columns) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return TilesFor<Format, kRows - 1>(rows, columns);
  }
  if constexpr (kVectors > 1) {
    if (columns < kVectors * kWidth) return TilesFor<Format, kRows, kVectors / 2>(rows, columns);
  }
  return Tiles<Format, kRows, kVectors, (kVectors > 1)>;
}

template <class Format>
void Multiply(const PackedProduct& p) {
  // The sums of this many columns stay in the cache until they are complete, and so does a pass of this many terms.
  constexpr int64_t kChunk = 256, kPassBytes = 4096, kFewRows = 24;
  // Few rows read each panel from end to end, which suits the memory. This many words keep int8's sums within int32.
  constexpr int64_t kLongestPass = 1 << 14, kWordsAhead = 4;
  // Rows are shared evenly among the tiles, since a short tile waits on its loads.
  const int64_t tiles = (p.m + Format::kMostRows - 1) / Format::kMostRows, rows = p.m / tiles, taller = p.m % tiles;
  const int64_t most_words = p.m <= kFewRows ? kLongestPass : kPassBytes / Format::kWordBytes;
  const int64_t passes = (p.words + most_words - 1) / most_words, depth = (p.words / 2 + passes - 1) / passes * 2;
  const auto weights_at = [&](int64_t column, int64_t word) {
    return p.w + (column / kPanelColumns * p.words + word) * kPanelColumns;
  };
  for (int64_t first = 0; first < p.n; first += kChunk) {
    const int64_t end = Min(first + kChunk, p.n);
    for (int64_t word = 0; word < p.words; word += depth) {
      for (int64_t column = first, width = MostVectors(p.m) * kWidth; column < end; column += width) {
        while (column + width > end && width > kWidth) width /= 2;
        const uint32_t* upcoming = tiles == 1               ? weights_at(column, word + kWordsAhead)
                                   : column + width < end   ? weights_at(column + width, word)
                                   : word + depth < p.words ? weights_at(first, word + depth)
                                   : end < p.n              ? weights_at(end, 0)
                                   : p.upcoming             ? p.upcoming
                                                            : p.w;
        Pass pass{column,
                  Min(width, end - column),
                  word,
                  Min(depth, p.words - word),
                  reinterpret_cast<const char*>(upcoming),
                  (64 + tiles - 1) / tiles};
        if (taller > 0) TilesFor<Format>(rows + 1, width)(p, pass, 0, taller);
        TilesFor<Format>(rows, width)(p, pass, taller * (rows + 1), tiles - taller);
      }
    }
    for (int64_t row = 0; p.epilogue.activation != nullptr && row < p.m; ++row) {
      const void* sums = p.c + row * p.c_stride + first;
      p.epilogue.activation(end - first, p.c + row * p.c_stride + first, &sums);
    }
  }
}

#ifdef __AVX2__
[[gnu::always_inline]] inline Integers AddProductsByVnni(Integers sum, Words a0, Words w0, Words a1, Words w1) {
#ifdef __AVX512F__
  asm("vpdpbusd %2, %1, %0\n\tvpdpbusd %4, %3, %0" : "+&v"(sum) : "v"(a0), "v"(w0), "v"(a1), "v"(w1));
#else
  asm("%{vex%} vpdpbusd %2, %1, %0\n\t%{vex%} vpdpbusd %4, %3, %0" : "+&x"(sum) : "x"(a0), "x"(w0), "x"(a1), "x"(w1));
#endif
  return sum;
}

// Whether the processor has the instruction, and it agrees with its twin.
bool HasVnni() {
  unsigned eax, ebx, ecx, edx;
  if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx)) return false;
  if (kIsa == Isa::kAvx512 ? !(ecx >> 11 & 1)
                           : eax < 1 || !__get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) || !(eax >> 4 & 1)) {
    return false;
  }
  Words a = ~(Words)LaneIndices<float>() * 0x9e3779b1;
  asm volatile("" : "+m"(a));  // Keeps the instruction after the test above.
  const Words w0 = (a >> 3 & 0x3f3f3f3f) | 0x00c0c000, w1 = ~w0;
  const Integers differences = AddProductsByVnni((Integers)a, a, w0, ~a, w1) ^ AddProducts((Integers)a, a, w0, ~a, w1);
  return ReduceLanes(differences, [](auto x, auto y) { return x | y; }) == 0;
}
#endif

void MultiplyPairs(const PackedProduct& p, Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::kNativePairs) return Multiply<PairFormat<kPairInstruction>>(p);
  Multiply<PairFormat<Arithmetic::kEmulatedPairs>>(p);
}

void MultiplyInt8(const PackedProduct& p) {
#ifdef __AVX2__
  static const bool has_vnni = HasVnni();
  if (has_vnni) return Multiply<Int8Format<AddProductsByVnni>>(p);
#endif
  Multiply<Int8Format<AddProducts>>(p);
}

RowScale Quantize(int64_t n, const float* x, const float* factors, float* __restrict scaled, uint8_t* __restrict q) {
  // As integers, the sizes of floats keep their order, and those of infinities and NaN come last.
  Integers sizes{}, places{};
  ForEachVector<float>(n, [&](auto at) {
    const Floats v = at.load(x) * at.load(factors);
    const Integers size = (Integers)v & INT32_MAX;
    at.store(scaled, v);
    places = size > sizes ? Splat<int32_t>(at.index) : places, sizes = Max(sizes, size);
  });
  // The first of the largest, whatever the number of lanes.
  const int32_t outlier = -MaxLanes(sizes == MaxLanes(sizes) ? -(places + LaneIndices<float>()) : Splat(-INT32_MAX));
  const float usual = scaled[outlier > 0 ? outlier - 1 : n - 1], excess = scaled[outlier] - usual;
  scaled[outlier] = usual;

  Floats lows = Splat(usual), highs = lows;
  ForEachVector<float>(n, [&](auto at) {
    const Floats v = at.pad(at.load(scaled), usual);
    lows = Min(lows, v), highs = Max(highs, v);
  });
  const float low = -MaxLanes(-lows), range = MaxLanes(highs) - low;
  if (!__builtin_isfinite(excess) || !__builtin_isfinite(range)) {
    std::memset(q, 0, n);
    return {__builtin_nanf(""), 0, 0, 0};
  }
  const float inverse = range > 1e-35f ? 255 / range : 0;
  for (int64_t i = 0; i < n; ++i) q[i] = static_cast<int32_t>((scaled[i] - low) * inverse + 0.5f);
  return {low, range / 255, excess, outlier};
}

}  // namespace

CHAINERX_DEFINE_LOOPS(PackedLoops,
                      {{Multiply<FloatFormat<1>>, Multiply<FloatFormat<2>>, MultiplyInt8}, MultiplyPairs, Quantize})

}  // namespace chainerx
