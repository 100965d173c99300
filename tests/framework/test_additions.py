"""What Chainer 7 lacks, on NumPy and core Variables: layers against PyTorch, seeding, and Variable as an array."""

import random

import numpy as np
import pytest

import chainer
import chainer.functions as F
import chainer.links as L

torch = pytest.importorskip("torch")
T = torch.nn.functional

each_device = pytest.mark.parametrize("device", ["@numpy", "native:0"])

PADDING = np.array([[True] * 5, [True] * 3 + [False] * 2])


def attention(x, p, keys=slice(None), **masks):
    x, memory = x.transpose(0, 1), x[:, keys].transpose(0, 1)
    parts = ("query", "key", "value")
    weight, bias = (torch.cat([p[f"/{part}/{name}"] for part in parts]) for name in "Wb")
    output = p["/output/W"], p["/output/b"]
    y, _ = T.multi_head_attention_forward(x, memory, memory, 6, 2, weight, bias, None, None, False, 0, *output, **masks)
    return y.transpose(0, 1)


def call(link, x):
    return link(x)


# name: the input's shape, the link, how to call it, and the same in PyTorch given x and the parameters
CASES = {
    "attention": ((2, 5, 6), lambda: L.MultiHeadAttention(6, 2), call, attention),
    "causal-attention": (
        (2, 5, 6),
        lambda: L.MultiHeadAttention(6, 2),
        lambda link, x: link(x, causal=True),
        lambda x, p: attention(x, p, attn_mask=torch.ones(5, 5, dtype=bool).triu(1)),
    ),
    "padded-attention": (
        (2, 5, 6),
        lambda: L.MultiHeadAttention(6, 2),
        lambda link, x: link(x, mask=link.device.send(PADDING[:, None, None])),
        lambda x, p: attention(x, p, key_padding_mask=torch.tensor(~PADDING)),
    ),
    "cross-attention": (
        (2, 5, 6),
        lambda: L.MultiHeadAttention(6, 2),
        lambda link, x: link(x, x[:, :3]),
        lambda x, p: attention(x, p, slice(3)),
    ),
    "rms": ((2, 3, 5), lambda: L.RMSNormalization(5), call, lambda x, p: T.rms_norm(x, [5], p["/gamma"], 1e-6)),
    "layer": (
        (2, 3, 4, 5),
        lambda: L.LayerNormalization(5),
        call,
        lambda x, p: T.layer_norm(x, [5], p["/gamma"], p["/beta"], 1e-6),
    ),
    "instance": (
        (2, 3, 4, 5),
        lambda: L.InstanceNormalization(3),
        call,
        lambda x, p: T.instance_norm(x, weight=p["/gamma"], bias=p["/beta"]),
    ),
    "same": (
        (2, 3, 6, 7),
        lambda: L.Convolution2D(3, 4, (3, 5), pad="same", dilate=2),
        call,
        lambda x, p: T.conv2d(x, p["/W"], p["/b"], padding="same", dilation=2),
    ),
    "same-even": (
        (2, 3, 7),
        lambda: L.Convolution1D(3, 4, 4, pad="same"),
        call,
        lambda x, p: T.conv1d(x, p["/W"], p["/b"], padding="same"),
    ),
    "adaptive-pooling": (
        (2, 3, 7, 5),
        chainer.Link,
        lambda _, x: F.adaptive_average_pooling_2d(x, (3, 7)),
        lambda x, _: T.adaptive_avg_pool2d(x, (3, 7)),
    ),
}


@pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")
@each_device
@pytest.mark.parametrize("name", CASES)
def test_agrees_with_torch(name, device):
    shape, make, ours, theirs = CASES[name]
    with chainer.using_config("dtype", np.float64):
        link = make()
    peers = {}
    for path, param in link.namedparams():
        param.array[...] = np.random.randn(*param.shape)
        peers[path] = torch.tensor(param.array, requires_grad=True)
    link.to_device(device)
    link.cleargrads()

    data = np.random.randn(*shape)
    x, peer = chainer.Variable(link.device.send(data)), torch.tensor(data, requires_grad=True)
    y, expected = ours(link, x), theirs(peer, peers)
    gy = np.random.randn(*y.shape)
    y.grad = link.device.send(gy)
    y.backward()
    expected.backward(torch.tensor(gy))

    gradients = [(param.grad, peers[path].grad) for path, param in link.namedparams()]
    for actual, desired in [(y, expected.detach()), (x.grad, peer.grad), *gradients]:
        np.testing.assert_allclose(np.asarray(actual), desired.numpy(), 1e-10, 1e-10)


@each_device
def test_a_seed_decides_weights_noise_and_order(device):
    def run(seed):
        chainer.seed(seed)
        link = L.Linear(8, 8).to_device(device)
        noise = F.dropout(link.device.send(np.ones(64, "f")))
        order = chainer.iterators.SerialIterator(range(20), 20).next()
        return np.asarray(link.W).tolist(), np.asarray(noise).tolist(), order, random.random()

    assert run(1) == run(1)
    assert all(one != other for one, other in zip(run(1), run(2)))


@each_device
def test_a_variable_serves_as_a_number_and_as_an_array(device):
    data = np.arange(6, dtype="f").reshape(2, 3)
    x = chainer.Variable(chainer.get_device(device).send(data.copy()))
    loss = (x.astype("float64").sum(axis=0) * x.detach().astype("float64").mean(axis=0)).mean()
    assert loss.dtype == np.float64
    assert (float(loss), f"{loss:.3f}") == (pytest.approx(83 / 6), "13.833")
    loss.backward()
    np.testing.assert_allclose(np.asarray(x.grad), [data.mean(0) / 3] * 2, 1e-6)

    views = np.asarray(x), np.from_dlpack(x), torch.from_dlpack(x), x.detach().array
    x.array += 1
    assert [view.tolist() for view in views] == [(data + 1).tolist()] * 4
