#pragma once

#include <vector>

#include "bindings/casters.h"

namespace chainerx {

// Everything that a static function's call can reach: see chainer/graph_optimizations/_scope.py.
// Two states with one key differ only in the contents of their arrays and in the floats that are inputs, and their
// lists correspond item by item.
struct State {
  // Most replays never show these to Python, so the list is made when first asked for.
  struct Objects : std::vector<py::object> {
    py::object AsList() const;
    mutable py::object list;
  };

  py::object key;      // None if there is too much to describe.
  py::object outline;  // The key without the values of any floats.
  Objects arrays;      // Variables and bare arrays.
  Objects objects;     // All else that can be changed or told apart by identity: containers, links, functions...
  Objects floats;
  Objects held;               // What the key knows by address, which nothing else may take while the key is in use.
  Objects opaque;             // Those of them that may have a state which cannot be described.
  std::vector<Array> values;  // Of `arrays`, as the core sees them.
};

}  // namespace chainerx
