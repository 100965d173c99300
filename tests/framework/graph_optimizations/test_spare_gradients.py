"""A static step writes over the last one's gradients only where nobody can tell."""

import numpy as np
import pytest
from arrays import floats, host

import chainer
import chainer.functions as F
import chainer.links as L


@pytest.mark.parametrize("keep", [lambda p: p.grad, lambda p: p.grad[1:], lambda p: p.grad_var, lambda p: p.grad.T])
def test_gradients_that_the_user_holds_stay_as_they_were(device, keep):
    model = L.Linear(3, 2).to_device(device)
    step = chainer.static_update(chainer.optimizers.SGD().setup(model), lambda x: F.sum(model(x)))
    held = []
    for i in range(9):
        x = floats(4, 3)
        step(device.send(x))
        np.testing.assert_allclose(host(model.W.grad), [x.sum(0)] * 2, atol=1e-5)
        if i % 3 == 0:
            held.append((keep(model.W), host(keep(model.W)).copy()))
    for gradient, values in held:
        np.testing.assert_array_equal(host(gradient), values)
    assert step.schedule_manager.replays == 7
