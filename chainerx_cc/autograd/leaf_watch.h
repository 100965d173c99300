#pragma once

#include <functional>
#include <utility>

// A pass usually gives the leaves their gradients at its end. While someone listens, each gets its own as soon as the
// last node that uses it has run, so that the gradient can travel to other processes during the rest of the pass.

namespace chainerx {

// Called with the address of the leaf's Python object: a core array, or a Variable of the Python graph.
using LeafListener = std::function<void(const void* leaf)>;

// Sets this thread's listener for its lifetime. A pass sets none, and serves the one that it displaced, which therefore
// hears nothing of nested passes.
class LeafWatch {
 public:
  explicit LeafWatch(const LeafListener* listener = nullptr) : outer(std::exchange(current_, listener)) {}
  LeafWatch(const LeafWatch&) = delete;
  ~LeafWatch() { current_ = outer; }

  const LeafListener* const outer;

 private:
  static inline thread_local const LeafListener* current_ = nullptr;
};

}  // namespace chainerx
