#include "kernels/simd/vec.h"
#include "kernels/winograd_loops.h"

namespace chainerx {
namespace {

using Floats = Vec<float>;

// Polynomials are evaluated at 0, a, -a, b, -b and infinity. These a and b lose far fewer bits than 1 and 2.
constexpr float kA = 0.625f, kB = 1.5f;
constexpr float kA2 = kA * kA, kB2 = kB * kB;
constexpr float kScale0 = 1 / (kA2 * kB2), kScaleA = 1 / (2 * kA2 * (kA2 - kB2)), kScaleB = 1 / (2 * kB2 * (kB2 - kA2));

template <int kSize>
struct Line {
  Floats v[kSize];
};

Line<6> FromImage(const Line<6>& line) {
  const auto& [d0, d1, d2, d3, d4, d5] = line.v;
  const Floats even_a = d4 - kB2 * d2, odd_a = d3 - kB2 * d1, even_b = d4 - kA2 * d2, odd_b = d3 - kA2 * d1;
  return {{d4 - (kA2 + kB2) * d2 + kA2 * kB2 * d0, even_a + kA * odd_a, even_a - kA * odd_a, even_b + kB * odd_b,
           even_b - kB * odd_b, d5 - (kA2 + kB2) * d3 + kA2 * kB2 * d1}};
}

constexpr float Power(float x, int n) { return n > 0 ? x * Power(x, n - 1) : 1; }

// A polynomial's values at the six points. Those of a filter also take the scales that interpolation needs.
template <int kSize, bool kScaled>
Line<6> Evaluate(const Line<kSize>& line) {
  Line<6> values{{kScaled ? kScale0 * line.v[0] : line.v[0]}};
  _Pragma("GCC unroll 2") for (int pair = 0; pair < 2; ++pair) {
    const float point = pair == 0 ? kA : kB, scale = !kScaled ? 1 : pair == 0 ? kScaleA : kScaleB;
    Floats even = scale * line.v[0], odd = line.v[1];
    _Pragma("GCC unroll 3") for (int i = 2; i < kSize; ++i) {
      i % 2 == 0 ? even += scale * Power(point, i) * line.v[i] : odd += Power(point, i - 1) * line.v[i];
    }
    values.v[1 + 2 * pair] = even + scale * point * odd;
    values.v[2 + 2 * pair] = even - scale * point * odd;
  }
  values.v[5] = line.v[kSize - 1];
  return values;
}

// The adjoint of that.
template <int kSize, bool kScaled>
Line<kSize> Collect(const Line<6>& line) {
  const auto& [m0, m1, m2, m3, m4, m5] = line.v;
  const Floats from_a[] = {m1 + m2, m1 - m2}, from_b[] = {m3 + m4, m3 - m4};
  Line<kSize> items;
  _Pragma("GCC unroll 5") for (int i = 0; i < kSize; ++i) {
    Floats sum = (kScaled ? kScaleA : 1) * Power(kA, i) * from_a[i % 2];
    if (i == 0) sum += kScaled ? kScale0 * m0 : m0;
    if (i == kSize - 1) sum += m5;
    items.v[i] = sum + (kScaled ? kScaleB : 1) * Power(kB, i) * from_b[i % 2];
  }
  return items;
}

// For two taps, the points are c, -c, d, -d and infinity.
constexpr float kC = 0.375f, kD = 1.25f;
constexpr float kC2 = kC * kC, kD2 = kD * kD, kC3 = kC2 * kC, kD3 = kD2 * kD;
constexpr float kScaleC = 1 / (2 * kC * (kC2 - kD2)), kScaleD = 1 / (2 * kD * (kD2 - kC2));

Line<5> FromImage(const Line<5>& line) {
  const auto& [d0, d1, d2, d3, d4] = line.v;
  const Floats odd_c = d3 - kD2 * d1, even_c = d2 - kD2 * d0, odd_d = d3 - kC2 * d1, even_d = d2 - kC2 * d0;
  return {{odd_c + kC * even_c, odd_c - kC * even_c, odd_d + kD * even_d, odd_d - kD * even_d,
           d4 - (kC2 + kD2) * d2 + kC2 * kD2 * d0}};
}

Line<5> FromFilter(const Line<2>& line) {
  const auto& [g0, g1] = line.v;
  const Floats odd_c = kScaleC * kC * g1, odd_d = kScaleD * kD * g1;
  return {{odd_c + kScaleC * g0, odd_c - kScaleC * g0, odd_d + kScaleD * g0, odd_d - kScaleD * g0, g1}};
}

Line<2> ToFilter(const Line<5>& line) {
  const auto& [m0, m1, m2, m3, m4] = line.v;
  return {{kScaleC * (m0 - m1) + kScaleD * (m2 - m3), m4 + kScaleC * kC * (m0 + m1) + kScaleD * kD * (m2 + m3)}};
}

Line<4> ToOutput(const Line<5>& line) {
  const auto& [m0, m1, m2, m3, m4] = line.v;
  const Floats even_c = m0 + m1, odd_c = m0 - m1, even_d = m2 + m3, odd_d = m2 - m3;
  return {{even_c + even_d, kC * odd_c + kD * odd_d, kC2 * even_c + kD2 * even_d, m4 + kC3 * odd_c + kD3 * odd_d}};
}

Line<5> FromOutputToFive(const Line<4>& line) {
  const auto& [y0, y1, y2, y3] = line.v;
  const Floats even_c = y0 + kC2 * y2, odd_c = y1 + kC2 * y3, even_d = y0 + kD2 * y2, odd_d = y1 + kD2 * y3;
  return {{even_c + kC * odd_c, even_c - kC * odd_c, even_d + kD * odd_d, even_d - kD * odd_d, y3}};
}

// Applies a transform to the columns and then, in a square, to the rows.
template <bool kSquare, int kFrom, int kTo, Line<kTo> (*kTransform)(const Line<kFrom>&), bool kAccumulate = false>
[[gnu::flatten]] void TransformTile(const Tile& from_tile, const Tile& to_tile) {
  constexpr int kColumns = kSquare ? kFrom : 1;
  const Tile from = from_tile, to = to_tile;
  const auto write = [&](int i, int j, Floats v) {
    float* item = to.data + i * to.row_stride + j * to.stride;
    Store(item, kAccumulate ? Load(item) + v : v);
  };
  Line<kTo> columns[kColumns];
  _Pragma("GCC unroll 6") for (int j = 0; j < kColumns; ++j) {
    Line<kFrom> column;
    _Pragma("GCC unroll 6") for (int i = 0; i < kFrom; ++i) {
      column.v[i] = Load(from.data + i * from.row_stride + j * from.stride);
    }
    columns[j] = kTransform(column);
  }
  _Pragma("GCC unroll 6") for (int i = 0; i < kTo; ++i) {
    if constexpr (kSquare) {
      Line<kFrom> row;
      _Pragma("GCC unroll 6") for (int j = 0; j < kFrom; ++j) row.v[j] = columns[j].v[i];
      const Line<kTo> result = kTransform(row);
      _Pragma("GCC unroll 6") for (int j = 0; j < kTo; ++j) write(i, j, result.v[j]);
    } else {
      write(i, 0, columns[0].v[i]);
    }
  }
}

template <bool kSquare, int kTaps>
constexpr WinogradLoops MakeLoops() {
  if constexpr (kTaps == 2) {
    return {TransformTile<kSquare, 5, 5, FromImage>, TransformTile<kSquare, 2, 5, FromFilter>,
            TransformTile<kSquare, 5, 4, ToOutput>,  TransformTile<kSquare, 4, 5, FromOutputToFive>,
            TransformTile<kSquare, 5, 2, ToFilter>,  TransformTile<kSquare, 5, 2, ToFilter, true>};
  } else {
    constexpr int kOutputs = 7 - kTaps;
    return {TransformTile<kSquare, 6, 6, FromImage>,
            TransformTile<kSquare, kTaps, 6, Evaluate<kTaps, true>>,
            TransformTile<kSquare, 6, kOutputs, Collect<kOutputs, false>>,
            TransformTile<kSquare, kOutputs, 6, Evaluate<kOutputs, false>>,
            TransformTile<kSquare, 6, kTaps, Collect<kTaps, true>>,
            TransformTile<kSquare, 6, kTaps, Collect<kTaps, true>, true>};
  }
}

}  // namespace

CHAINERX_DEFINE_LOOPS(WinogradLoops, MakeLoops<true, 3>())
CHAINERX_DEFINE_LOOPS(WinogradForms,
                      {{MakeLoops<true, 2>(), MakeLoops<true, 3>(), MakeLoops<true, 4>(), MakeLoops<true, 5>()},
                       {MakeLoops<false, 2>(), MakeLoops<false, 3>(), MakeLoops<false, 4>(), MakeLoops<false, 5>()}})

}  // namespace chainerx
