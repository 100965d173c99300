#pragma once

#include <memory>
#include <utility>

#include "autograd/node.h"
#include "base/function_ref.h"

namespace chainerx {

using Mask = SmallVector<bool, 8>;

// Maps the gradients of a function's outputs to those of its inputs, any number of times. It owns the graph between.
class Pullback {
 public:
  // An array's vertex is its place among the inputs or the outputs; it is null if nothing flows through it.
  using Vertices = SmallVector<std::shared_ptr<Vertex>, 3>;

  Pullback() = default;
  Pullback(Vertices inputs, List<Array> outputs);

  int input_count() const { return inputs_.size(); }
  int output_count() const { return outputs_.size(); }

  // Absent gradients are null, both ways.
  Arrays operator()(List<Array> gys, const Mask& needed) const;
  // Whether the function only takes a slice of its one input.
  bool is_slice() const;
  // For a slice, `total` plus the input's gradient; in place if nothing else can see `total`.
  Array AddSlice(Array total, const Array& gy) const;
  // The gradients, and their own pullback onto the inputs followed by `gys`.
  std::pair<Arrays, Pullback> Differentiate(List<Array> gys, const Mask& needed) const;

 private:
  Arrays Run(List<Array> gys, const Mask& needed, bool differentiable) const;

  Vertices inputs_, outputs_;
};

// A view of the array as input number `index` of a tape, for building a Pullback by hand while a TapeScope is open.
// It has no vertex unless it holds floats.
Array OnTape(const Array& array, int index);

struct TapeScope : BackpropModeScope {
  TapeScope() : BackpropModeScope({.enabled = true, .first = kTape}) {}
};

// Runs the function on a graph of its own, whatever the backprop modes. The outputs are in no graph.
std::pair<Arrays, Pullback> Call(FunctionRef<Arrays(const Arrays&)> function, List<Array> inputs);

// The gradient of a fused operation from its composite form, for when the gradient must itself be differentiable:
//   if (s.differentiable()) return DifferentiateComposite(s, [&](const Arrays& x) { return Arrays{Slow(x[0], x[1])};
//   });
// Every input must have been kept.
void DifferentiateComposite(Saved& saved, FunctionRef<Arrays(const Arrays&)> composite);

}  // namespace chainerx
