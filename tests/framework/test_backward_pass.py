"""The backward pass on every device: who sees it, what it warns of, and how it adds."""

import signal
import threading
from unittest import mock

import numpy as np
import pytest
from arrays import assert_close, f32, floats, host
from isolated import isolated

import chainer
import chainer.functions as F
import chainerx
from chainer import Variable
from chainer.function_hooks import TimerHook

STARTS = [lambda y, x: y.backward(), lambda y, x: chainer.grad([y], [x])]


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("from_the_start", [True, False])
def test_debug_mode_finds_nan(device, start, from_the_start):
    x = Variable(device.send(f32([0, 0])))
    with chainer.using_config("debug", from_the_start):
        y = F.sqrt(F.sum(x * x))
    with chainer.using_config("debug", True), pytest.raises(RuntimeError, match="NaN is detected on backward"):
        start(y, x)


@pytest.mark.parametrize("start", STARTS)
def test_hooks_see_each_function_once_in_each_direction(device, start):
    x = Variable(device.send(floats(3)))
    with TimerHook() as hook:
        start(F.sum(F.selu(x)), x)
    assert [name for name, _ in hook.call_history] == ["SELU", "Sum", "Sum", "SELU"]
    x.cleargrad()
    y = F.sum(F.tanh(x))
    with TimerHook() as hook:
        start(y, x)
    assert [name for name, _ in hook.call_history] == ["Sum", "Tanh"]


def test_observing_changes_no_derivative(device):
    x = Variable(device.send(f32([1, 2])))
    with chainer.using_config("debug", True):
        (gx,) = chainer.grad([F.sum(x * (x * x))], [x], enable_double_backprop=True)
        F.sum(gx).backward()
    assert (host(gx).tolist(), host(x.grad).tolist()) == ([3, 12], [6, 12])


@pytest.mark.filterwarnings("error")
def test_an_observed_gradient_penalty(device):
    def run(debug):
        x = Variable(device.send(f32([1, -2])))
        with chainer.using_config("debug", debug):
            y = F.sum(F.tanh(F.selu(x)))
            (gx,) = chainer.grad([y], [x], enable_double_backprop=True)
            (y + F.sum(gx * gx)).backward()
        return x.grad

    assert_close(run(True), run(False))


@pytest.mark.parametrize("start", STARTS)
def test_a_freed_graph_warns(start):
    x = Variable(chainerx.ones(2, "float32"))
    h = F.tanh(x)
    first, second = F.sum(h), F.sum(2 * h)
    first.backward()
    with pytest.warns(RuntimeWarning, match="has freed"):
        start(second, x)


def test_a_replaced_backward_is_used(device):
    kind = F.relu.node_type
    usual = kind.backward

    def guided(self, indexes, gys):
        assert host(self.get_retained_outputs()[0]).tolist() == [1, 2, 0]
        return usual(self, indexes, (F.clip(gys[0], 0.0, 100.0),))

    x = Variable(device.send(f32([1, 2, -1])))
    with mock.patch.object(kind, "backward", guided):
        F.sum(F.relu(x) * device.send(f32([3, -3, 3]))).backward()
    assert_close(x.grad, [3, 0, 0])


def test_one_nodes_backward_can_be_replaced():
    x = Variable(f32([1]))
    y = F.tanh(x)
    y.creator.backward = lambda indexes, gys: gys
    F.sum(y).backward()
    assert_close(x.grad, 1)


def test_threads_add_into_one_gradient(device):
    w = Variable(device.send(np.ones(300_000, "f")))

    def work():
        for _ in range(25):
            F.sum(w * 2).backward()

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_close(w.grad, 200)


def test_slices_add_into_one_gradient(device):
    x, seed = Variable(device.send(floats(4, 2))), device.send(np.ones((4, 2), "f"))
    y = x + sum(x[i] * (i + 1) for i in range(4)) + x[::-1] + x[1:3, 0]
    y.grad = seed
    y.backward()
    assert_close(x.grad, [[6, 6], [14, 10], [18, 14], [18, 18]])
    assert_close(seed, 1)


@isolated
def test_a_signal_interrupts_the_pass(device):
    y = x = Variable(device.send(np.ones(1_000_000, "f")))
    for _ in range(300):
        y = y * 1.0
    loss = F.sum(y)
    signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.002)
        loss.backward()
    assert x.grad is None


@isolated
def test_a_long_chain_of_gradients_is_freed():
    x = chainerx.ones(2)
    for _ in range(300_000):
        x, gradient = chainerx.ones(2).require_grad(), x
        x.set_grad(gradient)
    del x, gradient


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x + x, 2),
        (F.identity, 1),
        (lambda x: x.reshape(2, 1) * 3, 3),
        (lambda x: F.concat([x, -x], axis=0), 0),
    ],
)
def test_integers_have_gradients_through_linear_functions(function, expected):
    x = Variable(np.array([1, 2]))
    y = function(x)
    y.grad = np.ones_like(y.array)
    y.backward()
    assert (x.grad.dtype, x.grad.tolist()) == (x.dtype, [expected] * 2)


def test_integers_have_none_through_others():
    y = F.as_strided(Variable(np.array([1, 2])), (2,), (1,))
    y.grad = np.ones_like(y.array)
    with pytest.raises(TypeError, match="integers"):
        y.backward()
