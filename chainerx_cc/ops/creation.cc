#include "ops/creation.h"

#include "kernels/copy.h"
#include "kernels/noise.h"
#include "ops/elementwise.h"
#include "ops/op.h"
#include "ops/reduction.h"

namespace chainerx {
namespace {

const OpDef kNewArrayOp = Describe<NewArray>("full", "shape value? dtype device");
const OpDef kRandomUniformOp = Describe<RandomUniform>("random_uniform", "key shape dtype");
const OpDef kDropoutMaskOp = Describe<DropoutMask>("dropout_mask", "key shape dtype ratio");

Array Draw(const Kernel& kernel, const Array& key, const Shape& shape, Dtype dtype, List<Scalar> attrs) {
  if (key.size() != 1) throw DimensionError(kernel.name, ": the key must be one number, but has shape ", key.shape());
  if (key.dtype() != Dtype::kInt64) throw DtypeError(kernel.name, ": the key must be int64, not ", key.dtype());
  if (!IsFloat(dtype)) throw DtypeError(kernel.name, ": the result must be of a float dtype, not ", dtype);
  Array out = Empty(shape, dtype, key.device());
  Launch(kernel, {key}, {out}, attrs);
  return out;
}

}  // namespace

Array NewArray(const Shape& shape, std::optional<Scalar> value, Dtype dtype, Device& device) {
  OpScope op(kNewArrayOp, shape, value, dtype, device);
  return op.Done(value ? Full(shape, *value, dtype, device) : Empty(shape, dtype, device));
}

Array Arange(int64_t count, Device& device) { return Cumsum(NewArray({count}, 1, Dtype::kInt64, device), 0) - 1; }

Array RandomUniform(const Array& key, const Shape& shape, Dtype dtype) {
  OpScope op(kRandomUniformOp, key, shape, dtype);
  return op.Done(Draw(kRandomUniform, key, shape, dtype, {}));
}

Array DropoutMask(const Array& key, const Shape& shape, Dtype dtype, double ratio) {
  OpScope op(kDropoutMaskOp, key, shape, dtype, ratio);
  if (!(ratio >= 0 && ratio < 1)) throw ValueError("the dropout ratio must be in [0, 1), not ", ratio);
  return op.Done(Draw(kDropoutMask, key, shape, dtype, {ratio}));
}

}  // namespace chainerx
