// One step of each update rule, in one pass. The hyperparameters come as doubles, in which 1 - beta keeps its digits.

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
    const T g = grad[i], total = squares[i] + g * g;
    squares.Set(i, total);
    param.Set(i, param[i] - T(lr) * g / (sqrt(total) + T(eps)));
  }
}

KERNEL rmsprop(int64 n, Operand grad, Operand param, Operand squares, double lr, double alpha, double eps) {
  FOR_ITEMS(i, n) {
    const T g = grad[i], mean = T(alpha) * squares[i] + T(1 - alpha) * g * g;
    squares.Set(i, mean);
    param.Set(i, param[i] - T(lr) * g / (sqrt(mean) + T(eps)));
  }
}

KERNEL adam(int64 n, Operand grad, Operand param, Operand first, Operand second, double alpha_t, double beta1,
            double beta2, double eps, double eta, double weight_decay_rate) {
  const T rate1 = 1 - beta1, rate2 = 1 - beta2, step = eta * alpha_t, decay = eta * weight_decay_rate;
  FOR_ITEMS(i, n) {
    const T g = grad[i], p = param[i];
    T m = first[i], v = second[i];
    m += rate1 * (g - m);
    v += rate2 * (g * g - v);
    first.Set(i, m);
    second.Set(i, v);
    param.Set(i, p - (step * m / (sqrt(v) + T(eps)) + decay * p));
  }
}
