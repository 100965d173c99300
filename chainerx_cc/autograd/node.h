#pragma once

#include <compare>
#include <memory>
#include <optional>
#include <type_traits>

#include "array/array.h"
#include "autograd/graph.h"

// The structure of a graph, and how an operation adds itself to it.
//
// Ownership runs backwards only: an array owns its vertex, a vertex its creator, and a node its inputs' vertices.
// One node serves all the graphs that its inputs are in.

namespace chainerx {

class Node;

// Backprop takes vertices in descending order: by rank, then by age. The outputs of one node are neighbours.
struct Order {
  int64_t rank;
  uint64_t serial;
  int output;
  friend auto operator<=>(const Order&, const Order&) = default;
};

struct Vertex {
  Vertex(const Array& array, GraphSet graphs, std::shared_ptr<Node> creator, Order order);
  ~Vertex();

  GraphSet graphs;
  std::shared_ptr<Node> creator;
  Order order;
  std::weak_ptr<ArrayBody> owner;  // Holds the stored gradients, which may lead back to this vertex.
  Shape shape;
  Dtype dtype;
  Device* device;
};

// Puts an array that has no vertex into a graph, as a leaf.
void MakeLeaf(const Array& array, GraphId graph, int index = 0);

inline bool IsInGraph(const Array& a, GraphId graph) {
  return a.body()->vertex && a.body()->vertex->graphs.contains(graph);
}

// Which arrays a gradient rule reads, as bit masks. The others are free to be released after the forward pass.
struct Keep {
  static constexpr uint64_t kAll = UINT64_MAX;
  uint64_t inputs = 0;
  uint64_t outputs = 0;
};
inline constexpr Keep kKeepNothing{};
inline constexpr Keep kKeepInputs{.inputs = Keep::kAll};
inline constexpr Keep kKeepOutputs{.outputs = Keep::kAll};
inline constexpr Keep kKeepAll{Keep::kAll, Keep::kAll};
// For a product of the first two inputs, each of which is needed only for the other's gradient.
inline Keep KeepFactors(const Array& a, const Array& b) {
  return {.inputs = (b.body()->vertex ? 0b01u : 0) | (a.body()->vertex ? 0b10u : 0)};
}

// What a gradient rule is given, and where it leaves its results.
class Saved {
 public:
  Saved(const std::shared_ptr<Node>& node, Arrays gys, SmallVector<bool, 8> needed);

  // The kept inputs and outputs, connected to their graphs. Null if not kept.
  const Array& x(int i = 0) const;
  Array y(int i = 0) const;
  // Null only if the operation has several outputs and this one was not used.
  const Array& gy(int i = 0) const { return gys_[i]; }
  int input_count() const { return needed_.size(); }
  int output_count() const { return gys_.size(); }
  bool needs(int i) const { return needed_[i]; }

  // Whether the gradient is itself being recorded or traced. If so, a rule must use operations, and not a fused kernel.
  bool differentiable() const;

  // Whether the rule for input i may write its result over gy: nothing else can see that, or will read it again.
  bool may_overwrite_gy(int i) const;
  bool is_observed = false;  // Someone will look at gy after the rule.

  // The gradient of each input; null means zero. The engine sums over broadcast axes and casts to the input's dtype.
  Arrays gx;

 private:
  const std::shared_ptr<Node>& node_;
  Arrays gys_;
  SmallVector<bool, 8> needed_;
};

class Node {
 public:
  struct Input {
    std::shared_ptr<Vertex> vertex;  // Null for a constant.
    GraphSet graphs;                 // Those that it was in when the operation ran.
    Array kept;
  };
  struct Output {
    std::weak_ptr<Vertex> vertex;
    Array kept;  // Without its vertex, which would own this node.
  };

  virtual ~Node() = default;
  void Run(Saved& saved);

  // Leaves a graph, and releases everything on leaving the last.
  void Unchain(GraphId graph);

  const char* name = "";
  GraphSet graphs;
  Order order{};
  SmallVector<Input, 3> inputs;
  SmallVector<Output, 1> outputs;

 private:
  virtual void Backward(Saved& saved) = 0;
  virtual void ReleaseRule() = 0;

  int running_ = 0;  // A rule can be interrupted by another pass, which must not release it.
};

// The graphs on which an operation with these inputs would be recorded.
GraphSet RecordingGraphs(List<Array> inputs);
inline bool WouldRecord(List<Array> inputs) { return !RecordingGraphs(inputs).empty(); }

namespace internal {

void Attach(std::shared_ptr<Node> node, const char* name, GraphSet graphs, List<Array> inputs, List<Array> outputs,
            Keep keep);

template <class Rule>
class NodeWithRule final : public Node {
 public:
  explicit NodeWithRule(Rule rule) : rule_(std::move(rule)) {}

  void Backward(Saved& saved) override {
    if constexpr (std::is_invocable_v<Rule&, const Saved&, int>) {
      for (int i = 0; i < saved.input_count(); ++i) {
        if (saved.needs(i)) saved.gx[i] = (*rule_)(saved, i);
      }
    } else {
      (*rule_)(saved);
    }
  }

 private:
  void ReleaseRule() override { rule_.reset(); }

  std::optional<Rule> rule_;
};

}  // namespace internal

// Records that the outputs, which must be new handles with no vertex, were computed from the inputs.
//
// The rule is either `Array(const Saved&, int i)`, called for each input that needs a gradient, or `void(Saved&)`,
// which fills in `gx`. It must not capture an array that is in a graph: name that in `keep` instead.
template <class Rule>
void Record(const char* name, List<Array> inputs, List<Array> outputs, Keep keep, Rule rule) {
  GraphSet graphs = RecordingGraphs(inputs);
  if (graphs.empty()) return;
  internal::Attach(std::make_shared<internal::NodeWithRule<Rule>>(std::move(rule)), name, std::move(graphs), inputs,
                   outputs, keep);
}

// The same for one output, which is returned.
template <class Rule>
Array Recorded(const char* name, List<Array> inputs, Array output, Keep keep, Rule rule) {
  Record(name, inputs, List<Array>(&output, 1), keep, std::move(rule));
  return output;
}

}  // namespace chainerx
