#include "kernels/pairs.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "base/parallel.h"
#include "kernels/copy.h"
#include "kernels/isa.h"
#include "kernels/lanes.h"
#include "kernels/pairs_loops.h"

namespace chainerx {
namespace {

using enum Arithmetic;

constexpr std::string_view kModeNames[] = {"off", "emulated", "native"};  // in the order of Arithmetic

// A bit of CPUID's leaf 7, in eax or in edx.
bool HasFeature([[maybe_unused]] unsigned subleaf, [[maybe_unused]] int index, [[maybe_unused]] int bit) {
#ifdef __x86_64__
  unsigned registers[4];
  return __get_cpuid_count(7, subleaf, registers, registers + 1, registers + 2, registers + 3) &&
         (registers[index] >> bit & 1);
#else
  return false;
#endif
}

bool HasInstruction() { return SupportedIsas()[0] == "avx512" && HasFeature(1, 0, 5); }
// Intel's processors with AMX put their bfloat16 speed there, and not in this instruction.
bool HasAmx() { return HasFeature(0, 3, 22); }

std::atomic<Arithmetic> mode = [] {
  const char* given = std::getenv("CHAINERX_BFLOAT16");
  const std::string_view setting = given != nullptr ? given : "";
  if (setting == "off") return kFloats;
  if (setting == "emulated") return kEmulatedPairs;
  return HasInstruction() && (setting == "native" || !HasAmx()) ? kNativePairs : kFloats;
}();

// One product by each loop that holds an instruction. Its factors are small integers, so every sum is exact.
std::vector<float> SampleProducts(Arithmetic arithmetic) {
  constexpr int64_t kRows = 11, kDepth = 9;
  const int64_t n = Loops<GemmLoops>().panel_width, size = kRows * n;
  std::vector<float> items(size), c(2 * size);
  for (int64_t i = 0; i < size; ++i) items[i] = i * i % 61 - 30;
  const float *a = items.data(), *b = a + n;
  Loops<GemmLoops>().multiply({kRows, n, kDepth, {a, kDepth}, {b, n}, c.data(), n, nullptr, 0, arithmetic});
  const int64_t offsets[kRows] = {0, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89};
  Loops<LaneLoops>().multiply_pairs({a, {offsets, kRows}, {offsets, kDepth}, b, n, n, {&c[size], n}}, arithmetic);
  return c;
}

}  // namespace

void (*warn_of_instruction)(const char*) = [](const char* message) { std::fprintf(stderr, "%s\n", message); };

std::string BFloat16Mode() { return std::string(kModeNames[static_cast<int>(PairArithmetic())]); }

void SetBFloat16Mode(const std::string& name) {
  const auto found = std::ranges::find(kModeNames, name);
  if (found == std::end(kModeNames))
    throw ValueError("the mode must be 'native', 'emulated' or 'off', not '", name, "'");
  if (name == "native" && !HasInstruction()) throw ValueError("this processor does not have AVX512-BF16");
  mode = static_cast<Arithmetic>(found - kModeNames);
}

Arithmetic PairArithmetic() {
  if (const Arithmetic chosen = mode; chosen != kNativePairs) return chosen;
  if (active_isa != Isa::kAvx512) return kFloats;
  static const bool agrees = SampleProducts(kNativePairs) == SampleProducts(kEmulatedPairs);
  if (agrees) return kNativePairs;
  mode = kFloats;
  warn_of_instruction("AVX512-BF16 gave a wrong result in its self-test, so products stay in float32");
  return kFloats;
}

Array PairUp(const Array& a, int64_t outer, int64_t count, int64_t inner, Arithmetic arithmetic) {
  const int64_t half = CeilDiv(count, 2);
  const Array dense = Dense(a), pairs = Empty({outer, half, inner}, Dtype::kFloat32, a.device());
  const PairLoops& loops = Loops<PairLoops>();
  const FloatMatrix rows{dense.data(), inner == 1 ? count : inner, false, a.dtype()};
  if (inner == 1) {
    ParallelFor(outer, GrainFor(count), [&](int64_t begin, int64_t end) {
      loops.along({arithmetic, rows.From(begin, 0), end - begin, count, pairs.data<float>() + begin * half, half});
    });
    return pairs;
  }
  ParallelFor(outer * half, GrainFor(2 * inner), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin, run; i < end; i += run) {
      const int64_t first = i % half * 2;
      run = std::min(half - i % half, end - i);
      loops.down({arithmetic, rows.From(i / half * count + first, 0), std::min(2 * run, count - first), inner,
                  pairs.data<float>() + i * inner, inner});
    }
  });
  return pairs;
}

}  // namespace chainerx
