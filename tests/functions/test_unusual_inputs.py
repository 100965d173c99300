"""Empty batches, strided views, and labels and indices that repeat or are out of range."""

import pickle

import numpy as np
import pytest
from arrays import assert_close, differentiate, f32, floats, i32

import chainer.functions as F
import chainer.links as L


def test_an_empty_batch_has_zero_loss_and_gradients(device):
    layer = L.Linear(None, 4).to_device(device)
    y = layer(device.send(floats(0, 3)))
    assert y.shape == (0, 4)
    loss = F.softmax_cross_entropy(y, device.send(i32([])))
    assert_close(loss, 0)
    layer.cleargrads()
    loss.backward()
    assert_close(layer.W.grad, np.zeros((4, 3)))
    assert_close(layer.b.grad, np.zeros(4))


@pytest.mark.parametrize(
    "view",
    [lambda xp, a: a[::-1, ::-2], lambda xp, a: a.T[::-1], lambda xp, a: xp.broadcast_to(a[1, ::-1], (3, 6))],
    ids=["stepped", "transposed", "broadcast"],
)
def test_negative_and_zero_strides(device, view):
    data = floats(4, 6)
    x, exact = view(device.xp, device.send(data)), view(np, data).astype(np.float64)
    assert_close(device.xp.flip(x, 0), exact[::-1])
    assert_close(F.reshape(x, (-1,)), exact.ravel())
    assert_close(F.sum(x, axis=0), exact.sum(axis=0), atol=1e-5)
    assert_close(F.softmax(x), np.exp(exact) / np.exp(exact).sum(axis=1, keepdims=True))
    assert_close(F.linear(x, x), exact @ exact.T, atol=1e-5)
    assert_close(pickle.loads(pickle.dumps(x)), exact)


def test_a_label_is_a_class_or_is_ignored(device):
    def loss(label, **options):
        return F.softmax_cross_entropy(*device.send((f32([[1, 2, 3], [3, 1, 1]]), i32([0, label]))), **options)

    first_alone = np.log(np.exp([1.0, 2.0, 3.0]).sum()) - 1
    assert_close(loss(-1), first_alone)
    assert_close(loss(255, ignore_label=255), first_alone)
    for label in (3, 1000000, -2):
        with pytest.raises(ValueError, match=str(label)):
            loss(label)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("take", [lambda w, i: w[i], lambda w, i: F.embed_id(i, w)], ids=["get_item", "embed_id"])
def test_a_row_taken_again_adds_its_gradients(device, take, dtype):
    _, gw = differentiate(device, take, np.ones((3, 2), dtype), i32([1, 1, 2, 1]))
    assert_close(gw, [[0, 0], [3, 3], [1, 1]])
