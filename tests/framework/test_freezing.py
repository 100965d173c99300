"""Frozen parameters, optimizer groups and AdamW's decay."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

import chainer
import chainer.functions as F
import chainer.links as L
from chainer import iterators, link_hooks, optimizer_hooks, optimizers, serializers, training

X = np.linspace(-1, 1, 12, dtype="f").reshape(4, 3)


class Net(chainer.Chain):
    def __init__(self, inputs=3):
        super().__init__()
        with self.init_scope():
            self.first, self.middle, self.last = L.Linear(inputs, 5), L.Linear(inputs and 5, 5), L.Linear(5, 2)

    def forward(self):
        return F.sum(self.last(F.tanh(self.middle(F.tanh(self.first(self.device.send(X)))))) ** 2)


def values(link):
    return {path: np.array(param) for path, param in link.namedparams()}


def assert_same(actual, expected, atol=0):
    assert actual.keys() == expected.keys()
    for path in actual:
        np.testing.assert_allclose(actual[path], expected[path], rtol=0, atol=atol, err_msg=path)


def assert_frozen(model):
    model.cleargrads()
    model().backward()
    assert [param.grad is None for param in model.params()] == [False] * 4 + [True] * 2
    assert not any(param.requires_grad for param in model.middle.params())


@pytest.mark.parametrize("staged", [False, True])
@pytest.mark.parametrize("before_setup", [False, True])
def test_training_matches_pytorch_as_a_layer_is_frozen_and_unfrozen(device, before_setup, staged):
    torch = pytest.importorskip("torch")
    model = Net().to_device(device)
    theirs = {path: torch.tensor(array, requires_grad=True) for path, array in values(model).items()}
    biases = [tensor for path, tensor in theirs.items() if path.endswith("b")]
    weights = [tensor for path, tensor in theirs.items() if path.endswith("W")]
    peer = torch.optim.AdamW(
        [{"params": weights}, {"params": biases, "weight_decay": 0}], 0.1, eps=1e-12, weight_decay=0.3
    )
    if before_setup:
        model.middle.freeze()
    optimizer = optimizers.AdamW(0.1, eps=1e-12, weight_decay=0.3).setup(model, groups={"*/b": {"weight_decay": 0}})
    optimizer.add_hook(optimizer_hooks.GradientClipping(0.5))
    if staged:
        optimizer.add_hook(lambda _: None, "plain")

    for step, frozen in enumerate([True, True, True, False, False, True, True, False]):
        model.middle.freeze() if frozen else model.middle.unfreeze()
        optimizer.alpha = 0.1 / (step + 1)
        optimizer.update(model)
        if step == 2:
            rule = model.middle.W.update_rule
            assert (model.middle.W.grad, rule.state, rule.t) == (None, None, 0)

        for path, tensor in theirs.items():
            tensor.requires_grad_(not (frozen and "middle" in path))
        for group in peer.param_groups:
            group["lr"] = optimizer.alpha
        peer.zero_grad()
        h = torch.tensor(X)
        for name in "first", "middle":
            h = torch.tanh(h @ theirs[f"/{name}/W"].T + theirs[f"/{name}/b"])
        ((h @ theirs["/last/W"].T + theirs["/last/b"]) ** 2).sum().backward()
        torch.nn.utils.clip_grad_norm_(theirs.values(), 0.5)
        peer.step()
    assert_same(values(model), {path: tensor.detach().numpy() for path, tensor in theirs.items()}, 1e-4)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "hook", [optimizer_hooks.WeightDecay(0.5), optimizer_hooks.Lasso(0.5), optimizer_hooks.GradientNoise(1)]
)
def test_hooks_and_zeroing_pass_frozen_parameters_by(device, hook):
    model = Net().to_device(device)
    optimizer = optimizers.MomentumSGD().setup(model)
    optimizer.add_hook(hook)
    optimizer.loss_scaling()
    optimizer.update(model)
    before = values(model.middle.freeze())
    model.zerograds()
    model.addgrads(model.copy().unfreeze())
    optimizer.update(model)
    assert_same(values(model.middle), before)
    assert model.middle.W.grad is None
    assert model.update_enabled and not model.middle.update_enabled


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.copy("share"),
        lambda model: model.copy("init"),
        copy.deepcopy,
        lambda model: pickle.loads(pickle.dumps(model)),
        lambda model: model.to_device("native:0").to_device("native:1"),
        lambda model: model.to_device("@numpy"),
    ],
)
@pytest.mark.parametrize("inputs", [3, None])
def test_it_survives_copying_and_moving(device, change, inputs):
    model = Net(inputs).to_device(device)
    if inputs:
        model()
    model.middle.freeze()
    model = change(model)
    assert_frozen(model)
    model.unfreeze()().backward()
    assert np.asarray(model.middle.W.grad_var).any()


def test_a_shared_copy_is_frozen_by_itself(device):
    model = Net().to_device(device)
    twin = model.copy()
    twin.middle.freeze()
    optimizers.SGD().setup(model).update(model)
    assert_frozen(twin)
    assert model.middle.W.grad is not None
    assert_same(values(twin), values(model))


def test_a_tied_parameter_is_frozen_everywhere(device):
    first, second = L.Linear(3, 3), L.Linear(3, 3)
    second.W = first.W
    model = chainer.Sequential(first, second, F.sum).to_device(device)
    before = np.array(first.freeze().W)
    optimizers.AdamW(weight_decay=0.5).setup(model).update(model, device.send(X))
    np.testing.assert_array_equal(np.array(second.W), before)
    assert np.array(second.b).all()


def test_a_gradient_needs_the_parameter_unfrozen_in_both_passes(device):
    link, x = L.Linear(3, 1).to_device(device), chainer.Variable(device.send(X))
    link.cleargrads()
    early, unused = F.sum(link(x)), F.sum(link(x))
    during = F.sum(link.freeze()(x))
    unused.backward()
    assert link.b.grad is None
    link.unfreeze()
    during.backward()
    assert link.b.grad is None
    early.backward()
    assert link.b.grad.item() == 4
    assert link.b.name == "b"


class Square(chainer.FunctionNode):
    def forward(self, inputs):
        self.retain_inputs((0,))
        return (inputs[0] ** 2,)


@pytest.mark.parametrize("function", [F.tanh, F.square, lambda h: Square().apply((h,))[0]])
def test_nothing_is_kept_for_frozen_layers(function):
    model = Net().freeze()
    h = model.first(X)
    y = model.middle(function(h))
    array = weakref.ref(h.array)
    del h
    gc.collect()
    assert array() is None and not y.requires_grad


def test_the_core_builds_no_graph_for_frozen_layers():
    assert not Net().to_device("native:0").freeze()().chx_array.is_backprop_required()


def test_a_snapshot_has_no_state_for_them_and_resumes(device, tmp_path):
    runs = []
    for _ in range(2):
        model = Net().to_device(device)
        model.middle.freeze()
        runs.append((model, optimizers.Adam(0.1).setup(model)))
    runs[0][1].update(runs[0][0])
    for saved, loaded in zip(*runs):
        serializers.save_npz(tmp_path / "file", saved)
        serializers.load_npz(tmp_path / "file", loaded)
    assert {"first/W/m", "middle/W/m"} & set(np.load(tmp_path / "file")) == {"first/W/m"}
    for model, optimizer in runs:
        assert_frozen(model)
        optimizer.update(model.unfreeze())
    assert_same(*(values(model) for model, _ in runs))


@pytest.mark.filterwarnings("ignore:optimizer.lr")
@pytest.mark.parametrize("processes", [False, True])
def test_the_copies_of_a_parallel_updater_follow(processes):
    class Total(L.Linear):
        def forward(self, x):
            return F.sum(super().forward(x))

    model = Total(3, 1)
    optimizer, batches = optimizers.SGD().setup(model), [iterators.SerialIterator(X, 4) for _ in range(2)]
    model.b.requires_grad = False
    if processes:
        updater = training.updaters.MultiprocessParallelUpdater(batches, optimizer, devices=["@numpy"] * 2)
    else:
        updater = training.updaters.ParallelUpdater(
            batches[0], optimizer, devices={"main": "@numpy", "other": "@numpy"}
        )
    updater.update()
    model.W.requires_grad, model.b.requires_grad = False, True
    updater.update()
    updater.finalize()
    assert model.W.grad is None and model.b.grad.item() == (8 if processes else 4)


def test_a_scale_that_a_hook_adds_later_is_frozen_too():
    link = L.Linear(2).add_hook(link_hooks.SpectralNormalization(use_gamma=True)).freeze()
    assert not link(X).requires_grad


def test_static_graphs_follow(device):
    class Static(Net):
        forward = chainer.static_graph(Net.forward)

    results = []
    for kind in Net, Static:
        chainer.seed(0)
        model = kind().to_device(device)
        optimizer = optimizers.Adam(0.1).setup(model)
        for step in range(12):
            model.middle.unfreeze() if step // 3 % 2 else model.middle.freeze()
            optimizer.update(model)
        results.append(values(model))
    assert_same(*results, atol=1e-6)


def test_later_groups_override_earlier_ones():
    model = Net()
    groups = {"*/b": {"lr": 0, "momentum": 0.5}, "last/*": {"lr": 2}}
    optimizer = optimizers.MomentumSGD(1).setup(model, groups)
    optimizer.lr = 3
    found = {path: tuple(param.update_rule.hyperparam.get_dict().values()) for path, param in model.namedparams()}
    assert [found[path] for path in ("/first/W", "/first/b", "/last/W", "/last/b")] == [
        (3, 0.9),
        (0, 0.5),
        (2, 0.9),
        (2, 0.5),
    ]


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"*/bias": {"lr": 1}}, r"nothing in the model matches '\*/bias'"),
        ({"*/b": {"alpha": 1}}, "sets alpha"),
        ({"*": 1}, "dict"),
    ],
)
def test_a_bad_group_changes_nothing(groups, message):
    model, optimizer = Net(), optimizers.SGD()
    with pytest.raises((ValueError, TypeError), match=message):
        optimizer.setup(model, groups)
    assert optimizer.target is None and model.first.W.update_rule is None


def test_the_two_decays_are_not_mixed_up():
    with pytest.raises(ValueError, match="not both"):
        optimizers.AdamW(weight_decay_rate=0.1, weight_decay=0.1)
    link = L.Linear(1, 1, initialW=1)
    link.cleargrads()
    optimizer = optimizers.Adam(0.5).setup(link)
    with pytest.warns(UserWarning, match="no effect"):
        optimizer.hyperparam.weight_decay = 0.5
    optimizer.update()
    assert link.W.item() == 1
    optimizer = pickle.loads(pickle.dumps(optimizers.AdamW(0.5, eta=0.5).setup(link)))
    optimizer.weight_decay = 0.5
    optimizer.update()
    assert optimizer.target.W.item() == 0.875
