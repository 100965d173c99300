#pragma once

#include <string>

namespace chainerx {

// The processors that this process may run on, but no more than a container's CPU quota pays for. /proc and /sys are
// looked for under `root`.
int UsableCpus(const std::string& root = "");

}  // namespace chainerx
