"""Defines the Mish activation, x tanh(softplus(x)), as a FunctionNode, and checks its first and second derivatives."""

import argparse

import numpy as np

import chainer
import chainer.functions as F
from chainer import gradient_check
from chainer.utils import type_check


class Mish(chainer.FunctionNode):
    def check_type_forward(self, in_types):
        type_check.expect(in_types.size() == 1, in_types[0].dtype.kind == "f")

    def forward(self, inputs):
        """Takes and returns tuples of NumPy or CuPy arrays, even if the Variable holds a core array."""
        (x,) = inputs
        self.retain_inputs((0,))
        xp = chainer.backend.get_array_module(x)
        return (xp.asarray(x * xp.tanh(xp.logaddexp(x, 0))),)

    def backward(self, target_input_indexes, grad_outputs):
        """Takes and returns Variables, so the gradient is differentiable in its turn."""
        (x,), (gy,) = self.get_retained_inputs(), grad_outputs
        gate = F.tanh(F.softplus(x))
        return (gy * (gate + x * F.sigmoid(x) * (1 - gate * gate)),)


def mish(x):
    return Mish().apply((x,))[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", "-d", type=chainer.get_device, default="native:0", help="or @numpy, cuda:0, ...")
    device = parser.parse_args().device
    chainer.seed(0)

    # Finite differences need float64.
    x, gy, ggx = (device.send(np.random.uniform(-3, 3, (4, 5))) for _ in range(3))
    gradient_check.check_backward(mish, x, gy)
    print("The first derivative agrees with finite differences.")
    gradient_check.check_double_backward(mish, x, gy, ggx)
    print("So does the second.")


if __name__ == "__main__":
    main()
