#pragma once

#include <cstdint>

namespace chainerx {

// A few neighbouring channels of an array. In each of `rows` rows, every channel has `run` consecutive items.
struct ChannelBlock {
  static constexpr int64_t kMostChannels = 128;
  int64_t rows, row_stride, channels, run;
};

// An array, less a shift for each channel, which keeps the digits that a large mean would take.
template <class T>
struct Shifted {
  const T* items;
  const T* shifts;
};

template <class T>
struct BatchNormLoops {
  // Each channel's sum of a and sum of a * b.
  void (*sum)(ChannelBlock block, Shifted<T> a, Shifted<T> b, double* sums, double* products);
  // out = a * a_scale + bias + b * b_scale, with factors for each channel. b may be null.
  void (*combine)(ChannelBlock block, Shifted<T> a, const T* a_scale, const T* bias, const T* b, const T* b_scale,
                  T* out);
};

}  // namespace chainerx
