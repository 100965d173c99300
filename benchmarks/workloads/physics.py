"""A physics-informed network: its loss has the first and second derivatives of its output."""

import itertools
from typing import Any

import numpy

from workloads import Workload

LAYERS = list(itertools.pairwise([2, 20, 20, 20, 1]))
VISCOSITY = 0.01


def batch(rng: numpy.random.Generator, n: int) -> tuple[numpy.ndarray, ...]:
    return (rng.uniform(-1, 1, (n, 2)).astype(numpy.float32),)


def for_chainer() -> Any:
    import chainer
    import chainer.functions as F
    import chainer.links as L

    class Model(chainer.ChainList):
        def forward(self, points: Any) -> Any:
            *hidden, last = self
            h = x = chainer.Variable(points)
            for layer in hidden:
                h = F.tanh(layer(h))
            u = last(h)[:, 0]
            (slope,) = chainer.grad([u], [x], enable_double_backprop=True)
            (bend,) = chainer.grad([slope[:, 0]], [x], enable_double_backprop=True)
            return F.mean((slope[:, 1] + u * slope[:, 0] - VISCOSITY * bend[:, 0]) ** 2)

    return Model(*(L.Linear(*layer) for layer in LAYERS))


def for_torch() -> Any:
    import torch

    class Model(torch.nn.ModuleList):
        def forward(self, points: Any) -> Any:
            *hidden, last = self
            h = x = points.detach().requires_grad_()
            for layer in hidden:
                h = torch.tanh(layer(h))
            u = last(h)[:, 0]
            (slope,) = torch.autograd.grad(u.sum(), x, create_graph=True)
            (bend,) = torch.autograd.grad(slope[:, 0].sum(), x, create_graph=True)
            return ((slope[:, 1] + u * slope[:, 0] - VISCOSITY * bend[:, 0]) ** 2).mean()

    return Model([torch.nn.Linear(*layer) for layer in LAYERS])


def for_jax() -> Any:
    import jax

    def network(params: Any, x: Any) -> Any:
        for w, b in params[:-1]:
            x = jax.numpy.tanh(x @ w + b)
        return (x @ params[-1][0] + params[-1][1])[:, 0]

    def loss(params: Any, x: Any) -> Any:
        slope_at = jax.grad(lambda x: network(params, x).sum())
        slope, bend = slope_at(x), jax.grad(lambda x: slope_at(x)[:, 0].sum())(x)
        return ((slope[:, 1] + network(params, x) * slope[:, 0] - VISCOSITY * bend[:, 0]) ** 2).mean()

    rng = numpy.random.default_rng(0)
    return [(rng.standard_normal((m, n), "f") / m**0.5, numpy.zeros(n, "f")) for m, n in LAYERS], loss


WORKLOADS = [
    Workload(
        "pinn",
        "Burgers' equation, 2-20-20-20-1, 128 points",
        128,
        batch,
        for_chainer,
        for_torch,
        for_jax,
        second_order=True,
    )
]
