#include "kernels/batch_norm.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "base/parallel.h"
#include "kernels/batch_norm_loops.h"
#include "kernels/copy.h"
#include "kernels/isa.h"

namespace chainerx {
namespace {

template <class T>
using PerChannel = std::array<T, ChannelBlock::kMostChannels>;

// Calls body(block, first channel) on the threads. A block is done in all its passes while it is in the cache, but its
// rows are long enough to stream from memory.
void ForEachBlock(const KernelCall& call, FunctionRef<void(const ChannelBlock&, int64_t)> body) {
  const Shape& shape = call.in[0].shape();
  const int first = call.attrs[0].as_int(), end = call.attrs[1].as_int();
  const int64_t rows = Product(shape, 0, first), channels = Product(shape, first, end);
  const int64_t run = Product(shape, end, shape.size());
  const int64_t together = std::min(CeilDiv(rows > 1 ? 1024 : 8192, run), ChannelBlock::kMostChannels);
  ParallelFor(channels, GrainFor(rows * run + 64), [&](int64_t begin, int64_t stop) {
    for (int64_t c = begin; c < stop; c += together) body({rows, channels * run, std::min(together, stop - c), run}, c);
  });
}

// One pass is enough unless a mean is large beside its deviation. Then the pass is repeated around the means.
template <class T>
void FindStatistics(const ChannelBlock& block, const T* x, T* means, T* variances) {
  const double count = block.rows * block.run;
  PerChannel<double> sums, squares;
  std::fill_n(means, block.channels, T{0});
  for (int pass = 0; pass < 2; ++pass) {
    Loops<BatchNormLoops<T>>().sum(block, {x, means}, {x, means}, sums.data(), squares.data());
    bool accurate = true;
    for (int64_t c = 0; c < block.channels; ++c) {
      const double mean = sums[c] / count, variance = squares[c] / count - mean * mean;
      accurate = accurate && mean * mean <= 4 * variance && std::isfinite(variance);
      means[c] += mean;
      variances[c] = std::max(variance, 0.0);
    }
    if (accurate) return;
  }
}

template <class T>
void MoveAverage(const Array& running, const Array& batch, T decay, T weight) {
  const Array average = Dense(running, batch.dtype());
  T* items = average.data<T>();
  for (int64_t c = 0; c < average.size(); ++c) items[c] = items[c] * decay + batch.data<T>()[c] * weight;
  if (average.body() != running.body()) CopyInto(running, average);
}

template <class T>
void Normalize(const KernelCall& call, Dtype dtype) {
  const bool fixed = static_cast<bool>(call.in[3]);
  const Array x = Dense(call.in[0], dtype), gamma = Dense(call.in[1], dtype), beta = Dense(call.in[2], dtype);
  const DenseOutput y(call.out[0], dtype);
  const Array mean = Dense(fixed ? call.in[3] : call.out[1], dtype),
              var = Dense(fixed ? call.in[4] : call.out[2], dtype);
  const T eps = call.attrs[2].as<T>();

  ForEachBlock(call, [&](const ChannelBlock& block, int64_t first) {
    const T *items = x.data<T>() + first * block.run, *gammas = gamma.data<T>() + first;
    T *means = mean.data<T>() + first, *variances = var.data<T>() + first;
    if (!fixed) FindStatistics(block, items, means, variances);
    PerChannel<T> scales;
    for (int64_t c = 0; c < block.channels; ++c) scales[c] = gammas[c] / std::sqrt(variances[c] + eps);
    Loops<BatchNormLoops<T>>().combine(block, {items, means}, scales.data(), beta.data<T>() + first, nullptr, nullptr,
                                       y.data<T>() + first * block.run);
  });
  y.Commit();
  if (!fixed && mean.body() != call.out[1].body()) CopyInto(call.out[1], mean);
  if (!fixed && var.body() != call.out[2].body()) CopyInto(call.out[2], var);
  if (!call.out[3]) return;
  MoveAverage(call.out[3], mean, call.attrs[3].as<T>(), call.attrs[4].as<T>());
  MoveAverage(call.out[4], var, call.attrs[3].as<T>(), call.attrs[5].as<T>());
}

template <class T>
void Differentiate(const KernelCall& call, Dtype dtype) {
  const Array x = Dense(call.in[0], dtype), gy = Dense(call.in[1], dtype), gamma = Dense(call.in[2], dtype);
  const Array mean = Dense(call.in[3], dtype), var = Dense(call.in[4], dtype);
  const DenseOutput g_gamma(call.out[1], dtype), g_beta(call.out[2], dtype);
  std::optional<DenseOutput> gx;
  if (call.out[0]) gx.emplace(call.out[0], dtype);
  const double eps = call.attrs[2].as_double();
  const bool fixed = call.attrs[3].as_bool();
  const BatchNormLoops<T>& loops = Loops<BatchNormLoops<T>>();
  static constexpr PerChannel<T> kZeros{};

  ForEachBlock(call, [&](const ChannelBlock& block, int64_t first) {
    const int64_t offset = first * block.run, count = block.rows * block.run;
    const Shifted<T> centred{x.data<T>() + offset, mean.data<T>() + first}, grads{gy.data<T>() + offset, kZeros.data()};
    PerChannel<double> sums, products;
    PerChannel<T> gy_scales, x_scales, biases;
    loops.sum(block, grads, centred, sums.data(), products.data());
    for (int64_t c = 0; c < block.channels; ++c) {
      const double inverse = 1 / std::sqrt(var.data<T>()[first + c] + eps),
                   scale = gamma.data<T>()[first + c] * inverse;
      g_gamma.data<T>()[first + c] = products[c] * inverse;
      g_beta.data<T>()[first + c] = sums[c];
      gy_scales[c] = scale;
      x_scales[c] = -scale * inverse * inverse * products[c] / count;
      biases[c] = -scale * sums[c] / count;
    }
    if (!gx) return;
    T* out = gx->data<T>() + offset;
    if (fixed) return loops.combine(block, grads, gy_scales.data(), kZeros.data(), nullptr, nullptr, out);
    loops.combine(block, centred, x_scales.data(), biases.data(), grads.items, gy_scales.data(), out);
  });
  if (gx) gx->Commit();
  g_gamma.Commit();
  g_beta.Commit();
}

void RunBatchNorm(const KernelCall& call) {
  const Dtype dtype = ComputeType(Promote(call.in[0].dtype(), call.in[1].dtype()));
  VisitFloat(dtype, [&]<class T>(T) { Normalize<T>(call, dtype); });
}

void RunBatchNormGrad(const KernelCall& call) {
  const Dtype dtype = ComputeType(Promote(call.in[0].dtype(), call.in[2].dtype()));
  VisitFloat(dtype, [&]<class T>(T) { Differentiate<T>(call, dtype); });
}

}  // namespace

const Kernel kBatchNorm{"batch_norm", RunBatchNorm, [](const KernelCall& call) { return call.in[0].size() > 0; }};
const Kernel kBatchNormGrad{"batch_norm_grad", RunBatchNormGrad, Kernel::Always};

}  // namespace chainerx
