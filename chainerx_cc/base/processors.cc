#include "base/processors.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <thread>

namespace chainerx {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

int AllowedCpus() {
#ifdef __linux__
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max<int>(std::thread::hardware_concurrency(), 1);
}

// A control group's quota, in processors. Without one, version 2 says "max" and version 1 says -1.
double QuotaOf(const std::string& folder) {
  double quota = 0, period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : kUnlimited;
}

}  // namespace

int UsableCpus(const std::string& root) {
  double count = AllowedCpus();
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string tree = root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // Every group above binds too, and a container may see its own at the top whatever the path says.
    for (size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      count = std::min(count, std::ceil(QuotaOf(tree + path)));
    }
  }
  return static_cast<int>(count);
}

}  // namespace chainerx
