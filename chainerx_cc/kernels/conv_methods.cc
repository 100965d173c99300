#include "kernels/conv_methods.h"

#include <numeric>
#include <utility>

#include "base/parallel.h"
#include "kernels/isa.h"

namespace chainerx {

namespace {

// The most parts that take the threads no more turns than `parts` do, when there are so many copies of each.
int64_t FillingTurns(int64_t parts, int64_t copies) {
  constexpr int64_t kManyTurns = 6;
  const int64_t turns = CeilDiv(parts * copies, ThreadCount());
  return copies == 0 || turns >= kManyTurns ? parts : turns * ThreadCount() / copies;
}

}  // namespace

int64_t BlockCount(const Convolution& conv, int64_t size, int64_t most) {
  if (size <= most) return 1;
  return std::min(FillingTurns(CeilDiv(size, most), conv.groups * Panels(conv.outputs).count()), size);
}

Panels::Panels(int64_t columns, int64_t copies)
    : columns_(columns),
      lanes_(Loops<LaneLoops>().lanes),
      vectors_(CeilDiv(columns, lanes_)),
      count_(std::min(FillingTurns(CeilDiv(columns, Loops<LaneLoops>().panel_width), copies), vectors_)) {}

void Convolution::Multiply(const GatherProduct& product) const {
  if (arithmetic == Arithmetic::kFloats) return Loops<LaneLoops>().multiply(product);
  Loops<LaneLoops>().multiply_pairs(product, arithmetic);
}

void Convolution::Finish(const Planes<float>& planes) const {
  if (epilogue == nullptr) return;
  Planes<float> part = planes;
  if (part.length == part.stride) part.length *= std::exchange(part.count, 1);
  for (int64_t i = 0; i < part.count; ++i, part.data += part.stride) {
    epilogue->Apply(part.data, part.data - result, part.length);
  }
}

WideFilters::WideFilters(const Convolution& conv, Filters w) : data_(static_cast<const float*>(w.data)) {
  if (w.dtype == Dtype::kFloat32) return;
  copy_.resize(conv.filter_size());
  Loops<CastLoops>().Cast(conv.filter_size(), w.dtype, w.data, Dtype::kFloat32, copy_.data());
  data_ = copy_.data();
}

std::vector<float> ReversedFilters(const Convolution& conv, Filters w) {
  const WideFilters wide(conv, w);
  const int64_t taps = conv.window.taps(), pairs = conv.outputs * conv.inputs;
  std::vector<float> reversed(conv.filter_size());
  // Outputs are taken a cache line at a time.
  const int64_t blocks = CeilDiv(conv.outputs, 16);
  ParallelFor(conv.groups * blocks, GrainFor(32 * conv.depth()), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t group = i / blocks * pairs, first = i % blocks * 16, last = std::min(first + 16, conv.outputs);
      for (int64_t c = 0; c < conv.inputs; ++c) {
        for (int64_t o = first; o < last; ++o) {
          const float* filter = wide.data() + (group + o * conv.inputs + c) * taps;
          std::reverse_copy(filter, filter + taps, &reversed[(group + c * conv.outputs + o) * taps]);
        }
      }
    }
  });
  return reversed;
}

Planes<const float> FilterPanel::Runs(int64_t first, int64_t stride, int64_t count, int64_t length) {
  if (w_.dtype == Dtype::kFloat32) return {static_cast<const float*>(w_.data) + first, stride, count, length};
  widened_.resize(count * length);
  const int64_t together = stride == length ? count : 1;
  for (int64_t i = 0; i < count; i += together) {
    const uint16_t* run = static_cast<const uint16_t*>(w_.data) + first + i * stride;
    Loops<CastLoops>().Cast(together * length, w_.dtype, run, Dtype::kFloat32, &widened_[i * length]);
  }
  return {widened_.data(), length, count, length};
}

