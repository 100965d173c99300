import copy
import pickle
import warnings
from collections import defaultdict

import numpy as np
import pytest

import chainer
import chainer.functions as F
import chainer.links as L
import chainerx
from chainer import optimizer_hooks as H
from chainer import optimizers as O
from chainer import serializers
from chainer.backends.cuda import to_cpu
from chainer.optimizer import Hyperparameter


def link_of(device="@numpy", dtype="f", **values):
    link = chainer.Link()
    with link.init_scope():
        for name, value in values.items():
            setattr(link, name, chainer.Parameter(np.array(value, dtype)))
    return link.to_device(device)


def step(optimizer, grad):
    param = optimizer.target.a
    param.grad = param.device.send(np.array(grad, param.dtype))
    optimizer.update()
    return to_cpu(param.array).copy()


# Each reference takes the state, the step number, the parameter and the gradient, and returns the change.


def average(s, key, value, decay):
    s[key] = decay * s[key] + (1 - decay) * value
    return s[key]


def momentum(s, t, p, g):
    s["v"] = 0.9 * s["v"] - 0.1 * g
    return s["v"]


def adagrad(s, t, p, g):
    s["h"] += g * g
    return -0.1 * g / (np.sqrt(s["h"]) + 1e-8)


def adadelta(s, t, p, g):
    change = -np.sqrt((s["x"] + 0.01) / (average(s, "g", g * g, 0.95) + 0.01)) * g
    average(s, "x", change**2, 0.95)
    return change


def graves(s, t, p, g):
    s["d"] = 0.9 * s["d"] - 0.1 * g / np.sqrt(average(s, "n", g * g, 0.95) - average(s, "g", g, 0.95) ** 2 + 1e-4)
    return s["d"]


def smorms3(s, t, p, g):
    keep = 1 - 1 / (s["extra memory"] + 2)
    x = average(s, "g", g, keep) ** 2 / average(s, "g2", g * g, keep)
    s["extra memory"] = (s["extra memory"] + 1) * (1 - x)
    return -g * np.minimum(x, 0.3) / np.sqrt(s["g2"])


def msvag(s, t, p, g):
    m, v = average(s, "m", g, 0.9) / (1 - 0.9**t), average(s, "v", g * g, 0.9) / (1 - 0.9**t)
    rho = min(0.1**2 * (1 - 0.9 ** (2 * t)) / ((1 - 0.9**2) * (1 - 0.9**t) ** 2), 0.9999)
    return -0.5 * (0.1 * m * m**2 / (m**2 + rho * (v - m**2) / (1 - rho)) + 0.2 * p)


def adam(eta=1, decay=0, amsgrad=False, bounded=False):
    def change(s, t, p, g):
        v = average(s, "v", g * g, 0.5)
        s["peak"] = np.maximum(s["peak"], v)
        rate = 0.1 * np.sqrt(1 - 0.5**t) / (1 - 0.9**t) / (np.sqrt(s["peak"] if amsgrad else v) + 1e-8)
        if bounded:
            rate = np.clip(rate, 0.3 * t / (t + 1), 0.3 * (t + 1) / t)
        return -eta * (rate * average(s, "m", g, 0.9) + decay * p)

    return change


