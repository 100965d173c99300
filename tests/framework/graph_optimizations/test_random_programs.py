"""Random methods with containers, effects, several outputs and changing state give the plain results or warn."""

import random
import warnings

import numpy as np
import pytest
from pairs import DEVICES, Pair, floats

import chainer
import chainer.functions as F
import chainer.links as L


def remember(c, a, b, box, t):
    c.memory[0], old = a, c.memory[0]
    return old + b


def deliver(c, a, b, box, t):
    box["out"].append(a * 2)
    return b + box["in"]


def rebind(c, a, b, box, t):
    c.last = {"pair": (a, b)}
    return a * b


def slope(c, a, b, box, t):
    leaf = chainer.Variable(a.array)
    return b + chainer.grad([F.tanh(c.first(leaf))], [leaf], enable_double_backprop=True)[0]


def learn(c, a, b, box, t):
    F.sum(c.second(a.array) ** 2).backward()
    return b * 1


def clear(c, a, b, box, t):
    c.second.cleargrads()
    return a - b


def report(c, a, b, box, t):
    chainer.report({"mean": F.mean(a), "time": t})
    return a + 1


def count(c, a, b, box, t):
    c.calls[0] += 1
    return a * (c.calls[0] > 7)


REPLAYED = [
    remember, deliver, rebind, slope, learn, clear, report,
    lambda c, a, b, box, t: F.tanh(c.first(a)),
    lambda c, a, b, box, t: c.norm(a),
    lambda c, a, b, box, t: F.dropout(a) + b,
    lambda c, a, b, box, t: a * t + b * (1 - t),
    lambda c, a, b, box, t: F.relu(a) if "relu" in c.modes else F.sigmoid(a),
    lambda c, a, b, box, t: F.concat(F.split_axis(a * b, [1], 1)[::-1]),
    lambda c, a, b, box, t: F.cast(F.cast(a, "d") * 0.5, "f") + F.maximum(a, b),
]  # fmt: skip
ODD = [
    count,
    lambda c, a, b, box, t: a if c.rng.random() < 0.8 else b * 2,
    lambda c, a, b, box, t: a * float(a.array.max() > 1.5),
    lambda c, a, b, box, t: a * 2 if t > 0.5 else b * 3,
    lambda c, a, b, box, t: a + c.first.b.array.sum(),
]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", range(40))
def test_random_program(seed, device):
    rng = random.Random(seed)
    is_odd = seed % 4 == 0
    recipe = [(rng.choice(REPLAYED + ODD * is_odd), rng.randint(0, i), rng.randint(0, i)) for i in range(7)]
    returned = [-1, *rng.sample(range(7), rng.randrange(3))]

    def body(self, x, box, t):
        values = [self.first(x)]
        for operation, a, b in recipe:
            values.append(operation(self, values[a], values[b], box, t))
        return [values[i] for i in returned]

    pair = Pair(body, device, first=L.Linear(3, 3), second=L.Linear(3, 3), norm=L.BatchNormalization(3))
    for model in pair.models:
        model.cleargrads()
        vars(model).update(calls=[0], modes={"relu"}, rng=np.random.default_rng(0), last=None)

    def step(model, index, used, between):
        def new():
            return chainer.Variable(pair.device.send(floats(4, 3)))

        model.modes, model.memory = {"relu" if index < 9 else "sigmoid"}, [new()]
        if index % 3 == 0:
            model.cleargrads()
        x, box, reporter = new(), {"in": new(), "out": []}, chainer.Reporter()
        with reporter:
            ys = model(x, box, 0.03 + index / 15)
        results = [*ys, *box["out"], *model.memory]
        slopes = chainer.grad([F.sum(ys[0] ** 2)], results) if between else ()
        sum(F.mean(F.tanh(results[i % len(results)])) for i in used).backward()
        gradients = [v.grad for v in (x, box["in"], *model.params())]
        return results, slopes, gradients, model.last, model.calls, reporter.observation

    with warnings.catch_warnings(action="ignore"):
        for index in range(14):
            used, between = rng.sample(range(6), 2), rng.random() < 0.5
            pair.both(lambda model, index=index, used=used, between=between: step(model, index, used, between))
    assert is_odd or (pair.manager.replays >= 5 and not pair.manager.fallbacks), pair.manager
