"""Random models, static beside plain, over several optimizer steps."""

import random

import numpy as np
import pytest
from pairs import DEVICES, Pair, floats

import chainer
import chainer.functions as F
import chainer.links as L

WIDTH = 8

# Each maps the chain and two values of shape (batch, WIDTH) to a third.
LAYERS = [
    lambda c, a, b: c.linear(a),
    lambda c, a, b: c.batch_norm(a),
    lambda c, a, b: c.layer_norm(a),
    lambda c, a, b: F.max_pooling_2d(c.conv(a.reshape(-1, 2, 2, 2)), 2, 1, 0).reshape(-1, 2)[:, [0, 1] * 4],
    lambda c, a, b: F.dropout(a, 0.3),
    lambda c, a, b: F.gaussian(a, F.tanh(b)),
    lambda c, a, b: F.relu(a),
    lambda c, a, b: F.tanh(a) * b,
    lambda c, a, b: F.sigmoid(a * 0.5 - c.bias),
    lambda c, a, b: a + b,
    lambda c, a, b: a - F.mean(b, axis=1, keepdims=True),
    lambda c, a, b: F.maximum(a, b * 0.5),
    lambda c, a, b: F.softmax(a),
    lambda c, a, b: F.log_softmax(a, axis=0),
    lambda c, a, b: F.concat([F.exp(F.tanh(a))[:, 3:], b[:, :3]]),
    lambda c, a, b: F.concat(F.split_axis(a, 2, 1)[::-1]),
    lambda c, a, b: F.matmul(F.softmax(F.matmul(a, b, transb=True)), a),
    lambda c, a, b: a[::-1] * chainer.Variable(b.array, requires_grad=False),
    lambda c, a, b: F.cast(F.cast(a, "d") ** 2, "f") / 4,
    lambda c, a, b: F.lstm(a, F.concat([a, b, b, a]))[1],
]


@pytest.mark.filterwarnings("error:static_graph")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", range(40))
def test_random_model(seed, device):
    rng = random.Random(seed)
    recipe = [(rng.choice(LAYERS), rng.randrange(max(i - 2, 0), i + 1), rng.randrange(i + 1)) for i in range(10)]
    returned = [-1, *rng.sample(range(1, 10), rng.randrange(3))]

    def body(self, x):
        values = [self.linear(x)]
        for layer, first, second in recipe:
            values.append(layer(self, values[first], values[second]))
        return [values[i] for i in returned]

    pair = Pair(
        body,
        device,
        linear=L.Linear(WIDTH, WIDTH),
        conv=L.Convolution2D(2, 2, 3, pad=1),
        batch_norm=L.BatchNormalization(WIDTH),
        layer_norm=L.LayerNormalization(WIDTH),
        bias=chainer.Parameter(np.linspace(-1, 1, WIDTH, dtype="f")),
    )
    batch = rng.choice([3, 16, 300])
    for _ in range(5):
        used = rng.sample(range(len(returned)), rng.randint(1, len(returned)))
        pair.step(floats(batch, WIDTH), loss=lambda ys, used=used: sum(F.mean(F.tanh(ys[i])) for i in used))
    assert pair.manager.replays >= 2 and not pair.manager.fallbacks
