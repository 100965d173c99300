#include "kernels/batch_norm_loops.h"
#include "kernels/simd/vec.h"

namespace chainerx {
namespace {

// No lane adds up more terms than this before its sum moves to a double.
constexpr int64_t kMostTerms = 64;

// With runs of one item, each lane is a channel.
template <class T>
void SumColumns(ChannelBlock block, Shifted<T> a, Shifted<T> b, double* sums, double* products) {
  for (int64_t first = 0; first < block.rows; first += kMostTerms) {
    const int64_t end = Min(first + kMostTerms, block.rows);
    ForEachVector<T>(block.channels, [&](auto at) {
      const Vec<T> a_shift = at.load(a.shifts), b_shift = at.load(b.shifts);
      Vec<T> sum{}, product{};
      for (int64_t row = first; row < end; ++row) {
        const Vec<T> item = at.load(a.items + row * block.row_stride) - a_shift;
        sum += item;
        product += item * (at.load(b.items + row * block.row_stride) - b_shift);
      }
      for (int64_t i = 0; i < at.count; ++i) sums[at.index + i] += sum[i], products[at.index + i] += product[i];
    });
  }
}

template <class T>
void SumRuns(ChannelBlock block, Shifted<T> a, Shifted<T> b, double* sums, double* products) {
  const int64_t length = Min(block.run, kMostTerms * kLanes<T>),
                rows_together = kMostTerms * kLanes<T> / Max<int64_t>(length, kLanes<T>);
  Vec<T> lane_sums[ChannelBlock::kMostChannels], lane_products[ChannelBlock::kMostChannels];
  for (int64_t first = 0; first < block.rows; first += rows_together) {
    for (int64_t start = 0; start < block.run; start += length) {
      for (int64_t c = 0; c < block.channels; ++c) lane_sums[c] = lane_products[c] = Vec<T>{};
      for (int64_t row = first; row < Min(first + rows_together, block.rows); ++row) {
        for (int64_t c = 0; c < block.channels; ++c) {
          const int64_t offset = row * block.row_stride + c * block.run + start;
          const T a_shift = a.shifts[c], b_shift = b.shifts[c];
          Vec<T> sum = lane_sums[c], product = lane_products[c];
          ForEachVector<T>(Min(length, block.run - start), [&](auto at) {
            const Vec<T> item = at.pad(at.load(a.items + offset) - a_shift, 0);
            sum += item;
            product += item * (at.load(b.items + offset) - b_shift);
          });
          lane_sums[c] = sum, lane_products[c] = product;
        }
      }
      for (int64_t c = 0; c < block.channels; ++c) {
        sums[c] += SumLanes(lane_sums[c]);
        products[c] += SumLanes(lane_products[c]);
      }
    }
  }
}

template <class T>
void Sum(ChannelBlock block, Shifted<T> a, Shifted<T> b, double* sums, double* products) {
  for (int64_t c = 0; c < block.channels; ++c) sums[c] = products[c] = 0;
  (block.run == 1 ? SumColumns<T> : SumRuns<T>)(block, a, b, sums, products);
}

template <class T>
void Combine(ChannelBlock block, Shifted<T> a, const T* a_scale, const T* bias, const T* b, const T* b_scale, T* out) {
  const auto combine = [&](auto at, int64_t offset, auto shift, auto scale, auto add, auto other_scale) {
    Vec<T> v = (at.load(a.items + offset) - shift) * scale + add;
    if (b != nullptr) v += at.load(b + offset) * other_scale;
    at.store(out + offset, v);
  };
  if (b == nullptr) b_scale = a_scale;
  for (int64_t row = 0; row < block.rows; ++row) {
    if (block.run == 1) {
      ForEachVector<T>(block.channels, [&](auto at) {
        combine(at, row * block.row_stride, at.load(a.shifts), at.load(a_scale), at.load(bias), at.load(b_scale));
      });
      continue;
    }
    for (int64_t c = 0; c < block.channels; ++c) {
      const T shift = a.shifts[c], scale = a_scale[c], add = bias[c], other_scale = b_scale[c];
      const int64_t offset = row * block.row_stride + c * block.run;
      ForEachVector<T>(block.run, [&](auto at) { combine(at, offset, shift, scale, add, other_scale); });
    }
  }
}

}  // namespace

CHAINERX_DEFINE_LOOPS(BatchNormLoops<float>, {Sum<float>, Combine<float>})
CHAINERX_DEFINE_LOOPS(BatchNormLoops<double>, {Sum<double>, Combine<double>})

}  // namespace chainerx
