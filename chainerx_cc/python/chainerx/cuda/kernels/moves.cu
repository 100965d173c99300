// Kernels that move items: copies and indexing.

KERNEL(copy, int64 n, Array out, Array x) {
  FOR_ITEMS(i, n) out.Set(i, x[i]);
}

// One of the arrays to join. Each `run` of its items goes to one row of the output, from column `start` on.
struct Piece {
  int64 first_chunk, size, start, run;
  Operand source;
};

KERNEL(join, const Table<Piece>& pieces, Flat out, int64 columns) {
  FOR_ROWS(chunk, pieces.chunks) {
    const Piece& piece = pieces.Find(chunk);
    pieces.ForItems(piece, chunk, [&](int64 i) {
      out.Set(i / piece.run * columns + piece.start + i % piece.run, piece.source[i]);
    });
  }
}

// Where item i of a take's result lies in the array, both seen as (outer, along the axis, inner); -1 if nowhere.
DEVICE int64 Source(int64 i, Array indices, int64 count, int64 length, int64 inner, Fault* fault) {
  const int64 row = i / inner, index = indices.Integer(row % count);
  if (index < -length || index >= length) {
    fault->Report(Fault::kIndex, index, length);
    return -1;
  }
  return (row / count * length + (index < 0 ? index + length : index)) * inner + i % inner;
}

KERNEL(take, int64 n, Array out, Array a, Array indices, int64 count, int64 length, int64 inner, Fault* fault) {
  FOR_ITEMS(i, n) {
    const int64 source = Source(i, indices, count, length, inner, fault);
    out.Set(i, source < 0 ? 0 : a[source]);
  }
}

// For a take or an add_at that moves nothing.
KERNEL(check_indices, int64 n, Array indices, int64 length, Fault* fault) {
  FOR_ITEMS(i, n) Source(i, indices, n, length, 1, fault);
}

// The total is an array of T.
KERNEL(add_at, int64 n, Array total, Array addends, Array indices, int64 count, int64 length, int64 inner,
       Fault* fault) {
#if INTEGRAL
  using Atomic = uint64;
#else
  using Atomic = T;
#endif
  FOR_ITEMS(i, n) {
    const int64 target = Source(i, indices, count, length, inner, fault);
    if (target >= 0) atomicAdd(reinterpret_cast<Atomic*>(total.At(target)), Atomic(addends[i]));
  }
}
