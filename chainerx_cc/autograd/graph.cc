#include "autograd/graph.h"

#include <map>
#include <mutex>
#include <vector>

#include "base/error.h"

namespace chainerx {
namespace {

struct GraphInfo {
  std::string name;
  GraphSet outer;                      // The outer graphs that share an operation with this one.
  std::optional<std::string> spoiler;  // The outer graph whose backprop has prohibited this one's.
};

// Holds the graphs that are live, except the default one and the tape.
struct Registry {
  std::mutex mutex;
  std::map<GraphId, GraphInfo> graphs;
  GraphId last = kDefaultGraph;
};
Registry& registry = *new Registry;

thread_local std::vector<BackpropMode> modes;

bool IsPermanent(GraphId graph) { return graph == kDefaultGraph || graph == kTape; }

bool IsLive(GraphId graph) {
  if (IsPermanent(graph)) return true;
  std::lock_guard lock(registry.mutex);
  return registry.graphs.contains(graph);
}

}  // namespace

BackpropId MakeBackpropId(Context& context, const std::string& name) {
  std::lock_guard lock(registry.mutex);
  registry.graphs[++registry.last].name = name;
  return {&context, registry.last};
}

void CheckBackpropId(Context& context, BackpropId id) {
  if (id.context != &context) throw ChainerxError("backprop id '", GraphName(id.graph), "' belongs to another context");
  if (!IsLive(id.graph)) throw ChainerxError("the backprop id has expired: it was released, or its scope has ended");
}

void ReleaseBackpropId(Context& context, BackpropId id) {
  CheckBackpropId(context, id);
  if (id.graph == kDefaultGraph) throw ChainerxError("the default backprop id cannot be released");
  std::lock_guard lock(registry.mutex);
  registry.graphs.erase(id.graph);
}

std::string GraphName(GraphId graph) {
  if (IsPermanent(graph)) return graph == kTape ? "<tape>" : "<default>";
  std::lock_guard lock(registry.mutex);
  const auto found = registry.graphs.find(graph);
  return found != registry.graphs.end() ? found->second.name : "<expired>";
}

void ConnectGraphs(const GraphSet& graphs) {
  std::lock_guard lock(registry.mutex);
  for (GraphId inner : graphs) {
    const auto found = registry.graphs.find(inner);
    if (found == registry.graphs.end()) continue;
    for (GraphId outer : graphs) {
      if (outer < inner && !found->second.outer.contains(outer)) found->second.outer.push_back(outer);
    }
  }
}

void BeginBackprop(GraphId graph) {
  const std::string name = GraphName(graph);
  std::lock_guard lock(registry.mutex);
  if (const auto found = registry.graphs.find(graph); found != registry.graphs.end() && found->second.spoiler) {
    throw ChainerxError("backprop on '", name, "' is prohibited after backprop on the outer graph '",
                        *found->second.spoiler, "': differentiate inner graphs first");
  }
  for (auto& [id, info] : registry.graphs) {
    if (!info.spoiler && info.outer.contains(graph)) info.spoiler = name;
  }
}

void PushBackpropMode(BackpropMode mode) { modes.push_back(std::move(mode)); }

void PopBackpropMode() {
  if (modes.empty()) throw ChainerxError("a backprop mode was left that this thread had not entered");
  modes.pop_back();
}

BackpropModeScope::~BackpropModeScope() {
  if (!modes.empty()) modes.pop_back();
}

bool IsRecording(const Context& context, GraphId graph) {
  if (!IsLive(graph)) return false;
  const std::vector<BackpropMode>& stack = modes;
  for (auto mode = stack.rbegin(); mode != stack.rend(); ++mode) {
    if (mode->context != nullptr && mode->context != &context) continue;
    if (mode->graphs ? mode->graphs->contains(graph) : graph >= mode->first) return mode->enabled;
  }
  return true;
}

}  // namespace chainerx
