"""A float that changes in each call becomes an input of the program."""

import math
import warnings

import numpy as np
import pytest
from pairs import DEVICES, Pair, floats, total

import chainer
import chainer.functions as F
import chainer.links as L

pytestmark = [pytest.mark.parametrize("device", DEVICES), pytest.mark.filterwarnings("error:static_graph")]


def run(body, device, times):
    pair = Pair(lambda c, x, t: body(c.a(x), t), device, a=L.Linear(3, 3))

    def step(model, t):
        model.cleargrads()
        result = model(pair.device.send(floats(4, 3)), t)
        total(result).backward()
        return result, model.a.W.grad

    for t in times:
        pair.both(lambda model, t=t: step(model, t))
    return pair


@pytest.mark.parametrize("kind", [float, np.float32, np.float64])
@pytest.mark.parametrize(
    "body",
    [
        lambda h, t: h * t,
        lambda h, t: F.sin(t - h) / t + t / (h * h + 1),
        lambda h, t: (1 - t) * h + t**2 * F.tanh(h),
        lambda h, t: h * math.exp(-t) + np.cos(t),
        lambda h, t: (h * h + 1) ** t,
        lambda h, t: F.leaky_relu(h, t),
        lambda h, t: F.dropout(h, t / 2),
        lambda h, t: h + h.xp.full((4, 1), t, "f"),
        lambda h, t: (h * max(t, 0.01), t * 2),
    ],
)
def test_arithmetic(device, body, kind):
    run(body, device, [kind(0.1 + i / 11) for i in range(8)]).assert_replayed(5)


def test_floats_in_a_container_and_in_an_attribute(device):
    def body(self, x, weights):
        self.time += 0.25
        return F.sum(self.a(x)) * weights["first"] + F.sum(x) * weights["second"] * self.time

    pair = Pair(body, device, a=L.Linear(3, 3), time=0.0)
    for i in range(8):
        weights = {"first": 1 / (i + 1), "second": 0.5}
        pair.both(lambda model, weights=weights: (model(pair.device.send(floats(2, 3)), weights), model.time))
    assert type(pair.static.time) is float
    pair.assert_replayed(5)


def test_a_branch_is_recorded_again(device):
    run(lambda h, t: h * t if t < 1 else F.tanh(h) + t, device, [0.1 + i / 6.1 for i in range(12)]).assert_replayed(7)


def test_a_value_that_had_not_moved_yet(device):
    pair = run(lambda h, t: h * t + np.minimum(t, 0.5) * h * h, device, [0.9 - i / 13 for i in range(11)])
    pair.assert_replayed(6)


def test_two_that_were_equal_at_first(device):
    times = [(t, t) for t in (0.1, 0.2, 0.3, 0.4)] + [(0.5, 0.7)]
    run(lambda h, t: h * t[0] + t[1], device, times).assert_replayed(1)


@pytest.mark.parametrize(
    "body",
    [
        lambda h, t: h * (float(t) > 0.75),
        lambda h, t: h[: int(t * 3) + 1] * 2,
        lambda h, t: h * (t.real > 0.75),
        lambda h, t: h * len(np.arange(0, t, 0.5)),
    ],
)
def test_other_uses_are_never_frozen(device, body):
    with warnings.catch_warnings(action="ignore"):
        run(body, device, [0.01 + i / 12 for i in range(12)])


def test_double_backprop_has_the_float_of_its_call(device):
    pair = Pair(lambda c, x, t: F.sum(F.tanh(x * t)), device)

    def step(model, t):
        x = chainer.Variable(pair.device.send(floats(3)))
        y, _ = model(x, t), model(x, t + 0.5)
        return chainer.grad([y], [x], enable_double_backprop=True)

    for i in range(4):
        pair.both(lambda model, i=i: step(model, 0.1 + i))
    pair.assert_replayed(5)
