"""A hook sees each parameter's own, unscaled gradient."""

import pytest
from arrays import assert_close, f32, link_of

import chainer.functions as F
from chainer.optimizer_hooks import GradientClipping, WeightDecay
from chainer.optimizers import SGD


def test_the_terms_of_a_sum_share_no_gradient(device):
    model = link_of(device, a=f32([1, 2]), b=f32([10, 20]))
    optimizer = SGD(1).setup(model)
    optimizer.add_hook(WeightDecay(0.5))
    optimizer.update(lambda: F.sum((model.a + model.b) * device.send(f32([3, 4]))))
    assert_close(model.a, [1 - 3 - 0.5, 2 - 4 - 1])
    assert_close(model.b, [10 - 3 - 5, 20 - 4 - 10])


def test_a_broadcast_gradient_is_clipped_once(device):
    model = link_of(device, a=f32([0, 0, 0, 0]))
    optimizer = SGD(1).setup(model)
    optimizer.add_hook(GradientClipping(1))
    optimizer.update(lambda: F.sum(model.a))
    assert_close(model.a, -0.5)


@pytest.mark.parametrize("owner", ["optimizer", "update rule"])
def test_weight_decay_ignores_the_loss_scale(device, owner):
    model = link_of(device, a=f32([1, 2]))
    optimizer = SGD(0.25).setup(model)
    optimizer.loss_scaling(scale=128)
    (optimizer if owner == "optimizer" else model.a.update_rule).add_hook(WeightDecay(0.5))
    optimizer.update(lambda: F.sum(model.a * model.a))
    assert_close(model.a, f32([1, 2]) * (1 - 0.25 * 2.5))
