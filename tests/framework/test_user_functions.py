"""FunctionNodes and old-style Functions that users write."""

import pickle

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chainer
import chainer.functions as F
import chainerx
from chainer import FunctionNode, Variable

A, B = numpy.array([1.0, -2.0, 3.0]), numpy.array([0.5, 4.0, -1.0])


class ScaledExp(FunctionNode):
    """a * exp(b), and exp(b): keeps one input and one output."""

    def forward_cpu(self, inputs):
        a, b = inputs
        assert type(a) is numpy.ndarray
        self.retain_inputs([0])
        self.retain_outputs([1])
        return a * numpy.exp(b), numpy.exp(b)

    def backward(self, indexes, gys):
        (a,), (e,) = self.get_retained_inputs(), self.get_retained_outputs()
        self.asked = indexes
        g0, g1 = (0 if gy is None else gy for gy in gys)
        return g0 * e, (g0 * a + g1) * e


class OldProduct(chainer.Function):
    def forward(self, inputs):
        return (inputs[0] * inputs[1],)

    def backward(self, inputs, gys):
        assert type(gys[0]) is numpy.ndarray
        return gys[0] * inputs[1], gys[0] * inputs[0]


def node(forward=lambda x: (x.copy(),), backward=lambda gy: (gy,)):
    methods = {"forward": lambda self, xs: forward(*xs), "backward": lambda self, indexes, gys: backward(*gys)}
    return type("Mine", (FunctionNode,), methods)()


def test_second_order_through_an_output_that_was_freed(device):
    a, b = Variable(device.send(A)), Variable(device.send(B))
    y = ScaledExp().apply([a, b])[0]
    ga, gb = chainer.grad([y], [a, b], enable_double_backprop=True)
    assert_allclose(ga, numpy.exp(B))
    gga, ggb = chainer.grad([gb], [a, b])
    assert_allclose(gga, numpy.exp(B))
    assert_allclose(ggb, A * numpy.exp(B))


def test_backward_is_asked_only_for_what_needs_a_gradient(device):
    function, b = ScaledExp(), Variable(device.send(B))
    F.sum(function.apply([device.send(A), b])[1]).backward()
    assert function.asked == (1,)
    assert_allclose(b.grad, numpy.exp(B))


def test_backward_accumulate(device):
    class Double(FunctionNode):
        def forward(self, inputs):
            return (2 * inputs[0],)

        def backward_accumulate(self, indexes, gys, gxs):
            return (2 * gys[0] if gxs[0] is None else 2 * gys[0] + gxs[0],)

    x = Variable(device.send(A))
    F.sum(Double().apply([x])[0] * x + Double().apply([x])[0]).backward()
    assert_array_equal(x.grad, 4 * A + 2)


def test_forward_chainerx_records_its_own_gradient():
    class Square(FunctionNode):
        def forward_chainerx(self, inputs):
            return (inputs[0] * inputs[0],)

    x = Variable(chainerx.array(A))
    F.sum(Square().apply([x])[0]).backward()
    assert_array_equal(x.grad, 2 * A)


def test_a_pass_nested_in_backward_adds_to_the_same_leaf(device):
    w = Variable(device.send(A))

    def backward(gy):
        with chainer.force_backprop_mode():
            F.sum(w * 10).backward()
        return (gy,)

    F.sum(node(backward=backward).apply([w * 2])[0] + w).backward()
    assert_array_equal(w.grad, [13, 13, 13])


def test_a_node_applied_twice_is_refused():
    function = node()
    first = function.apply([Variable(A)])[0]
    second = function.apply([Variable(B)])[0]
    with pytest.raises(RuntimeError, match="can be applied only once"):
        F.sum(first + second).backward()


@pytest.mark.parametrize("forward", [lambda x: x, lambda x: [x], lambda x: (1.0,)])
def test_a_wrong_result_of_forward_names_the_node(device, forward):
    with pytest.raises(TypeError, match="Mine"):
        node(forward=forward).apply([device.send(A)])


@pytest.mark.parametrize("backward", [lambda gy: (gy, gy), lambda gy: (gy.array,), lambda gy: (F.stack([gy, gy]),)])
def test_a_wrong_result_of_backward_names_the_node(device, backward):
    y = F.sum(node(backward=backward).apply([Variable(device.send(A))])[0])
    with pytest.raises(ValueError, match="Mine"):
        y.backward()


def test_mixed_arrays_are_refused():
    with pytest.raises(TypeError, match="incompatible array types"):
        ScaledExp().apply([A, chainerx.array(B)])


def test_debug_mode_finds_nan_both_ways(device):
    x = Variable(device.send(A))
    with chainer.using_config("debug", True):
        with pytest.raises(RuntimeError, match="NaN is detected on forward computation of Mine"):
            node(forward=lambda x: (x * numpy.nan,)).apply([x])
        y = F.sum(node(backward=lambda gy: (Variable(gy.array * numpy.nan),)).apply([x])[0])
        with pytest.raises(RuntimeError, match="NaN is detected on backward computation"):
            y.backward()


def test_old_style_function(device):
    a, b = Variable(device.send(A)), Variable(device.send(B))
    F.sum(OldProduct()(a, b)).backward()
    assert_array_equal(a.grad, B)
    assert_array_equal(b.grad, A)


def test_old_style_function_is_its_outputs_creator():
    function = OldProduct()
    y = function(Variable(A), B)
    assert y.creator is function and y.creator_node is function.node


def test_old_style_function_refuses_a_second_derivative(device):
    a = Variable(device.send(A))
    (ga,) = chainer.grad([OldProduct()(a, a)], [a], enable_double_backprop=True)
    with pytest.raises(RuntimeError, match="cannot twice-differentiate"):
        chainer.grad([ga], [a])


def test_a_built_in_node_can_be_subclassed_and_pickled(device):
    class Guided(chainer.functions.activation.relu.ReLU):
        def backward(self, indexes, gys):
            return (gys[0] * 7,)

    x = Variable(device.send(A))
    y = Guided().apply([x])[0]
    F.sum(y).backward()
    assert_array_equal(y, [1, 0, 3])
    assert_array_equal(x.grad, [7, 7, 7])
    twin = pickle.loads(pickle.dumps(chainer.functions.activation.leaky_relu.LeakyReLU(0.5)))
    assert_array_equal(twin.apply([x])[0], [1, -1, 3])
