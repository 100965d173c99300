#include "kernels/join.h"

#include <algorithm>

namespace chainerx {
namespace {

// A few arrays are copied sooner than their table is sent.
bool Accepts(const KernelCall& call) {
  const Array& out = call.out[0];
  return !out.device().is_native() && call.in.size() >= 4 &&
         std::ranges::all_of(call.in, [&](const Array& a) { return a.dtype() == out.dtype(); });
}

}  // namespace

const Kernel kJoin{"join", nullptr, Accepts};

}  // namespace chainerx
