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

  // The shortest ranges go first, as the least useful. Crumbs stay: a process may have only so many mappings.
  void Trim(size_t keep) {
    while (cached_ > keep) {
      const auto shortest = by_size_.lower_bound({16 * page_, nullptr});
      if (shortest == by_size_.end()) return;
      const auto [length, start] = *shortest;
      const size_t head = -reinterpret_cast<uintptr_t>(start) % page_;
      const size_t cut = std::min((length - head) / page_ * page_, Round(cached_ - keep));
      Remove(start, length);
      munmap(start + head, cut);
      if (head > 0) Insert(start, head);
      if (head + cut < length) Insert(start + head + cut, length - head - cut);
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

// Small blocks, in a list for each size. Sizes are rounded up to one of eight steps between two powers of two.
// They are cut from ranges of their own, since malloc's heap cannot shrink past the last block in use.
class SizeClasses {
 public:
  static size_t Round(size_t bytes) { return SizeOf(ClassOf(bytes)); }
  size_t cached() const { return listed_ + ranges_.cached(); }

  void* Take(size_t size) {
    void*& head = free_[ClassOf(size)];
    if (head == nullptr) return ranges_.Take(size);
    listed_ -= size;
    return std::exchange(head, *static_cast<void**>(head));
  }

  void Give(void* block, size_t size) {
    *static_cast<void**>(block) = std::exchange(free_[ClassOf(size)], block);
    listed_ += size;
  }

  void Grow(size_t size) { ranges_.Grow(size); }

  void Trim(size_t keep) {
    if (cached() <= keep) return;
    for (int i = 0; i < kClassCount; ++i) {
      while (free_[i] != nullptr) ranges_.Give(Take(SizeOf(i)), SizeOf(i));
    }
    ranges_.Trim(keep);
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
  size_t listed_ = 0;
  PageRanges ranges_;
};

struct Usage {
  size_t used = 0, peak = 0;

  void Add(size_t size) { peak = std::max(peak, used += size); }

  // How much may stay cached once `size` more is in use.
  size_t Spare(size_t size) const {
    const size_t most = std::max(peak, used + size);
    return most + most / 4 + kSlack - (used + size);
  }
};

// Keeps freed blocks, up to a bound that follows the peak in use: that of each store, and that of both together.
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
    std::lock_guard lock(mutex_);
    return bytes < kLargeBlock ? Allocate(small_, large_, bytes) : Allocate(large_, small_, bytes);
  }

  void Free(void* block, size_t bytes) {
    std::lock_guard lock(mutex_);
    bytes < kLargeBlock ? Free(small_, block, bytes) : Free(large_, block, bytes);
  }

 private:
  template <class Store>
  struct Counted : Store, Usage {};

  void* Allocate(auto& store, auto& other, size_t bytes) {
    const size_t size = store.Round(bytes);
    const auto take_fresh = [&](size_t keep, size_t keep_in_both) {
      store.Trim(keep);
      if (void* joined = store.Take(size)) return joined;
      other.Trim(keep_in_both - std::min(keep_in_both, store.cached()));
      store.Grow(size);
      return store.Take(size);
    };
    void* block = store.Take(size);
    if (block == nullptr) block = take_fresh(store.Spare(size), total_.Spare(size) + kSlack);
    if (block == nullptr) block = take_fresh(0, 0);
    if (block == nullptr) throw std::bad_alloc();
    store.Add(size);
    total_.Add(size);
    return block;
  }

  void Free(auto& store, void* block, size_t bytes) {
    const size_t size = store.Round(bytes);
    store.used -= size;
    total_.used -= size;
    store.Give(block, size);
    if (store.cached() > kMostCached) store.Trim(kMostCached);
  }

  std::mutex mutex_;
  Counted<SizeClasses> small_;
  Counted<PageRanges> large_;
  Usage total_;
};

// A stack. What is freed out of turn stays taken until all is free.
class ThreadArena {
 public:
  ~ThreadArena() {
    if (data_ != nullptr) FreeBlock(data_, kSize);
  }

  void* Take(size_t bytes) {
    if (bytes >= kSize - used_) return nullptr;
    if (data_ == nullptr) data_ = static_cast<char*>(AllocateBlock(kSize));
    ++blocks_;
    return data_ + std::exchange(used_, used_ + RoundUp(bytes, kAlignment));
  }

  bool Give(void* block, size_t bytes) {
    const size_t start = reinterpret_cast<uintptr_t>(block) - reinterpret_cast<uintptr_t>(data_);
    if (data_ == nullptr || start >= kSize) return false;
    used_ = --blocks_ == 0 ? 0 : start + RoundUp(bytes, kAlignment) == used_ ? start : used_;
    return true;
  }

 private:
  static constexpr size_t kSize = size_t{4} << 20;
  char* data_ = nullptr;
  size_t used_ = 0, blocks_ = 0;
};

thread_local ThreadArena arena;

}  // namespace

void* AllocateScratch(size_t bytes) {
  void* own = kCaches ? arena.Take(bytes) : nullptr;
  return own != nullptr ? own : AllocateBlock(bytes);
}

void FreeScratch(void* block, size_t bytes) {
  if (!arena.Give(block, bytes)) FreeBlock(block, bytes);
}

void* AllocateBlock(size_t bytes) {
  if (bytes > kLargestBlock) throw std::bad_alloc();
  if (kCaches) return Cache::Get().Allocate(bytes);
  if (void* block = nullptr; posix_memalign(&block, kAlignment, bytes) == 0) return block;
  throw std::bad_alloc();
}

void FreeBlock(void* block, size_t bytes) {
  if (!kCaches) return std::free(block);
  Cache::Get().Free(block, bytes);
}

}  // namespace chainerx
