#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <utility>

namespace chainerx {

// A vector that holds up to N items without allocating. A small operation makes a dozen of them.
template <class T, int N>
class SmallVector {
 public:
  using value_type = T;

  SmallVector() {}
  explicit SmallVector(int count, const T& value = T()) { resize(count, value); }
  template <std::input_iterator It>
  SmallVector(It first, It last) {
    append(first, last);
  }
  SmallVector(std::initializer_list<T> items) { append(items.begin(), items.end()); }
  SmallVector(const SmallVector& other) { append(other.begin(), other.end()); }
  SmallVector(SmallVector&& other) noexcept { Steal(other); }
  ~SmallVector() { Release(); }

  SmallVector& operator=(SmallVector other) noexcept {
    Release();
    Steal(other);
    return *this;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](int64_t i) { return data_[i]; }
  const T& operator[](int64_t i) const { return data_[i]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }
  bool contains(const T& value) const { return std::find(begin(), end(), value) != end(); }

  void push_back(T value) {
    if (size_ == capacity_) Grow(2 * capacity_);
    new (data_ + size_++) T(std::move(value));
  }
  void pop_back() { data_[--size_].~T(); }
  void clear() {
    while (size_ > 0) pop_back();
  }
  void resize(int count, const T& value = T()) {
    while (size_ > count) pop_back();
    while (size_ < count) push_back(value);
  }
  template <class It>
  void append(It first, It last) {
    for (; first != last; ++first) push_back(*first);
  }
  void insert(int index, T value) {
    push_back(std::move(value));
    for (int i = size_ - 1; i > index; --i) std::swap(data_[i], data_[i - 1]);
  }
  void erase(int index) {
    for (int i = index; i + 1 < size_; ++i) data_[i] = std::move(data_[i + 1]);
    pop_back();
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    if (a.size_ != b.size_) return false;
    for (int i = 0; i < a.size_; ++i) {
      if (!(a[i] == b[i])) return false;
    }
    return true;
  }

 private:
  T* local() { return reinterpret_cast<T*>(local_); }

  [[gnu::noinline]] void Grow(int capacity) {
    T* grown = static_cast<T*>(::operator new(capacity * sizeof(T)));
    std::uninitialized_move(begin(), end(), grown);
    Release();
    data_ = grown;
    capacity_ = capacity;
  }

  void Release() {
    std::destroy(begin(), end());
    if (data_ != local()) ::operator delete(data_);
  }

  void Steal(SmallVector& other) {
    size_ = other.size_;
    capacity_ = other.capacity_;
    if (other.data_ == other.local()) {
      data_ = local();
      for (int i = 0; i < size_; ++i) new (data_ + i) T(std::move(other[i]));
      other.clear();
    } else {
      data_ = std::exchange(other.data_, other.local());
      other.size_ = 0;
      other.capacity_ = N;
    }
  }

  T* data_ = local();
  int size_ = 0;
  int capacity_ = N;
  alignas(T) char local_[N * sizeof(T)];
};

}  // namespace chainerx
