// A float32 product for the shapes of training, where copying both operands, as BLAS does, costs as much as a good part
// of the arithmetic. Here a is read where it lies, and b is copied one panel at a time, just before its use.

#include "kernels/matrix.h"
#include "kernels/simd/transpose.h"

namespace chainerx {
namespace {

using Product = MatrixProduct<float>;
using V = Vec<float>;

// A tile of c fills three quarters of the registers.
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kTileVectors = 4;
#else
constexpr int kTileVectors = 2;
#endif
constexpr int kTileRows = 6;
constexpr int64_t kWidth = kLanes<float>, kPanel = kTileVectors * kWidth;
// A panel of b and a block of a stay in the second-level cache.
constexpr int64_t kDepth = 256, kBlockRows = 384;
constexpr int64_t kLine = 64 / sizeof(float);

// Cuts `size` into equal parts of at most `most`, so that no small remainder is left.
int64_t EvenPart(int64_t size, int64_t most, int64_t unit) {
  if (size <= most) return size;
  const int64_t step = (size + most - 1) / most * unit;
  return (size + step - 1) / step * unit;
}

// The rows of the panel to be packed next. Tiles fetch them as they go, so that packing never waits for memory.
struct Upcoming {
  const float* row = nullptr;
  int64_t rows = 0, length = 0, stride = 0;
};

Upcoming PanelAt(const Product& p, int64_t term, int64_t depth, int64_t column) {
  constexpr int64_t kProbablyCached = 1 << 16;
  if (term >= p.k || p.k * p.n <= kProbablyCached) return {};
  const int64_t k = Min(depth, p.k - term), n = Min(kPanel, p.n - column);
  return {p.b.From(term, column).data, p.b.transposed ? n : k, (p.b.transposed ? k : n) + kLine - 1, p.b.stride};
}

// Makes kRows rows of c. p.n needs kVectors, and whole vectors of b can be read.
template <int kRows, int kVectors>
void Tile(const Product& p, int64_t row, Upcoming& upcoming) {
  const int64_t last = p.n - (kVectors - 1) * kWidth, row_step = p.a.row_step(), step = p.a.column_step();
  const int64_t b_step = p.b.stride, c_step = p.c_stride, start_step = p.start_stride;
  const float *a = p.a.data + row * row_step, *b = p.b.data;
  float* c = p.c + row * c_step;
  V sums[kRows][kVectors];
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) {
      sums[i][j] = V{};
      __builtin_prefetch(c + i * c_step + j * kWidth, 1);
    }
  }
  const auto advance = [&](int64_t count) __attribute__((always_inline)) {
    for (; count > 0; --count, a += step, b += b_step) {
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) {
        const V factor = Splat(a[i * row_step]);
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j) sums[i][j] += factor * Load(b + j * kWidth);
      }
    }
  };
  for (int64_t left = p.k; left > 0;) {
    int64_t count = left;
    if (upcoming.rows > 0) {
      for (int64_t i = 0; i < upcoming.length; i += kLine) __builtin_prefetch(upcoming.row + i, 0, 2);
      upcoming.row += upcoming.stride;
      --upcoming.rows;
      count = Min(left, upcoming.length / kLine + 4);
    }
    advance(count);
    left -= count;
  }
  if (p.start != nullptr) {
    const float* start = p.start + row * start_step;
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i, start += start_step) {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) {
        sums[i][j] += j + 1 < kVectors || last == kWidth ? Load(start + j * kWidth) : Load(start + j * kWidth, last);
      }
    }
  }
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i, c += c_step) {
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) {
      j + 1 < kVectors || last == kWidth ? Store(c + j * kWidth, sums[i][j]) : Store(c + j * kWidth, sums[i][j], last);
    }
  }
}

// Multiplies all the rows by one panel.
template <int kVectors = kTileVectors>
void MultiplyPanel(const Product& p, Upcoming upcoming) {
  if constexpr (kVectors > 1) {
    if (p.n <= (kVectors - 1) * kWidth) return MultiplyPanel<kVectors - 1>(p, upcoming);
  }
  static constexpr decltype(&Tile<1, 1>) kTiles[] = {Tile<1, kVectors>, Tile<2, kVectors>, Tile<3, kVectors>,
                                                     Tile<4, kVectors>, Tile<5, kVectors>, Tile<6, kVectors>};
  for (int64_t row = 0; row < p.m;) {
    // The last two tiles share their rows evenly: a tile of one or two waits on its loads.
    const int64_t left = p.m - row, rows = left <= kTileRows ? left : Min<int64_t>(kTileRows, (left + 1) / 2);
    kTiles[rows - 1](p, row, upcoming);
    row += rows;
  }
}

int64_t PaddedWidth(int64_t n) { return (n + kWidth - 1) / kWidth * kWidth; }

