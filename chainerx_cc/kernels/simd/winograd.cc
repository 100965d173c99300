#include "kernels/simd/vec.h"
#include "kernels/winograd_loops.h"

namespace chainerx {
namespace {

using Floats = Vec<float>;

// Polynomials are evaluated at 0, a, -a, b, -b and infinity. These a and b lose far fewer bits than 1 and 2.
constexpr float kA = 0.625f, kB = 1.5f;
constexpr float kA2 = kA * kA, kB2 = kB * kB, kA3 = kA2 * kA, kB3 = kB2 * kB;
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

Line<6> FromFilter(const Line<3>& line) {
  const auto& [g0, g1, g2] = line.v;
  const Floats even_a = kScaleA * g0 + kScaleA * kA2 * g2, even_b = kScaleB * g0 + kScaleB * kB2 * g2;
  return {{kScale0 * g0, even_a + kScaleA * kA * g1, even_a - kScaleA * kA * g1, even_b + kScaleB * kB * g1,
           even_b - kScaleB * kB * g1, g2}};
}

Line<3> ToFilter(const Line<6>& line) {
  const auto& [m0, m1, m2, m3, m4, m5] = line.v;
  const Floats even_a = m1 + m2, even_b = m3 + m4;
  return {{kScale0 * m0 + kScaleA * even_a + kScaleB * even_b, kScaleA * kA * (m1 - m2) + kScaleB * kB * (m3 - m4),
           m5 + kScaleA * kA2 * even_a + kScaleB * kB2 * even_b}};
}

Line<4> ToOutput(const Line<6>& line) {
  const auto& [m0, m1, m2, m3, m4, m5] = line.v;
  const Floats even_a = m1 + m2, odd_a = m1 - m2, even_b = m3 + m4, odd_b = m3 - m4;
  return {{m0 + even_a + even_b, kA * odd_a + kB * odd_b, kA2 * even_a + kB2 * even_b, m5 + kA3 * odd_a + kB3 * odd_b}};
}

Line<6> FromOutputToSix(const Line<4>& line) {
  const auto& [y0, y1, y2, y3] = line.v;
  const Floats even_a = y0 + kA2 * y2, odd_a = y1 + kA2 * y3, even_b = y0 + kB2 * y2, odd_b = y1 + kB2 * y3;
  return {{y0, even_a + kA * odd_a, even_a - kA * odd_a, even_b + kB * odd_b, even_b - kB * odd_b, y3}};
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

template <bool kSquare, int kTaps, Line<kTaps + 3> (*kFromOutput)(const Line<4>&)>
constexpr WinogradLoops MakeLoops() {
  constexpr int kSide = kTaps + 3;
  return {TransformTile<kSquare, kSide, kSide, FromImage>, TransformTile<kSquare, kTaps, kSide, FromFilter>,
          TransformTile<kSquare, kSide, 4, ToOutput>,      TransformTile<kSquare, 4, kSide, kFromOutput>,
          TransformTile<kSquare, kSide, kTaps, ToFilter>,  TransformTile<kSquare, kSide, kTaps, ToFilter, true>};
}

}  // namespace

CHAINERX_DEFINE_LOOPS(WinogradLoops, MakeLoops<true, 3, FromOutputToSix>())
CHAINERX_DEFINE_LOOPS(WinogradForms,
                      {{MakeLoops<true, 2, FromOutputToFive>(), MakeLoops<true, 3, FromOutputToSix>()},
                       {MakeLoops<false, 2, FromOutputToFive>(), MakeLoops<false, 3, FromOutputToSix>()}})

}  // namespace chainerx
