#include "bindings/bindings.h"
#include "ops/attention.h"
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
      [](const Array& x, const MaybeArray& gamma, const MaybeArray& beta, int64_t axis, int64_t groups, double eps,
         bool centred) { return LayerNorm(x, gamma, beta, axis, groups, eps, centred); },
      "x"_a, "gamma"_a, "beta"_a, "axis"_a, "groups"_a, "eps"_a, "centred"_a);
  m.def(
      "attention",
      [](const Array& q, const Array& k, const Array& v, const MaybeArray& mask,
         const std::optional<std::string>& causal, double scale, double dropout,
         const MaybeArray& key) { return Attention(q, k, v, mask, causal, scale, dropout, key); },
      "q"_a, "k"_a, "v"_a, "mask"_a, "causal"_a, "scale"_a, "dropout"_a, "key"_a);
}

}  // namespace chainerx