bool FilterPanel::Load(int64_t number, Interval inputs, List<TapRows> order) {
  if (const int64_t part = number * conv_.inputs + inputs.begin; std::exchange(loaded_, part) == part) return false;
  const LaneLoops& loops = Loops<LaneLoops>();
  const int64_t taps = conv_.window.taps(), depth = conv_.depth(), stride = panels_.stride();
  const int64_t panel = number % panels_.count(), first = panels_.begin(panel), width = panels_.width(panel);
  const int64_t group = number / panels_.count() * conv_.outputs * depth;
  if (!exchanged_) {
    loops.to_lanes(Runs(group + first * depth + inputs.begin * taps, depth, width, (inputs.end - inputs.begin) * taps),
                   {data(), stride});
    return true;
  }
  Ints rows(order.size(), 0);
  for (int64_t c = 0; c < inputs.end - inputs.begin; ++c) {
    const Planes<const float> from =
        Runs(group + ((inputs.begin + c) * conv_.outputs + first) * taps, taps, width, taps);
    float* to = data() + c * taps * stride;
    if (taps == 1) {
      std::fill(std::copy_n(from.data, width, to), to + stride, 0.0f);
    } else {
      for (int tap = 0; tap < order.size(); ++tap) rows[tap] = c * order[tap].step + order[tap].first;
      loops.to_lanes(from, order.empty() ? LaneRows{to, stride} : LaneRows{data(), stride, rows.data()});
    }
  }
  return true;
}

void SumInPairs(float* terms, int64_t count, int64_t size, float* sum) {
  const Loop add = LoopOf(Elementwise::kAdd, Dtype::kFloat32);
  const auto fold = [&](float* first, int64_t left) {
    for (; left > 1; left = CeilDiv(left, 2)) {
      const void* operands[] = {first, first + CeilDiv(left, 2) * size};
      add(left / 2 * size, first, operands);
    }
  };
  // Each thread first adds up the arrays that it has probably just made.
  const int64_t parts = std::clamp<int64_t>(count / std::max<int64_t>(GrainFor(size), 2), 1, ThreadCount());
  ParallelTasks(
      parts, [&](int64_t i) { fold(terms + i * count / parts * size, (i + 1) * count / parts - i * count / parts); });
  for (int64_t i = 1; i < parts; ++i) std::copy_n(terms + i * count / parts * size, size, terms + i * size);
  fold(terms, parts);
  std::copy_n(terms, size, sum);
}

void SumFilterGrad(const Convolution& conv, const Panels& panels, int64_t blocks, float* w,
                   FunctionRef<void(Interval, Interval, float*)> body) {
  const int64_t depth = conv.depth(), panel_count = conv.groups * panels.count(), panel_size = depth * panels.stride();
  const int64_t size = panel_count * panel_size;
  const int64_t threads =
      std::clamp<int64_t>(conv.batch * conv.window.points() / GrainForProducts(size), 1, ThreadCount());

  // Threads that share a panel each need a copy of its sum, so large filters are divided by panel first.
  constexpr int64_t kLargeFilters = 1 << 18;
  const bool by_panel = size >= kLargeFilters || blocks < 2 * threads;
  const int64_t sets = !by_panel ? 1 : panel_count >= 4 * threads ? threads : std::gcd(threads, panel_count);
  const int64_t copies = std::min(threads / sets, blocks);
  const Scratch<float> sums(copies * size);
  ParallelTasks(copies * sets, [&](int64_t task) {
    const int64_t copy = task / sets, set = task % sets;
    const Interval own{set * panel_count / sets, (set + 1) * panel_count / sets};
    body({copy * blocks / copies, (copy + 1) * blocks / copies}, own, &sums[copy * size + own.begin * panel_size]);
  });

  ParallelFor(panel_count, GrainFor(copies * panel_size), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t panel = i % panels.count(), first = i / panels.count() * conv.outputs + panels.begin(panel);
      const int64_t width = panels.width(panel), stride = panels.stride();
      float* sum = &sums[i * panel_size];
      for (int64_t copy = 1; copy < copies; ++copy) {
        for (float* row = sum; row < sum + panel_size; row += stride) {
          for (int64_t j = 0; j < width; ++j) row[j] += row[copy * size + j];
        }
      }
      Loops<LaneLoops>().from_lanes({sum, stride}, nullptr, {w + first * depth, depth, width, depth});
    }
  });
}

}  // namespace chainerx
