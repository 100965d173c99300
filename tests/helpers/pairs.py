"""Builds a chain twice, static and plain, and runs both side by side."""

import copy

import numpy as np
from arrays import host

import chainer
import chainer.functions as F
from chainerx._nesting import leaves

DEVICES = ["@numpy", "native:0"]


def assert_same(a, b, what=""):
    assert (a is None) == (b is None), what
    if a is not None:
        assert (a.shape, a.dtype) == (b.shape, b.dtype), what
        np.testing.assert_allclose(host(a), host(b), rtol=2e-5, atol=2e-6, err_msg=what)


def floats(*shape):
    return np.random.randn(*shape).astype(np.float32)


def total(result):
    return sum(F.sum(y * y) for y in leaves(result) if isinstance(y, chainer.Variable) and y.dtype.kind == "f")


class Pair:
    def __init__(self, body, device="@numpy", options=None, **members):
        class Plain(chainer.Chain):
            runs = 0

            def __init__(self):
                super().__init__()
                with self.init_scope():
                    for name, member in copy.deepcopy(members).items():
                        setattr(self, name, member)

            def forward(self, *args, **kwargs):
                type(self).runs += 1
                return body(self, *args, **kwargs)

        class Static(Plain):
            runs = 0
            forward = chainer.static_graph(**options or {})(Plain.forward)

        self.device = chainer.get_device(device)
        self.models = self.static, self.plain = Static().to_device(self.device), Plain().to_device(self.device)
        self.optimizers = [chainer.optimizers.MomentumSGD(0.002).setup(model) for model in self.models]

    @property
    def manager(self):
        return self.static.schedule_manager

    def both(self, action):
        """Calls action(model) on each with the same random state, and checks that they leave it the same."""
        start, results, ends = np.random.get_state(), [], []
        for model in self.models:
            np.random.set_state(start)
            results.append(action(model))
            ends.append(np.random.rand())
        assert ends[0] == ends[1]
        for a, b in zip(*map(leaves, results), strict=True):
            assert type(a) is type(b)
            if hasattr(a, "shape") or a is None:
                assert_same(a, b)
            else:
                assert a == b
        self.check_state()
        return results[0]

    def step(self, *arrays, loss=total, variables=True):
        def train(model):
            xs = [self.device.send(x.copy()) for x in arrays]
            xs = [chainer.Variable(x) if variables and x.dtype.kind == "f" else x for x in xs]
            model.cleargrads()
            result = model(*xs)
            loss(result).backward()
            grads = [host(x.grad) for x in (*xs, *model.params()) if isinstance(x, chainer.Variable)]
            self.optimizers[model is self.plain].update()
            return result, grads

        return self.both(train)[0]

    def check_state(self):
        for a, b in zip(self.static.links(), self.plain.links()):
            for name, value in vars(b).items():
                if isinstance(value, (chainer.Variable, *chainer.get_array_types())):
                    assert_same(chainer.as_array(getattr(a, name)), chainer.as_array(value), name)

    def assert_replayed(self, times):
        assert not self.manager.fallbacks
        assert self.manager.replays == times, str(self.manager)
