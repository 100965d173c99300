#include "ops/autocast.h"

#include <utility>

#include "kernels/pairs.h"

namespace chainerx {
namespace {

thread_local std::optional<bool> overridden;

}  // namespace

bool (*autocast_setting)() = [] { return false; };

bool IsAutocasting(const Device& device) {
  if (device.is_native() && PairArithmetic() == Arithmetic::kFloats) return false;
  return overridden ? *overridden : autocast_setting();
}

AutocastScope::AutocastScope(bool enabled) : previous_(std::exchange(overridden, enabled)) {}
AutocastScope::~AutocastScope() { overridden = previous_; }

}  // namespace chainerx
