#pragma once

#include <cstdint>
#include <memory>

namespace chainerx {

// A run of bytes on some device, shared by all the views of it.
struct Storage {
  Storage(char* data, int64_t bytes, void (*release)(Storage&), void* owner = nullptr)
      : data(data), bytes(bytes), release(release), owner(owner) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() {
    if (release != nullptr) release(*this);
  }

  char* data;
  int64_t bytes;
  void (*release)(Storage&);
  void* owner;  // For `release`: the Python object that holds the memory, if any.
  bool writable = true;
  bool borrowed = false;  // Others can reach the memory without holding this storage.
};

}  // namespace chainerx
