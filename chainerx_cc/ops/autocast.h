#pragma once

#include <optional>

#include "array/array.h"

// Whether products and convolutions may round their float32 factors to bfloat16. Results stay float32.

namespace chainerx {

// Reads the host program's setting for the calling thread: in Python, chainer.config.autocast.
extern bool (*autocast_setting)();

// Whether this thread is under autocast, and that could make a difference on the device. An operation passes the answer
// to its kernel as an attribute, and its gradient rule opens an AutocastScope with it.
bool IsAutocasting(const Device& device);

// Overrides the setting in this thread, so that a gradient is as precise as its operation was, wherever it is taken.
class AutocastScope {
 public:
  explicit AutocastScope(bool enabled);
  AutocastScope(const AutocastScope&) = delete;
  ~AutocastScope();

 private:
  std::optional<bool> previous_;
};

}  // namespace chainerx
