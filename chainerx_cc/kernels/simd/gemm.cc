// A float32 product for the shapes of training, where copying both operands, as BLAS does, costs as much as a good part
// of the arithmetic. Here b is copied one panel at a time, just before its use, and a is read where it lies if that
// suits the cache. Narrow floats are widened by those copies, or in registers where there are too few rows to copy for.
// The same copies round the factors of a product in bfloat16.

#include "base/allocator.h"
#include "kernels/pairs_loops.h"
#include "kernels/simd/narrow.h"
#include "kernels/simd/transpose.h"

namespace chainerx {
namespace {

using Product = MatrixProduct<float>;
using V = Vec<float>;

// A tile of c fills three quarters of the registers.
#if defined(__aarch64__)
constexpr int kTileVectors = 4;
#else
constexpr int kTileVectors = kVectorBytes == 64 ? 4 : 2;
#endif
constexpr int kTileRows = 6;
constexpr int64_t kWidth = kLanes<float>, kPanel = kTileVectors * kWidth;
// A panel of b and a block of a stay in the second-level cache.
constexpr int64_t kDepth = 256, kBlockRows = 384;
constexpr int64_t kLine = 64;
constexpr int64_t kProbablyCached = 1 << 16;  // items

// Cuts `size` into equal parts of at most `most`, so that no small remainder is left.
int64_t EvenPart(int64_t size, int64_t most, int64_t unit) {
  if (size <= most) return size;
  const int64_t step = (size + most - 1) / most * unit;
  return (size + step - 1) / step * unit;
}

// The rows of the panel to be packed next, in bytes. Tiles fetch them as they go, so that packing never waits.
struct Upcoming {
  const char* row = nullptr;
  int64_t rows = 0, length = 0, stride = 0;
};

Upcoming PanelAt(const MixedProduct& p, int64_t term, int64_t depth, int64_t column) {
  if (term >= p.k || p.k * p.n <= kProbablyCached) return {};
  const int64_t k = Min(depth, p.k - term), n = Min(kPanel, p.n - column), size = p.b.item_size();
  return {static_cast<const char*>(p.b.From(term, column).data), p.b.transposed ? n : k,
          (p.b.transposed ? k : n) * size + kLine - size, p.b.stride * size};
}

// Makes kRows rows of c. p.n needs kVectors, and whole vectors of b can be read.
template <Arithmetic kArithmetic, int kRows, int kVectors>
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
        const V factor = Broadcast(a + i * row_step);
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j) AddProduct<kArithmetic>(sums[i][j], factor, Load(b + j * kWidth));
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
template <Arithmetic kA, int kVectors = kTileVectors>
void MultiplyPanel(const Product& p, Upcoming upcoming) {
  if constexpr (kVectors > 1) {
    if (p.n <= (kVectors - 1) * kWidth) return MultiplyPanel<kA, kVectors - 1>(p, upcoming);
  }
  static constexpr decltype(&Tile<kA, 1, 1>) kTiles[] = {Tile<kA, 1, kVectors>, Tile<kA, 2, kVectors>,
                                                         Tile<kA, 3, kVectors>, Tile<kA, 4, kVectors>,
                                                         Tile<kA, 5, kVectors>, Tile<kA, 6, kVectors>};
  for (int64_t row = 0; row < p.m;) {
    // The last two tiles share their rows evenly: a tile of one or two waits on its loads.
    const int64_t left = p.m - row, rows = left <= kTileRows ? left : Min<int64_t>(kTileRows, (left + 1) / 2);
    kTiles[rows - 1](p, row, upcoming);
    row += rows;
  }
}

int64_t PaddedWidth(int64_t n) { return (n + kWidth - 1) / kWidth * kWidth; }

// Copies a matrix into rows of whole vectors of floats.
template <class T>
void CopyRows(int64_t rows, int64_t columns, Matrix<T> from, float* to, int64_t stride) {
  if (!from.transposed) {
    for (int64_t i = 0; i < rows; ++i, to += stride, from.data += from.stride) {
      ForEachVector<float>(columns, [&](auto at) { Store(to + at.index, LoadFloats(from.data, at)); });
    }
    return;
  }
  for (int64_t j = 0; j < columns; j += kWidth) {
    ForEachVector<float>(rows, [&](auto at) {
      V square[kWidth];
#pragma GCC unroll 16
      for (int i = 0; i < kWidth; ++i) {
        square[i] = j + i < columns ? LoadFloats(from.data + (j + i) * from.stride, at) : V{};
      }
      TransposeVectors(square);
#pragma GCC unroll 16
      for (int i = 0; i < kWidth; ++i) {
        if (i < at.count) Store(to + (at.index + i) * stride + j, square[i]);
      }
    });
  }
}

Matrix<float> Packed(int64_t rows, int64_t columns, FloatMatrix from, float* to, int64_t stride) {
  VisitItems(from, [&](auto items) { CopyRows(rows, columns, items, to, stride); });
  return {to, stride};
}

// The same for a factor that is rounded to pairs. Its terms are its rows, or else its columns.
Matrix<float> Paired(Arithmetic arithmetic, bool by_rows, int64_t rows, int64_t columns, FloatMatrix from, float* to,
                     int64_t stride) {
  const PairLoops& loops = LoopsFor<PairLoops, kIsa>();
  const bool down = by_rows != from.transposed;
  const auto join = down ? loops.down : loops.along;
  if (!from.transposed) {
    join({arithmetic, from, rows, columns, to, stride});
    return {to, stride};
  }
  // Lines of pairs are made as they lie, and then turned.
  constexpr int64_t kLength = kBlockRows + kWidth;
  alignas(64) float lines[kWidth * kLength];
  for (int64_t first = 0, step = down ? 2 * kWidth : kWidth; first < columns; first += step) {
    const int64_t count = Min(step, columns - first);
    join({arithmetic, from.From(0, first), count, rows, lines, kLength});
    CopyRows<float>(down ? rows : (rows + 1) / 2, down ? (count + 1) / 2 : count, {lines, kLength, true},
                    to + (down ? first / 2 : first), stride);
  }
  return {to, stride};
}

Matrix<float> InPlace(FloatMatrix a) { return {static_cast<const float*>(a.data), a.stride, a.transposed}; }
FloatMatrix Untyped(Matrix<float> a) { return {a.data, a.stride, a.transposed}; }

// Memory for a copy that is not always made. Small products cannot afford a call of the allocator.
struct Room {
  explicit Room(int64_t floats)
      : bytes(floats * sizeof(float)), data(floats > 0 ? static_cast<float*>(AllocateScratch(bytes)) : nullptr) {}
  Room(const Room&) = delete;
  ~Room() {
    if (data != nullptr) FreeScratch(data, bytes);
  }

