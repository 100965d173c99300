"""Tracing whole models."""

import concurrent.futures
import functools

import numpy as np
import pytest

import chainer
import chainer.functions as F
import chainer.links as L
import chainerx as cx
from chainer._support.model_trace import trace_model

X = np.random.default_rng(0).normal(size=(2, 4, 3)).astype("float32")


class Net(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.first = L.Linear(3)
            self.norm = L.BatchNormalization(axis=0)
            self.cell = L.LSTM(3, 3)
            self.second = L.Linear(3, 3).add_hook(chainer.link_hooks.SpectralNormalization())
            self.tied = L.Linear(3, 3)
            self.again = L.Linear(3, 3)
        self.again.W = self.tied.W
        self.shift = np.arange(3, dtype="float32")

    def forward(self, x):
        h = self.cell(F.dropout(self.norm(self.first(x))))
        y = self.again(self.tied(self.second(h))) + self.xp.ones(3, "float32")
        chainer.report({"y": y}, self)
        return y


def run(traced, *arrays):
    return cx.to_numpy(traced.program(*map(cx.array, arrays)))


def expected(model, *args):
    with chainer.using_config("train", False):
        return chainer.backend.CpuDevice().send(model(*args).array)


@pytest.mark.parametrize("device", ["@numpy", "native:0"])
def test_a_lazy_tied_and_hooked_model(device):
    model = Net().to_device(device)
    with chainer.Reporter().scope({}):
        traced = trace_model(model, [X])
    assert model.cell.h is None
    assert model.device.name == device
    np.testing.assert_allclose(run(traced, -X), expected(model, model.device.send(-X)), rtol=1e-5)
    paths = {traced.path_of(value) for value in traced.program.constants}
    assert {"/first/W", "/norm/avg_mean", "/second/W_u", "/again/W"} <= paths
    assert "/tied/W" not in paths | traced.parameters.keys()


def test_training_mode_changes_nothing():
    model = Net()
    model.second.delete_hook("SpectralNormalization")
    model(X)
    h, mean, state = model.cell.h, model.norm.avg_mean.copy(), np.random.get_state()
    trace_model(model, [X], train=True)
    assert model.cell.h is h
    assert model.norm.N == 0
    np.testing.assert_array_equal(model.norm.avg_mean, mean)
    np.testing.assert_equal(np.random.get_state(), state)


def test_callables_that_hold_links():
    cell, other = L.LSTM(12, 3), L.Linear(3, 2)

    class Holder:
        def __init__(self):
            self.links = [cell, other]

        def __call__(self, x):
            return self.links[1](self.links[0](x))

    def both(first, x):
        return other(first(x))

    want = expected(Holder(), X)
    cell.reset_state()
    for f in Holder(), Holder().__call__, lambda x: other(cell.forward(x)), functools.partial(both, cell):
        traced = trace_model(f, [X])
        assert cell.h is None
        assert len(traced.parameters) == 5
        np.testing.assert_allclose(run(traced, X), want, rtol=1e-5)


def test_numpy_inside_forward():
    class Masked(chainer.Link):
        def forward(self, x):
            mask = self.xp.triu(self.xp.ones((4, 3))) > 0
            best = self.xp.where(x.array > 0, x.array, self.xp.zeros_like(x.array, dtype=self.xp.float32))
            best = np.float32([1, 2, 3]) - best * (np.arange(3) < x.array)
            y = F.where(np.broadcast_to(mask, x.shape), x, best) * np.float32([1, 2, 3])
            return F.concat([y - chainer.Variable(np.ones(3, "float32")), F.tanh(np.ones_like(X))])

    traced = trace_model(Masked(), [chainer.Variable(X)])
    np.testing.assert_allclose(run(traced, -X), expected(Masked(), chainer.Variable(-X)), rtol=1e-6)


def test_a_numpy_buffer_that_is_filled_again():
    def f(x):
        buffer = np.empty(3, "float32")
        for step in range(3):
            buffer[:] = step
            x = x + buffer
        return x

    np.testing.assert_allclose(run(trace_model(f, [chainer.Variable(X)]), X), X + 3, rtol=1e-6)


def test_a_mask_that_is_set_at_a_list_of_indices():
    def f(x):
        mask = cx.zeros_like(x)
        mask[:, [0, 2]] = 1
        return x * mask

    np.testing.assert_array_equal(run(trace_model(f, [X]), X), X * np.float32([[1], [0], [1], [0]]))


def test_nested_inputs_and_outputs():
    def f(pair, scale, *, named):
        return {"sum": (pair[0] + pair[1]) * scale, "rest": [F.relu(named["x"]), None]}

    traced = trace_model(f, [[X, chainer.Variable(X)], 2.0], {"named": {"x": X}})
    result = traced.program(*map(cx.array, (X, 2 * X, -X)))
    np.testing.assert_allclose(cx.to_numpy(result["sum"]), 6 * X, rtol=1e-6)
    np.testing.assert_array_equal(cx.to_numpy(result["rest"][0]), np.maximum(-X, 0))
    assert result["rest"][1] is None


class Cube(chainer.FunctionNode):
    def forward(self, inputs):
        return (inputs[0] ** 3,)


class OldCube(chainer.Function):
    forward = Cube.forward


def test_refusals():
    with pytest.raises(cx.TraceError, match="Cube computes outside the core"):
        trace_model(lambda x: Cube().apply((x,)), [X])
    with pytest.raises(cx.TraceError, match="OldCube"):
        trace_model(lambda x: OldCube()(x), [X])
    with pytest.raises(cx.TraceError, match="reads values on the host"):
        trace_model(lambda x: x if x.sum() > 0 else -x, [X])
    with pytest.raises(TypeError, match="complex64"):
        trace_model(F.identity, [X.astype("complex64")])
    with pytest.raises(TypeError, match="incompatible array types"):
        F.add(chainer.Variable(X), chainer.Variable(cx.array(X)))


def test_a_node_taken_whole():
    traced = trace_model(lambda x: Cube().apply((x + 1,))[0], [X], whole_nodes={"Cube"})
    assert [each.name for each in traced.program.operations if "node" in each.op.tags] == ["Cube"]
    np.testing.assert_allclose(run(traced, -X), (1 - X) ** 3, rtol=1e-5)


def test_threads():
    model = chainer.Sequential(L.Linear(5), F.relu, L.Linear(2))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: run(trace_model(model, [X]), X), range(8)))
    for result in results:
        np.testing.assert_allclose(result, expected(model, X), rtol=1e-5)