RULES = {
    "SGD": (lambda: O.SGD(0.1), lambda s, t, p, g: -0.1 * g),
    "MomentumSGD": (lambda: O.MomentumSGD(0.1), momentum),
    "CorrectedMomentumSGD": (lambda: O.CorrectedMomentumSGD(0.1), momentum),
    "NesterovAG": (lambda: O.NesterovAG(0.1), lambda s, t, p, g: 0.81 * momentum(s, t, p, g) - 0.19 * g),
    "AdaGrad": (lambda: O.AdaGrad(0.1), adagrad),
    "AdaDelta": (lambda: O.AdaDelta(eps=0.01), adadelta),
    "RMSprop": (lambda: O.RMSprop(eps=0.1), lambda s, t, p, g: -0.01 * g / (average(s, "s", g * g, 0.99) ** 0.5 + 0.1)),
    "RMSprop inside": (
        lambda: O.RMSprop(eps=0.1, eps_inside_sqrt=True),
        lambda s, t, p, g: -0.01 * g / (average(s, "s", g * g, 0.99) + 0.1) ** 0.5,
    ),
    "RMSpropGraves": (lambda: O.RMSpropGraves(0.1), graves),
    "SMORMS3": (lambda: O.SMORMS3(0.3), smorms3),
    "MSVAG": (lambda: O.MSVAG(eta=0.5, weight_decay_rate=0.2), msvag),
    "Adam": (lambda: O.Adam(0.1, beta2=0.5), adam()),
    "AdamW": (lambda: O.AdamW(0.1, beta2=0.5, eta=0.5, weight_decay_rate=0.2), adam(0.5, 0.2)),
    "AMSGrad": (lambda: O.AMSGrad(0.1, beta2=0.5), adam(amsgrad=True)),
    "AdaBound": (lambda: O.AdaBound(0.1, beta2=0.5, final_lr=0.3, gamma=1), adam(bounded=True)),
    "AMSBound": (lambda: O.AMSBound(0.1, beta2=0.5, final_lr=0.3, gamma=1), adam(amsgrad=True, bounded=True)),
}


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize(("dtype", "shape", "tolerance"), [("d", (), 1e-10), ("f", (3, 7), 1e-3), ("e", (5,), 1e-2)])
def test_rules_follow_their_formulas(device, name, dtype, shape, tolerance):
    make, reference = RULES[name]
    expected, state = np.random.uniform(-1, 1, shape), defaultdict(float)
    optimizer = make().setup(link_of(device, dtype, a=expected))
    for t in range(1, 5):
        grad = np.random.normal(size=shape)
        expected = expected + reference(state, t, expected, grad)
        np.testing.assert_allclose(step(optimizer, grad), expected, tolerance, tolerance / 2)
    assert all(device.is_array_supported(a) and a.dtype == dtype for a in optimizer.target.a.update_rule.state.values())


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("dtype", ["e", "f"])
def test_a_zero_gradient_changes_nothing(device, name, dtype):
    assert step(RULES[name][0]().setup(link_of(device, dtype, a=[0])), [0]) == 0


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("steps", [0, 2])
def test_resuming_gives_the_same_next_step(device, name, steps, tmp_path):
    whole = RULES[name][0]().setup(link_of(a=[1, 2]))
    for _ in range(steps):
        step(whole, np.random.randn(2))
    serializers.save_npz(tmp_path / "optimizer.npz", whole)
    resumed = RULES[name][0]().setup(link_of(device, a=whole.target.a.array))
    serializers.load_npz(tmp_path / "optimizer.npz", resumed)
    np.testing.assert_allclose(step(resumed, [3, -1]), step(whole, [3, -1]), 1e-5)
    assert resumed.t == whole.t


@pytest.mark.parametrize(("saved", "error"), [(O.SGD(), KeyError), (O.Adam(), ValueError)])
def test_another_optimizers_file_is_refused(saved, error, tmp_path):
    step(saved.setup(link_of(a=[1])), [1])
    serializers.save_npz(tmp_path / "optimizer.npz", saved)
    optimizer = O.Adam().setup(link_of(a=[1, 2]))
    with pytest.raises(error, match="a/m"):
        serializers.load_npz(tmp_path / "optimizer.npz", optimizer)
    assert optimizer.t == 0 and optimizer.target.a.update_rule.state is None


def test_a_layer_that_never_ran_can_be_resumed(tmp_path):
    optimizer = O.Adam().setup(L.Linear(2))
    optimizer.target.cleargrads()
    optimizer.update()
    serializers.save_npz(tmp_path / "optimizer.npz", optimizer)
    resumed = O.Adam().setup(L.Linear(2))
    serializers.load_npz(tmp_path / "optimizer.npz", resumed)
    assert resumed.target.W.update_rule.state is None and set(resumed.target.b.update_rule.state) == {"m", "v"}


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda o: pickle.loads(pickle.dumps(o))])
def test_a_copied_optimizer_keeps_its_state_and_inheritance(device, duplicate):
    optimizer = O.MomentumSGD(1, 0.5).setup(link_of(device, a=[0]))
    step(optimizer, [2])
    other = duplicate(optimizer)
    other.lr = 10
    assert step(other, [1]) == -13 and step(optimizer, [1]) == -4


def test_the_state_follows_the_parameter():
    optimizer = O.MomentumSGD(1, 0.5).setup(link_of(a=[0]))
    for name, expected in ("@numpy", -1), ("native:0", -2.5), ("native:1", -4.25), ("@numpy", -6.125):
        link = optimizer.target.to_device(name)
        assert step(optimizer, [1]) == expected and link.device.is_array_supported(link.a.update_rule.state["v"])


def test_hyperparameters_inherit():
    root = Hyperparameter()
    root.a = 1
    child = Hyperparameter(root)
    grandchild = Hyperparameter(child)
    child.a, root.b = 2, 3
    root.a = 4
    assert grandchild.get_dict() == {"a": 2, "b": 3} and grandchild.parent is child
    del child.a, root.b
    assert repr(grandchild) == "Hyperparameter(a=4)" and not hasattr(grandchild, "b")


