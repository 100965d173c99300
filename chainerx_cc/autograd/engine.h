#pragma once

#include <functional>
#include <map>
#include <optional>
#include <unordered_set>

#include "autograd/node.h"
#include "base/function_ref.h"

namespace chainerx {

// Stands around each node's rule, which it must run by calling its last argument.
using RuleObserver = std::function<void(const Node&, Saved&, FunctionRef<void()> run)>;

// What a pass asks of the interpreter. Both may throw.
struct BackpropHost {
  void (*check_interrupt)() = [] {};
  void (*warn)(const char* message) = [](const char*) {};
};
inline BackpropHost backprop_host;

// The name of a node whose rule may find in `gx[0]` the input's gradient so far, and then adds its own part in place.
// Otherwise n slices of one array would each make a gradient of the whole.
inline constexpr char kSliceNode[] = "get_item";

// One backward pass over one graph. All its state is here, so passes can nest and run in several threads.
// The caller sets the backprop modes, which decide whether the gradients are themselves recorded.
class Backprop {
 public:
  explicit Backprop(GraphId graph, const RuleObserver* observer = nullptr) : graph_(graph), observer_(observer) {}

  void Seed(const std::shared_ptr<Vertex>& vertex, Array gradient);
  // Leaves out the nodes that lead to none of the targets. Call it after seeding.
  // Returns whether a path that might have led to one has been freed.
  // With `stop`, nothing flows on from one target to another behind it.
  bool RestrictTo(std::unordered_set<const Vertex*> targets, bool stop = false);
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
  const RuleObserver* observer_;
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
