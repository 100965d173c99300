// Trains an MLP on the core alone, with no Python: it learns whether a point's two coordinates have the same sign.
//
// Usage: train_mlp PATH_OF_LIBSCIPY_OPENBLAS   (`make cpp-example` builds it and finds the library)

#include <cmath>
#include <cstdio>

#include "autograd/backward.h"
#include "kernels/copy.h"
#include "kernels/gemm.h"
#include "kernels/optimizer.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/products.h"
#include "ops/reduction.h"
#include "ops/softmax.h"
#include "ops/views.h"

using namespace chainerx;

namespace {

// Uniform in [-1, 1).
Array Random(const Shape& shape) {
  static int64_t key = 0;
  return 2 * RandomUniform(Full({}, ++key, Dtype::kInt64), shape, Dtype::kFloat32) - 1;
}

Array Labels(const Array& x) {
  const Array same_sign = Greater(Slice(x, 1, 0, 1) * Slice(x, 1, 1, 2), 0);
  return AsType(Squeeze(same_sign), Dtype::kInt64);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fprintf(stderr, "usage: %s PATH_OF_LIBSCIPY_OPENBLAS\n", argv[0]);
    return 2;
  }
  LoadBlas(argv[1]);

  constexpr int kHidden = 32;
  const Arrays params{Random({kHidden, 2}), Random({kHidden}), Random({2, kHidden}) / std::sqrt(kHidden), Random({2})};
  Arrays velocities;
  for (const Array& param : params) {
    RequireGrad(param);
    velocities.push_back(FullLike(param, 0));
  }
  const auto predict = [&](const Array& x) {
    return Linear(Relu(Linear(x, params[0], params[1])), params[2], params[3]);
  };

  for (int step = 1; step <= 1000; ++step) {
    const Array x = Random({64, 2});
    const Array loss = CrossEntropy(predict(x), Labels(x), std::nullopt, true);
    const Arrays grads = Grad({loss}, params);
    OptimizerStep("momentum", params, grads, velocities, {0.1, 0.9});
    if (step % 250 == 0) std::printf("step %4d  loss %.3f\n", step, Item(loss).as_double());
  }

  const NoBackpropScope inference;
  const Array x = Random({1000, 2});
  const double accuracy = Item(Mean(Equal(ArgMax(predict(x), 1), Labels(x)))).as_double();
  std::printf("accuracy %.3f\n", accuracy);
  return accuracy > 0.95 ? 0 : 1;
}
