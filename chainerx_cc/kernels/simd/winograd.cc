#include "kernels/lanes.h"
#include "kernels/simd/vec.h"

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

Line<6> FromOutput(const Line<4>& line) {
  const auto& [y0, y1, y2, y3] = line.v;
  const Floats even_a = y0 + kA2 * y2, odd_a = y1 + kA2 * y3, even_b = y0 + kB2 * y2, odd_b = y1 + kB2 * y3;
  return {{y0, even_a + kA * odd_a, even_a - kA * odd_a, even_b + kB * odd_b, even_b - kB * odd_b, y3}};
}

// Applies a transform to the columns and then to the rows.
template <int kFrom, int kTo, Line<kTo> (*kTransform)(const Line<kFrom>&), bool kAccumulate = false>
[[gnu::flatten]] void TransformTile(const Tile& from_tile, const Tile& to_tile) {
  const Tile from = from_tile, to = to_tile;
  Line<kTo> columns[kFrom];
  _Pragma("GCC unroll 6") for (int j = 0; j < kFrom; ++j) {
    Line<kFrom> column;
    _Pragma("GCC unroll 6") for (int i = 0; i < kFrom; ++i) {
      column.v[i] = Load(from.data + i * from.row_stride + j * from.stride);
    }
    columns[j] = kTransform(column);
  }
  _Pragma("GCC unroll 6") for (int i = 0; i < kTo; ++i) {
    Line<kFrom> row;
    _Pragma("GCC unroll 6") for (int j = 0; j < kFrom; ++j) row.v[j] = columns[j].v[i];
    const Line<kTo> result = kTransform(row);
    _Pragma("GCC unroll 6") for (int j = 0; j < kTo; ++j) {
      float* item = to.data + i * to.row_stride + j * to.stride;
      Store(item, kAccumulate ? Load(item) + result.v[j] : result.v[j]);
    }
  }
}

}  // namespace

CHAINERX_DEFINE_LOOPS(WinogradLoops, {TransformTile<6, 6, FromImage>, TransformTile<3, 6, FromFilter>,
                                      TransformTile<6, 4, ToOutput>, TransformTile<4, 6, FromOutput>,
                                      TransformTile<6, 3, ToFilter>, TransformTile<6, 3, ToFilter, true>})

}  // namespace chainerx