// Copies b, of at most kPanel columns, into rows of whole vectors.
void PackPanel(int64_t k, int64_t n, Matrix<float> b, float* panel) {
  const int64_t width = PaddedWidth(n);
  if (!b.transposed) {
    for (int64_t i = 0; i < k; ++i) {
      ForEachVector<float>(n, [&](auto at) { Store(panel + i * width + at.index, at.load(b.data + i * b.stride)); });
    }
    return;
  }
  for (int64_t j = 0; j < n; j += kWidth) {
    ForEachVector<float>(k, [&](auto at) {
      V square[kWidth];
#pragma GCC unroll 16
      for (int i = 0; i < kWidth; ++i) square[i] = j + i < n ? at.load(b.data + (j + i) * b.stride) : V{};
      TransposeVectors(square);
#pragma GCC unroll 16
      for (int i = 0; i < kWidth; ++i) {
        if (i < at.count) Store(panel + (at.index + i) * width + j, square[i]);
      }
    });
  }
}

// The part of a product that adds the terms from `first` on.
Product Terms(Product p, int64_t first, int64_t count) {
  p.k = Min(count, p.k - first);
  p.a = p.a.From(0, first);
  p.b = p.b.From(first, 0);
  if (first > 0) p.start = p.c, p.start_stride = p.c_stride;
  return p;
}

// For a thin c, whose items are dot products of two runs of memory. Nothing is copied.
void MultiplyByDots(const Product& p) {
  constexpr int kTogether = 4;
  // Runs of the longer side are taken several at a time.
  const bool tall = p.m > p.n;
  const Matrix<float> many = tall ? p.a : p.b.Transposed(), few = tall ? p.b.Transposed() : p.a;
  const int64_t longer = Max(p.m, p.n);
  for (int64_t first = 0; first < longer; first += kTogether) {
    const float* runs[kTogether];
    for (int q = 0; q < kTogether; ++q) runs[q] = many.From(Min(first + q, longer - 1), 0).data;
    for (int64_t other = 0; other < Min(p.m, p.n); ++other) {
      V sums[kTogether] = {};
      ForEachVector<float>(p.k, [&](auto at) {
        const V shared = at.load(few.From(other, 0).data);
#pragma GCC unroll 4
        for (int q = 0; q < kTogether; ++q) sums[q] += shared * at.load(runs[q]);
      });
#pragma GCC unroll 4
      for (int q = 0; q < kTogether; ++q) {
        if (first + q >= longer) break;
        const int64_t i = tall ? first + q : other, j = tall ? other : first + q;
        p.c[i * p.c_stride + j] = SumLanes(sums[q]) + (p.start ? p.start[i * p.start_stride + j] : 0);
      }
    }
  }
}

void Multiply(const Product& whole) {
  const bool along_k = whole.a.column_step() == 1 && whole.b.row_step() == 1;
  if (along_k && Min(whole.m, whole.n) <= 3 && whole.k >= 2 * kWidth) return MultiplyByDots(whole);
  alignas(64) float scratch[kDepth * kPanel];
  const int64_t depth = EvenPart(whole.k, kDepth, kWidth), rows = EvenPart(whole.m, kBlockRows, kTileRows);
  for (int64_t row = 0; row < whole.m; row += rows) {
    for (int64_t term = 0; term < whole.k; term += depth) {
      const Product block = Terms(whole, term, depth);
      for (int64_t column = 0; column < whole.n; column += kPanel) {
        Product p = block.Block(row, Min(rows, whole.m - row), column, Min(kPanel, whole.n - column));
        const Upcoming upcoming = column + kPanel < whole.n ? PanelAt(whole, term, depth, column + kPanel)
                                                            : PanelAt(whole, term + depth, depth, 0);
        if (p.b.transposed || p.n % kWidth != 0 || (p.m > kTileRows && p.b.stride > kPanel)) {
          PackPanel(p.k, p.n, p.b, scratch);
          p.b = {scratch, PaddedWidth(p.n)};
        }
        MultiplyPanel(p, upcoming);
      }
    }
  }
}

void Pack(int64_t k, int64_t n, Matrix<float> b, float* panels) {
  for (int64_t j = 0; j < n; j += kPanel) PackPanel(k, Min(kPanel, n - j), b.From(0, j), panels + j * k);
}

void MultiplyPacked(const Product& whole, const float* panels) {
  const int64_t depth = EvenPart(whole.k, kDepth, 1);
  for (int64_t column = 0; column < whole.n; column += kPanel) {
    Product p = whole.Block(0, whole.m, column, Min(kPanel, whole.n - column));
    p.b = {panels + column * p.k, PaddedWidth(p.n)};
    for (int64_t term = 0; term < p.k; term += depth) MultiplyPanel(Terms(p, term, depth), {});
  }
}

}  // namespace

CHAINERX_DEFINE_LOOPS(GemmLoops, {kPanel, Multiply, Pack, MultiplyPacked})

}  // namespace chainerx
