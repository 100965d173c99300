import copy
import pickle

import numpy as np
import pytest

import chainer
import chainer.functions as F
import chainer.links as L
from chainer import serializers
from chainer.transforms import jacobian

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=["@numpy", "native:0"])
def device(request):
    np.random.seed(0)
    with chainer.using_config("dtype", np.float64):
        yield chainer.get_device(request.param)


def host(value):
    return chainer.get_device("@numpy").send(chainer.as_array(value))


def close(actual, expected):
    np.testing.assert_allclose(host(actual), host(expected), rtol=1e-8, atol=1e-8, strict=True)


class Net(chainer.Chain):
    """Has lazy, tied and persistent members, and a parameter of its own."""

    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.conv, self.norm = L.Convolution2D(None, 4, 3, nobias=True), L.BatchNormalization(axis=(0, 2, 3))
            self.up, self.layer_norm = L.Deconvolution2D(4, 2, 2), L.LayerNormalization()
            self.hidden, self.square, self.out = L.Linear(5), L.Linear(5, 5), L.Linear(5, 2)
            self.again = self.square
            self.scale = chainer.Parameter(1.5, ())

    def forward(self, x):
        h = self.layer_norm(self.hidden(self.up(F.relu(self.norm(self.conv(x))))))
        return self.out(self.again(F.tanh(self.square(h)))) * self.scale


def images(device, *leading):
    return device.send(np.random.normal(size=(*leading, 6, 2, 4, 4)))


@pytest.mark.parametrize("in_axes", [None, 0])
def test_members_train_as_they_would_alone(device, in_axes):
    ensemble = L.Ensemble(Net(), 3, in_axes=in_axes).to_device(device)
    optimizer = chainer.optimizers.MomentumSGD().setup(ensemble)
    x = images(device) if in_axes is None else images(device, 3)
    assert ensemble(x).shape == (3, 6, 2)
    members = [ensemble.member(i) for i in range(3)]
    for _ in range(3):
        optimizer.update(lambda: F.sum(F.sin(ensemble(x))))
    for i, member in enumerate(members):
        own, alone = x if in_axes is None else x[i], chainer.optimizers.MomentumSGD().setup(member)
        for _ in range(3):
            alone.update(lambda member=member, own=own: F.sum(F.sin(member(own))))
        for (path, stack), (same, param) in zip(ensemble.namedparams(), member.namedparams(), strict=True):
            assert path == same
            close(stack[i], param)
        close(ensemble.norm.avg_var[i], member.norm.avg_var)
        with chainer.using_config("train", False):
            close(ensemble(x)[i], member(own))
            close(
                jacobian(ensemble)(x)[i] if in_axes is None else jacobian(ensemble)(x)[i, :, :, i],
                jacobian(member)(own),
            )


def test_initial_weights(device):
    link = L.Linear(400, 30).to_device(device)
    before = host(link.W).copy()
    weights = host(L.Ensemble(link, 4).W)
    assert abs(weights.std((1, 2)) * 20 - 1).max() < 0.05 and len(np.unique(weights[:, 0, 0])) == 4
    assert abs(host(L.Ensemble(link, 4).copy("init").W).std() * 20 - 1) < 0.05
    close(L.Ensemble(link, 2, mode="copy").W, np.stack([before] * 2))
    close(link.W, before)


def test_saving_and_copying(device, tmp_path):
    ensemble, x = L.Ensemble(Net(), 2).to_device(device), images(device)
    ensemble(x)
    serializers.save_npz(tmp_path / "ensemble.npz", ensemble)
    loaded, given = (L.Ensemble(Net(), 2).to_device(device) for _ in range(2))
    serializers.load_npz(tmp_path / "ensemble.npz", loaded)
    given.copyparams(ensemble)
    with chainer.using_config("train", False):
        for other in loaded, given, ensemble.copy(), copy.deepcopy(ensemble), pickle.loads(pickle.dumps(ensemble)):
            close(other(x), ensemble(x))
    parent = chainer.Sequential(ensemble).astype("float32")
    assert {param.dtype.name for param in parent.params()} == {"float32"} and "n=2" in str(parent)