  size_t bytes;
  float* data;
};

void MultiplyByPanels(const MixedProduct& whole) {
  alignas(64) float panel[kDepth * kPanel];
  const bool paired = whole.arithmetic != Arithmetic::kFloats;
  const int64_t depth = EvenPart(whole.k, kDepth << paired, kWidth << paired),
                rows = EvenPart(whole.m, kBlockRows, kTileRows);
  // Every panel reads the block of a again, which is slow if each of its columns lies on another page.
  const bool packs_rows = paired || whole.a.dtype != Dtype::kFloat32 ||
                          (whole.a.transposed && whole.a.stride > 256 && whole.n >= 8 * kPanel);
  const int64_t row_stride = (((depth + paired) >> paired) + 15) / 16 * 16 | 16;
  const Room packed_rows(packs_rows ? rows * row_stride : 0);
  for (int64_t row = 0; row < whole.m; row += rows) {
    for (int64_t term = 0; term < whole.k; term += depth) {
      const MixedProduct q =
          whole.Terms(term, Min(depth, whole.k - term)).Block(row, Min(rows, whole.m - row), 0, whole.n);
      const Matrix<float> a = paired ? Paired(whole.arithmetic, false, q.m, q.k, q.a, packed_rows.data, row_stride)
                              : packs_rows ? Packed(q.m, q.k, q.a, packed_rows.data, row_stride)
                                           : InPlace(q.a);
      for (int64_t column = 0; column < q.n; column += kPanel) {
        const int64_t n = Min(kPanel, q.n - column);
        const FloatMatrix b = q.b.From(0, column);
        const bool packs =
            b.dtype != Dtype::kFloat32 || b.transposed || n % kWidth != 0 || (q.m > kTileRows && b.stride > kPanel);
        const Product p{q.m,
                        n,
                        (q.k + paired) >> paired,
                        a,
                        paired  ? Paired(whole.arithmetic, true, q.k, n, b, panel, PaddedWidth(n))
                        : packs ? Packed(q.k, n, b, panel, PaddedWidth(n))
                                : InPlace(b),
                        q.c + column,
                        q.c_stride,
                        q.start != nullptr ? q.start + column : nullptr,
                        q.start_stride};
        const Upcoming upcoming = column + kPanel < whole.n ? PanelAt(whole, term, depth, column + kPanel)
                                                            : PanelAt(whole, term + depth, depth, 0);
        VisitArithmetic(whole.arithmetic, [&](auto arithmetic) { MultiplyPanel<arithmetic()>(p, upcoming); });
      }
    }
  }
}

// A thin c, whose items are dot products of the rows of `few` with those of a long matrix.
struct Dots {
  int64_t k;
  Matrix<float> few;
  float* c;
  const float* start;
  int64_t c_steps[2], start_steps[2];  // from one of the few to the next, and from one of the many
};

constexpr int kRuns = 4, kMostFew = 3;

// Multiplies kFew rows from `first` on by the given rows of `many`.
template <int kFew, class T>
void MultiplyRuns(const Dots& dots, int64_t first, Matrix<T> many, const int64_t (&rows)[kRuns], int count) {
  const T* runs[kRuns];
  for (int q = 0; q < kRuns; ++q) runs[q] = many.data + rows[q] * many.stride;
  const float* few = dots.few.data + first * dots.few.stride;
  const int64_t few_stride = dots.few.stride, ahead = 6 * kLine / sizeof(T);
  V sums[kFew][kRuns] = {};
  const auto add = [&](auto at) __attribute__((always_inline)) {
    V shared[kFew];
#pragma GCC unroll 4
    for (int i = 0; i < kFew; ++i) shared[i] = at.load(few + i * few_stride);
#pragma GCC unroll 4
    for (int q = 0; q < kRuns; ++q) {
      const V v = LoadFloats(runs[q], at);
#pragma GCC unroll 4
      for (int i = 0; i < kFew; ++i) sums[i][q] += shared[i] * v;
    }
  };
  constexpr int64_t kStep = kLine / sizeof(T);
  int64_t term = 0;
  for (; term + kStep <= dots.k; term += kStep) {
#pragma GCC unroll 4
    for (int q = 0; q < kRuns; ++q) __builtin_prefetch(runs[q] + term + ahead);
#pragma GCC unroll 2
    for (int64_t j = 0; j < kStep; j += kWidth) add(Lanes<float, true>{term + j, kWidth});
  }
  for (; term + kWidth <= dots.k; term += kWidth) add(Lanes<float, true>{term, kWidth});
  if (term < dots.k) add(Lanes<float, false>{term, dots.k - term});
#pragma GCC unroll 4
  for (int i = 0; i < kFew; ++i) {
#pragma GCC unroll 4
    for (int q = 0; q < kRuns; ++q) {
      if (q >= count) continue;
      const float start =
          dots.start ? dots.start[(first + i) * dots.start_steps[0] + rows[q] * dots.start_steps[1]] : 0;
      dots.c[(first + i) * dots.c_steps[0] + rows[q] * dots.c_steps[1]] = SumLanes(sums[i][q]) + start;
    }
  }
}

// The long factor is read once, where it lies, as kRuns streams: one alone would not keep the memory busy.
void MultiplyByDots(const MixedProduct& p) {
  const bool tall = p.m > p.n;
  const FloatMatrix many = tall ? p.a : p.b.Transposed(), few = tall ? p.b.Transposed() : p.a;
  const int64_t longer = Max(p.m, p.n), shorter = Min(p.m, p.n), share = (longer + kRuns - 1) / kRuns;
  const bool widens = few.dtype != Dtype::kFloat32;
  const Room widened(widens ? shorter * PaddedWidth(p.k) : 0);
  const Dots dots{p.k,
                  widens ? Packed(shorter, p.k, few, widened.data, PaddedWidth(p.k)) : InPlace(few),
                  p.c,
                  p.start,
                  {tall ? 1 : p.c_stride, tall ? p.c_stride : 1},
                  {tall ? 1 : p.start_stride, tall ? p.start_stride : 1}};
  VisitItems(many, [&](auto items) {
    for (int64_t row = 0; row < share; ++row) {
      int64_t rows[kRuns];
      int count = 0;
      for (int q = 0; q < kRuns; ++q) rows[q] = row + q * share < longer ? row + count++ * share : row;
      for (int64_t i = 0, left; (left = shorter - i) > 0;) {
        if (left == 1) {
          MultiplyRuns<1>(dots, i, items, rows, count), i += 1;
        } else if (left == 2 || left == 4) {
          MultiplyRuns<2>(dots, i, items, rows, count), i += 2;
        } else {
          MultiplyRuns<kMostFew>(dots, i, items, rows, count), i += kMostFew;
        }
      }
    }
  });
}

// Adds kTerms rows of b, `apart` rows from one another, each times its item of a, to the sums.
template <int kTerms, class T>
void AddRows(int64_t n, const float* a, Matrix<T> b, int64_t apart, float* sums) {
  V factors[kTerms];
  for (int q = 0; q < kTerms; ++q) factors[q] = Splat(a[q * apart]);
  const int64_t step = apart * b.stride;
  ForEachVector<float>(n, [&](auto at) {
    V sum{};
#pragma GCC unroll 8
    for (int q = 0; q < kTerms; ++q) sum += factors[q] * LoadFloats(b.data + q * step, at);
    Store(sums + at.index, sum + Load(sums + at.index));
  });
}

// For a few rows times a large b, which is read once in the order that it is stored, and not in strips a panel wide.
void MultiplyByRows(const MixedProduct& p) {
  constexpr int kTerms = 6;
  const int64_t depth = PaddedWidth(p.k), width = PaddedWidth(p.n), share = p.k / kTerms;
  // The sums are kept apart from c, whose neighbouring lines another thread may be writing.
  const Room a(p.m * depth), sums(p.m * width);
  Packed(p.m, p.k, p.a, a.data, depth);
  std::memset(sums.data, 0, sums.bytes);
  VisitItems(p.b, [&](auto b) {
    for (int64_t term = 0; term < share; ++term) {
      for (int64_t i = 0; i < p.m; ++i)
        AddRows<kTerms>(p.n, a.data + i * depth + term, b.From(term, 0), share, sums.data + i * width);
    }
    for (int64_t term = kTerms * share; term < p.k; ++term) {
      for (int64_t i = 0; i < p.m; ++i)
        AddRows<1>(p.n, a.data + i * depth + term, b.From(term, 0), 0, sums.data + i * width);
    }
  });
  for (int64_t i = 0; i < p.m; ++i) {
    ForEachVector<float>(p.n, [&](auto at) {
      const V sum = Load(sums.data + i * width + at.index);
      at.store(p.c + i * p.c_stride, p.start != nullptr ? sum + at.load(p.start + i * p.start_stride) : sum);
    });
  }
}

void MultiplyMixed(const MixedProduct& p) {
  if (p.arithmetic != Arithmetic::kFloats) return MultiplyByPanels(p);
  // Each dot product ends with a sum over its lanes, which long ones repay by transposing nothing and by streaming.
  const bool is_large = p.k >= 32 * kWidth && p.k * Max(p.m, p.n) > 2 * kProbablyCached;
  const int64_t most_dots = is_large ? 20 : p.k >= 2 * kWidth ? kMostFew : 0;
  if (p.a.column_step() == 1 && p.b.row_step() == 1 && Min(p.m, p.n) <= most_dots) return MultiplyByDots(p);
  const bool streams = p.b.dtype != Dtype::kFloat32 || p.k * p.n > kProbablyCached;
  if (!p.b.transposed && p.m <= 4 && p.n >= 16 * kWidth && streams) return MultiplyByRows(p);
  MultiplyByPanels(p);
}

void Multiply(const Product& p) {
  MultiplyMixed({p.m, p.n, p.k, Untyped(p.a), Untyped(p.b), p.c, p.c_stride, p.start, p.start_stride, p.arithmetic});
}

void Pack(int64_t k, int64_t n, Matrix<float> b, float* panels) {
  for (int64_t j = 0; j < n; j += kPanel) {
    CopyRows(k, Min(kPanel, n - j), b.From(0, j), panels + j * k, PaddedWidth(Min(kPanel, n - j)));
  }
}

void MultiplyPacked(const Product& whole, const float* panels) {
  const int64_t depth = EvenPart(whole.k, kDepth, 1);
  for (int64_t column = 0; column < whole.n; column += kPanel) {
    Product p = whole.Block(0, whole.m, column, Min(kPanel, whole.n - column));
    p.b = {panels + column * p.k, PaddedWidth(p.n)};
    for (int64_t term = 0; term < p.k; term += depth) {
      MultiplyPanel<Arithmetic::kFloats>(p.Terms(term, Min(depth, p.k - term)), {});
    }
  }
}

}  // namespace

CHAINERX_DEFINE_LOOPS(GemmLoops, {kPanel, Multiply, MultiplyMixed, Pack, MultiplyPacked})

}  // namespace chainerx
