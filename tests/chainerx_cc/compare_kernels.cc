// Compares two builds of the core on every family of vector loops. One is the usual build, which the Python tests hold
// to NumPy and PyTorch. The other is for a processor or a compiler that those tests do not run on.
//
// Usage: compare_kernels write BLAS | other/compare_kernels check BLAS   (`make aarch64` and `make clang` do this)

#include <cmath>
#include <cstdio>
#include <functional>
#include <string>
#include <vector>

#include "autograd/backward.h"
#include "base/parallel.h"
#include "kernels/copy.h"
#include "kernels/gemm.h"
#include "kernels/host_routines.h"
#include "kernels/optimizer.h"
#include "kernels/packed.h"
#include "kernels/pairs.h"
#include "ops/attention.h"
#include "ops/autocast.h"
#include "ops/batch_norm.h"
#include "ops/convolution.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/layer_norm.h"
#include "ops/pooling.h"
#include "ops/products.h"
#include "ops/recurrent.h"
#include "ops/reduction.h"
#include "ops/softmax.h"
#include "ops/views.h"
#include "ops/window.h"

using namespace chainerx;
using enum Dtype;

namespace {

bool writing;
int compared = 0, failed = 0;

// Fused multiply-adds and the order of sums differ between builds, by a few units in the last place of the terms.
double ToleranceOf(Dtype dtype) {
  return dtype == kFloat64 ? 1e-12 : dtype == kFloat32 ? 2e-5 : IsFloat(dtype) ? 1e-2 : 0;
}

// The terms of a sum may cancel, so its error is measured against the array's root mean square too.
enum Rounding { kExact, kOfItems, kOfSums };

// Writes the items, or compares them with those that the other build wrote.
void Compare(const std::string& name, const Array& a, Rounding rounding = kOfSums) {
  const Array dense = DenseCopy(a, kFloat64);
  const double* found = dense.data<double>();
  const size_t size = a.size();
  ++compared;
  if (writing) return void(std::fwrite(found, sizeof(double), size, stdout));
  std::vector<double> wanted(size);
  if (std::fread(wanted.data(), sizeof(double), size, stdin) != size) throw ValueError("no results came for ", name);
  double squares = 0;
  for (double item : wanted) squares += item * item;
  const double floor = rounding == kOfSums ? std::sqrt(squares / size) : 0.1;
  for (size_t i = 0; i < size; ++i) {
    const double allowed = rounding == kExact ? 0 : ToleranceOf(a.dtype()) * (std::abs(wanted[i]) + floor);
    if (std::isfinite(wanted[i]) && std::abs(found[i] - wanted[i]) <= allowed) continue;
    if (rounding != kOfSums && (found[i] == wanted[i] || (std::isnan(found[i]) && std::isnan(wanted[i])))) continue;
    std::puts(Text(name, " in ", a.dtype(), ", item ", i, ": ", found[i], " is not ", wanted[i]).c_str());
    return void(++failed);
  }
}

Array Key() {
  static int64_t key = 0;
  return Full({}, ++key, kInt64);
}

// Uniform in [-size, size).
Array Random(const Shape& shape, Dtype dtype = kFloat32, double size = 1) {
  return AsType((2 * RandomUniform(Key(), shape, kFloat64) - 1) * size, dtype);
}

// Compares a function of random arrays, and its gradients.
void CompareFunction(const char* name, Dtype dtype, const std::vector<Shape>& shapes,
                     const std::function<Array(const Arrays&)>& function) {
  Arrays inputs;
  for (const Shape& shape : shapes) inputs.push_back(Random(shape, dtype)), RequireGrad(inputs.back());
  const std::string label = Text(name, " of ", shapes[0]);
  const Array y = function(inputs);
  Compare(label, y);
  for (const Array& g : Grad({y}, inputs, {}, {Random(y.shape(), y.dtype())})) Compare("a gradient of " + label, g);
}

Window Square(const Array& x, int64_t ksize, int64_t stride) {
  const int ndim = x.ndim() - 2;
  const Sliding sliding{Ints(ndim, ksize), Ints(ndim, stride), Ints(ndim, ksize / 2), Ints(ndim, 1)};
  return WindowOver(SpatialShape(x), sliding, false);
}

void CompareElementwise(Dtype dtype) {
  for (int row = 0; row < kElementwiseCount; ++row) {
    const ElementwiseInfo& info = kElementwiseRows[row];
    if (info.takes == (IsFloat(dtype) ? ElementwiseInfo::kIntegers : ElementwiseInfo::kFloats)) continue;
    SmallVector<Operand, 3> operands;
    for (int i = 0; i < info.arity(); ++i) {
      const Array x = Random({203}, dtype, 4);
      const double edges[] = {0.0, -0.0, INFINITY, -INFINITY, NAN, 200, -200};
      for (int j = 0; IsFloat(dtype) && j < 7; ++j) Fill(x.Narrowed(0, 7 * i + j, 1), edges[j]);
      operands.push_back(x);
    }
    Compare(info.name, Apply(static_cast<Elementwise>(row), operands), kOfItems);
  }
  for (int to = 0; to < kDtypeCount; ++to) {
    Compare("a cast", AsType(Random({203}, dtype, 300), static_cast<Dtype>(to)), kExact);
  }
  Compare("a transposed copy", Copy(Transpose(Random({37, 45}, dtype, 100))), kExact);
  for (int64_t axis : {0, 1}) {
    const Array x = Random({150, 67}, dtype, 4);
    for (const Array& y : {Sum(x, Ints{axis}), AMax(x, Ints{axis}), ArgMin(x, axis), Cumsum(x, axis)}) {
      Compare("a reduction", y);
    }
  }
}

void CompareProducts(Dtype dtype) {
  for (const Ints& s : {Ints{1, 300, 270}, {3, 70, 300}, {13, 37, 65}, {50, 83, 290}}) {
    const int64_t m = s[0], n = s[1], k = s[2];
    CompareFunction("matmul", dtype, {{m, k}, {k, n}}, [](auto& a) { return Matmul(a[0], a[1]); });
    CompareFunction("linear", dtype, {{m, k}, {n, k}, {n}}, [](auto& a) { return Linear(a[0], a[1], a[2]); });
  }
  const auto conv = [&](const Shape& x, const Shape& w, int64_t stride) {
    CompareFunction("conv", dtype, {x, w, {w[0]}},
                    [&](auto& a) { return Conv(a[0], a[1], a[2], Square(a[0], w[2], stride), x[1] / w[1]); });
  };
  conv({2, 3, 13, 11}, {21, 3, 5, 5}, 2);
  conv({2, 19, 7, 7}, {37, 19, 1, 1}, 1);
  conv({4, 64, 14, 14}, {64, 64, 3, 3}, 1);  // By Winograd's method.
  conv({2, 9, 150}, {7, 9, 3}, 1);           // By lines.
  conv({3, 20, 7, 7}, {20, 1, 3, 3}, 1);     // With groups in the lanes.
  conv({1, 5, 35, 61}, {5, 1, 3, 3}, 1);     // By planes.
}

void CompareLayers(Dtype dtype) {
  const auto compare = [&](const char* name, const std::vector<Shape>& shapes, auto function) {
    CompareFunction(name, dtype, shapes, function);
  };
  const Array labels = AsType(RandomUniform(Key(), {9}, kFloat64) * 37, kInt64);
  compare("var", {{150, 67}}, [](auto& a) { return Var(a[0], Ints{0}); });
  compare("softmax", {{9, 37}}, [](auto& a) { return Softmax(a[0]); });
  compare("log_softmax", {{9, 37, 5}}, [](auto& a) { return LogSoftmax(a[0]); });
  compare("cross_entropy", {{9, 37}}, [&](auto& a) { return CrossEntropy(a[0], labels, -1, false); });
  compare("layer_norm", {{9, 37}, {37}, {37}}, [](auto& a) { return LayerNorm(a[0], a[1], a[2], 1, 1, 1e-5, true); });
  compare("batch_norm", {{6, 5, 23}, {5}, {5}},
          [](auto& a) { return BatchNorm(a[0], a[1], a[2], {}, {}, 1e-5, 0.9, {0, 2}); });
  compare("max_pool", {{2, 19, 9, 11}}, [](auto& a) { return MaxPool(a[0], Square(a[0], 3, 2))[0]; });
  compare("average_pool", {{2, 19, 9, 11}}, [](auto& a) { return AveragePool(a[0], Square(a[0], 3, 2), false); });
  compare("dropout", {{203}}, [&](auto& a) { return a[0] * DropoutMask(Key(), {203}, dtype, 0.3); });
  compare("lstm", {{5, 19}, {5, 76}}, [](auto& a) { return Lstm(a[0], a[1])[1]; });
  compare("lstm layer", {{9, 76}, {76, 19}, {76}, {4, 19}, {4, 19}},
          [](auto& a) { return Recurrence("lstm", a[0], a[1], a[2], {a[3], a[4]}, {4, 3, 2}, false)[0]; });
  compare("gru layer", {{9, 57}, {57, 19}, {57}, {4, 19}},
          [](auto& a) { return Recurrence("gru", a[0], a[1], a[2], {a[3]}, {4, 3, 2}, true)[0]; });
  for (int64_t queries : {1, 70}) {
    compare("attention", {{2, queries, 19}, {2, 83, 19}, {2, 83, 21}},
            [](auto& a) { return Attention(a[0], a[1], a[2], {}, "end", 0.3, 0, {}); });
  }

  const Array x = Random({203}, dtype), g = Random({203}, dtype), m = FullLike(x, 0), v = FullLike(x, 0);
  OptimizerStep("adam", {x}, {g}, {m, v}, {0.1, 0.9, 0.999, 1e-8, 1.0, 0.01});
  OptimizerStep("nesterov", {x}, {g}, {m}, {0.1, 0.9});
  for (const Array& a : {x, m, v, AsType(SumOfSquares({x, g}), dtype)}) Compare("an optimizer's step", a);
}

template <class T>
void CompareHostRoutines(Dtype dtype) {
  const Array x = Random({5, 105}, dtype) * 4 + 5, other = Random({5, 105}, dtype), y = EmptyLike(x), z = EmptyLike(x);
  LogGamma(x.size(), x.data<T>(), y.data<T>()), Compare("lgamma", y);
  Digamma(x.size(), x.data<T>(), y.data<T>()), Compare("digamma", y);
  Invert(21, 5, other.data<T>(), y.data<T>()), Compare("inverse", y);
  Fourier(5, 105, false, x.data<T>(), other.data<T>(), y.data<T>(), z.data<T>()), Compare("fft", y), Compare("fft", z);
}

// 3x3 filters from 32 channels to 48, in each packing and precision. Any weights of the right shape will do.
void CompareCompiledLayers() {
  const Array x = Random({2, 9, 11, 32});
  const auto layer = [&](const Array& w, int64_t outputs, int64_t vectors) {
    const Array y = Empty({2, 9, 11, outputs}, kFloat32);
    Launch(kPackedLayers, {x, Array(), w, Random({vectors})}, {y}, {9, 11, 3, 3, 1, 1, 1, 1, 1, 1, outputs, -9, 9, -1});
    Compare(Text("a packed layer of ", w.shape()), y);
  };
  layer(Random({3, 288, 16, 1}), 48, 48);
  layer(Random({3, 144, 16, 2}, kBFloat16), 48, 48);
  layer(Random({3, 72, 16, 4}, kInt8, 30), 48, 3 * 48 + 288);
  layer(WinogradFilters(Random({3, 32, 3, 3, 16}, kFloat32, 0.1)), 48, 48);
  layer(Random({9, 32}), 32, 32);
  const Array pooled = EmptyLike(x);
  Launch(kPackedMaxPool, {x}, {pooled}, {9, 11, 3, 3, 1, 1, 1, 1, 1, 1});
  Compare("a packed max_pool", pooled);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return std::fprintf(stderr, "usage: %s write|check PATH_OF_LIBSCIPY_OPENBLAS\n", argv[0]), 2;
  writing = std::string(argv[1]) == "write";
  LoadBlas(argv[2]);
  SetThreadCount(3);
  SetBFloat16Mode("off");  // The default depends on the processor.

  for (Dtype dtype : {kFloat16, kBFloat16, kFloat32, kFloat64, kInt8, kInt64}) CompareElementwise(dtype);
  for (Dtype dtype : {kFloat16, kBFloat16, kFloat32, kFloat64}) CompareProducts(dtype);
  for (Dtype dtype : {kFloat32, kFloat64}) CompareLayers(dtype);
  CompareHostRoutines<float>(kFloat32);
  CompareHostRoutines<double>(kFloat64);
  CompareCompiledLayers();
  SetBFloat16Mode("emulated");
  CompareCompiledLayers();
  const AutocastScope autocast(true);
  CompareProducts(kFloat32);

  if (!writing) std::printf("%d of %d results agree\n", compared - failed, compared);
  return failed > 0;
}