def test_noise_reports_and_frozen_parameters(device):
    model = L.Classifier(chainer.Sequential(L.Linear(3, 20).freeze(), F.dropout, L.Linear(20, 2)))
    ensemble, reporter = L.Ensemble(model, 4, mode="copy").to_device(device), chainer.Reporter()
    reporter.add_observer("main", ensemble)
    ensemble.cleargrads()
    with reporter:
        losses = ensemble(*device.send((np.ones((2, 3)), np.array([0, 1]))))
    F.sum(losses).backward()
    assert len(np.unique(host(losses))) == 4
    close(reporter.observation["main/loss"], F.mean(losses))
    assert [param.grad is None for param in ensemble.params()] == [True, True, False, False]


class Static(chainer.Chain):
    def __init__(self, ensemble):
        super().__init__()
        with self.init_scope():
            self.ensemble = ensemble

    @chainer.static_graph
    def forward(self, x):
        return F.sum(F.sin(self.ensemble(x)))


def test_in_a_static_graph(device):
    plain = L.Ensemble(Net(), 2).to_device(device)
    plain(images(device))
    static = Static(copy.deepcopy(plain))
    optimizers = [chainer.optimizers.SGD().setup(model) for model in (plain, static)]
    for _ in range(5):
        x = images(device)
        optimizers[0].update(lambda x=x: F.sum(F.sin(plain(x))))
        optimizers[1].update(static, x)
    close(static.ensemble.conv.W, plain.conv.W)
    close(static.ensemble.scale, plain.scale)
    close(static.ensemble.norm.avg_mean, plain.norm.avg_mean)


def test_in_a_static_update(device):
    plain = L.Ensemble(L.Classifier(chainer.Sequential(L.Linear(3, 4), F.dropout, L.Linear(4, 2))), 3).to_device(device)
    static, batch = copy.deepcopy(plain), device.send((np.ones((2, 3)), np.array([0, 1])))
    optimizer = chainer.optimizers.Adam().setup(plain)
    step = chainer.static_update(chainer.optimizers.Adam().setup(static), lambda x, t: F.sum(static(x, t)))
    for i in range(5):
        np.random.seed(i)
        step(*batch)
        np.random.seed(i)
        optimizer.update(lambda: F.sum(plain(*batch)))
    close(static.predictor[0].W, plain.predictor[0].W)


def test_errors_leave_it_whole(device):
    for arguments, kind in [((F.relu, 2), TypeError), ((L.Linear(2), 0), ValueError), ((L.Linear(2), 2.0), TypeError)]:
        with pytest.raises(kind):
            L.Ensemble(*arguments)
    ensemble, x = L.Ensemble(L.LSTM(3, 2), 2).to_device(device), device.send(np.ones((1, 3)))
    with pytest.raises(chainer.utils.type_check.InvalidType):
        ensemble(x[:, :2])
    assert ensemble.upward.W.shape == (2, 8, 3) and ensemble(x).shape == (2, 1, 2)
    with pytest.raises(RuntimeError, match="such as a link's state"):
        ensemble(x)
    with pytest.raises(IndexError, match="no member 2"):
        ensemble.member(2)


@pytest.mark.parametrize("inputs", [3, None])
def test_each_lstm_is_drawn(device, inputs):
    ensemble = L.Ensemble(L.StatelessLSTM(inputs, 50), 2).to_device(device)
    _, h = ensemble(None, None, device.send(np.ones((1, 3))))
    assert len(np.unique(host(h))) == 100
    assert abs(host(ensemble.lateral.W).std((1, 2)) * 50**0.5 - 1).max() < 0.05
    close(ensemble.upward.b, np.tile([0.0, 0, 1, 0], (2, 50)))
