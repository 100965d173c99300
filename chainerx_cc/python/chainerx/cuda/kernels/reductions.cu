// Sums and extremes, in an order that depends on the shape alone. x is seen with its reduced axes last.

KERNEL(sum, Rows rows, Array out, Array x) {
#if INTEGRAL
  using Wide = uint64;
#else
  using Wide = double;
#endif
  FOR_ROWS(block, rows.blocks) {
    const Team team(rows, block);
    Wide total = 0;
    const auto item = [&](int64 j) { return Wide(x[team.row * rows.length + j]); };
    if (team.Sum(total, item) && team.IsLeader()) out.Set(team.row, T(total));
  }
}

struct Candidate {
  T value;
  int64 index;  // -1 if there is none yet
};

// The first NaN wins, or else the first of those that tie. An index is stored as an int64.
KERNEL(extreme, Rows rows, Array out, Array x, int64 is_max, int64 gives_index) {
  const auto better = [&](Candidate a, Candidate b) {
    if (a.index < 0 || b.index < 0) return a.index < 0 ? b : a;
    const bool a_is_nan = a.value != a.value, b_is_nan = b.value != b.value;
    if (a.value == b.value || (a_is_nan && b_is_nan)) return a.index < b.index ? a : b;
    return a_is_nan || (is_max ? a.value > b.value : a.value < b.value) ? a : b;
  };
  FOR_ROWS(block, rows.blocks) {
    const Team team(rows, block);
    Candidate best{0, -1};
    const auto item = [&](int64 j) { return Candidate{x[team.row * rows.length + j], j}; };
    if (!team.Reduce(best, item, better) || !team.IsLeader()) continue;
    gives_index ? void(*reinterpret_cast<int64*>(out.At(team.row)) = best.index) : out.Set(team.row, best.value);
  }
}
