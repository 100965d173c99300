"""static_graph gives what the plain chain gives."""

import numpy as np
from helpers import check, close, differentiate, f32, host, same_gradients, static_and_plain

import chainer
import chainer.functions as F
import chainer.links as L


def case_static_graph_gradients_on_later_iterations():
    """Static ReLU networks have the plain gradients at any batch size."""
    np.random.seed(0)
    for name, body in [
        ("inner relu", lambda c, x: c.second(F.relu(c.first(x)))),
        ("final relu", lambda c, x: F.relu(c.second(c.first(x)))),
    ]:
        static, plain = static_and_plain(body, first=L.Linear(3, 8), second=L.Linear(8, 2))
        for step, size in enumerate([4, 4, 4, 2, 4, 2]):
            what = f"{name}, step {step}"
            x = f32(np.random.randn(size, 3))
            outputs = []
            for model in (static, plain):
                model.cleargrads()
                y = model(chainer.Variable(x))
                F.sum(y * y).backward()
                outputs.append(host(y))
            close(what + ", output", *outputs, atol=1e-5)
            same_gradients(what, static, plain)


def case_static_graph_dropout_and_batch_statistics():
    """A static chain draws new dropout masks and updates statistics once."""
    np.random.seed(0)
    static, _ = static_and_plain(lambda c, x: F.dropout(x * 1))
    masks = set()
    for _ in range(3):
        y, gx = differentiate(chainer.get_device("@numpy"), static, np.ones((2, 100), np.float32))
        close("gradient through dropout", gx, y)
        masks.add(y.tobytes())
    check(len(masks) == 3, "the same dropout mask was used again")

    static, plain = static_and_plain(lambda c, x: c.bn(x), bn=L.BatchNormalization(3, use_beta=False))
    for step in range(3):
        x = f32(np.random.randn(6, 3) + 5)
        for model in (static, plain):
            model.cleargrads()
            F.sum(model(chainer.Variable(x)) ** 3).backward()
        close("running mean", static.bn.avg_mean, plain.bn.avg_mean)
        close("running variance", static.bn.avg_var, plain.bn.avg_var)
        same_gradients(f"step {step}", static, plain)


def case_static_graph_called_twice():
    """Two calls of a static chain in one iteration both add gradients."""
    np.random.seed(0)
    static, plain = static_and_plain(lambda c, x: c.layer(x), layer=L.Linear(3, 3))
    for step in range(3):
        x = f32(np.random.randn(4, 3))
        for model in (static, plain):
            model.cleargrads()
            F.sum(model(F.tanh(model(chainer.Variable(x)))) ** 2).backward()
        same_gradients(f"step {step}", static, plain)
