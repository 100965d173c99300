"""forget gives the gradients of the plain call, or refuses."""

import gc
import random
import weakref

import numpy as np
import pytest
from arrays import assert_close, floats, host

import chainer
import chainer.functions as F
import chainer.links as L


def captured(call, x, layers):
    memory = h = F.tanh(layers[0](x))
    for layer in layers:  # The first layer is used both inside and outside, and `layer` is rebound.
        h = call(lambda h: F.tanh(layer(h)) * memory, h)  # noqa: B023
    return h


def nested(call, x, layers):
    memory = layers[0](x)
    return call(lambda h: F.dropout(call(lambda g: F.dropout(layers[1](g)) * memory * h, F.tanh(h))), layers[1](x))


def reused(call, x, layers):
    h = layers[0](x)
    return sum(call(lambda a, b: (a * b * h, h, a), h, h))


def escaping(call, x, layers):
    sides = []
    y = call(lambda x: sides.append(layers[0](x)) or F.tanh(sides[-1]), x)
    return y + sides[0] ** 2


def twice(call, x, layers):
    return call(layers[0], x) * call(layers[0], x * 2 + 1) + call(layers[0], x[::-1])


def twice_inside(call, x, layers):
    return call(lambda x: layers[0](F.tanh(layers[0](x))), x)


def noisy(call, x, layers):
    def block(x):
        return F.dropout(layers[0](x)) * layers.device.send(floats(4, 3)) * random.random()

    return call(block, x) + call(block, x)


def linears():
    return [L.Linear(3, 3), L.Linear(3, 3)]


def normalized(size=3):
    return [L.Linear(size, 3).add_hook(chainer.link_hooks.SpectralNormalization())]


MODELS = {
    "captured": (captured, linears),
    "nested": (nested, linears),
    "reused": (reused, linears),
    "escaping": (escaping, linears),
    "no arguments": (lambda call, x, layers: call(lambda: layers[0](x)), linears),
    "noise": (noisy, linears),
    "lazy noise": (noisy, lambda: [L.Linear(3)]),
    "lazy dropout": (lambda call, x, layers: call(lambda x: F.dropout(layers[0](x)), x), lambda: [L.Linear(3)]),
    "spectral": (twice, normalized),
    "spectral inside": (twice_inside, normalized),
    "lazy spectral": (twice, lambda: normalized(None)),
    "standardized": (twice, lambda: [L.Linear(3, 3).add_hook(chainer.link_hooks.WeightStandardization())]),
    "stateful": (twice, lambda: [L.LSTM(3, 3)]),
    "statistics": (twice, lambda: [L.BatchNormalization(3)]),
    "lazy statistics": (twice, lambda: [L.BatchNormalization(axis=0)]),
    "renormalized": (twice, lambda: [L.BatchRenormalization(3, rmax=3, dmax=5)]),
}


@pytest.mark.parametrize("name", MODELS)
def test_gradients_and_state_are_those_of_the_plain_call(device, name):
    def run(call):
        np.random.seed(1)
        random.seed(1)
        body, make = MODELS[name]
        layers = chainer.ChainList(*make()).to_device(device)
        layers.cleargrads()
        x = chainer.Variable(device.send(floats(4, 3)))
        F.sum(body(call, x, layers) * device.send(floats(4, 3))).backward()
        state = [getattr(link, key) for link in layers for key in sorted(link._persistent)]
        return [x.grad, *(p.grad for p in layers.params()), *map(np.asarray, state), np.random.rand(1)]

    for actual, expected in zip(run(F.forget), run(lambda func, *xs: func(*xs)), strict=True):
        assert actual is None if expected is None else np.allclose(host(actual), host(expected), 1e-4, 1e-5)


def test_grad_reaches_parameters_and_stores_nothing(device):
    layer, x = L.Linear(3, 2).to_device(device), floats(4, 3)
    layer.cleargrads()
    (gW,) = chainer.grad([F.sum(F.forget(layer, device.send(x)))], [layer.W])
    assert_close(gW, np.tile(x.sum(0), (2, 1)))
    assert layer.W.grad is None and layer.b.grad is None


def test_reports_are_made_once(device):
    calls, reporter = [], chainer.Reporter()

    def func(x):
        calls.append(None)
        chainer.report({"calls": len(calls)})
        return F.tanh(x)

    with reporter:
        F.sum(F.forget(func, device.send(floats(3)))).backward()
    assert (len(calls), reporter.observation) == (2, {"calls": 1})


def test_what_cannot_be_repeated_is_refused(device):
    x, rng = chainer.Variable(device.send(floats(3))), np.random.default_rng(0)
    with pytest.raises(RuntimeError, match="other results"):
        F.sum(F.forget(lambda x: x * rng.random(), x)).backward()
    factors = [chainer.Variable(x.array)]
    y = F.sum(F.forget(lambda x: x * factors[0], x))
    factors[0] = chainer.Variable(x.array)
    with pytest.raises(RuntimeError, match="other Variables"):
        y.backward()
    with pytest.raises(RuntimeError, match="double backprop"):
        F.sum(F.forget(F.tanh, x)).backward(enable_double_backprop=True)


def test_a_loss_kept_on_the_model_does_not_chain_the_steps():
    model = L.Linear(3, 3)
    model.loss = F.sum(F.forget(model, floats(2, 3)))
    first = weakref.ref(model.loss.creator)
    model.loss = F.sum(F.forget(model, floats(2, 3)))
    gc.collect()
    assert first() is None
