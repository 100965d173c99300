#include "base/allocator.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <new>
#include <utility>

namespace chainerx {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kLargestBlock = size_t{1} << 46;
constexpr size_t kSlack = size_t{32} << 20;
#ifdef __SANITIZE_ADDRESS__
constexpr size_t kMostCached = 0;  // Reuse and rounding would hide errors from the sanitizer.
#else
constexpr size_t kMostCached = size_t{1} << 30;
#endif

// Sizes are rounded up to one of eight steps between two powers of two.
constexpr int kClassCount = 8 * 42;

int ClassOf(size_t bytes) {
  const size_t units = (std::max<size_t>(bytes, 1) - 1) / kAlignment;
  const int shift = std::max(static_cast<int>(std::bit_width(units)) - 4, 0);
  return 8 * shift + static_cast<int>(units >> shift);
}

size_t SizeOf(int size_class) {
  const int shift = std::max(size_class / 8 - 1, 0);
  return (static_cast<size_t>(size_class - 8 * shift + 1) << shift) * kAlignment;
}

void* AllocateFromSystem(size_t bytes) {
  const bool huge = bytes >= kHugePage;
  void* block = nullptr;
  if (posix_memalign(&block, huge ? kHugePage : kAlignment, bytes) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
  if (huge) madvise(block, bytes, MADV_HUGEPAGE);
#endif
  return block;
}

class Cache {
 public:
  static Cache& Get() {
    static Cache* cache = [] {
      pthread_atfork([] { Get().mutex_.lock(); }, [] { Get().mutex_.unlock(); }, [] { Get().mutex_.unlock(); });
      return new Cache;  // Never destroyed: arrays may outlive static destructors.
    }();
    return *cache;
  }

  void* Allocate(size_t bytes) {
    const int size_class = ClassOf(bytes);
    const size_t size = SizeOf(size_class);
    std::lock_guard lock(mutex_);
    void* block = Pop(size_class);
    if (block == nullptr) {
      const size_t peak = std::max(peak_, used_ + size);
      Trim(peak + peak / 4 + kSlack - (used_ + size));
      block = AllocateFromSystem(kMostCached > 0 ? size : bytes);
    }
    if (block == nullptr) {
      Trim(0);
      block = AllocateFromSystem(size);
      if (block == nullptr) throw std::bad_alloc();
    }
    used_ += size;
    peak_ = std::max(peak_, used_);
    return block;
  }

  void Free(void* block, size_t bytes) {
    const int size_class = ClassOf(bytes);
    const size_t size = SizeOf(size_class);
    std::lock_guard lock(mutex_);
    used_ -= size;
    if (cached_ + size > kMostCached) return std::free(block);
    *static_cast<void**>(block) = std::exchange(free_[size_class], block);
    cached_ += size;
  }

 private:
  void* Pop(int size_class) {
    void* block = free_[size_class];
    if (block != nullptr) {
      free_[size_class] = *static_cast<void**>(block);
      cached_ -= SizeOf(size_class);
    }
    return block;
  }

  void Trim(size_t keep) {
    for (int size_class = kClassCount - 1; size_class >= 0 && cached_ > keep; --size_class) {
      while (cached_ > keep && free_[size_class] != nullptr) std::free(Pop(size_class));
    }
  }

  std::mutex mutex_;
  void* free_[kClassCount] = {};  // Each free block holds a pointer to the next of its size.
  size_t used_ = 0, peak_ = 0, cached_ = 0;
};

}  // namespace

void* AllocateBlock(size_t bytes) {
  if (bytes > kLargestBlock) throw std::bad_alloc();
  return Cache::Get().Allocate(bytes);
}

void FreeBlock(void* block, size_t bytes) { Cache::Get().Free(block, bytes); }

}  // namespace chainerx
