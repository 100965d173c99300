#include "kernels/conv_methods.h"

#include <numeric>
#include <utility>

#include "base/parallel.h"
#include "kernels/isa.h"

namespace chainerx {

Panels::Panels(int64_t columns, int64_t wanted)
    : columns_(columns),
      lanes_(Loops<LaneLoops>().lanes),
      vectors_(CeilDiv(columns, lanes_)),
      count_(std::max(CeilDiv(columns, Loops<LaneLoops>().panel_width), std::min(wanted, vectors_))) {}

std::vector<float> ReversedFilters(const Convolution& conv, const float* w) {
  const int64_t taps = conv.window.taps(), pairs = conv.outputs * conv.inputs;
  std::vector<float> reversed(conv.groups * pairs * taps);
  const float* filter = w;
  for (int64_t group = 0; group < conv.groups; ++group) {
    for (int64_t o = 0; o < conv.outputs; ++o) {
      for (int64_t c = 0; c < conv.inputs; ++c, filter += taps) {
        std::reverse_copy(filter, filter + taps, &reversed[(group * pairs + c * conv.outputs + o) * taps]);
      }
    }
  }
  return reversed;
}

bool FilterPanel::Load(int64_t number, Interval inputs) {
  if (const int64_t part = number * conv_.inputs + inputs.begin; std::exchange(loaded_, part) == part) return false;
  const LaneLoops& loops = Loops<LaneLoops>();
  const int64_t taps = conv_.window.taps(), depth = conv_.depth(), stride = panels_.stride();
  const int64_t panel = number % panels_.count(), first = panels_.begin(panel), width = panels_.width(panel);
  const float* group = w_ + number / panels_.count() * conv_.outputs * depth;
  if (!exchanged_) {
    loops.to_lanes({group + first * depth + inputs.begin * taps, depth, width, (inputs.end - inputs.begin) * taps},
                   {data(), stride});
    return true;
  }
  for (int64_t c = inputs.begin; c < inputs.end; ++c) {
    const float* from = group + (c * conv_.outputs + first) * taps;
    float* to = data() + (c - inputs.begin) * taps * stride;
    if (taps == 1) {
      std::fill(std::copy_n(from, width, to), to + stride, 0.0f);
    } else {
      loops.to_lanes({from, taps, width, taps}, {to, stride});
    }
  }
  return true;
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
