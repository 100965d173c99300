"""The operation table's harness notices each kind of fault that it claims to."""

import numpy as np
import pytest
from table import CoreArrays, Op, check

import chainerx as cx
from chainerx import _core


def square(rule):
    def function(x):
        y = cx.square(x.as_grad_stopped())
        return _core.define("Square", [x], [y], lambda gys, saved: [rule(gys[0], saved.inputs[0])])[0]

    return function


def overwriting(x):
    y = x * x
    if not x.is_contiguous:
        x.as_grad_stopped().fill(0)
    return y


FAULTS = {
    "output 0:": lambda x: x * x + 1e-3,
    "has shape": lambda x: (x * x)[None],
    "dtype": lambda x: (x * x).astype("float64"),
    "order 1": square(lambda gy, x: gy * x),
    "order 2": square(lambda gy, x: 2 * gy * x.as_grad_stopped()),
    "gradient of input 0": square(lambda gy, x: gy * x * (2 if x.dtype != "float16" else 3)),
    "recorded gradient": square(lambda gy, x: 2 * gy * x + int(cx.is_backprop_required())),
    "transposed": lambda x: x * x + int(x.strides[0] == x.itemsize),
    "edges": lambda x: cx.where(x > 100, 0, x * x),
}


def run(function, **options):
    check(Op(function, np.square, edges=[200.0], **options), cx, [CoreArrays("native:0")])


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named(message):
    run(square(lambda gy, x: 2 * gy * x))
    with pytest.raises(AssertionError, match=message):
        run(FAULTS[message])


def test_overwriting_an_input_is_noticed():
    with pytest.raises(AssertionError, match="overwritten"):
        run(overwriting, order=0)
