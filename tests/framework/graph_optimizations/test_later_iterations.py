"""What a recording could freeze by mistake: masks, batch statistics, and the inputs of an earlier call."""

import numpy as np
import pytest
from arrays import assert_close, differentiate, floats
from pairs import Pair

import chainer.functions as F
import chainer.links as L

pytestmark = pytest.mark.filterwarnings("error:static_graph")  # Falling back would pass too.


@pytest.mark.parametrize(
    "body",
    [lambda c, x: c.second(F.relu(c.first(x))), lambda c, x: F.relu(c.second(c.first(x)))],
    ids=["inner", "final"],
)
def test_relu_at_changing_batch_sizes(device, body):
    pair = Pair(body, device, first=L.Linear(3, 8), second=L.Linear(8, 2))
    for size in [4, 4, 4, 2, 4, 2]:
        pair.step(floats(size, 3))


def test_each_dropout_mask_is_new_and_serves_backward(device):
    static, masks = Pair(lambda c, x: F.dropout(x * 1), device).static, set()
    for _ in range(4):
        y, gx = differentiate(device, static, np.ones((2, 100), np.float32))
        assert_close(gx, y)
        masks.add(y.tobytes())
    assert len(masks) == 4


def test_batch_statistics_are_updated_once(device):
    pair = Pair(lambda c, x: c.norm(x), device, norm=L.BatchNormalization(3, use_beta=False))
    for _ in range(3):
        pair.step(floats(6, 3) + 5, loss=lambda y: F.sum(y**3))


def test_a_chain_applied_to_its_own_output(device):
    def gradients(model):
        model.cleargrads()
        F.sum(model(F.tanh(model(x))) ** 2).backward()
        return [param.grad for param in model.params()]

    pair = Pair(lambda c, x: c.layer(x), device, layer=L.Linear(3, 3))
    for _ in range(3):
        x = F.identity(device.send(floats(4, 3)))
        pair.both(gradients)
