#pragma once

#include <string>
#include <vector>

namespace chainerx {

// Every file in kernels/simd/ is compiled once for each instruction set, with kIsa naming it. A family of loops is a
// struct of function pointers. Its file defines CHAINERX_DEFINE_LOOPS(Family), and callers use Loops<Family>().
enum class Isa { kPortable, kAvx2, kAvx512 };

template <class Family, Isa isa>
const Family& LoopsFor();

extern Isa active_isa;

template <class Family>
const Family& Loops() {
#ifdef __x86_64__
  if (active_isa == Isa::kAvx512) return LoopsFor<Family, Isa::kAvx512>();
  if (active_isa == Isa::kAvx2) return LoopsFor<Family, Isa::kAvx2>();
#endif
  return LoopsFor<Family, Isa::kPortable>();
}

// The names of the variants that this processor can run, best first.
std::vector<std::string> SupportedIsas();
std::string ActiveIsa();
void SetActiveIsa(const std::string& name);

}  // namespace chainerx
