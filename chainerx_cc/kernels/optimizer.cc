#include "kernels/optimizer.h"

#include "base/parallel.h"
#include "kernels/copy.h"
#include "kernels/isa.h"
#include "kernels/optimizer_loops.h"

namespace chainerx {
namespace {

// The arrays are a parameter and its state.
void StepOne(UpdateRule rule, const Array& gradient, List<Array> arrays, const double* hyper) {
  const Dtype dtype = ComputeType(arrays[0].dtype());
  const auto is_ready = [&](const Array& a) { return a.dtype() == dtype && a.is_dense(); };
  if (!is_ready(gradient) || !std::ranges::all_of(arrays, is_ready)) {
    Arrays dense;
    for (const Array& a : arrays) dense.push_back(Dense(a, dtype));
    StepOne(rule, Dense(gradient, dtype), dense, hyper);
    for (int i = 0; i < dense.size(); ++i) {
      if (dense[i].body() != arrays[i].body()) CopyInto(arrays[i], dense[i]);
    }
    return;
  }
  VisitFloat(dtype, [&]<class T>(T) {
    ParallelFor(gradient.size(), GrainFor(4), [&](int64_t begin, int64_t end) {
      const auto at = [&](int i) { return i < arrays.size() ? arrays[i].data<T>() + begin : nullptr; };
      Loops<OptimizerLoops<T>>().step(rule, end - begin, at(0), gradient.data<T>() + begin, at(1), at(2), hyper);
    });
  });
}

// in: the gradients, then the outputs. out: each parameter, followed by its state. attrs: the hyperparameters.
template <UpdateRule kRule>
void RunStep(const KernelCall& call) {
  double hyper[6];
  for (int i = 0; i < call.attrs.size(); ++i) hyper[i] = call.attrs[i].as_double();
  const int count = call.in.size() - call.out.size(), width = call.out.size() / count;
  for (int i = 0; i < count; ++i) StepOne(kRule, call.in[i], List<Array>(&call.out[i * width], width), hyper);
}

// The parts do not depend on the number of threads, so neither does the sum.
void RunSumOfSquares(const KernelCall& call) {
  constexpr int64_t kPart = 1 << 16;
  double& total = *call.out[0].data<double>() = 0;
  for (const Array& a : call.in) {
    const Array x = Dense(a, ComputeType(a.dtype()));
    SmallVector<double, 8> sums(CeilDiv(x.size(), kPart));
    VisitFloat(x.dtype(), [&]<class T>(T) {
      ParallelFor(sums.size(), 1, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const int64_t n = std::min(kPart, x.size() - i * kPart);
          sums[i] = Loops<OptimizerLoops<T>>().sum_of_squares(n, x.data<T>() + i * kPart);
        }
      });
    });
    for (double sum : sums) total += sum;
  }
}

// in: the outputs, then the factor.
void RunScale(const KernelCall& call) {
  const double factor = *call.in.back().data<double>();
  for (const Array& a : call.out) {
    const Array x = Dense(a, ComputeType(a.dtype()));
    VisitFloat(x.dtype(), [&]<class T>(T) {
      ParallelFor(x.size(), GrainFor(1), [&](int64_t begin, int64_t end) {
        Loops<OptimizerLoops<T>>().scale(end - begin, x.data<T>() + begin, factor);
      });
    });
    if (x.body() != a.body()) CopyInto(a, x);
  }
}

const Kernel kSumOfSquares{"sum_of_squares", RunSumOfSquares};
const Kernel kScaleAll{"scale_all", RunScale};

struct Rule {
  Kernel kernel;
  int states, hyperparameters;
};

const Rule kRules[kUpdateRuleCount] = {
    {{"adam", RunStep<UpdateRule::kAdam>}, 2, 6},         {{"sgd", RunStep<UpdateRule::kSgd>}, 0, 1},
    {{"momentum", RunStep<UpdateRule::kMomentum>}, 1, 2}, {{"nesterov", RunStep<UpdateRule::kNesterov>}, 1, 2},
    {{"adagrad", RunStep<UpdateRule::kAdaGrad>}, 1, 2},   {{"rmsprop", RunStep<UpdateRule::kRmsProp>}, 1, 3},
};

const Array& Checked(std::string_view name, const char* role, const Array& a, const Shape& shape, bool is_written) {
  if (a.shape() != shape) {
    throw DimensionError(name, ": the ", role, " has shape ", a.shape(), ", but the parameter has ", shape);
  }
  if (!IsFloat(a.dtype())) throw DtypeError(name, ": the ", role, " must hold floats, not ", a.dtype());
  if (is_written && !a.storage()->writable) throw ValueError(name, ": the ", role, " is read-only");
  return a;
}

}  // namespace

void OptimizerStep(std::string_view name, List<Array> params, List<Array> grads, List<Array> states,
                   List<Scalar> hyper) {
  const Rule* rule = std::ranges::find_if(kRules, [&](const Rule& r) { return name == r.kernel.name; });
  if (rule == std::end(kRules)) throw ValueError("there is no update rule named '", name, "'");
  const int count = params.size();
  if (grads.size() != count || states.size() != count * rule->states || hyper.size() != rule->hyperparameters) {
    throw ValueError(name, " takes a gradient and ", rule->states, " state arrays for each parameter, and ",
                     rule->hyperparameters, " hyperparameters");
  }
  SmallVector<Array, 32> arrays;
  for (int i = 0; i < count; ++i) arrays.push_back(Checked(name, "gradient", grads[i], params[i].shape(), false));
  for (int i = 0; i < count; ++i) {
    arrays.push_back(Checked(name, "parameter", params[i], params[i].shape(), true));
    for (const Array& state : states.subspan(i * rule->states, rule->states))
      arrays.push_back(Checked(name, "state", state, params[i].shape(), true));
  }
  Launch(rule->kernel, arrays, List<Array>(arrays.data() + count, arrays.size() - count), hyper);
}

Array SumOfSquares(List<Array> arrays) {
  for (const Array& a : arrays) Checked("sum_of_squares", "gradient", a, a.shape(), false);
  const Array total = Zeros({}, Dtype::kFloat64, arrays.empty() ? DefaultContext().host() : arrays[0].device());
  Launch(kSumOfSquares, arrays, {total});
  return total;
}

void ScaleAll(List<Array> arrays, const Array& factor) {
  for (const Array& a : arrays) Checked("scale_all", "gradient", a, a.shape(), true);
  SmallVector<Array, 32> inputs(arrays.begin(), arrays.end());
  inputs.push_back(factor);
  Launch(kScaleAll, inputs, arrays);
}

}  // namespace chainerx
