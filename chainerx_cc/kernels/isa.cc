#include "kernels/isa.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "base/error.h"

namespace chainerx {
namespace {

constexpr const char* kNames[] = {"portable", "avx2", "avx512"};

Isa BestIsa() {
#ifdef __x86_64__
  __builtin_cpu_init();
  // Both wide variants use FMA and F16C, which a virtual machine may hide. Not every compiler has a name for F16C.
  unsigned eax, ebx, ecx, edx;
  if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx & bit_F16C) || !(ecx & bit_FMA)) return Isa::kPortable;
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq")) {
    return Isa::kAvx512;
  }
  if (__builtin_cpu_supports("avx2")) return Isa::kAvx2;
#endif
  return Isa::kPortable;
}

}  // namespace

Isa active_isa = BestIsa();

std::vector<std::string> SupportedIsas() {
  std::vector<std::string> names;
  for (int isa = static_cast<int>(BestIsa()); isa >= 0; --isa) names.emplace_back(kNames[isa]);
  return names;
}

std::string ActiveIsa() { return kNames[static_cast<int>(active_isa)]; }

void SetActiveIsa(const std::string& name) {
  for (int isa = 0; isa <= static_cast<int>(BestIsa()); ++isa) {
    if (name != kNames[isa]) continue;
    active_isa = static_cast<Isa>(isa);
    return;
  }
  throw ValueError("this processor cannot run the instruction set '", name, "'");
}

}  // namespace chainerx
