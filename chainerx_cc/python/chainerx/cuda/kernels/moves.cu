// Kernels that move items: copies, indexing and sliding windows.

KERNEL copy(int64 n, Operand out, Operand x) {
  FOR_ITEMS(i, n) out.Set(i, x[i]);
}

// Where item i of a take's result lies in the array, both seen as (outer, along the axis, inner); -1 if nowhere.
DEVICE int64 Source(int64 i, const Operand& indices, int64 count, int64 length, int64 inner, Fault* fault) {
  const int64 row = i / inner, index = indices.Integer(row % count);
  if (index < -length || index >= length) {
    fault->Report(Fault::kIndex, index, length);
    return -1;
  }
  return (row / count * length + (index < 0 ? index + length : index)) * inner + i % inner;
}

KERNEL take(int64 n, Operand out, Operand a, Operand indices, int64 count, int64 length, int64 inner, Fault* fault) {
  FOR_ITEMS(i, n) {
    const int64 source = Source(i, indices, count, length, inner, fault);
    out.Set(i, source < 0 ? 0 : a[source]);
  }
}

// For a take or an add_at that moves nothing.
KERNEL check_indices(int64 n, Operand indices, int64 length, Fault* fault) {
  FOR_ITEMS(i, n) Source(i, indices, n, length, 1, fault);
}

// The total is an array of T.
KERNEL add_at(int64 n, Operand total, Operand addends, Operand indices, int64 count, int64 length, int64 inner,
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

// At point p of the grid, tap t lies on pixel p * stride + t * dilate - pad. The innermost axis comes first.
struct Window {
  int64 ndim, pixels, taps, points;
  struct {
    int64 image, grid, ksize, stride, pad, dilate;
  } axes[kMaxNdim / 2];
};

KERNEL im2col(int64 n, Operand columns, Operand images, Operand padding, Window window) {
  FOR_ITEMS(i, n) {
    int64 point = i % window.points, tap = i / window.points % window.taps, pixel = 0, step = 1;
    bool inside = true;
    for (int k = 0; k < window.ndim; ++k) {
      const auto axis = window.axes[k];
      const int64 place = point % axis.grid * axis.stride + tap % axis.ksize * axis.dilate - axis.pad;
      inside = inside && place >= 0 && place < axis.image;
      pixel += place * step;
      step *= axis.image;
      point /= axis.grid;
      tap /= axis.ksize;
    }
    columns.Set(i, inside ? images[i / (window.points * window.taps) * window.pixels + pixel] : padding[i]);
  }
}

// Each thread gathers the taps that lie on its pixel, so the order of the sum is fixed.
KERNEL col2im(int64 n, Operand images, Operand columns, Window window) {
  FOR_ITEMS(i, n) {
    T total = 0;
    for (int64 t = 0; t < window.taps; ++t) {
      int64 pixel = i % window.pixels, tap = t, point = 0, step = 1;
      bool hit = true;
      for (int k = 0; hit && k < window.ndim; ++k) {
        const auto axis = window.axes[k];
        const int64 corner = pixel % axis.image + axis.pad - tap % axis.ksize * axis.dilate;
        hit = corner >= 0 && corner % axis.stride == 0 && corner / axis.stride < axis.grid;
        point += corner / axis.stride * step;
        step *= axis.grid;
        pixel /= axis.image;
        tap /= axis.ksize;
      }
      if (hit) total += columns[(i / window.pixels * window.taps + t) * window.points + point];
    }
    images.Set(i, total);
  }
}
