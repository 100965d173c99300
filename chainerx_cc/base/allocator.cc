#include "base/allocator.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <map>
#include <mutex>
#include <new>
#include <set>
#include <utility>

namespace chainerx {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kLargeBlock = size_t{256} << 10, kLargestBlock = size_t{1} << 46;
constexpr size_t kSlack = size_t{16} << 20, kMostCached = size_t{1} << 30;
#ifdef __SANITIZE_ADDRESS__
constexpr bool kCaches = false;  // Reuse and rounding would hide errors from the sanitizer.
#else
constexpr bool kCaches = true;
#endif

size_t RoundUp(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

void* AllocateAligned(size_t bytes) {
  void* block = nullptr;
  return posix_memalign(&block, kAlignment, bytes) == 0 ? block : nullptr;
}

// Small blocks, in a list for each size. Sizes are rounded up to one of eight steps between two powers of two.
class SizeClasses {
 public:
  static size_t Round(size_t bytes) { return SizeOf(ClassOf(bytes)); }
  size_t cached() const { return cached_; }

  void* Take(size_t size) {
    void*& head = free_[ClassOf(size)];
    if (head == nullptr) return nullptr;
    cached_ -= size;
    return std::exchange(head, *static_cast<void**>(head));
  }

  void Give(void* block, size_t size) {
    *static_cast<void**>(block) = std::exchange(free_[ClassOf(size)], block);
    cached_ += size;
  }

  void Grow(size_t size) {
    if (void* block = AllocateAligned(size)) Give(block, size);
  }

  void Trim(size_t keep) {
    for (int i = kClassCount - 1; i >= 0 && cached_ > keep; --i) {
      while (cached_ > keep && free_[i] != nullptr) std::free(Take(SizeOf(i)));
    }
  }

 private:
  static constexpr int kClassCount = 8 * std::bit_width(kLargeBlock / kAlignment);

  static int ClassOf(size_t bytes) {
    const size_t units = (std::max<size_t>(bytes, 1) - 1) / kAlignment;
    const int shift = std::max(static_cast<int>(std::bit_width(units)) - 4, 0);
    return 8 * shift + static_cast<int>(units >> shift);
  }

  static size_t SizeOf(int size_class) {
    const int shift = std::max(size_class / 8 - 1, 0);
    return (static_cast<size_t>(size_class - 8 * shift + 1) << shift) * kAlignment;
  }

  void* free_[kClassCount] = {};  // Each free block holds a pointer to the next of its size.
  size_t cached_ = 0;
};

// Large blocks, as ranges of pages that are split and joined. A network's layers differ in size, and with a list for
// each size, none could reuse another's memory.
class PageRanges {
 public:
  size_t Round(size_t bytes) const { return RoundUp(bytes, page_); }
  size_t cached() const { return cached_; }

  void* Take(size_t size) {
    const auto fit = by_size_.lower_bound({size, nullptr});
    if (fit == by_size_.end()) return nullptr;
    const auto [length, start] = *fit;
    Remove(start, length);
    // From the top, so that what is left can join the next mapping, which the system usually places below.
    if (length > size) Insert(start, length - size);
    return start + (length - size);
  }

  void Give(void* block, size_t size) {
    char* start = static_cast<char*>(block);
    if (const auto next = by_start_.find(start + size); next != by_start_.end())
      size += Remove(next->first, next->second);
    if (auto before = by_start_.lower_bound(start); before != by_start_.begin()) {
      const auto [first, length] = *--before;
      if (first + length == start) start = first, size += Remove(first, length);
    }
    Insert(start, size);
  }

  // Maps whole huge pages.
  void Grow(size_t size) {
    size = RoundUp(size, kHugePage);
    void* mapped = mmap(nullptr, size + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return;
    const size_t before = kHugePage - reinterpret_cast<uintptr_t>(mapped) % kHugePage;
    char* start = static_cast<char*>(mapped) + before;
    munmap(mapped, before);
    if (before < kHugePage) munmap(start + size, kHugePage - before);
#ifdef MADV_HUGEPAGE
    madvise(start, size, MADV_HUGEPAGE);
#endif
    Give(start, size);
  }

  // The shortest ranges go first, as the least useful.
  void Trim(size_t keep) {
    while (cached_ > keep) {
      const auto [length, start] = *by_size_.begin();
      const size_t cut = std::min(length, Round(cached_ - keep));
      Remove(start, length);
      munmap(start, cut);
      if (cut < length) Insert(start + cut, length - cut);
    }
  }

 private:
  void Insert(char* start, size_t length) {
    by_start_.emplace(start, length);
    by_size_.emplace(length, start);
    cached_ += length;
  }

  size_t Remove(char* start, size_t length) {
    by_start_.erase(start);
    by_size_.erase({length, start});
    cached_ -= length;
    return length;
  }

  const size_t page_ = sysconf(_SC_PAGESIZE);
  std::map<char*, size_t> by_start_;
  std::set<std::pair<size_t, char*>> by_size_;
  size_t cached_ = 0;
};

// Keeps freed blocks in a Store, up to a bound that follows the peak in use.
template <class Store>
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
    const size_t size = store_.Round(bytes);
    std::lock_guard lock(mutex_);
    const size_t peak = std::max(peak_, used_ + size);
    void* block = store_.Take(size);
    if (block == nullptr) block = TakeFresh(size, peak + peak / 4 + kSlack - (used_ + size));
    if (block == nullptr) block = TakeFresh(size, 0);
    if (block == nullptr) throw std::bad_alloc();
    used_ += size;
    peak_ = peak;
    return block;
  }

  void Free(void* block, size_t bytes) {
    const size_t size = store_.Round(bytes);
    std::lock_guard lock(mutex_);
    used_ -= size;
    store_.Give(block, size);
    if (store_.cached() > kMostCached) store_.Trim(kMostCached);
  }

 private:
  void* TakeFresh(size_t size, size_t keep) {
    store_.Trim(keep);
    store_.Grow(size);
    return store_.Take(size);
  }

  std::mutex mutex_;
  Store store_;
  size_t used_ = 0, peak_ = 0;
};

}  // namespace

void* AllocateBlock(size_t bytes) {
  if (bytes > kLargestBlock) throw std::bad_alloc();
  if (kCaches)
    return bytes < kLargeBlock ? Cache<SizeClasses>::Get().Allocate(bytes) : Cache<PageRanges>::Get().Allocate(bytes);
  if (void* block = AllocateAligned(bytes)) return block;
  throw std::bad_alloc();
}

void FreeBlock(void* block, size_t bytes) {
  if (!kCaches) return std::free(block);
  bytes < kLargeBlock ? Cache<SizeClasses>::Get().Free(block, bytes) : Cache<PageRanges>::Get().Free(block, bytes);
}

}  // namespace chainerx
