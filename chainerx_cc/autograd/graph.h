#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "array/device.h"
#include "base/small_vector.h"

// Graphs, and which of them this thread is recording.

namespace chainerx {

// Graphs are numbered as they are made, so a later one is nested inside an earlier one.
using GraphId = uint64_t;
using GraphSet = SmallVector<GraphId, 2>;

inline constexpr GraphId kDefaultGraph = 0;
// The graph of Call(). Calls can share the number because each starts from fresh vertices.
inline constexpr GraphId kTape = UINT64_MAX;

struct BackpropId {
  Context* context;
  GraphId graph;
  friend bool operator==(const BackpropId&, const BackpropId&) = default;
};

BackpropId MakeBackpropId(Context& context, const std::string& name);
void ReleaseBackpropId(Context& context, BackpropId id);
void CheckBackpropId(Context& context, BackpropId id);
// "<expired>" once the id is released.
std::string GraphName(GraphId graph);

// An operation belongs to all these graphs.
void ConnectGraphs(const GraphSet& graphs);
// Backprop on a graph does not record on those inside it, so their later gradients would be incomplete. This refuses
// such a graph, and marks those that the new pass spoils.
void BeginBackprop(GraphId graph);

// Turns recording on or off for some graphs. The latest mode that covers a graph decides.
struct BackpropMode {
  bool enabled;
  Context* context = nullptr;                     // Null covers every context.
  std::optional<GraphSet> graphs = std::nullopt;  // Absent covers every graph from `first` on.
  GraphId first = kDefaultGraph;
};

void PushBackpropMode(BackpropMode mode);
void PopBackpropMode();
bool IsRecording(const Context& context, GraphId graph);

class BackpropModeScope {
 public:
  explicit BackpropModeScope(BackpropMode mode) { PushBackpropMode(std::move(mode)); }
  BackpropModeScope(const BackpropModeScope&) = delete;
  BackpropModeScope& operator=(const BackpropModeScope&) = delete;
  ~BackpropModeScope();
};

struct NoBackpropScope : BackpropModeScope {
  NoBackpropScope() : BackpropModeScope({.enabled = false}) {}
};

}  // namespace chainerx
