// Batch, layer, group and RMS normalization. A row is what shares a mean and a variance. Sums are in doubles.

struct Sums {
  double first, second;

  DEVICE Sums operator+(Sums other) const { return {first + other.first, second + other.second}; }
};

// Deviations are taken from the row's first item, so that one pass is accurate however large the mean.
DEVICE bool FindStatistics(const Team& team, Array x, bool is_centred, T& mean, double& variance) {
  const double origin = is_centred ? x[team.Index(0)] : 0;
  const auto item = [&](int64 j) {
    const double deviation = x[team.Index(j)] - origin;
    return Sums{deviation, deviation * deviation};
  };
  Sums sums{0, 0};
  if (!team.Sum(sums, item)) return false;
  const double offset = is_centred ? sums.first / team.rows.length : 0;
  mean = origin + offset;
  variance = sums.second / team.rows.length - offset * offset;
  if (variance < 0) variance = 0;
  return true;
}

KERNEL(batch_norm, Rows rows, Array y, Array x, Flat gamma, Flat beta, Flat means, Flat variances, Flat running_means,
       Flat running_variances, double eps, double decay, double mean_weight, double variance_weight) {
  FOR_ROWS(block, rows.blocks) {
    const Team team(rows, block);
    const int64 c = team.row;
    T mean;
    double variance;
    if (!FindStatistics(team, x, true, mean, variance)) continue;
    const T scale = gamma[c] / sqrt(T(variance) + T(eps)), shift = beta[c];
    team.ForEach([&](int64 j) {
      const int64 i = team.Index(j);
      y.Set(i, (x[i] - mean) * scale + shift);
    });
    if (!team.IsLeader()) continue;
    means.Set(c, mean);
    variances.Set(c, variance);
    if (!running_means) continue;
    running_means.Set(c, running_means[c] * T(decay) + mean * T(mean_weight));
    running_variances.Set(c, running_variances[c] * T(decay) + T(variance) * T(variance_weight));
  }
}

KERNEL(fixed_batch_norm, int64 n, Array y, Array x, Flat gamma, Flat beta, Flat means, Flat variances, int64 channels,
       int64 run, double eps) {
  FOR_ITEMS(i, n) {
    const int64 c = i / run % channels;
    y.Set(i, (x[i] - means[c]) * (gamma[c] / sqrt(variances[c] + T(eps))) + beta[c]);
  }
}

KERNEL(batch_norm_grad, Rows rows, Flat gx, Flat g_gamma, Flat g_beta, Array x, Array gy, Flat gamma, Flat means,
       Flat variances, double eps, int64 is_fixed) {
  FOR_ROWS(block, rows.blocks) {
    const Team team(rows, block);
    const int64 c = team.row;
    const T mean = means[c];
    const auto item = [&](int64 j) {
      const int64 i = team.Index(j);
      const double g = gy[i];
      return Sums{g, g * (x[i] - mean)};
    };
    Sums sums{0, 0};
    if (!team.Sum(sums, item)) continue;
    const double inverse = 1 / sqrt(variances[c] + eps);
    if (team.IsLeader()) g_beta.Set(c, sums.first), g_gamma.Set(c, sums.second * inverse);
    if (!gx) continue;
    const T scale = gamma[c] * inverse, level = sums.first / rows.length;
    const T slope = sums.second * inverse * inverse / rows.length;
    team.ForEach([&](int64 j) {
      const int64 i = team.Index(j);
      gx.Set(i, scale * (is_fixed ? gy[i] : gy[i] - level - (x[i] - mean) * slope));
    });
  }
}

// In the rest, x is (samples, channels, run) and the statistics are each group's mean and the inverse of its deviation.

KERNEL(layer_norm, Rows rows, Flat y, Flat statistics, Array x, Flat gamma, Flat beta, int64 channels, int64 run,
       int64 is_centred, double eps) {
  FOR_ROWS(block, rows.blocks) {
    const Team team(rows, block);
    T mean;
    double variance;
    if (!FindStatistics(team, x, is_centred, mean, variance)) continue;
    const T scale = 1 / sqrt(variance + eps);
    if (team.IsLeader()) statistics.Set(2 * team.row, mean), statistics.Set(2 * team.row + 1, scale);
    team.ForEach([&](int64 j) {
      const int64 i = team.row * rows.length + j, c = i / run % channels;
      y.Set(i, (x[i] - mean) * scale * gamma[c] + beta[c]);
    });
  }
}

// With z the normalized row and g = gy gamma, gx = scale (g - mean(g) - z mean(g z)).
KERNEL(layer_norm_grad, Rows rows, Flat gx, Array x, Array gy, Flat gamma, Flat statistics, int64 channels, int64 run,
       int64 is_centred) {
  FOR_ROWS(block, rows.blocks) {
    const Team team(rows, block);
    const int64 start = team.row * rows.length;
    const T mean = statistics[2 * team.row], scale = statistics[2 * team.row + 1];
    const auto z = [&](int64 j) { return (x[start + j] - mean) * scale; };
    const auto g = [&](int64 j) { return gy[start + j] * gamma[(start + j) / run % channels]; };
    const auto item = [&](int64 j) {
      const double term = g(j);
      return Sums{term, term * z(j)};
    };
    Sums sums{0, 0};
    if (!team.Sum(sums, item)) continue;
    const T level = is_centred ? sums.first / rows.length : 0, slope = sums.second / rows.length;
    team.ForEach([&](int64 j) { gx.Set(start + j, scale * (g(j) - level - z(j) * slope)); });
  }
}

// Here a row is a channel. The caller adds up `shares` pairs of gradients, so all but the first are zero.
KERNEL(layer_norm_parameter_grads, Rows rows, Flat grads, Array x, Array gy, Flat statistics, int64 group_size,
       int64 shares) {
  FOR_ROWS(block, rows.blocks) {
    const Team team(rows, block);
    const auto item = [&](int64 j) {
      const int64 i = team.Index(j), group = i / group_size;
      const double g = gy[i];
      return Sums{g * ((x[i] - statistics[2 * group]) * statistics[2 * group + 1]), g};
    };
    Sums sums{0, 0};
    if (!team.Sum(sums, item) || team.is_idle) continue;
    for (int64 k = team.rank; k < 2 * shares; k += team.size) {
      grads.Set(k * rows.count + team.row, k == 0 ? sums.first : k == 1 ? sums.second : 0);
    }
  }
}
