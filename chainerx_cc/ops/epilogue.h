#pragma once

#include <string>

#include "autograd/node.h"
#include "kernels/epilogue.h"

// What products and convolutions share: activation(product + bias + residual) as one operation, on narrow floats.

namespace chainerx {

// "relu", "sigmoid", "tanh", "silu", "gelu" or "gelu_tanh", as chainer.functions has them.
Elementwise ActivationNamed(const std::string& name);

// The dtype that some arrays promote to. Null ones do not count.
Dtype CommonDtype(List<Array> arrays);

// Casts those of the arrays that a kernel which sums in `compute` cannot read. Some may be null.
void MakeReadable(std::initializer_list<Array*> arrays, Dtype compute);
// The array, which may be null, in exactly that dtype.
Array Widened(const Array& a, Dtype compute);
// Whether any of them, other than a null one, has another dtype.
bool AnyIsNot(Dtype dtype, std::initializer_list<const Array*> arrays);

// Whether an activation's gradient reads the sums before it. If it will be taken, a kernel must not overwrite them.
bool NeedsSums(Activation activation);
// The gradient of the sums, from that of the result. The node keeps its output if there is an activation.
Array BeforeActivation(const Saved& s, Activation activation);

// The composite form of an epilogue.
Array Finished(const Array& sums, const Array& residual, Activation activation);

void CheckResidual(const Array& residual, const Shape& shape);

}  // namespace chainerx
