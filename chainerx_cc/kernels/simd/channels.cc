// Windows over images whose channels come last, where each channel keeps to itself.

#include "kernels/packed_loops.h"
#include "kernels/simd/vec.h"

namespace chainerx {
namespace {

using Floats = Vec<float>;
constexpr int kWidth = kLanes<float>;

// The result for the channels at `at`, of the pixel that starts `offset` items into the result.
template <class At>
[[gnu::always_inline]] inline Floats Finished(Floats sum, const Epilogue& epilogue, At at, int64_t offset) {
  if (epilogue.residual != nullptr) sum += at.load(epilogue.residual + offset);
  return Min(Splat(epilogue.high), Max(Splat(epilogue.low), sum));
}

void Activate(int64_t n, float* y, const Epilogue& epilogue) {
  const void* sums = y;
  if (epilogue.activation != nullptr) epilogue.activation(n, y, &sums);
}

struct Convolving {
  const float* w;
  Epilogue epilogue;

  Floats Start(auto at) const { return epilogue.bias != nullptr ? at.load(epilogue.bias) : Floats{}; }
  Floats Weight(auto at, int64_t offset) const { return at.load(w + offset); }
  static Floats Add(Floats sum, Floats x, Floats weight) { return sum + x * weight; }
  Floats Finish(Floats sum, auto at, int64_t offset) const { return Finished(sum, epilogue, at, offset); }
};

struct Maximizing {
  static Floats Start(auto) { return Splat(-__builtin_inff()); }
  static Floats Weight(auto, int64_t) { return Floats{}; }
  static Floats Add(Floats top, Floats x, Floats) { return x != x ? x : Max(x, top); }
  static Floats Finish(Floats top, auto, int64_t) { return top; }
};

// The taps that lie inside the image, for some neighbouring points.
struct Taps {
  int64_t rows, row_step, first_row, ring;                               // In rows.
  int64_t row_size, column_step, point_step, weight_row_step, channels;  // In floats.
  // For the first of the points:
  const float* corner = nullptr;  // In row 0.
  int64_t columns = 0, weight = 0, output = 0;
};

// kPoints points by kVectors vectors of channels. A kStride is for three adjacent columns, whose points share loads.
template <int kPoints, int kVectors, int kStride, bool kWhole, class Method>
[[gnu::always_inline]] inline void Block(const Taps& taps, const Method& method, int64_t channel, float* y) {
  const auto at = [&](int j) {
    return Lanes<float, kWhole>{channel + j * kWidth, Min<int64_t>(taps.channels - channel, kWidth)};
  };
  Floats sums[kVectors][kPoints];
#pragma GCC unroll 8
  for (int j = 0; j < kVectors; ++j) {
#pragma GCC unroll 4
    for (int i = 0; i < kPoints; ++i) sums[j][i] = method.Start(at(j));
  }
  for (int64_t row = 0, stored = taps.first_row; row < taps.rows; ++row, stored += taps.row_step) {
    if (stored >= taps.ring) stored -= taps.ring;
    const float* x = taps.corner + stored * taps.row_size;
    const int64_t first = taps.weight + row * taps.weight_row_step;
    const auto add = [&](int64_t column, int j) __attribute__((always_inline)) {
      const Floats weight = method.Weight(at(j), first + column * taps.channels);
#pragma GCC unroll 4
      for (int i = 0; i < kPoints; ++i) {
        const int64_t place =
            kStride > 0 ? (column + i * kStride) * taps.channels : column * taps.column_step + i * taps.point_step;
        sums[j][i] = method.Add(sums[j][i], at(j).load(x + place), weight);
      }
    };
    if constexpr (kStride > 0) {
#pragma GCC unroll 8
      for (int j = 0; j < kVectors; ++j) add(0, j), add(1, j), add(2, j);
    } else {
      for (int64_t column = 0; column < taps.columns; ++column) {
#pragma GCC unroll 8
        for (int j = 0; j < kVectors; ++j) add(column, j);
      }
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < kPoints; ++i) {
    const int64_t offset = taps.output + i * taps.channels;
#pragma GCC unroll 8
    for (int j = 0; j < kVectors; ++j) at(j).store(y + offset, method.Finish(sums[j][i], at(j), offset));
  }
}

template <int kPoints, int kVectors, int kStride, class Method>
[[gnu::noinline, gnu::flatten]] void Points(const Taps taps, const Method method, float* y) {
  int64_t channel = 0;
  for (; channel + kVectors * kWidth <= taps.channels; channel += kVectors * kWidth)
    Block<kPoints, kVectors, kStride, true>(taps, method, channel, y);
  for (; kVectors > 2 && channel + 2 * kWidth <= taps.channels; channel += 2 * kWidth)
    Block<kPoints, 2, kStride, true>(taps, method, channel, y);
  for (; channel < taps.channels; channel += kWidth) Block<kPoints, 1, kStride, false>(taps, method, channel, y);
}

template <class Method>
void Line(const WindowedImages& x, int64_t ring, int64_t line, const Method& method, float* y) {
  const WindowAxis &down = x.down, &across = x.across;
  const int64_t channels = x.channels, row_size = across.pixels * channels;
  const int64_t row = line % down.points, top = down.FirstTap(row), rows = down.EndTap(row) - top;
  const int64_t first_row = rows > 0 ? (line / down.points * down.pixels + down.Pixel(row, top)) % ring : 0;
  Taps taps{.rows = rows,
            .row_step = down.dilate,
            .first_row = first_row,
            .ring = ring,
            .row_size = row_size,
            .column_step = across.dilate * channels,
            .point_step = across.stride * channels,
            .weight_row_step = across.taps * channels,
            .channels = channels};
  const int64_t stride = across.taps == 3 && across.dilate == 1 ? across.stride : 0;
  const auto four_points = stride == 1   ? Points<4, 2, 1, Method>
                           : stride == 2 ? Points<4, 2, 2, Method>
                                         : Points<4, 2, 0, Method>;
  for (int64_t point = 0; point < across.points;) {
    const int64_t left = across.FirstTap(point);
    taps.corner = x.data + across.Pixel(point, left) * channels, taps.columns = across.EndTap(point) - left;
    taps.weight = (top * across.taps + left) * channels, taps.output = point * channels;
    const auto are_inside = [&](int count) {
      return left == 0 && point + count <= across.points && across.EndTap(point + count - 1) == across.taps;
    };
    if (are_inside(4)) {
      four_points(taps, method, y), point += 4;
    } else {
      Points<1, 8, 0>(taps, method, y), point += 1;
    }
  }
}

void ConvolveLine(const WindowedImages& x, int64_t ring, int64_t line, const float* w, const Epilogue& epilogue,
                  float* y) {
  Line(x, ring, line, Convolving{w, epilogue}, y);
  Activate(x.across.points * x.channels, y, epilogue);
}

void MaximumLine(const WindowedImages& x, int64_t line, float* y) { Line(x, INT64_MAX, line, Maximizing{}, y); }

void Gather(const WindowedImages& images, int64_t line, int64_t first, int64_t count, float* to, int64_t length,
            int64_t stride) {
  const WindowedImages x = images;
  const WindowAxis &down = x.down, &across = x.across;
  const int64_t image = line / down.points, row = line % down.points, top = down.FirstTap(row),
                bottom = down.EndTap(row);
  const int64_t width = across.taps * x.channels, row_step = down.dilate * across.pixels * x.channels;
  for (int64_t point = first; point < first + count; ++point, to += stride) {
    const int64_t left = across.FirstTap(point), right = across.EndTap(point);
    const bool is_inside = bottom - top == down.taps && right - left == across.taps;
    for (int64_t i = is_inside ? down.taps * width : 0; i < length; i += kWidth) Store(to + i, Floats{});
    // Runs are written in order and in whole vectors, whose spare lanes are zeros.
    const int64_t run = across.dilate == 1 ? right - left : 1;
    const float* pixels = x.At(image, down.Pixel(row, top), across.Pixel(point, 0));
    for (int64_t i = top; i < bottom; ++i, pixels += row_step) {
      for (int64_t j = left; j < right; j += run) {
        const float* from = pixels + j * across.dilate * x.channels;
        float* taps = to + i * width + j * x.channels;
        ForEachVector<float>(run * x.channels, [&](auto at) { Store(taps + at.index, at.load(from)); });
      }
    }
  }
}

void Finish(int64_t rows, int64_t n, float* y, int64_t stride, const Epilogue& given) {
  const Convolving method{nullptr, given};
  for (int64_t offset = 0; offset < rows * stride; offset += stride) {
    ForEachVector<float>(
        n, [&](auto at) { at.store(y + offset, method.Finish(at.load(y + offset) + method.Start(at), at, offset)); });
    Activate(n, y + offset, given);
  }
}

}  // namespace

CHAINERX_DEFINE_LOOPS(ChannelLoops, {ConvolveLine, MaximumLine, Gather, Finish})

}  // namespace chainerx
