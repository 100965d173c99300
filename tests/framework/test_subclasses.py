"""What users' subclasses of FunctionNode, Function, hooks and Variable may rely on."""

import pickle

import numpy as np
import pytest
from arrays import assert_close, f32

import chainer
import chainer.functions as F
import chainer.links as L
from chainer import Variable

NAMES = """_select _link _retain _hooks _overrides _backprop _fitted _differentiable _label _body _name _state _adopt
    _parameters _arguments _options _direct _detached _set_grad _start _stop _begin _end _running"""
CROWD = dict.fromkeys(NAMES.split(), 2)


class Double(chainer.FunctionNode):
    def forward(self, inputs):
        return (inputs[0] * 2,)

    def backward(self, indexes, gys):
        return (gys[0] * 2,)


class Scale(chainer.Function):
    def __init__(self, factor):
        self.factor = factor

    def forward(self, inputs):
        return (inputs[0] * self.factor,)

    def backward(self, inputs, gys):
        return (gys[0] * self.factor,)


def crowded(instance):
    vars(instance).update(CROWD)
    return instance


def test_plain_private_names_are_free(device):
    x = crowded(Variable(device.send(f32([1])), name="x"))
    with crowded(chainer.function_hooks.TimerHook()):
        h = crowded(F.relu.node_type()).apply(crowded(Double()).apply([x]))[0]
        F.sum(crowded(Scale(3))(h)).backward()
    for variable in x, pickle.loads(pickle.dumps(x)):
        assert_close(variable.grad, 6)
        assert variable.name == "x" and vars(variable).items() >= CROWD.items()


def test_an_old_style_function_sees_its_arrays_like_its_inputs(device):
    x = Variable(device.send(f32([1, 2])))
    F.sum(Scale(device.send(f32([3, 4])))(x)).backward()
    assert_close(x.grad, [3, 4])


def test_a_dropped_output_is_retained_for_the_second_derivative(device):
    class Exp(chainer.FunctionNode):
        def forward(self, inputs):
            self.retain_outputs([1])
            return np.exp(inputs[0]), np.exp(inputs[0])

        def backward(self, indexes, gys):
            return (self.get_retained_outputs()[0] * sum(gy for gy in gys if gy is not None),)

    x = Variable(device.send(f32([1])))
    (gx,) = chainer.grad([Exp().apply([x])[0]], [x], [device.send(f32([1]))], enable_double_backprop=True)
    assert_close(chainer.grad([gx], [x])[0], np.e)


def test_debug_mode_refuses_a_gradient_unlike_the_stored_one():
    class Widening(Double):
        def backward(self, indexes, gys):
            return (F.cast(gys[0], "float64"),)

    x = Variable(f32([1]), grad=f32([0]))
    with chainer.using_config("debug", True), pytest.raises(ValueError, match="holds one of dtype"):
        F.sum(Widening().apply([x])[0]).backward()
    assert_close(x.grad, 0)


def test_check_backward_initializes_lazy_parameters():
    link = L.Linear(2)
    chainer.gradient_check.check_backward(link, f32([[1, 2]]), f32([[1, 3]]), (link.W, link.b), dtype="d")
    assert link.W.shape == (2, 2)
