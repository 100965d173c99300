// Sliding windows. A plane is one channel of one example. Each thread gathers what it writes, so the order of every sum
// is fixed.

// At point p of the grid, tap t lies on pixel p * stride + t * dilate - pad. The innermost axis comes first.
struct Window {
  int64 ndim, pixels, taps, points;
  struct {
    int64 image, grid, ksize, stride, pad, dilate;
  } axes[kMaxNdim / 2];

  // The pixel under a tap at a point; -1 in the padding.
  DEVICE int64 Pixel(int64 point, int64 tap) const {
    int64 pixel = 0, step = 1;
#pragma unroll 1
    for (int k = 0; k < ndim; ++k) {
      const auto& axis = axes[k];
      const int64 place = point % axis.grid * axis.stride + tap % axis.ksize * axis.dilate - axis.pad;
      if (place < 0 || place >= axis.image) return -1;
      pixel += place * step;
      step *= axis.image;
      point /= axis.grid;
      tap /= axis.ksize;
    }
    return pixel;
  }

  // The point at which a tap lies on a pixel; -1 if there is none.
  DEVICE int64 Point(int64 pixel, int64 tap) const {
    int64 point = 0, step = 1;
#pragma unroll 1
    for (int k = 0; k < ndim; ++k) {
      const auto& axis = axes[k];
      const int64 corner = pixel % axis.image + axis.pad - tap % axis.ksize * axis.dilate;
      if (corner < 0 || corner % axis.stride != 0 || corner / axis.stride >= axis.grid) return -1;
      point += corner / axis.stride * step;
      step *= axis.grid;
      pixel /= axis.image;
      tap /= axis.ksize;
    }
    return point;
  }

  // The sum of term(tap, point) over the taps that lie on a pixel.
  template <class Term>
  DEVICE T SumOnPixel(int64 pixel, Term term) const {
    T total = 0;
    for (int64 tap = 0; tap < taps; ++tap) {
      if (const int64 point = Point(pixel, tap); point >= 0) total += term(tap, point);
    }
    return total;
  }
};

// The items beyond `unfolded` are copied from one other array to another, which spares a filter's gradient a launch.
KERNEL(im2col, int64 n, int64 unfolded, Array columns, Array images, Array padding, const Window& window, Array to,
       Array from) {
  FOR_ITEMS(i, n) {
    if (i >= unfolded) {
      to.Set(i - unfolded, from[i - unfolded]);
      continue;
    }
    const int64 row = i / window.points, pixel = window.Pixel(i % window.points, row % window.taps);
    columns.Set(i, pixel >= 0 ? images[row / window.taps * window.pixels + pixel] : padding[i]);
  }
}

KERNEL(col2im, int64 n, Array images, Array columns, Array bias, const Window& window) {
  FOR_ITEMS(i, n) {
    const int64 plane = i / window.pixels;
    const auto term = [&](int64 tap, int64 point) {
      return columns[(plane * window.taps + tap) * window.points + point];
    };
    images.Set(i, window.SumOnPixel(i % window.pixels, term) + bias[i]);
  }
}

#if !INTEGRAL

// A convolution in which each channel has one filter of its own. Average pooling is one.
KERNEL(depthwise, int64 n, Array y, Array x, Flat w, Flat bias, int64 channels, const Window& window) {
  FOR_ITEMS(i, n) {
    const int64 plane = i / window.points, channel = plane % channels;
    T total = 0;
    for (int64 tap = 0; tap < window.taps; ++tap) {
      const int64 pixel = window.Pixel(i % window.points, tap);
      total += (pixel >= 0 ? x[plane * window.pixels + pixel] : 0) * w[channel * window.taps + tap];
    }
    y.Set(i, total + bias[channel]);
  }
}

KERNEL(depthwise_transpose, int64 n, Array x, Array y, Flat w, Flat bias, int64 channels, const Window& window) {
  FOR_ITEMS(i, n) {
    const int64 plane = i / window.pixels, channel = plane % channels;
    const auto term = [&](int64 tap, int64 point) {
      return y[plane * window.points + point] * w[channel * window.taps + tap];
    };
    x.Set(i, window.SumOnPixel(i % window.pixels, term) + bias[channel]);
  }
}

KERNEL(max_pool, int64 n, Array y, Array indices, Array x, Array padding, const Window& window) {
  FOR_ITEMS(i, n) {
    T best = padding[i];
    int chosen = 0;
    for (int64 tap = 0; tap < window.taps && best == best; ++tap) {
      const int64 pixel = window.Pixel(i % window.points, tap);
      if (pixel < 0) continue;
      if (const T value = x[i / window.points * window.pixels + pixel]; !(value <= best)) best = value, chosen = tap;
    }
    y.Set(i, best);
    *reinterpret_cast<int*>(indices.At(i)) = chosen;
  }
}

KERNEL(max_unpool, int64 n, Array x, Array y, Array indices, const Window& window) {
  FOR_ITEMS(i, n) {
    const int64 start = i / window.pixels * window.points;
    const auto term = [&](int64 tap, int64 point) {
      return indices.Integer(start + point) == tap ? y[start + point] : 0;
    };
    x.Set(i, window.SumOnPixel(i % window.pixels, term));
  }
}

#endif
