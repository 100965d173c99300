#include "autograd/node.h"

#include <atomic>
#include <vector>

#include "autograd/node_observer.h"

namespace chainerx {
namespace {

uint64_t NextSerial() {
  static std::atomic<uint64_t> serial = 0;
  return serial.fetch_add(1, std::memory_order_relaxed);
}

bool IsKept(uint64_t mask, int index) { return (mask >> std::min(index, 63)) & 1; }

// A handle with the vertex but not the stored gradients, which may own the node that keeps it.
Array WithVertex(const Array& array, std::shared_ptr<Vertex> vertex) {
  Array view = array.View();
  view.body()->vertex = std::move(vertex);
  return view;
}

std::shared_ptr<Vertex> OutputVertex(const std::shared_ptr<Node>& node, int index, const Array& output) {
  auto vertex =
      std::make_shared<Vertex>(output, node->graphs, node, Order{node->order.rank, node->order.serial, index});
  node->outputs[index].vertex = vertex;
  return vertex;
}

}  // namespace

Vertex::Vertex(const Array& array, GraphSet graphs, std::shared_ptr<Node> creator, Order order)
    : graphs(std::move(graphs)),
      creator(std::move(creator)),
      order(order),
      owner(array.body()),
      shape(array.shape()),
      dtype(array.dtype()),
      device(&array.device()) {}

// Nodes are freed in a loop: recursive destructors would overflow the stack on a long recurrence.
Vertex::~Vertex() {
  using Queue = SmallVector<std::shared_ptr<Node>, 8>;
  thread_local Queue* doomed = nullptr;
  if (!creator) return;
  if (doomed != nullptr) {
    doomed->push_back(std::move(creator));
    return;
  }
  Queue queue;
  doomed = &queue;
  creator.reset();
  while (!queue.empty()) {
    const std::shared_ptr<Node> node = std::move(queue.back());
    queue.pop_back();
  }
  doomed = nullptr;
}

void MakeLeaf(const Array& array, GraphId graph, int index) {
  array.body()->vertex = std::make_shared<Vertex>(array, GraphSet{graph}, nullptr, Order{0, NextSerial(), index});
}

Saved::Saved(const std::shared_ptr<Node>& node, Arrays gys, SmallVector<bool, 8> needed)
    : gx(needed.size()), node_(node), gys_(std::move(gys)), needed_(std::move(needed)) {}

const Array& Saved::x(int i) const { return node_->inputs[i].kept; }

Array Saved::y(int i) const {
  const Node::Output& output = node_->outputs[i];
  if (!output.kept || !IsFloat(output.kept.dtype()) || !differentiable()) return output.kept;
  std::shared_ptr<Vertex> vertex = output.vertex.lock();
  return WithVertex(output.kept, vertex ? std::move(vertex) : OutputVertex(node_, i, output.kept));
}

bool Saved::may_overwrite_gy(int i) const {
  if (std::find(needed_.begin() + i + 1, needed_.end(), true) != needed_.end()) return false;
  return !is_observed && gy().is_exclusive() && !gy().body()->vertex && CurrentObserver() == nullptr &&
         !differentiable();
}

bool Saved::differentiable() const {
  if (IsTracing()) return true;
  for (const Array& gy : gys_) {
    if (!gy) continue;
    for (GraphId graph : node_->graphs) {
      if (IsRecording(gy.device().context(), graph)) return true;
    }
    break;
  }
  return WouldRecord(gys_);
}

void Node::Run(Saved& saved) {
  struct Running {
    int& count;
    NodeObserver* observer = NodeObserver::Current();
    const Node* outer = observer != nullptr ? observer->running : nullptr;
    ~Running() {
      --count;
      if (observer != nullptr) observer->running = outer;
    }
  } running{++running_};
  if (running.observer != nullptr) running.observer->running = this;
  Backward(saved);
}

void Node::Unchain(GraphId graph) {
  for (int i = graphs.size() - 1; i >= 0; --i) {
    if (graphs[i] == graph) graphs.erase(i);
  }
  if (!graphs.empty() || running_ > 0) return;
  inputs.clear();
  outputs.clear();
  ReleaseRule();
}

GraphSet RecordingGraphs(List<Array> inputs) {
  GraphSet graphs;
  for (const Array& input : inputs) {
    if (!input || !input.body()->vertex) continue;
    for (GraphId graph : input.body()->vertex->graphs) {
      if (!graphs.contains(graph) && IsRecording(input.device().context(), graph)) graphs.push_back(graph);
    }
  }
  return graphs;
}

void internal::Attach(std::shared_ptr<Node> node, const char* name, GraphSet graphs, List<Array> inputs,
                      List<Array> outputs, Keep keep) {
  if (graphs.size() > 1) ConnectGraphs(graphs);
  node->name = name;
  node->graphs = std::move(graphs);
  node->order = {1, NextSerial(), 0};
  if (NodeObserver* observer = NodeObserver::Current()) observer->OnRecord(*node);
  for (int i = 0; i < inputs.size(); ++i) {
    Node::Input input;
    if (const Array& x = inputs[i]) {
      input.vertex = x.body()->vertex;
      if (input.vertex) {
        input.graphs = input.vertex->graphs;
        node->order.rank = std::max(node->order.rank, input.vertex->order.rank + 1);
      }
      if (IsKept(keep.inputs, i)) input.kept = WithVertex(x, input.vertex);
    }
    node->inputs.push_back(std::move(input));
  }
  node->outputs.resize(outputs.size());
  for (int i = 0; i < outputs.size(); ++i) {
    const Array& y = outputs[i];
    if (!y) continue;
    if (IsKept(keep.outputs, i)) node->outputs[i].kept = y.View();
    if (IsFloat(y.dtype())) y.body()->vertex = OutputVertex(node, i, y);
  }
}

}  // namespace chainerx
