#include <utility>

#include "kernels/recurrent_loops.h"
#include "kernels/simd/maths.h"

namespace chainerx {
namespace {

template <class V>
struct LstmGates {
  V a, i, f, o;

  LstmGates Activated() const { return {Tanh(a), Sigmoid(i), Sigmoid(f), Sigmoid(o)}; }
  V NextCell(V c) const { return a * i + f * c; }

  // The gradient of the gates before activation. `gc` becomes that of the cell before the step.
  LstmGates Gradient(V c_before, V gh, V& gc) const {
    const V squashed = Tanh(NextCell(c_before));
    const V total = gc + gh * o * (1 - squashed * squashed);
    gc = total * f;
    return {total * i * (1 - a * a), total * a * i * (1 - i), gc * c_before * (1 - f), gh * squashed * o * (1 - o)};
  }
};

template <class T, class At>
void StoreGates(At at, T* row, int64_t n, const LstmGates<Vec<T>>& gates) {
  at.store(row, gates.i);
  at.store(row + n, gates.f);
  at.store(row + 2 * n, gates.a);
  at.store(row + 3 * n, gates.o);
}

template <class T>
void Forward(Cell cell, int64_t n, CellForward<T> s) {
  using V = Vec<T>;
  ForEachVector<T>(n, [&](auto at) {
    const auto input = [&](int gate) { return at.load(s.input + gate * n); };
    const auto hidden = [&](int gate) { return at.load(s.gates + gate * n) + at.load(s.bias + gate * n); };
    const auto sum = [&](int gate) { return input(gate) + hidden(gate); };
    const V before = at.load(s.h);
    V h;
    if (cell == Cell::kLstm) {
      const auto gates = LstmGates<V>{sum(2), sum(0), sum(1), sum(3)}.Activated();
      const V c_before = at.load(s.c), c = gates.NextCell(c_before);
      h = gates.o * Tanh(c);
      StoreGates(at, s.gates, n, gates);
      at.store(s.memory, c_before);
      at.store(s.c, c);
    } else if (cell == Cell::kGru) {
      const V r = Sigmoid(sum(0)), z = Sigmoid(sum(1)), term = hidden(2), candidate = Tanh(input(2) + r * term);
      h = (1 - z) * candidate + z * before;
      at.store(s.gates, r);
      at.store(s.gates + n, z);
      at.store(s.gates + 2 * n, candidate);
      at.store(s.memory, term);
    } else {
      h = cell == Cell::kTanh ? Tanh(sum(0)) : Max(V{}, sum(0));
      at.store(s.gates, h);
    }
    at.store(s.h_before, before);
    at.store(s.h, h);
    at.store(s.y, h);
  });
}

template <class T>
void Backward(Cell cell, int64_t n, CellBackward<T> s) {
  using V = Vec<T>;
  ForEachVector<T>(n, [&](auto at) {
    const auto gate = [&](int index) { return at.load(s.gates + index * n); };
    const V gh = s.gy != nullptr ? at.load(s.gh) + at.load(s.gy) : at.load(s.gh);
    V gh_before{};
    if (cell == Cell::kLstm) {
      V gc = at.load(s.gc);
      StoreGates(at, s.g_input, n,
                 LstmGates<V>{gate(2), gate(0), gate(1), gate(3)}.Gradient(at.load(s.memory), gh, gc));
      at.store(s.gc, gc);
    } else if (cell == Cell::kGru) {
      const V r = gate(0), z = gate(1), candidate = gate(2);
      const V gn = gh * (1 - z) * (1 - candidate * candidate);
      const V gr = gn * at.load(s.memory) * r * (1 - r), gz = gh * (at.load(s.h_before) - candidate) * z * (1 - z);
      const auto store = [&](T* row, V last) { at.store(row, gr), at.store(row + n, gz), at.store(row + 2 * n, last); };
      store(s.g_input, gn);
      store(s.g_hidden, gn * r);
      gh_before = gh * z;
    } else {
      const V h = gate(0);
      at.store(s.g_input, cell == Cell::kTanh ? gh * (1 - h * h) : h > 0 ? gh : V{});
    }
    at.store(s.gh, gh_before);
  });
}

// The even or odd lanes of x followed by y.
template <int kOdd, class V, int... kLane>
V Unzip(V x, V y, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(x, y, (2 * kLane + kOdd)...);
}

// The first or second half of x and y interleaved.
template <int kHalf, class V, int... kLane>
V Zip(V x, V y, std::integer_sequence<int, kLane...>) {
  constexpr int kCount = sizeof...(kLane);
  return __builtin_shufflevector(x, y, (kHalf * kCount / 2 + kLane / 2 + kLane % 2 * kCount)...);
}

// Where the kth of the four vectors of interleaved gates lies, for the units at `at`.
template <class T, bool kWhole>
Lanes<T, kWhole> Quarter(Lanes<T, kWhole> at, int k) {
  const int64_t first = Min<int64_t>(k * kLanes<T>, 4 * at.count);
  return {4 * at.index + first, Min<int64_t>(kLanes<T>, 4 * at.count - first)};
}

template <class T, class At>
LstmGates<Vec<T>> LoadInterleaved(At at, const T* x) {
  constexpr auto kAll = std::make_integer_sequence<int, kLanes<T>>();
  const Vec<T> v0 = Quarter(at, 0).load(x), v1 = Quarter(at, 1).load(x), v2 = Quarter(at, 2).load(x),
               v3 = Quarter(at, 3).load(x);
  const Vec<T> af0 = Unzip<0>(v0, v1, kAll), af1 = Unzip<0>(v2, v3, kAll);
  const Vec<T> io0 = Unzip<1>(v0, v1, kAll), io1 = Unzip<1>(v2, v3, kAll);
  return {Unzip<0>(af0, af1, kAll), Unzip<0>(io0, io1, kAll), Unzip<1>(af0, af1, kAll), Unzip<1>(io0, io1, kAll)};
}

template <class T, class At>
void StoreInterleaved(At at, T* x, const LstmGates<Vec<T>>& gates) {
  constexpr auto kAll = std::make_integer_sequence<int, kLanes<T>>();
  const Vec<T> af0 = Zip<0>(gates.a, gates.f, kAll), af1 = Zip<1>(gates.a, gates.f, kAll);
  const Vec<T> io0 = Zip<0>(gates.i, gates.o, kAll), io1 = Zip<1>(gates.i, gates.o, kAll);
  Quarter(at, 0).store(x, Zip<0>(af0, io0, kAll));
  Quarter(at, 1).store(x, Zip<1>(af0, io0, kAll));
  Quarter(at, 2).store(x, Zip<0>(af1, io1, kAll));
  Quarter(at, 3).store(x, Zip<1>(af1, io1, kAll));
}

template <class T>
void Lstm(int64_t n, const T* c_before, const T* x, T* c, T* h) {
  ForEachVector<T>(n, [&](auto at) {
    const auto gates = LoadInterleaved(at, x).Activated();
    const Vec<T> next = gates.NextCell(at.load(c_before));
    at.store(c, next);
    at.store(h, gates.o * Tanh(next));
  });
}

template <class T>
void LstmGrad(int64_t n, const T* c_before, const T* x, const T* gc, const T* gh, T* gc_before, T* gx) {
  ForEachVector<T>(n, [&](auto at) {
    const auto or_zero = [&](const T* from) { return from != nullptr ? at.load(from) : Vec<T>{}; };
    Vec<T> g_cell = or_zero(gc);
    StoreInterleaved(at, gx, LoadInterleaved(at, x).Activated().Gradient(at.load(c_before), or_zero(gh), g_cell));
    at.store(gc_before, g_cell);
  });
}

}  // namespace

CHAINERX_DEFINE_LOOPS(RecurrentLoops<float>, {Forward, Backward, Lstm, LstmGrad})
CHAINERX_DEFINE_LOOPS(RecurrentLoops<double>, {Forward, Backward, Lstm, LstmGrad})

}  // namespace chainerx
