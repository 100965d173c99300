"""A static step does what optimizer.update does, bit for bit."""

import copy
import functools

import numpy as np
import pytest
from pairs import DEVICES, floats, host

import chainer
import chainer.functions as F
import chainer.links as L
from chainer import optimizer_hooks, optimizers, training
from chainer.training import extensions

pytestmark = [pytest.mark.parametrize("device", DEVICES), pytest.mark.filterwarnings("error:static_graph")]


def classifier():
    layers = L.Linear(None, 8), L.BatchNormalization(8), F.relu, F.dropout, L.Linear(None, 3)
    return L.Classifier(chainer.Sequential(*layers))


def assert_identical(a, b):
    for (name, x), (_, y) in zip(a.namedparams(), b.namedparams(), strict=True):
        np.testing.assert_array_equal(host(x), host(y), name)
        assert (x.grad is None) == (y.grad is None), name
        if x.grad is not None:
            np.testing.assert_array_equal(host(x.grad), host(y.grad), name)


class Sign(chainer.UpdateRule):
    def update_core_cpu(self, param):
        param.array -= 0.01 * np.sign(param.grad)


class SignDescent(chainer.GradientMethod):
    def create_update_rule(self):
        return Sign(self.hyperparam)


def halve(optimizer):
    for param in optimizer.target.params():
        param.grad *= 0.5


SETUPS = {
    "plain": lambda o: None,
    "hooks": lambda o: (
        o.add_hook(optimizer_hooks.WeightDecay(0.1)),
        o.add_hook(optimizer_hooks.GradientClipping(0.5)),
    ),
    "own hook": lambda o: o.add_hook(halve),
    "fixed scale": lambda o: o.loss_scaling(scale=128),
    "dynamic scale": lambda o: o.loss_scaling(interval=3),
    "frozen": lambda o: o.target.predictor[0].freeze(),
}


@pytest.mark.parametrize(
    ("kind", "setup"),
    [
        *((optimizers.Adam, name) for name in SETUPS),
        *((kind, "plain") for kind in (optimizers.MomentumSGD, optimizers.AdaDelta, SignDescent)),
    ],
)
def test_steps(device, kind, setup):
    models, losses = [], []
    for static in False, True:
        np.random.seed(0)
        models.append(model := classifier().to_device(device))
        optimizer = kind().setup(model)
        SETUPS[setup](optimizer)
        step = chainer.static_update(optimizer, model)
        for i in range(12):
            x, t = model.device.send((floats(6, 4), np.random.randint(3, size=6).astype("i")))
            if kind is optimizers.Adam:
                optimizer.alpha = 0.01 / (1 + i)
            if static and i != 7:
                loss = step(x, t)
            else:
                optimizer.update(model, x, t)
                loss = model.loss
            losses.append(float(loss.array))
        assert optimizer.t == 12
    assert_identical(*models)
    assert losses[:12] == losses[12:] and step.schedule_manager.replays >= 7


def test_two_optimizers_keywords_and_a_changing_weight(device):
    def train(static):
        np.random.seed(0)
        both = chainer.ChainList(L.Linear(3, 3), L.Linear(3, 1)).to_device(device)
        both.cleargrads()
        maker, judge = both
        losses = [
            lambda x, *, weight: F.mean(judge(maker(x)) ** 2) * weight,
            lambda x, weight: F.mean(judge(x) - weight),
        ]
        steps = []
        for link, loss in zip(both, losses):
            optimizer = optimizers.Adam().setup(link)
            steps.append(
                chainer.static_update(optimizer, loss)
                if static
                else lambda *a, o=optimizer, f=loss, **k: o.update(f, *a, **k)
            )
        for i in range(7):
            for step in steps[::-1]:
                step(both.device.send(floats(4, 3)), weight=1 / (i + 3))
        assert not static or [step.schedule_manager.replays for step in steps] == [4, 4]
        return both

    assert_identical(train(False), train(True))


def test_lbfgs(device):
    model = L.Linear(3, 1).to_device(device)
    other = copy.deepcopy(model)
    x, y = model.device.send((floats(20, 3), floats(20, 1)))
    step = chainer.static_update(optimizers.LBFGS().setup(model), lambda: F.mean_squared_error(model(x), y))
    optimizer = optimizers.LBFGS().setup(other)
    for _ in range(3):
        step()
        optimizer.update(lambda: F.mean_squared_error(other(x), y))
    assert_identical(model, other)
    assert step.schedule_manager.replays > 0


@pytest.mark.parametrize("accumulate", [1, 2])
def test_a_trainer_reports_and_resumes_exactly(device, accumulate, tmp_path):
    def train(out, iterations, static):
        np.random.seed(0)
        data = chainer.datasets.TupleDataset(floats(22, 4), np.random.randint(3, size=22).astype("i"))
        model = classifier()
        iterator = chainer.iterators.SerialIterator(data, 4)
        optimizer = optimizers.Adam().setup(model)
        updater = training.StandardUpdater(iterator, optimizer, device=device, static=static, accumulate=accumulate)
        trainer = training.Trainer(updater, (iterations, "iteration"), tmp_path / out)
        trainer.extend(extensions.ExponentialShift("alpha", 0.9))
        trainer.extend(log := extensions.LogReport(trigger=(5, "iteration")))
        trainer.extend(extensions.snapshot(autoload=True), trigger=(10, "iteration"))
        trainer.run()
        assert not static or updater.schedule_manager.replays > 0
        return model, [(entry["main/loss"], entry["main/accuracy"]) for entry in log.log]

    wanted, log = train("eager", 20, False)
    train("static", 10, True)
    found, static_log = train("static", 20, True)
    assert_identical(wanted, found)
    assert log == static_log


def test_freezing_and_adapting_in_mid_run(device):
    models = []
    for static in False, True:
        np.random.seed(0)
        models.append(model := classifier().to_device(device))
        optimizer = optimizers.AdamW().setup(model)
        step = chainer.static_update(optimizer, model) if static else functools.partial(optimizer.update, model)
        for i in range(20):
            if i in (5, 10):
                model.predictor[0].freeze() if i == 5 else model.unfreeze()
            if i == 15:
                model.freeze().replace_links(L.Linear, lambda link: L.LoRA(link, 2))
                optimizer.setup(model, {"*/A": {"alpha": 0.1}})
            step(*model.device.send((floats(6, 4), np.random.randint(3, size=6).astype("i"))))
    assert_identical(*models)
    assert step.schedule_manager.replays >= 12


def test_a_loss_that_is_a_bare_core_array(device):
    model = L.Linear(3, 1).to_device("native:0")
    other, x = copy.deepcopy(model), model.device.send(floats(4, 3))
    step = chainer.static_update(optimizers.SGD().setup(model), lambda: F.sum(model(x) ** 2).chx_array)
    optimizer = optimizers.SGD().setup(other)
    for _ in range(4):
        step()
        optimizer.update(lambda: F.sum(other(x) ** 2).chx_array)
    assert_identical(model, other)
    assert step.schedule_manager.replays == 2


def test_bad_arguments(device):
    with pytest.raises(TypeError, match="an optimizer first"):
        chainer.static_update(classifier(), optimizers.SGD())
    with pytest.raises(RuntimeError, match="setup"):
        chainer.static_update(optimizers.SGD(), F.sum)(floats(3))
