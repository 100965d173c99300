// Recurrent cells, with a thread for each unit of each sequence. kernels/recurrent_loops.h says what the arrays are.

enum Cell : int64 { kTanh, kRelu, kGru, kLstm };

DEVICE T Logistic(T x) { return (x < 0 ? exp(x) : 1) / (1 + exp(-fabs(x))); }

struct Gates {
  T a, i, f, o;

  DEVICE Gates Activated() const { return {tanh(a), Logistic(i), Logistic(f), Logistic(o)}; }
  DEVICE T NextCell(T c) const { return a * i + f * c; }

  // The gradient of the gates before activation. `gc` becomes that of the cell before the step.
  DEVICE Gates Gradient(T c_before, T gh, T& gc) const {
    const T squashed = tanh(NextCell(c_before)), total = gc + gh * o * (1 - squashed * squashed);
    gc = total * f;
    return {total * i * (1 - a * a), total * a * i * (1 - i), gc * c_before * (1 - f), gh * squashed * o * (1 - o)};
  }
};

DEVICE Gates Interleaved(Array x, int64 i) { return {x[4 * i], x[4 * i + 1], x[4 * i + 2], x[4 * i + 3]}; }

// Only the first `active` units advance.
KERNEL(lstm, int64 n, int64 active, Flat next, Flat h, Array c, Array x) {
  FOR_ITEMS(i, n) {
    T cell = c[i];
    if (i < active) {
      const Gates gates = Interleaved(x, i).Activated();
      cell = gates.NextCell(cell);
      h.Set(i, gates.o * tanh(cell));
    }
    next.Set(i, cell);
  }
}

KERNEL(lstm_grad, int64 n, int64 active, Flat gc, Flat gx, Array c, Array x, Array g_next, Array gh) {
  FOR_ITEMS(i, n) {
    T g_cell = g_next[i];
    if (i < active) {
      const Gates g = Interleaved(x, i).Activated().Gradient(c[i], gh[i], g_cell);
      gx.Set(4 * i, g.a), gx.Set(4 * i + 1, g.i), gx.Set(4 * i + 2, g.f), gx.Set(4 * i + 3, g.o);
    }
    gc.Set(i, g_cell);
  }
}

// Where item i of the state lies in the arrays that hold every step.
struct Place {
  DEVICE Place(int64 i, int64 first_row, int64 units, Cell cell)
      : units(units),
        narrow(first_row * units + i),
        wide((first_row + i / units) * units * (cell == kLstm ? 4 : cell == kGru ? 3 : 1) + i % units) {}

  DEVICE int64 Gate(int k) const { return wide + k * units; }
  DEVICE void Set(Flat row, T first, T second, T third) const {
    row.Set(Gate(0), first), row.Set(Gate(1), second), row.Set(Gate(2), third);
  }
  DEVICE void Set(Flat row, Gates gates) const { Set(row, gates.i, gates.f, gates.a), row.Set(Gate(3), gates.o); }

  int64 units, narrow, wide;
};

// On entry `gates` holds the state times its weights.
KERNEL(step, int64 n, int64 first_row, int64 units, Cell cell, Flat input, Flat bias, Flat y, Flat h, Flat c,
       Flat gates, Flat h_before, Flat memory) {
  FOR_ITEMS(i, n) {
    const Place at(i, first_row, units, cell);
    const auto hidden = [&](int k) { return gates[at.Gate(k)] + bias[k * units + i % units]; };
    const auto sum = [&](int k) { return input[at.Gate(k)] + hidden(k); };
    const T before = h[i];
    T after;
    if (cell == kLstm) {
      const Gates g = Gates{sum(2), sum(0), sum(1), sum(3)}.Activated();
      const T c_before = c[i], next = g.NextCell(c_before);
      after = g.o * tanh(next);
      at.Set(gates, g);
      memory.Set(at.narrow, c_before);
      c.Set(i, next);
    } else if (cell == kGru) {
      const T r = Logistic(sum(0)), z = Logistic(sum(1)), term = hidden(2);
      const T candidate = tanh(input[at.Gate(2)] + r * term);
      after = (1 - z) * candidate + z * before;
      at.Set(gates, r, z, candidate);
      memory.Set(at.narrow, term);
    } else {
      after = sum(0);
      after = cell == kTanh ? tanh(after) : after < 0 ? 0 : after;
      gates.Set(at.wide, after);
    }
    h_before.Set(at.narrow, before);
    h.Set(i, after);
    y.Set(at.narrow, after);
  }
}

// The state's gradient is gh + through_weights. This leaves the first term, and a product then overwrites the second.
KERNEL(step_grad, int64 n, int64 first_row, int64 units, Cell cell, Flat gates, Flat h_before, Flat memory, Array gy,
       Flat through_weights, Flat g_input, Flat g_hidden, Flat gh, Flat gc) {
  FOR_ITEMS(i, n) {
    const Place at(i, first_row, units, cell);
    const auto gate = [&](int k) { return gates[at.Gate(k)]; };
    const T g = gh[i] + through_weights[i] + gy[at.narrow];
    T g_before = 0;
    if (cell == kLstm) {
      T g_cell = gc[i];
      at.Set(g_input, Gates{gate(2), gate(0), gate(1), gate(3)}.Gradient(memory[at.narrow], g, g_cell));
      gc.Set(i, g_cell);
    } else if (cell == kGru) {
      const T r = gate(0), z = gate(1), candidate = gate(2), gn = g * (1 - z) * (1 - candidate * candidate);
      const T gr = gn * memory[at.narrow] * r * (1 - r), gz = g * (h_before[at.narrow] - candidate) * z * (1 - z);
      at.Set(g_input, gr, gz, gn);
      at.Set(g_hidden, gr, gz, gn * r);
      g_before = g * z;
    } else {
      const T h = gate(0);
      g_input.Set(at.wide, cell == kTanh ? g * (1 - h * h) : h > 0 ? g : 0);
    }
    gh.Set(i, g_before);
  }
}
