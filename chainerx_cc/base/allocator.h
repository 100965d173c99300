#pragma once

#include <cstddef>
#include <cstdint>

namespace chainerx {

// Host memory aligned to 64 bytes. Freed blocks are kept for reuse, because the page faults of a fresh block cost more
// than most kernels. The cache never takes the total far beyond the most that was in use at once.
void* AllocateBlock(size_t bytes);
void FreeBlock(void* block, size_t bytes);

// The same for a kernel's working memory, which the thread that took it must give back. Unless it is large it is that
// thread's own: memory that another core has just used takes longer to write than most kernels take to fill it.
void* AllocateScratch(size_t bytes);
void FreeScratch(void* block, size_t bytes);

// Uninitialized working memory, for the duration of a kernel.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count) : bytes_(count * sizeof(T)), data_(static_cast<T*>(AllocateScratch(bytes_))) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { FreeScratch(data_, bytes_); }

  T* data() const { return data_; }
  T& operator[](int64_t i) const { return data_[i]; }

 private:
  size_t bytes_;
  T* data_;
};

}  // namespace chainerx
