// Softmax and cross-entropy. One block works on each row, and its size is a power of two.

// A row's maximum, and the sum of exp(x - top) over it.
struct Normalizer {
  DEVICE Normalizer(Array x, int64 start, int64 n) : top(x[start]), sum(0) {
    FOR_COLUMNS(j, n) top = fmax(top, x[start + j]);
    top = AcrossThreads(top, [](T a, T b) { return fmax(a, b); }, blockDim.x, 1);
    FOR_COLUMNS(j, n) sum += exp(x[start + j] - top);
    sum = BlockSum(sum);
  }
  T top, sum;
};

KERNEL(softmax, int64 rows, int64 n, Array y, Array x, int64 is_log) {
  FOR_ROWS(row, rows) {
    const int64 start = row * n;
    const Normalizer z(x, start, n);
    FOR_COLUMNS(j, n) {
      const T shifted = x[start + j] - z.top;
      y.Set(start + j, is_log ? shifted - log(z.sum) : exp(shifted) / z.sum);
    }
  }
}

KERNEL(softmax_grad, int64 rows, int64 n, Array gx, Array y, Array gy, int64 is_log) {
  FOR_ROWS(row, rows) {
    const int64 start = row * n;
    T sum = 0;
    FOR_COLUMNS(j, n) sum += is_log ? gy[start + j] : gy[start + j] * y[start + j];
    sum = BlockSum(sum);
    FOR_COLUMNS(j, n) {
      const int64 i = start + j;
      gx.Set(i, is_log ? gy[i] - exp(y[i]) * sum : y[i] * (gy[i] - sum));
    }
  }
}

// The weight of one row in the mean. A single block runs this kernel and the next.
KERNEL(label_weight, int64, int64 n, Array weight, Array labels, int64 ignored) {
  int64 counted = 0;
  FOR_COLUMNS(j, n) counted += labels.Integer(j) != ignored;
  counted = BlockSum(counted);
  if (threadIdx.x == 0) weight.Set(0, T(1) / (counted > 0 ? counted : 1));
}

KERNEL(weighted_sum, int64, int64 n, Array out, Array losses, Array weight) {
  double sum = 0;
  FOR_COLUMNS(j, n) sum += losses[j];
  sum = BlockSum(sum);
  if (threadIdx.x == 0) out.Set(0, sum * weight[0]);
}

// Also finds the weighted gradient for the logits, unless `slope` is null.
// A bad label's loss is NaN, so that it shows, but its gradient is 0, so that it harms no weight before it is reported.
KERNEL(cross_entropy, int64 rows, int64 n, Array losses, Array slope, Array x, Array labels, Array weight,
       int64 can_ignore, int64 ignored, Fault* fault) {
  FOR_ROWS(row, rows) {
    const int64 start = row * n, label = labels.Integer(row);
    const bool is_ignored = can_ignore && label == ignored;
    if (is_ignored || label < 0 || label >= n) {
      if (threadIdx.x == 0) losses.Set(row, is_ignored ? 0 : nan(""));
      if (threadIdx.x == 0 && !is_ignored) fault->Report(Fault::kLabel, label, n);
      FOR_COLUMNS(j, slope.data != nullptr ? n : 0) slope.Set(start + j, 0);
      continue;
    }
    const Normalizer z(x, start, n);
    if (threadIdx.x == 0) losses.Set(row, log(z.sum) - (x[start + label] - z.top));
    FOR_COLUMNS(j, slope.data != nullptr ? n : 0) {
      slope.Set(start + j, (exp(x[start + j] - z.top) / z.sum - (j == label)) * weight[0]);
    }
  }
}
