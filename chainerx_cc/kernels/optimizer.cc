#include "kernels/optimizer.h"

#include "base/parallel.h"
#include "kernels/copy.h"
#include "kernels/isa.h"
#include "kernels/optimizer_loops.h"

namespace chainerx {
namespace {

// in: the gradient, then the outputs. out: the parameter, then its state. attrs: the hyperparameters.
template <UpdateRule kRule>
void RunStep(const KernelCall& call) {
  const Dtype dtype = ComputeType(call.out[0].dtype());
  const Array grad = Dense(call.in[0], dtype);
  Arrays dense;
  for (const Array& a : call.out) dense.push_back(Dense(a, dtype));
  double hyper[6];
  for (int i = 0; i < call.attrs.size(); ++i) hyper[i] = call.attrs[i].as_double();

  VisitFloat(dtype, [&]<class T>(T) {
    ParallelFor(grad.size(), GrainFor(4), [&](int64_t begin, int64_t end) {
      const auto at = [&](int i) { return i < dense.size() ? dense[i].data<T>() + begin : nullptr; };
      Loops<OptimizerLoops<T>>().step(kRule, end - begin, at(0), grad.data<T>() + begin, at(1), at(2), hyper);
    });
  });
  for (int i = 0; i < dense.size(); ++i) {
    if (dense[i].body() != call.out[i].body()) CopyInto(call.out[i], dense[i]);
  }
}

struct Rule {
  Kernel kernel;
  int states, hyperparameters;
};

const Rule kRules[kUpdateRuleCount] = {
    {{"adam", RunStep<UpdateRule::kAdam>}, 2, 6},         {{"sgd", RunStep<UpdateRule::kSgd>}, 0, 1},
    {{"momentum", RunStep<UpdateRule::kMomentum>}, 1, 2}, {{"nesterov", RunStep<UpdateRule::kNesterov>}, 1, 2},
    {{"adagrad", RunStep<UpdateRule::kAdaGrad>}, 1, 2},   {{"rmsprop", RunStep<UpdateRule::kRmsProp>}, 1, 3},
};

}  // namespace

void OptimizerStep(std::string_view name, const Array& param, const Array& grad, List<Array> state,
                   List<Scalar> hyper) {
  const Rule* rule = std::ranges::find_if(kRules, [&](const Rule& r) { return name == r.kernel.name; });
  if (rule == std::end(kRules)) throw ValueError("there is no update rule named '", name, "'");
  if (state.size() != rule->states || hyper.size() != rule->hyperparameters) {
    throw ValueError(name, " takes ", rule->states, " state arrays and ", rule->hyperparameters, " hyperparameters");
  }
  Arrays arrays{grad, param};
  arrays.append(state.begin(), state.end());
  for (int i = 0; i < arrays.size(); ++i) {
    const Array& a = arrays[i];
    const char* role = i == 0 ? "gradient" : i == 1 ? "parameter" : "state";
    if (!(a.shape() == param.shape())) {
      throw DimensionError(name, ": the ", role, " has shape ", a.shape(), ", but the parameter has ", param.shape());
    }
    if (!IsFloat(a.dtype())) throw DtypeError(name, ": the ", role, " must hold floats, not ", a.dtype());
    if (i > 0 && !a.storage()->writable) throw ValueError(name, ": the ", role, " is read-only");
  }
  Launch(rule->kernel, arrays, List<Array>(arrays.data() + 1, arrays.size() - 1), hyper);
}

}  // namespace chainerx
