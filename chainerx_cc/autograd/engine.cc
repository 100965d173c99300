#include "autograd/engine.h"

#include <unordered_map>
#include <utility>
#include <vector>

#include "autograd/leaf_watch.h"
#include "kernels/launch.h"

namespace chainerx {
namespace {

// For each leaf behind the nodes, how many times one of those on the way uses it.
std::unordered_map<const Vertex*, int> UsesOfLeaves(std::vector<const Node*> nodes) {
  std::unordered_map<const Vertex*, int> uses;
  std::unordered_set<const Node*> seen{nullptr};
  while (!nodes.empty()) {
    const Node* node = nodes.back();
    nodes.pop_back();
    if (!seen.insert(node).second) continue;
    for (const Node::Input& input : node->inputs) {
      if (!input.vertex) continue;
      if (!input.vertex->creator) ++uses[input.vertex.get()];
      nodes.push_back(input.vertex->creator.get());
    }
  }
  return uses;
}

}  // namespace

void CheckGradient(const Vertex& vertex, const Array& gradient) {
  if (gradient.shape() == vertex.shape && gradient.dtype() == vertex.dtype && &gradient.device() == vertex.device)
    return;
  throw GradientError("the gradient is ", gradient.dtype(), gradient.shape(), " on ", gradient.device().name(),
                      ", but its array is ", vertex.dtype, vertex.shape, " on ", vertex.device->name());
}

void Backprop::Seed(const std::shared_ptr<Vertex>& vertex, Array gradient) {
  CheckGradient(*vertex, gradient);
  Add(vertex, std::move(gradient));
}

void Backprop::Add(const std::shared_ptr<Vertex>& vertex, Array gradient) {
  Pending& pending = pending_[vertex->order];
  pending.vertex = vertex;
  Accumulate(pending.gradient, std::move(gradient));
}

Node* Backprop::CreatorOf(const Vertex& vertex) const {
  return vertex.creator && vertex.creator->graphs.contains(graph_) ? vertex.creator.get() : nullptr;
}

bool Backprop::Needs(const Node::Input& input) const {
  if (!input.graphs.contains(graph_)) return false;
  return !subgraph_ || subgraph_->targets.contains(input.vertex.get()) ||
         subgraph_->nodes.contains(input.vertex->creator.get());
}

bool Backprop::RestrictTo(std::unordered_set<const Vertex*> targets, bool stop) {
  int64_t lowest = INT64_MAX;
  for (const Vertex* target : targets) lowest = std::min(lowest, target->order.rank);

  std::vector<Node*> found;
  std::unordered_set<const Node*> seen;
  bool cut_off = false;
  const auto visit = [&](const Vertex& vertex) {
    if (stop && targets.contains(&vertex)) return;
    Node* node = CreatorOf(vertex);
    if (node == nullptr && vertex.creator && vertex.graphs[0] == graph_ && !targets.contains(&vertex)) {
      cut_off |= std::ranges::any_of(targets, [&](const Vertex* target) {
        return target->order.rank < vertex.order.rank && target->order.serial < vertex.order.serial;
      });
    }
    if (node != nullptr && node->order.rank > lowest && seen.insert(node).second) found.push_back(node);
  };
  for (const auto& [order, pending] : pending_) visit(*pending.vertex);
  for (size_t i = 0; i < found.size(); ++i) {
    for (const Node::Input& input : found[i]->inputs) {
      if (input.graphs.contains(graph_)) visit(*input.vertex);
    }
  }

  // In order of rank, a node comes after all that it depends on.
  std::ranges::sort(found, {}, [](const Node* node) { return node->order.rank; });
  subgraph_ = Subgraph{std::move(targets), {}};
  for (const Node* node : found) {
    if (std::ranges::any_of(node->inputs, [&](const Node::Input& input) { return Needs(input); }))
      subgraph_->nodes.insert(node);
  }
  return cut_off;
}

void Backprop::Run(bool keep_graph, FunctionRef<void(const Vertex&, Array)> receive) {
  const LeafWatch watch;
  std::unordered_map<const Vertex*, int> uses;
  if (watch.outer != nullptr && CurrentObserver() == nullptr) {  // What a listener does must not be recorded.
    std::vector<const Node*> last;
    for (const auto& [order, pending] : pending_) last.push_back(pending.vertex->creator.get());
    uses = UsesOfLeaves(std::move(last));
  }
  const auto note_use = [&](const Vertex* vertex) {
    const auto found = uses.find(vertex);
    if (found == uses.end() || --found->second != 0) return;
    auto complete = pending_.extract(vertex->order);
    if (!complete) return;
    receive(*complete.mapped().vertex, std::move(complete.mapped().gradient));
    if (const std::shared_ptr<ArrayBody> owner = complete.mapped().vertex->owner.lock()) (*watch.outer)(owner->wrapper);
  };

  while (!pending_.empty()) {
    backprop_host.check_interrupt();
    const Vertex& first = *pending_.begin()->second.vertex;
    const uint64_t serial = first.order.serial;
    const bool propagates =
        CreatorOf(first) != nullptr && (!subgraph_ || subgraph_->nodes.contains(first.creator.get()));
    const std::shared_ptr<Node> node = propagates ? first.creator : nullptr;

    Arrays gys(node ? node->outputs.size() : 0);
    while (!pending_.empty() && pending_.begin()->first.serial == serial) {
      Pending pending = std::move(pending_.begin()->second);
      pending_.erase(pending_.begin());
      if (node) gys[pending.vertex->order.output] = pending.gradient;
      receive(*pending.vertex, std::move(pending.gradient));
    }
    if (!node || !node->graphs.contains(graph_)) continue;
    Propagate(node, std::move(gys));
    for (int i = 0; !uses.empty() && i < node->inputs.size(); ++i) note_use(node->inputs[i].vertex.get());
    if (!keep_graph) node->Unchain(graph_);
  }
}

void Backprop::Propagate(const std::shared_ptr<Node>& node, Arrays gys) {
  SmallVector<bool, 8> needed;
  SmallVector<std::shared_ptr<Vertex>, 4> vertices;
  for (const Node::Input& input : node->inputs) {
    needed.push_back(Needs(input));
    vertices.push_back(needed.back() ? input.vertex : nullptr);
  }
  Arrays gxs;
  {
    // The output gradients go before accumulating, so that one that was handed on may be added to in place.
    Saved saved(node, std::move(gys), std::move(needed));
    if (node->name == +kSliceNode && vertices[0] && !saved.differentiable()) {
      const auto found = pending_.find(vertices[0]->order);
      Array* total = found == pending_.end() ? nullptr : &found->second.gradient;
      if (total != nullptr && total->is_exclusive() && !total->body()->vertex) saved.gx[0] = std::exchange(*total, {});
    }
    if (observer_ == nullptr) {
      node->Run(saved);
    } else {
      saved.is_observed = true;
      (*observer_)(*node, saved, [&] { node->Run(saved); });
    }
    gxs = std::move(saved.gx);
  }
  for (int i = 0; i < vertices.size(); ++i) {
    if (vertices[i] && gxs[i]) Seed(vertices[i], Conform(std::move(gxs[i]), vertices[i]->shape, vertices[i]->dtype));
  }
}

}  // namespace chainerx
