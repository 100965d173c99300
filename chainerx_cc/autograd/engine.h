#pragma once

#include <map>
#include <optional>
#include <unordered_set>

#include "autograd/node.h"
#include "base/function_ref.h"

namespace chainerx {

// One backward pass over one graph. All its state is here, so passes can nest and run in several threads.
// The caller sets the backprop modes, which decide whether the gradients are themselves recorded.
class Backprop {
 public:
  explicit Backprop(GraphId graph) : graph_(graph) {}

  void Seed(const std::shared_ptr<Vertex>& vertex, Array gradient);
  // Leaves out the nodes that lead to none of the targets. Call it after seeding.
  void RestrictTo(std::unordered_set<const Vertex*> targets);
  // Gives each vertex's complete gradient to `receive`, then passes it on.
  void Run(bool keep_graph, FunctionRef<void(const Vertex&, Array gradient)> receive);

 private:
  struct Pending {
    std::shared_ptr<Vertex> vertex;
    Array gradient;
  };
  struct Subgraph {
    std::unordered_set<const Vertex*> targets;
    std::unordered_set<const Node*> nodes;
  };

  Node* CreatorOf(const Vertex& vertex) const;
  bool Needs(const Node::Input& input) const;
  void Add(const std::shared_ptr<Vertex>& vertex, Array gradient);
  void Propagate(const std::shared_ptr<Node>& node, Arrays gys);

  GraphId graph_;
  std::map<Order, Pending, std::greater<>> pending_;
  std::optional<Subgraph> subgraph_;
};

// Refuses a gradient that differs from its array in shape, dtype or device.
void CheckGradient(const Vertex& vertex, const Array& gradient);

// The engine is built on these operations, which ops/gradient_arithmetic.cc defines.

// Adds to a total that may be null, in place if nothing else can see one of the two.
void Accumulate(Array& total, Array gradient);
// Sums over the axes that broadcasting added, and casts.
Array Conform(Array gradient, const Shape& shape, Dtype dtype);
// The gradient itself if nothing else can see it, otherwise a copy.
Array Own(Array gradient);
Array Scale(const Array& gradient, double factor);

}  // namespace chainerx
