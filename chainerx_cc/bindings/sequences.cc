#include "bindings/bindings.h"
#include "ops/layer_norm.h"
#include "ops/recurrent.h"

namespace chainerx {

void BindSequences(py::module_& m) {
  m.def(
      "lstm",
      [](const Array& c, const Array& x) {
        const Arrays next = Lstm(c, x);
        return std::pair(next[0], next[1]);
      },
      "c"_a, "x"_a);
  m.def(
      "recurrence",
      [](const std::string& cell, const Array& terms, const Array& w, const Array& b, const Arrays& states,
         const Ints& sizes, bool reverse) { return Recurrence(cell, terms, w, b, states, sizes, reverse); },
      "cell"_a, "terms"_a, "w"_a, "b"_a, "states"_a, "sizes"_a, "reverse"_a);
  m.def(
      "layer_norm",
      [](const Array& x, const Array& gamma, const MaybeArray& beta, int64_t axis, int64_t groups, double eps,
         bool centred) { return LayerNorm(x, gamma, beta, axis, groups, eps, centred); },
      "x"_a, "gamma"_a, "beta"_a, "axis"_a, "groups"_a, "eps"_a, "centred"_a);
}

}  // namespace chainerx