def test_each_rule_can_differ(device):
    link = link_of(device, a=[0], frozen=[0], own=[0], unreached=[1])
    optimizer = O.SGD(5).setup(link)
    optimizer.lr = 1
    link.own.update_rule.hyperparam.lr = 3
    link.frozen.update_rule.enabled = False
    optimizer.update(lambda scale: F.sum(link.a + link.frozen + link.own) * scale, scale=2)
    assert [param.item() for param in link.params()] == [-2, 0, -6, 1]
    assert link.unreached.grad.tolist() == [0] and link.frozen.update_rule.t == 0
    link.disable_update()
    assert not link.update_enabled
    link.enable_update()
    assert link.frozen.update_rule.enabled


def test_a_rule_alone_has_its_optimizers_defaults():
    rule = O.AdamRule(beta1=0.5)
    assert (rule.hyperparam.alpha, rule.hyperparam.beta1) == (0.001, 0.5)
    with pytest.raises(RuntimeError, match="first update"):
        rule.alpha_t  # noqa: B018


def test_a_tied_parameter_is_updated_once(device):
    layer = L.Linear(1, 1, nobias=True, initialW=1)
    model = chainer.Sequential(layer, layer).to_device(device)
    optimizer = O.SGD(0.25).setup(model)
    optimizer.add_hook(H.WeightDecay(1))
    optimizer.update(lambda: F.sum(model(device.send(np.ones((1, 1), "f")))))
    assert layer.W.item() == 1 - 0.25 * (2 + 1)


class SumRule(chainer.UpdateRule):
    def init_state(self, param):
        self.state["total"] = param.xp.zeros_like(param.array)

    def update_core_cpu(self, param):
        self.state["total"] = self.state["total"] + np.asarray(param.grad)
        param.array = param.array - self.state["total"]


class DoubledSGDRule(O.SGDRule):
    def update_core_cpu(self, param):
        assert isinstance(param.array, np.ndarray)
        super().update_core_cpu(param)
        super().update_core_cpu(param)


@pytest.mark.parametrize(("rule", "expected"), [(SumRule, -3), (lambda: DoubledSGDRule(lr=1), -4)])
def test_a_users_rule_for_numpy_serves_every_device(device, rule, expected):
    class Custom(chainer.GradientMethod):
        def create_update_rule(self):
            return rule()

    optimizer = Custom().setup(link_of(device, a=[0]))
    step(optimizer, [1])
    assert step(optimizer, [1]) == expected and optimizer.target.a.device == device


def test_overridden_stages_run_without_hooks():
    class Cautious(O.SGD):
        def is_safe_to_update(self):
            return False

    patched = O.SGD().setup(link_of(a=[0]))
    patched.is_safe_to_update = lambda: False
    assert step(Cautious().setup(link_of(a=[0])), [1]) == step(patched, [1]) == 0


def test_the_order_of_hooks():
    optimizer = O.SGD(1).setup(link_of(a=[0]))
    rule, seen = optimizer.target.a.update_rule, []

    def hook(name):
        return lambda *args: seen.append((name, len(args), optimizer.t, optimizer.target.a.item()))

    for timing in "post", "pre":
        optimizer.add_hook(hook("optimizer"), timing, timing)
        rule.add_hook(hook("rule"), timing, timing)
    step(optimizer, [1])
    assert seen == [("optimizer", 1, 0, 0), ("rule", 2, 1, 0), ("rule", 2, 1, -1), ("optimizer", 1, 1, -1)]
    for owner in optimizer, rule:
        with pytest.raises(KeyError):
            owner.add_hook(abs, "pre")
        owner.remove_hook("pre")
        owner.remove_hook("post")
    step(optimizer, [1])
    assert len(seen) == 4


def clip_by_hand(optimizer):
    for param in optimizer.target.params():
        param.grad[...] = param.grad.clip(-1, 1)


NOISE = np.random.RandomState(0).normal(0, 0.5, 2)
HOOKS = [
    (H.WeightDecay(0.5), [4.5, -6]),
    (H.Lasso(0.5), [3.5, -4.5]),
    (H.GradientClipping(1), [0.6, -0.8]),
    (H.GradientClipping(6), [3, -4]),
    (H.GradientHardClipping(-1, 2), [2, -1]),
    (H.GradientLARS(weight_decay=3), [3, -4]),
    (H.GradientLARS(threshold=6, weight_decay=1), [6, -8]),
    (H.GradientNoise(0.25), [3, -4] + NOISE),
    (clip_by_hand, [1, -1]),
]


