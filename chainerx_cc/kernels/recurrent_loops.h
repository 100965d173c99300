#pragma once

#include <cstdint>

namespace chainerx {

// The gates lie side by side in a row: i, f, a, o for an LSTM; r, z, n for a GRU.
enum class Cell { kTanh, kRelu, kGru, kLstm };

constexpr int GateCount(Cell cell) { return cell == Cell::kLstm ? 4 : cell == Cell::kGru ? 3 : 1; }

// One step of one sequence. `memory` is what else the gradient needs: an LSTM's c before the step, or the state's term
// in a GRU's n.
template <class T>
struct CellForward {
  const T *input, *bias;
  T* gates;  // On entry the state times its weights; on return the activations.
  T *h, *c;  // Updated in place.
  T *y, *h_before, *memory;
};

template <class T>
struct CellBackward {
  const T *gates, *h_before, *memory, *gy;
  T *gh, *gc;  // Updated in place, but for the part of gh that passes through the weights.
  T* g_input;
  T* g_hidden;  // The gradient of the state's terms, written only by a GRU: otherwise it is g_input.
};

template <class T>
struct RecurrentLoops {
  void (*forward)(Cell cell, int64_t units, CellForward<T> step);
  void (*backward)(Cell cell, int64_t units, CellBackward<T> step);
  // x holds a, i, f and o for each unit in turn.
  void (*lstm)(int64_t units, const T* c_before, const T* x, T* c, T* h);
  // gc and gh may be null.
  void (*lstm_grad)(int64_t units, const T* c_before, const T* x, const T* gc, const T* gh, T* gc_before, T* gx);
};

}  // namespace chainerx
