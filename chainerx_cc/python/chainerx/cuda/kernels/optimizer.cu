// Kernels over all of a model's parameters. Hyperparameters come as doubles, in which 1 - beta keeps its digits.

// A parameter, with as much state as its rule has.
struct Tensor {
  int64 first_chunk, size;
  Flat grad, param, first, second;
};

using Tensors = Table<Tensor>;

// These two are explained in kernels/simd/optimizer.cc.
DEVICE T Squarable(T g) {
  const T limit = sizeof(T) == 4 ? 4.611686018427388e18 : 3.3519519824856493e153;
  return (g > limit ? limit : g < -limit ? -limit : g) + (g - g);
}

DEVICE T Recovered(T mean_square) { return mean_square > 0 && 1 / mean_square == 0 ? T(65504) : mean_square; }

KERNEL(sgd, Tensors all, double lr) {
  all.ForEach([&](const Tensor& t, int64 i) { t.param.Set(i, t.param[i] - T(lr) * t.grad[i]); });
}

KERNEL(momentum, Tensors all, double lr, double decay) {
  all.ForEach([&](const Tensor& t, int64 i) {
    const T v = T(decay) * t.first[i] - T(lr) * t.grad[i];
    t.first.Set(i, v);
    t.param.Set(i, t.param[i] + v);
  });
}

KERNEL(nesterov, Tensors all, double lr, double decay) {
  all.ForEach([&](const Tensor& t, int64 i) {
    const T m = decay, step = T(lr) * t.grad[i], v = m * t.first[i] - step;
    t.first.Set(i, v);
    t.param.Set(i, t.param[i] + (m * m * v - (1 + m) * step));
  });
}

KERNEL(adagrad, Tensors all, double lr, double eps) {
  all.ForEach([&](const Tensor& t, int64 i) {
    const T g = Squarable(t.grad[i]), total = t.first[i] + g * g;
    t.first.Set(i, total);
    t.param.Set(i, t.param[i] - T(lr) * g / (sqrt(total) + T(eps)));
  });
}

KERNEL(rmsprop, Tensors all, double lr, double alpha, double eps) {
  all.ForEach([&](const Tensor& t, int64 i) {
    const T g = Squarable(t.grad[i]), mean = T(alpha) * Recovered(t.first[i]) + T(1 - alpha) * g * g;
    t.first.Set(i, mean);
    t.param.Set(i, t.param[i] - T(lr) * g / (sqrt(mean) + T(eps)));
  });
}

KERNEL(adam, Tensors all, double alpha_t, double beta1, double beta2, double eps, double eta,
       double weight_decay_rate) {
  const T rate1 = 1 - beta1, rate2 = 1 - beta2, step = eta * alpha_t, decay = eta * weight_decay_rate;
  all.ForEach([&](const Tensor& t, int64 i) {
    const T g = Squarable(t.grad[i]), p = t.param[i];
    T m = t.first[i], v = Recovered(t.second[i]);
    m += rate1 * (g - m);
    v += rate2 * (g * g - v);
    t.first.Set(i, m);
    t.second.Set(i, v);
    t.param.Set(i, p - (step * m / (sqrt(v) + T(eps)) + decay * p));
  });
}

KERNEL(chunk_squares, Tensors all, Flat sums) {
  FOR_ROWS(chunk, all.chunks) {
    T sum = 0;
    const Tensor t = all.CopyOf(chunk);
    all.ForItems(t, chunk, [&](int64 i) { sum += t.grad[i] * t.grad[i]; });
    sum = BlockSum(sum);
    if (threadIdx.x == 0) sums.Set(chunk, sum);
  }
}

KERNEL(scale, Tensors all, Array factor) {
  all.ForEach([&](const Tensor& t, int64 i) { t.param.Set(i, t.param[i] * factor[0]); });
}