@pytest.mark.parametrize(("hook", "gradient"), HOOKS)
@pytest.mark.parametrize("scale", [None, 128])
@pytest.mark.parametrize("dtype", ["e", "f"])
def test_hooks_do_not_depend_on_the_loss_scale(device, hook, gradient, scale, dtype):
    link = link_of(device, dtype, a=[3, -4])
    optimizer = O.SGD(1).setup(link)
    optimizer.add_hook(hook)
    if scale:
        optimizer.loss_scaling(scale=scale)
    optimizer.update(lambda: F.sum(link.a * link.a) / 2)
    np.testing.assert_allclose([3, -4] - to_cpu(link.a.array), gradient, 3e-3)


def test_a_hook_on_a_rule_does_not_depend_on_the_loss_scale(device):
    link = link_of(device, a=[2])
    optimizer = O.SGD(1).setup(link)
    optimizer.set_loss_scale(64)
    link.a.update_rule.add_hook(H.WeightDecay(0.5))
    optimizer.update(lambda: F.sum(link.a * 3))
    assert link.a.item() == -2


def test_clipping_survives_squares_that_overflow(device):
    optimizer = O.SGD(1).setup(link_of(device, a=[0, 0]))
    optimizer.add_hook(H.GradientClipping(1))
    np.testing.assert_allclose(step(optimizer, [3e30, 4e30]), [-0.6, -0.8], 1e-6)


def test_dynamic_loss_scaling(device):
    link = link_of(device, a=[0])
    optimizer = O.SGD(1).setup(link)
    optimizer.loss_scaling(interval=2)
    scales = []
    for slope in 1, 1, np.inf, 1, 1:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            optimizer.update(lambda slope=slope: F.sum(link.a + link.a * 0) * slope)
        assert any("/a is not finite" in str(warning.message) for warning in caught) == (slope == np.inf)
        scales.append(optimizer._loss_scale)
    assert scales == pytest.approx([2, 4, 2, 8**0.5, 4]) and link.a.item() == pytest.approx(-4)


def test_a_scaled_gradient_too_small_for_float16_reaches_the_master(device):
    link = link_of(device, "e", a=[0])
    optimizer = O.SGD(2.0**20).setup(link)
    optimizer.use_fp32_update()
    optimizer.add_hook(H.WeightDecay(0))
    link.a.grad, link.a._loss_scale = device.send(np.array([2.0**-14], "e")), 2.0**15
    optimizer.update()
    assert link.a.item() == -(2.0**-9)


def test_master_weights_keep_small_steps_and_are_saved(device, tmp_path):
    def make(value):
        optimizer = O.SGD(1e-4)
        optimizer.use_fp32_update()
        return optimizer.setup(link_of(device, "e", a=value))

    optimizer = make([1])
    for _ in range(10):
        value = step(optimizer, [1])
        serializers.save_npz(tmp_path / "optimizer.npz", optimizer)
        optimizer = make(value)
        serializers.load_npz(tmp_path / "optimizer.npz", optimizer)
    assert value == np.float16(0.999)
    optimizer.target.a.array[...] = 5
    assert step(optimizer, [0]) == 5

    np.savez(tmp_path / "old.npz", **{"t": 1, "epoch": 0, "a/t": 1})
    serializers.load_npz(tmp_path / "old.npz", optimizer)
    assert step(optimizer, [1e4]) == 4


@pytest.mark.parametrize("stray", [L.Linear(1, 1), chainer.Parameter(0, 1), [L.Linear(1, 1)], {"k": L.Linear(1, 1)}])
def test_setup_warns_of_unregistered_parameters(stray):
    model = chainer.Chain(inner=chainer.Chain(layer=L.Linear(1, 1)))
    model.aliases = [model.inner.layer, model.inner.layer.W, chainer.Link(), chainerx.ones(1)]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        O.SGD().setup(model)
    model.inner.stray = stray
    with pytest.warns(UserWarning, match="/inner/stray will not be trained"):
        O.SGD().setup(model)


def test_old_hook_names_warn():
    with pytest.deprecated_call():
        assert isinstance(chainer.optimizer.WeightDecay(1), H.WeightDecay)


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda o: O.SGD().update(), RuntimeError),
        (lambda o: O.SGD().add_hook(abs), RuntimeError),
        (lambda o: o.setup([]), TypeError),
        (lambda o: o.add_hook(1), TypeError),
        (lambda o: o.add_hook(abs, timing="during"), ValueError),
        (lambda o: o.remove_hook("absent"), KeyError),
        (lambda o: o.loss_scaling(scale=0), ValueError),
        (lambda o: o.loss_scaling(interval=0), ValueError),
        (lambda o: o.new_epoch(auto=True), RuntimeError),
        (lambda o: step(O.Adam(eps=1e-60).setup(o.target), [1]), ValueError),
    ],
)
def test_misuse(misuse, error):
    with pytest.raises(error):
        misuse(O.SGD().setup(link_of(a=[0])))
