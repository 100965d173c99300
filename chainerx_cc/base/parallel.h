#pragma once

#include <cstdint>

#include "base/function_ref.h"

namespace chainerx {

// By default OMP_NUM_THREADS, or else UsableCpus().
int ThreadCount();
void SetThreadCount(int count);

// Runs task(0) ... task(count - 1) on the pool and the calling thread, and rethrows the first exception. When the pool
// is busy, as in a nested call, the caller runs them all: the division of work, and so the result, stays the same.
void ParallelTasks(int64_t count, FunctionRef<void(int64_t task)> task);

// Divides [0, count) into at most one range for each thread, none shorter than `grain`.
void ParallelFor(int64_t count, int64_t grain, FunctionRef<void(int64_t begin, int64_t end)> body);

// The grain at which a range is worth a thread, if each item costs about as much as `work` additions in memory.
constexpr int64_t GrainFor(int64_t work) { return 1 + (int64_t{1} << 15) / (work > 0 ? work : 1); }

}  // namespace chainerx
