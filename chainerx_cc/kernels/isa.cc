#include "kernels/isa.h"

#include "base/error.h"

namespace chainerx {
namespace {

constexpr const char* kNames[] = {"portable", "avx2", "avx512"};

Isa BestIsa() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq")) {
    return Isa::kAvx512;
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return Isa::kAvx2;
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
