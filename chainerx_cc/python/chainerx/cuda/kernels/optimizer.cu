// One step of each update rule, in one pass. The hyperparameters come as doubles, in which 1 - beta keeps its digits.

// These two are explained in kernels/simd/optimizer.cc.
DEVICE T Squarable(T g) {
  const T limit = sizeof(T) == 4 ? 4.611686018427388e18 : 3.3519519824856493e153;
  return (g > limit ? limit : g < -limit ? -limit : g) + (g - g);
}

DEVICE T Recovered(T mean_square) { return mean_square > 0 && 1 / mean_square == 0 ? T(65504) : mean_square; }

KERNEL sgd(int64 n, Operand grad, Operand param, double lr) {
  FOR_ITEMS(i, n) param.Set(i, param[i] - T(lr) * grad[i]);
}

KERNEL momentum(int64 n, Operand grad, Operand param, Operand velocity, double lr, double decay) {
  FOR_ITEMS(i, n) {
    const T v = T(decay) * velocity[i] - T(lr) * grad[i];
    velocity.Set(i, v);
    param.Set(i, param[i] + v);
  }
}

KERNEL nesterov(int64 n, Operand grad, Operand param, Operand velocity, double lr, double decay) {
  FOR_ITEMS(i, n) {
    const T m = decay, step = T(lr) * grad[i], v = m * velocity[i] - step;
    velocity.Set(i, v);
    param.Set(i, param[i] + (m * m * v - (1 + m) * step));
  }
}

KERNEL adagrad(int64 n, Operand grad, Operand param, Operand squares, double lr, double eps) {
  FOR_ITEMS(i, n) {
    const T g = Squarable(grad[i]), total = squares[i] + g * g;
    squares.Set(i, total);
    param.Set(i, param[i] - T(lr) * g / (sqrt(total) + T(eps)));
  }
}

KERNEL rmsprop(int64 n, Operand grad, Operand param, Operand squares, double lr, double alpha, double eps) {
  FOR_ITEMS(i, n) {
    const T g = Squarable(grad[i]), mean = T(alpha) * Recovered(squares[i]) + T(1 - alpha) * g * g;
    squares.Set(i, mean);
    param.Set(i, param[i] - T(lr) * g / (sqrt(mean) + T(eps)));
  }
}

KERNEL adam(int64 n, Operand grad, Operand param, Operand first, Operand second, double alpha_t, double beta1,
            double beta2, double eps, double eta, double weight_decay_rate) {
  const T rate1 = 1 - beta1, rate2 = 1 - beta2, step = eta * alpha_t, decay = eta * weight_decay_rate;
  FOR_ITEMS(i, n) {
    const T g = Squarable(grad[i]), p = param[i];
    T m = first[i], v = Recovered(second[i]);
    m += rate1 * (g - m);
    v += rate2 * (g * g - v);
    first.Set(i, m);
    second.Set(i, v);
    param.Set(i, p - (step * m / (sqrt(v) + T(eps)) + decay * p));
  }
}
