"""chainer.grad and chainer.backward give the same on NumPy and core Variables."""

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chainer
import chainer.functions as F
import chainerx

A, B = numpy.array([1.0, -2.0, 3.0]), numpy.array([0.5, 4.0, -1.0])


@pytest.fixture
def new(device):
    return lambda array: chainer.Variable(device.send(numpy.array(array)))


def test_gives_the_gradients_and_stores_none(new):
    a, b = new(A), new(B)
    ga, gb = chainer.grad([a * a * b], [a, b])
    assert_array_equal(ga, 2 * A * B)
    assert_array_equal(gb, A * A)
    assert ga.device == a.device
    assert a.grad is None and b.grad is None


def test_leaves_a_stored_gradient_alone(new):
    a = new(A)
    a.grad = new(B).array
    assert_array_equal(chainer.grad([3 * a], [a])[0], [3, 3, 3])
    assert_array_equal(a.grad, B)


def test_an_input_that_is_not_reached_gets_none(new):
    a, b = new(A), new(B)
    assert chainer.grad([a * 2], [a, b])[1] is None


def test_several_outputs_start_from_their_own_gradients(new):
    a = new(A)
    (ga,) = chainer.grad([a * a, a * 3], [a], [new(B), None])
    assert_array_equal(ga, 2 * A * B + 3)


def test_grad_inputs_are_added_and_not_changed(new):
    a, start = new(A), new(B)
    assert_array_equal(chainer.grad([a * a], [a], grad_inputs=[start])[0], 2 * A + B)
    assert_array_equal(start, B)


def test_grad_inputs_flow_on_to_the_inputs_behind(new):
    a = new(A)
    h = a * 2
    ga, gh = chainer.grad([h * 3], [a, h], grad_inputs=[None, new(B)])
    assert_array_equal(gh, 3 + B)
    assert_array_equal(ga, 2 * (3 + B))


@pytest.mark.parametrize("set_grad", [False, True])
@pytest.mark.parametrize("retain_grad", [False, True])
def test_set_grad_and_retain_grad(new, set_grad, retain_grad):
    a = new(A)
    h = a * 2
    chainer.grad([h * h], [a], set_grad=set_grad, retain_grad=retain_grad)
    assert_array_equal(a.grad, 8 * A if set_grad else None)
    assert_array_equal(h.grad, 4 * A if retain_grad else None)


def test_loss_scale_stays_in_except_on_the_core(new):
    a = new(A)
    assert_array_equal(chainer.grad([a * a], [a], loss_scale=8)[0], (2 if a.xp is chainerx else 16) * A)


def test_third_derivative(new):
    a = new(A)
    y = F.sin(a)
    for _ in range(3):
        (y,) = chainer.grad([y], [a], enable_double_backprop=True)
    assert_allclose(y, -numpy.cos(A), rtol=1e-14)


def test_without_double_backprop_the_result_is_a_constant(new):
    a = new(A)
    (ga,) = chainer.grad([a**3], [a])
    assert_array_equal(chainer.grad([ga * a], [a])[0], 3 * A * A)


def test_only_the_needed_paths_run(new):
    class Untouchable(chainer.FunctionNode):
        def forward(self, inputs):
            return (inputs[0].copy(),)

        def backward(self, indexes, gys):
            raise AssertionError("this path leads to no input")

    a, b = new(A), new(B)
    assert_array_equal(chainer.grad([a * Untouchable().apply([b])[0]], [a])[0], B)


def test_core_variables_go_to_the_core(monkeypatch):
    calls, grad = [], chainerx._core.grad
    monkeypatch.setattr(chainerx._core, "grad", lambda *args: calls.append(args) or grad(*args))
    a = chainer.Variable(chainerx.array(A, device="native:1"))
    (ga,) = chainer.grad([a * a], [a])
    assert len(calls) == 1
    assert ga.array.device.name == "native:1"


def test_a_mixture_is_refused():
    a, b = chainer.Variable(A), chainer.Variable(chainerx.array(B))
    with pytest.raises(TypeError, match="Mixing chainerx and non-chainerx"):
        chainer.grad([a * 2], [a, b])


def test_bad_arguments(new):
    a = new(A)
    y = a * 2
    with pytest.raises(TypeError, match="outputs must be a tuple or a list"):
        chainer.grad(y, [a])
    with pytest.raises(TypeError, match="inputs must be a tuple or a list"):
        chainer.grad([y], a)
    with pytest.raises(ValueError, match="grad_outputs must be of the same length"):
        chainer.grad([y], [a], [a, a])
    with pytest.raises(ValueError, match="grad_inputs must be of the same length"):
        chainer.grad([y], [a], None, [a, a])
    with pytest.raises(ValueError, match="Shape of data and grad mismatch"):
        chainer.grad([y], [a], [new(A[:2])])


def test_backward_from_several_outputs(new):
    a = new(A)
    chainer.backward([a * a, a * 3], [new(B), new(A)])
    assert_array_equal(a.grad, 2 * A * B + 3 * A)


def test_backward_warns_of_an_output_without_a_gradient(new):
    a = new(A)
    y, z = a * 2, a * 3
    y.grad = new(B).array
    with pytest.warns(RuntimeWarning, match="no gradient"):
        chainer.backward([y, z])
    assert_array_equal(a.grad, 2 * B)
