"""The plan of an optimizer's step gives what NumPy does, and notices every change."""

import numpy as np
import pytest
from arrays import floats, host

import chainer
import chainer.links as L
from chainer import optimizer_hooks, optimizers

CHANGES = {
    "none": lambda model, optimizer: None,
    "shared rate": lambda model, optimizer: setattr(optimizer, "lr", 0.5),
    "own rate": lambda model, optimizer: setattr(model[0].b.update_rule.hyperparam, "lr", 0.5),
    "disabled": lambda model, optimizer: model[1].disable_update(),
    "new array": lambda model, optimizer: setattr(model[0].W, "array", model[0].W.array * 2),
    "new state": lambda model, optimizer: model[0].W.update_rule.state.update(v=model[0].W.array * 1),
    "new rule": lambda model, optimizer: setattr(model[1].W, "update_rule", optimizer.create_update_rule()),
}


@pytest.mark.parametrize("change", CHANGES)
def test_decay_and_clipping(device, change):
    model = chainer.ChainList(L.Linear(3, 4), L.Linear(4, 2)).to_device(device)
    optimizer = optimizers.MomentumSGD(0.1).setup(model)
    optimizer.add_hook(optimizer_hooks.WeightDecay(0.25))
    optimizer.add_hook(optimizer_hooks.GradientClipping(1.5))
    for step in range(6):
        if step == 3:
            CHANGES[change](model, optimizer)
        params = list(model.params())
        grads = [floats(*param.shape) for param in params]
        decayed = [grad + 0.25 * host(param) for param, grad in zip(params, grads)]
        factor = min(1, 1.5 / np.sqrt(sum((grad**2).sum() for grad in decayed)))
        wanted = []
        for param, grad, true in zip(params, grads, decayed):
            param.grad, rule = device.send(grad.copy()), param.update_rule
            velocity = 0.9 * (host(rule.state["v"]) if rule.state else 0) - rule.hyperparam.lr * factor * true
            wanted.append(host(param) + velocity * rule.enabled)
        optimizer.update()
        for param, values in zip(params, wanted):
            np.testing.assert_allclose(host(param), values, rtol=1e-5, atol=1e-6)
