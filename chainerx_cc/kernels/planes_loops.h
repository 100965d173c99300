#pragma once

#include <cstdint>

// The inner loops of depthwise convolution, in float32. The lanes hold neighbouring pixels, and a loop runs down one
// strip of a plane at a time, with the rows that are under way in registers.

namespace chainerx {

// Rows that lie as far apart as a filter's dilation, and so make an undilated problem of their own.
struct RowSet {
  int64_t source_start, source_height, target_start, target_height;
  int64_t top;  // the padding
};

// How a filter slides over a source plane, which is read where it lies. Whole vectors are loaded and then masked, so
// there must be memory on both sides of the plane, as far as `inside` reaches beyond a row.
struct PlaneWindow {
  const RowSet* sets;
  int64_t set_count, source_step, target_step;  // from one row of a set to the next
  int64_t target_width, left;
  int64_t columns, dilate;  // of the filter. There is no dilation with a stride.
  const int32_t* inside;    // For each column of the source, all ones, with zeros before and after them.
};

struct PlaneCall {
  const float* source;
  const float* taps;
  float* target;
  float bias;
  bool accumulate;                         // Adds to the target, and not to the bias.
  const float *next_source, *next_target;  // What to fetch into the cache meanwhile.
};

// Arguments are passed by reference: a copy on the stack would wait for all earlier stores, which small planes cannot
// afford.
struct PlaneLoops {
  static constexpr int kMostHeight = 7, kMostColumns = 32, kMostStride = 2;

  struct Form {
    void (*forward)(const PlaneWindow& window, const PlaneCall& call);
    void (*transpose)(const PlaneWindow& window, const PlaneCall& call);  // The source is the grid.
    // Adds to one vector for each tap, whose lanes sum to its gradient. It only reads the target, and has no taps.
    void (*filter_grad)(const PlaneWindow& window, const RowSet& rows, const PlaneCall& call, float* sums);
  };

  Form forms[kMostStride][kMostHeight];                           // By the stride and the filter's height, less one.
  void (*sum_lanes)(float* vectors, int64_t count, float* sums);  // Clears the vectors too.
};

}  // namespace chainerx
