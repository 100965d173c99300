"""A user's subclass may pick any plain private name that Chainer did not use."""

import inspect
import pickle
import re

import numpy as np
import pytest
from toy_runs import DEVICES, make_trainer, mlp

import chainer
import chainer.functions as F
import chainer.links as L
from chainer import optimizers, training
from chainer.training import extensions

# Chainer's own, in one or another of these families.
SHARED = {
    "_abc_impl", "_check_set_up", "_device", "_device_id", "_get_optimizer", "_init_summary",
    "_initialize_params", "_local_link_hooks", "_loss_scale", "_loss_scale_max", "_loss_scaling_is_dynamic",
    "_loss_scaling_isnan", "_loss_scaling_isnan_ever", "_fp32_param", "_print", "_update_value", "_use_cleargrads",
    "_use_fp32_update", "_within_init_scope",
}  # fmt: skip


@pytest.mark.parametrize(
    "package",
    [chainer.link, chainer.optimizer, L, optimizers, training, training.updaters, training.triggers, extensions],
)
def test_classes_have_no_plain_private_members(package):
    classes = [value for name in dir(package) if name[0] != "_" and inspect.isclass(value := getattr(package, name))]
    plain = {
        f"{cls.__name__}.{name}"
        for cls in classes
        if cls.__module__.startswith("chainer")
        and cls not in (chainer.Variable, chainer.Parameter, chainer.optimizer.Hyperparameter)
        for name in dir(cls)
        if re.fullmatch(r"_[a-z]\w*[^_]", name) and name not in SHARED
    }
    assert classes and not plain


def test_a_chain_may_have_its_own_register_method():
    class Stack(chainer.Chain):
        def __init__(self):
            super().__init__()
            self._constructed = False
            for name in "ab":
                self._register(name, L.Linear(2, 2))

        def _register(self, name, link):
            self.add_link(name, link)

    stack = Stack().copy("copy")
    assert len(list(stack.params())) == 4 and stack._constructed is False


@pytest.mark.parametrize("device", DEVICES)
def test_a_rule_and_its_optimizer_may_use_plain_names(device):
    class Rule(optimizers.adam.AdamRule):
        _kernel = _step = _state_names = None

    class Adam(optimizers.Adam):
        _rule = _configure = None
        _hooks = ["mine"]

        def create_update_rule(self):
            return Rule(self.hyperparam)

    link = L.Linear(2, 1, initialW=1).to_device(device)
    Adam().setup(link).update(lambda: F.sum(link(link.xp.ones((1, 2), "float32"))))
    np.testing.assert_allclose(np.asarray(link.W), 0.999, 1e-6)


def test_a_schedule_may_use_plain_names(tmp_path):
    class Halving(extensions.ExponentialShift):
        def __init__(self):
            super().__init__("lr", 0.5)
            self._step = self._gamma = self._value = self._bound = "mine"

    trainer = make_trainer(tmp_path, (2, "iteration"), mlp())
    trainer.extend(Halving())
    trainer.run()
    assert trainer.updater.get_optimizer("main").lr == 0.125


@pytest.mark.parametrize(
    ("make", "names"),
    [
        (lambda: L.Convolution3D(1, 1, 1), ["_constructed", "_ndim"]),
        (lambda: L.BinaryHierarchicalSoftmax(2, (0, 1)), ["_constructed", "_paths"]),
        (lambda: extensions.StepShift("lr", 0.5, 2), ["_bound"]),
        (lambda: extensions.PlotReport("loss"), ["_available"]),
    ],
)
def test_a_pickle_with_the_plain_spellings_loads(make, names):
    old = make()
    for name in names:
        vars(old)[name] = vars(old).pop(name + "_")
    assert vars(pickle.loads(pickle.dumps(old))).keys() == vars(make()).keys()
