import copy
import pickle

import numpy as np
import pytest
import scipy.optimize
from arrays import assert_close, floats, host, link_of, weights

import chainer
import chainer.functions as F
import chainer.links as L
from chainer import optimizer_hooks, serializers, training
from chainer.optimizers import LBFGS
from chainer.optimizers._line_search import CURVATURE, DECREASE, Point, strong_wolfe


def rosenbrock(link):
    x = link.x
    return F.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def regression(device):
    """A lazy network, and a loss function."""
    np.random.seed(0)
    x = floats(30, 2)
    x, t = device.send(x), device.send(np.sin(x[:, :1] * 2))
    model = chainer.Sequential(L.Linear(8), F.tanh, L.Linear(1)).to_device(device)
    return model, lambda: F.mean_squared_error(model(x), t)


def test_it_finds_rosenbrocks_minimum_about_as_soon_as_scipy(device):
    start, calls = np.tile([-1.2, 1.0], 5), []
    link = link_of(device, x=start.copy())
    optimizer = LBFGS(max_iter=500, tolerance_change=0).setup(link)
    optimizer.update(lambda: calls.append(0) or rosenbrock(link))
    options = {"gtol": 1e-7, "ftol": 0, "maxcor": 100}
    theirs = scipy.optimize.minimize(
        scipy.optimize.rosen, start, (), "L-BFGS-B", scipy.optimize.rosen_der, options=options
    )
    assert_close(link.x, theirs.x)
    assert len(calls) < 1.3 * theirs.nfev
    assert (optimizer.t, optimizer.loss) == (1, rosenbrock(link).item())


@pytest.mark.parametrize("step", [1e-6, 1e-3, 1, 1e3])
def test_the_search_meets_both_conditions(step):
    def evaluate(x):
        return Point(x, scipy.optimize.rosen(x), scipy.optimize.rosen_der(x))

    for start in map(evaluate, np.random.randn(30, 4)):
        end = strong_wolfe(evaluate, start, -start.gradient, step)
        moved = end.x - start.x
        assert end.loss < start.loss + DECREASE * (start.gradient @ moved)
        assert abs(end.gradient @ moved) <= CURVATURE * abs(start.gradient @ moved)


def test_it_steps_back_from_where_the_loss_is_not_finite(device):
    link = link_of(device, x=np.array([0.5]))
    LBFGS(lr=100).setup(link).update(lambda: F.sum(10 * link.x - F.log(link.x)))
    assert_close(link.x, 0.1, 1e-4)
    with pytest.raises(FloatingPointError, match="not finite"):
        LBFGS().setup(link).update(lambda: F.sum(F.log(-link.x)))


def test_the_loss_never_rises_in_float32(device):
    model, lossfun = regression(device)
    optimizer, losses = LBFGS().setup(model), []
    for _ in range(6):
        optimizer.update(lossfun)
        losses.append(lossfun().item())
    assert losses == sorted(losses, reverse=True) and losses[-1] == optimizer.loss < 1e-3


@pytest.mark.parametrize("updates", [0, 2])
@pytest.mark.parametrize("format", ["npz", "hdf5"])
def test_it_resumes_exactly(device, tmp_path, format, updates):
    model, lossfun = regression(device)
    lossfun()
    optimizer = LBFGS(max_iter=4, history_size=5).setup(model)
    for _ in range(updates):
        optimizer.update(lossfun)
    twin, twin_lossfun = regression(device)
    resumed = LBFGS(max_iter=4, history_size=5).setup(twin)
    for saved, loaded in (model, twin), (optimizer, resumed):
        getattr(serializers, f"save_{format}")(tmp_path / "file", saved)
        getattr(serializers, f"load_{format}")(tmp_path / "file", loaded)
    for _ in range(2):
        optimizer.update(lossfun)
        resumed.update(twin_lossfun)
    assert np.array_equal(weights(model), weights(twin)) and resumed.t == updates + 2


def test_copies_go_on_alike(device):
    optimizer = LBFGS(max_iter=3).setup(link_of(device, x=np.zeros(4)))
    optimizer.update(rosenbrock, optimizer.target)
    all_three = [optimizer, copy.deepcopy(optimizer), pickle.loads(pickle.dumps(optimizer))]
    for each in all_three:
        each.update(rosenbrock, link=each.target)
    assert len({each.loss for each in all_three}) == 1


