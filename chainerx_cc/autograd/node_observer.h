#pragma once

#include "autograd/node.h"
#include "kernels/launch.h"

namespace chainerx {

// An observer that also sees nodes, and so can tell which operation a kernel of the backward pass belongs to.
class NodeObserver : public Observer {
 public:
  virtual void OnRecord(const Node& node) = 0;

  static NodeObserver* Current() { return dynamic_cast<NodeObserver*>(CurrentObserver()); }

  const Node* running = nullptr;
};

}  // namespace chainerx
