"""What an optimizer trains, and its warnings about what it does not."""

import numpy as np
import pytest
from arrays import f32, host, link_of
from toy_runs import DEVICES, state_of

import chainer
import chainer.functions as F
from chainer import optimizers as O

pytestmark = pytest.mark.filterwarnings("error")


def pair(device):
    return chainer.Chain(body=link_of(w=f32([1])), head=link_of(w=f32([1]))).to_device(device)


def step(optimizer):
    model = optimizer.target
    optimizer.update(lambda: F.sum(model.body.w + model.head.w))
    return [host(param).item() for param in model.params()]


@pytest.mark.parametrize("device", DEVICES)
def test_freezing_before_setup(device):
    model = pair(device)
    model.disable_update()
    model.head.enable_update()
    optimizer = O.SGD(1).setup(model)
    assert step(optimizer) == [1, 0] and not model.body.update_enabled
    with pytest.warns(UserWarning, match="setup thaws"):
        optimizer.setup(model)
    assert step(optimizer) == [0, -1]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("hooked", [False, True])
def test_a_head_replaced_after_setup_warns_once(device, hooked):
    model = pair(device)
    optimizer = O.SGD(1).setup(model)
    if hooked:
        optimizer.add_hook(chainer.optimizer_hooks.GradientNoise(0))
    del model.head
    model.add_link("head", link_of(device, w=f32([1])))
    with pytest.warns(UserWarning, match="'w' joined the model after"):
        assert step(optimizer) == [0, 1]
    assert step(optimizer) == [-1, 1]
    model.head.w.update_rule = optimizer.create_update_rule()
    model.body.w.update_rule = None
    assert step(optimizer) == [-1, 0]


@pytest.mark.parametrize(
    ("make", "name"), [(O.Adam, "weight_decay"), (O.SGD, "learning_rate"), (O.SGD, "momentum"), (O.AdaDelta, "lr")]
)
def test_a_hyperparameter_that_nothing_reads_warns(make, name):
    optimizer = make().setup(link_of(w=f32([1])))
    for owner in optimizer, optimizer.target.w.update_rule.hyperparam, optimizer.hyperparam:
        with pytest.warns(UserWarning, match=f"setting {name} has no effect") as caught:
            setattr(owner, name, 0.1)
        assert caught[0].filename == __file__
    optimizer.note = "other attributes are free"
    own = type("Own", (make,), {})()
    setattr(own, name, 0.1)
    setattr(own.hyperparam, name, 0.1)


def test_replacing_a_parameter_by_a_variable_warns_except_in_a_hook():
    link = chainer.links.Linear(2, 2).add_hook(chainer.link_hooks.WeightStandardization())
    link(np.ones((1, 2), "f"))
    link.W.array += 1
    link.b = chainer.Parameter(0, 2)
    with pytest.warns(UserWarning, match="Parameter W of Linear is being replaced by a Variable") as caught:
        link.W += 1
    assert caught[0].filename == __file__


@pytest.mark.parametrize("device", DEVICES)
def test_a_users_rule_is_called_for_a_parameter_without_an_array(device):
    seen = []

    class Rule(chainer.UpdateRule):
        def update_core_cpu(self, param):
            seen.append(param.array)

    class Method(chainer.GradientMethod):
        def create_update_rule(self):
            return Rule()

    Method().setup(chainer.links.Linear(2, nobias=True).to_device(device)).update()
    assert seen == [None]


def test_a_lazy_layer_first_called_since_the_last_update_resumes():
    saved, loaded = (O.Adam().setup(chainer.links.Linear(2)) for _ in range(2))
    saved.target.cleargrads()
    saved.update()
    for optimizer in saved, loaded:
        optimizer.target(np.ones((1, 3), "f"))
    chainer.serializers.NpzDeserializer(state_of(saved)).load(loaded)
    assert loaded.target.W.update_rule.t == 1 and loaded.target.W.update_rule.state is None
