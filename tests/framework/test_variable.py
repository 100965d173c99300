import copy
import pickle
import weakref

import numpy
import pytest
from numpy.testing import assert_array_equal

import chainer
import chainer.functions as F
import chainerx
from chainer import Parameter, Variable

A = numpy.array([1.0, -2.0, 3.0], "f")


def test_refuses_what_is_not_an_array():
    with pytest.raises(TypeError, match="list"):
        Variable([1.0])


@pytest.mark.parametrize(("grad", "error"), [(A[:2], ValueError), (A.astype("d"), TypeError)])
def test_refuses_a_gradient_that_does_not_fit(device, grad, error):
    x = Variable(device.send(A))
    with pytest.raises(error, match="mismatch"):
        x.grad = device.send(grad)
    assert x.grad is None


def test_gradients_accumulate_until_cleared(device):
    x = Variable(device.send(A))
    for _ in range(2):
        F.sum(x * x).backward()
    assert_array_equal(x.grad, 4 * A)
    x.cleargrad()
    assert x.grad is None


@pytest.mark.parametrize("retain_grad", [False, True])
def test_intermediate_gradients_stay_only_on_request(device, retain_grad):
    h = Variable(device.send(A)) * 2
    F.sum(h * h).backward(retain_grad=retain_grad)
    assert_array_equal(h.grad, 4 * A if retain_grad else None)


def test_double_backprop_through_the_stored_gradient(device):
    x = Variable(device.send(A))
    F.sum(x**3).backward(enable_double_backprop=True)
    gx = x.grad_var
    x.cleargrad()
    F.sum(gx).backward()
    assert_array_equal(x.grad, 6 * A)


def test_constants_get_no_gradient(device):
    x, c = Variable(device.send(A)), Variable(device.send(A), requires_grad=False)
    F.sum(x * c).backward()
    assert c.grad is None
    assert not (c * 2).requires_grad


def test_no_backprop_mode_cuts_the_graph(device):
    x = Variable(device.send(A))
    with chainer.no_backprop_mode():
        frozen = x * 2
        with chainer.force_backprop_mode():
            live = x * 3
    F.sum(frozen + live).backward()
    assert_array_equal(x.grad, [3, 3, 3])


def test_a_second_backward_accumulates_and_sees_new_weights():
    x, w = Variable(A), Variable(A.copy())
    y = F.sum(x * w)
    y.backward()
    w.array *= 10
    y.backward()
    assert_array_equal(x.grad, 11 * A)


def test_backward_from_a_vector_needs_its_gradient():
    y = Variable(A) * 2
    with pytest.raises(TypeError, match="needs its grad set"):
        y.backward()


def test_backward_starts_from_sibling_outputs_too():
    x = Variable(A)
    head, tail = F.split_axis(x, [1], 0)
    head.grad, tail.grad = numpy.array([5], "f"), numpy.array([6, 7], "f")
    head.backward()
    assert_array_equal(x.grad, [5, 6, 7])


def test_creator_rank_and_arguments():
    x = Variable(A)
    y = F.sum(F.exp(x), axis=0)
    assert (x.creator, x.rank, y.rank) == (None, 0, 2)
    assert y.creator.label == "Sum"
    assert y.creator.inputs[0].creator.inputs[0] is x.node
    assert y.creator.outputs[0]() is y.node
    assert F.softmax(x[None], axis=0).creator.axis == 0


def test_an_unchained_variable_becomes_a_leaf():
    x = Variable(A)
    h = x * 2
    y = F.sum(h * 3)
    h.unchain()
    y.backward()
    assert x.grad is None
    assert_array_equal(h.grad, [3, 3, 3])


def test_unchain_backward_frees_the_whole_graph():
    h = Variable(A) * 2
    first = weakref.ref(h.creator)
    y = F.tanh(h) * h
    y.unchain_backward()
    assert y.creator is None and h.creator is None and first() is None


def test_the_graph_keeps_no_array_that_backward_does_not_need():
    h = Variable(A) * 2
    array = weakref.ref(h.array)
    y = h + 1
    del h
    assert array() is None and y.creator is not None


@pytest.mark.parametrize("attribute", ["creator", "creator_node", "node", "rank"])
def test_a_core_variable_has_no_python_graph(attribute):
    with pytest.raises(RuntimeError, match="no Python graph"):
        getattr(Variable(chainerx.array(A)), attribute)


def test_wrapping_a_core_array_leaves_it_outside_the_graph():
    array = chainerx.array(A)
    x = Variable(array)
    assert x.chx_array.is_backprop_required()
    assert not array.is_backprop_required() and not x.array.is_backprop_required()


def test_moving_keeps_the_gradient():
    x = Parameter(A.copy())
    x.grad = 2 * A
    for name in ("native:0", "native:1", "@numpy"):
        x.to_device(name)
        assert x.device == chainer.backend.get_device_from_array(x.grad) == chainer.get_device(name)
        assert_array_equal(x.array, A)
        assert_array_equal(x.grad, 2 * A)


def test_a_computed_variable_cannot_change_graphs():
    with pytest.raises(RuntimeError, match="unchain"):
        (Variable(A) * 2).to_chx()
    with pytest.raises(RuntimeError, match="cannot leave the core"):
        (Variable(chainerx.array(A)) * 2).from_chx()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_clone_is_whole_and_apart(device, clone):
    x = Parameter(device.send(A.copy()), name="w")
    x.grad = device.send(2 * A)
    twin = clone(x)
    F.sum(twin).backward()
    twin.array[...] = 0
    assert (type(twin), twin.name, twin.device) == (Parameter, "w", device)
    assert_array_equal(twin.grad, 2 * A + 1)
    assert_array_equal(x.array, A)
    assert_array_equal(x.grad, 2 * A)


def test_addgrad_shares_no_memory(device):
    x, other = Variable(device.send(A)), Variable(device.send(A))
    other.grad = device.send(A.copy())
    for _ in range(2):
        x.addgrad(other)
    assert_array_equal(x.grad, 2 * A)
    assert_array_equal(other.grad, A)


def test_a_lazy_parameter_is_made_on_its_device(device):
    w = Parameter(chainer.initializers.Constant(2, "float64"))
    w.to_device(device)
    assert not w.is_initialized and w.dtype == "float64"
    w.initialize((2,))
    assert w.device == device
    assert_array_equal(w.array, [2, 2])
    assert numpy.isnan(chainer.backend.CpuDevice().send(w.grad)).all()


def test_comparisons_and_numpy_functions_do_not_pass_silently():
    x = Variable(A)
    for misuse in (lambda: x < 1, lambda: x == x, lambda: bool(x), lambda: numpy.exp(x)):
        with pytest.raises(TypeError):
            misuse()
