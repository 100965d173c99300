#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/processors.h"

namespace chainerx {
namespace {

constexpr int kMostThreads = 256;

// Long enough to span the Python between two training steps, since waking a thread costs more than a small kernel.
constexpr std::chrono::microseconds kSpinTime{1000};

void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

template <class Condition>
bool SpinUntil(Condition condition) {
  if (condition()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 32; ++i) {
      if (condition()) return true;
      Pause();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

int DefaultThreadCount() {
  if (const char* text = std::getenv("OMP_NUM_THREADS"); text != nullptr && std::atoi(text) > 0) return std::atoi(text);
  return UsableCpus();
}

std::atomic<int> thread_count = std::clamp(DefaultThreadCount(), 1, kMostThreads);

class Pool {
 public:
  // Returns false, having done nothing, if the pool is in use.
  bool TryRun(int64_t count, FunctionRef<void(int64_t)> task) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    StartWorkers();
    KeepWorkersOffThisCore();
    task_ = &task;
    count_ = count;
    unfinished_ = count;
    unclaimed_ = count - 1;  // The caller always takes task 0, so that its data stays in this core's cache.
    if (sleepers_ > 0) {
      std::lock_guard lock(mutex_);
      wake_.notify_all();
    }
    Run(0);
    RunUnclaimed();
    while (!SpinUntil([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) std::this_thread::yield();
    const std::exception_ptr error = std::exchange(error_, nullptr);
    busy_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
    return true;
  }

 private:
  void StartWorkers() {
    if (std::ssize(workers_) + 1 >= thread_count) return;
    caller_core_ = -1;
    // Workers inherit a full mask, so that signals such as Ctrl-C reach the program's own threads.
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    try {
      while (std::ssize(workers_) + 1 < thread_count) workers_.emplace_back(&Pool::Work, this, workers_.size() + 1);
    } catch (const std::system_error&) {
      // The threads that exist do all the tasks.
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  // Some schedulers wake a thread on the waker's core, and take many milliseconds to part the two.
  void KeepWorkersOffThisCore() {
#ifdef __linux__
    const int core = sched_getcpu();
    if (std::exchange(caller_core_, core) == core || core < 0 || core >= CPU_SETSIZE) return;
    cpu_set_t others;
    if (sched_getaffinity(0, sizeof(others), &others) != 0 || CPU_COUNT(&others) < 2) return;
    CPU_CLR(core, &others);
    for (std::thread& worker : workers_) pthread_setaffinity_np(worker.native_handle(), sizeof(others), &others);
#endif
  }

  void Run(int64_t index) {
    try {
      (*task_)(index);
    } catch (...) {
      std::lock_guard lock(mutex_);
      if (!error_) error_ = std::current_exception();
    }
    unfinished_.fetch_sub(1, std::memory_order_release);
  }

  // The job is read only after a claim, which keeps it from ending.
  void RunUnclaimed() {
    for (int64_t left = unclaimed_; left > 0;) {
      if (unclaimed_.compare_exchange_weak(left, left - 1)) {
        Run(count_ - left);
        left = unclaimed_;
      }
    }
  }

  void Work(int index) {
    const auto wanted = [&] { return unclaimed_ > 0 && index < thread_count; };
    while (true) {
      if (!SpinUntil(wanted)) {
        std::unique_lock lock(mutex_);
        ++sleepers_;
        // Any wake-up restarts the spin: if the caller has already done this job, another is likely to follow.
        if (!wanted()) wake_.wait(lock);
        --sleepers_;
      }
      if (wanted()) RunUnclaimed();
    }
  }

  alignas(64) std::atomic<int64_t> unclaimed_ = 0;
  const FunctionRef<void(int64_t)>* task_ = nullptr;
  int64_t count_ = 0;
  alignas(64) std::atomic<int64_t> unfinished_ = 0;
  alignas(64) std::atomic<bool> busy_ = false;
  std::atomic<int> sleepers_ = 0;
  std::vector<std::thread> workers_;  // Never joined: the pool lives until the process ends.
  int caller_core_ = -1;
  std::exception_ptr error_;
  std::mutex mutex_;
  std::condition_variable wake_;
};

// A forked child has none of the workers, so it abandons the pool for a new one.
Pool* pool = [] {
  pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
  return new Pool;
}();

}  // namespace

int ThreadCount() { return thread_count.load(std::memory_order_relaxed); }

void SetThreadCount(int count) {
  if (count < 1 || count > kMostThreads)
    throw ValueError("the thread count must be 1 to ", kMostThreads, ", not ", count);
  thread_count = count;
}

void ParallelTasks(int64_t count, FunctionRef<void(int64_t)> task) {
  if (count > 1 && ThreadCount() > 1 && pool->TryRun(count, task)) return;
  for (int64_t i = 0; i < count; ++i) task(i);
}

void ParallelFor(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  if (count / 2 < grain) return body(0, count);
  const int64_t tasks = std::min<int64_t>(ThreadCount(), count / std::max<int64_t>(grain, 1));
  const auto start = [&](int64_t i) { return count / tasks * i + std::min(i, count % tasks); };
  ParallelTasks(tasks, [&](int64_t i) { body(start(i), start(i + 1)); });
}

}  // namespace chainerx