@pytest.mark.parametrize(("stop", "resume"), [("freeze", "unfreeze"), ("disable_update", "enable_update")])
def test_frozen_parameters_stay(device, stop, resume):
    model, lossfun = regression(device)
    lossfun()
    getattr(model[0], stop)()
    optimizer = LBFGS(max_iter=3).setup(model)
    optimizer.add_hook(optimizer_hooks.WeightDecay(1e-3))
    for frozen, free in (model[0], model[2]), (model[2], model[0]):
        before = weights(frozen), weights(free)
        optimizer.update(lossfun)
        assert np.array_equal(weights(frozen), before[0]) and not np.array_equal(weights(free), before[1])
        getattr(frozen, resume)()
        getattr(free, stop)()


def test_weight_decay_gives_ridge_regression_with_a_tied_parameter(device):
    a, t = np.random.randn(9, 3), np.random.randn(9)
    link = link_of(device, w=np.zeros(3), unused=np.ones(2))
    with link.init_scope():
        link.again = link.w
    optimizer, after = LBFGS(max_iter=50, tolerance_change=0).setup(link), []
    optimizer.add_hook(optimizer_hooks.WeightDecay(0.5))
    optimizer.add_hook(lambda opt: after.append(opt.t), "note", "post")
    optimizer.update(
        lambda: F.sum((F.matmul(device.send(a), (link.w + link.again)[:, None])[:, 0] / 2 - device.send(t)) ** 2) / 2
    )
    assert_close(link.w, np.linalg.solve(a.T @ a + 0.5 * np.eye(3), a.T @ t))
    assert_close(link.unused, 0)
    assert after == [1]


def test_it_takes_turns_with_another_optimizer(device):
    model, lossfun = regression(device)
    adam, lbfgs = chainer.optimizers.Adam().setup(model), LBFGS(max_iter=2).setup(model)
    for optimizer in adam, lbfgs, adam:
        before = lossfun().item()
        optimizer.update(lossfun)
        assert lossfun().item() != before
    assert model[0].W.update_rule.t == 2


def test_an_error_leaves_the_last_accepted_weights(device):
    link, calls = link_of(device, x=np.zeros(4)), []

    def lossfun():
        calls.append(0)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return rosenbrock(link)

    optimizer = LBFGS().setup(link)
    with pytest.raises(KeyboardInterrupt):
        optimizer.update(lossfun)
    assert rosenbrock(link).item() == optimizer.loss < 3


def test_a_trainer_runs_it(device, tmp_path):
    x = floats(20, 2)
    model = L.Classifier(L.Linear(2))
    iterator = chainer.iterators.SerialIterator(chainer.datasets.TupleDataset(x, (x[:, 0] > 0).astype("int32")), 20)
    updater = training.StandardUpdater(iterator, LBFGS().setup(model), device=device)
    training.Trainer(updater, (2, "epoch"), tmp_path).run()
    assert host(model.accuracy) == 1


def test_what_it_cannot_do_is_refused():
    link = link_of(x=np.zeros(2))
    optimizer = LBFGS().setup(link)
    with pytest.raises(TypeError, match=r"update\(lossfun"):
        optimizer.update()
    with pytest.raises(TypeError, match=r"shape \(2,\)"):
        optimizer.update(lambda: link.x * 2)
    with pytest.raises(ValueError, match="true gradient"):
        optimizer.add_hook(optimizer_hooks.GradientClipping(1))
    with pytest.raises(RuntimeError, match="loss scaling"):
        optimizer.set_loss_scale(8)
    with pytest.raises(ValueError, match="history_size"):
        LBFGS(history_size=0)
    link.x.update_rule.add_hook(optimizer_hooks.Lasso(1))
    with pytest.raises(RuntimeError, match="hooks on that of /x"):
        optimizer.update(rosenbrock, link)
    link = link_of(x=np.zeros(2, "float16"))
    with pytest.raises(TypeError, match="/x is float16"):
        LBFGS().setup(link).update(rosenbrock, link)
