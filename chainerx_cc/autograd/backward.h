#pragma once

#include <optional>

#include "autograd/engine.h"

// The gradients that arrays store, and the two ways to compute them.

namespace chainerx {

void RequireGrad(const Array& array, GraphId graph = kDefaultGraph);
bool IsGradRequired(const Array& array, GraphId graph = kDefaultGraph);
// Null if there is none yet. Throws if the gradient is not required.
Array GetGrad(const Array& array, GraphId graph = kDefaultGraph);
// The array must be in the graph, and from now on requires its gradient.
void SetGrad(const Array& array, const Array& gradient, GraphId graph = kDefaultGraph);
void ClearGrad(const Array& array, GraphId graph = kDefaultGraph);

// A view that has left the given graphs and stays in the others.
Array StopGrad(const Array& array, const GraphSet& graphs);

struct BackwardOptions {
  GraphId graph = kDefaultGraph;
  bool differentiable = false;  // Record the pass on its own graph, as it always is on outer ones.
  bool keep_graph = false;      // Allow another pass. `differentiable` implies it.
  bool retain_grad = false;     // Store the gradient of every array on the way.
  // The pass runs on gradients this many times larger, lest float16 underflow; the results are scaled back.
  std::optional<double> loss_scale = std::nullopt;
  const RuleObserver* observer = nullptr;
  bool stop_at_inputs = false;  // For Grad: leave out the paths from one input to another.
};

// Adds to the stored gradients. An output starts from `gys`, or else from its stored gradient, or else from ones.
void Backward(List<Array> outputs, const BackwardOptions& options = {}, List<Array> gys = {});

// The gradient of each input, plus its item of `gxs`; null if it is not reached. The graph is always kept.
Arrays Grad(List<Array> outputs, List<Array> inputs, const BackwardOptions& options = {}, List<Array> gys = {},
            List<Array> gxs = {});

}  // namespace chainerx
