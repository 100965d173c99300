"""Gradients at the ends of their dtype's range."""

import numpy as np
import pytest
from arrays import assert_close, f16, host, link_of
from toy_runs import DEVICES

import chainer
import chainer.functions as F
from chainer import optimizer_hooks as H
from chainer import optimizers as O

pytestmark = [pytest.mark.parametrize("device", DEVICES), pytest.mark.filterwarnings("ignore::RuntimeWarning")]

SCALE_FREE = [O.Adam, O.AdamW, O.AMSGrad, O.AdaGrad, O.AdaDelta, O.RMSprop, O.RMSpropGraves, O.SMORMS3,
              lambda: O.RMSprop(eps_inside_sqrt=True)]  # fmt: skip
OTHERS = [O.SGD, O.MomentumSGD, O.CorrectedMomentumSGD, O.NesterovAG, O.AdaBound, O.AMSBound, O.MSVAG]


def after(make, device, dtype, gradients, hook=None):
    link = link_of(device, w=np.ones(2, dtype))
    optimizer = make().setup(link)
    if hook:
        optimizer.add_hook(hook)
    for size in gradients:
        link.w.grad = link.device.send(np.array([size, 1], dtype))
        optimizer.update()
    return host(link.w)


@pytest.mark.parametrize("make", SCALE_FREE)
@pytest.mark.parametrize("spike", [1e20, -3e38])
def test_a_spike_moves_the_weights_as_in_double_precision(device, make, spike):
    exact = after(make, device, "d", [spike, 1, 1])
    assert_close(after(make, device, "f", [spike, 1, 1]), exact)
    assert_close(after(make, device, "d", [spike * 1e200, 1, 1]), exact)


@pytest.mark.parametrize("make", SCALE_FREE + OTHERS)
@pytest.mark.parametrize(("dtype", "spike"), [("e", 3e4), ("f", 1e30), ("d", 1e300)])
def test_only_an_infinite_gradient_ruins_the_weights(device, make, dtype, spike):
    assert np.isfinite(after(make, device, dtype, [spike, 1, 1])).all()
    assert not np.isfinite(after(make, device, dtype, [np.inf, 1, 1])[0])


@pytest.mark.parametrize(("dtype", "spike"), [("e", 6e4), ("f", 1e20), ("f", 3e38), ("d", 1e300)])
def test_clipping_keeps_the_direction_of_a_spike(device, dtype, spike):
    assert_close(after(lambda: O.SGD(512), device, dtype, [spike], H.GradientClipping(2**-10)), [0.5, 1], atol=1e-5)


@pytest.mark.parametrize("hook", [None, H.GradientClipping(1)])
def test_the_loss_scale_carries_a_tiny_gradient_to_the_master_weights(device, hook):
    link = link_of(device, w=f16([1, 1]), unused=f16([1]))
    optimizer = O.SGD(1e5).setup(link)
    optimizer.use_fp32_update()
    optimizer.loss_scaling(scale=2.0**14)
    if hook:
        optimizer.add_hook(hook)
    for _ in range(20):
        optimizer.update(lambda: F.sum(link.w * 1e-4) * 1e-4)
    assert_close(link.w, 1 - 20 * 1e5 * 1e-8, atol=1e-3)


def test_the_loss_scale_does_not_leak_into_another_model(device):
    links = [link_of(device, w=f16([1])) for _ in range(2)]
    first, second = (O.SGD(0.25).setup(link) for link in links)
    first.use_fp32_update()
    first.loss_scaling(scale=64)
    first.update(lambda: F.sum(links[0].w + links[1].w))
    second.update()
    assert [host(link.w).item() for link in links] == [0.75, 0.75]


def test_a_master_copy_leaves_a_plain_initializer_alone(device):
    def fill(array):
        array[...] = 1

    fill.dtype = np.float16
    link = chainer.Link()
    link.add_param("w", initializer=fill)
    optimizer = O.SGD().setup(link.to_device(device))
    optimizer.use_fp32_update()
    optimizer.update()
    link.w.initialize(2)
    assert fill.dtype is np.float16 and link.w.dtype == np.float16


@pytest.mark.parametrize(("hook", "gradient"), [(H.GradientLARS(), 8), (H.WeightDecay(0.5), 5), (H.Lasso(4), 5)])
@pytest.mark.parametrize("master", [False, True])
def test_a_hook_does_not_overflow_a_scaled_gradient(device, hook, gradient, master):
    link = link_of(device, w=f16([8]))
    optimizer = O.SGD(0.5).setup(link)
    optimizer.use_fp32_update(master)
    optimizer.loss_scaling(scale=2.0**15)
    optimizer.add_hook(hook)
    optimizer.update(lambda: F.sum(link.w))
    assert_close(link.w, 8 - 0.5 * gradient)
