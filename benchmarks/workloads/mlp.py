"""Classifiers made of linear layers and ReLU."""

import itertools
from typing import Any

import numpy

from workloads import Workload


def mlp(name: str, title: str, sizes: list[int], batch_size: int) -> Workload:
    layers = list(itertools.pairwise(sizes))

    def batch(rng: numpy.random.Generator, n: int) -> tuple[numpy.ndarray, ...]:
        return rng.standard_normal((n, sizes[0]), numpy.float32), rng.integers(sizes[-1], size=n, dtype=numpy.int32)

    def for_chainer() -> Any:
        import chainer
        import chainer.functions as F
        import chainer.links as L

        class Model(chainer.ChainList):
            def forward(self, x: Any, t: Any) -> Any:
                *hidden, last = self
                for layer in hidden:
                    x = F.relu(layer(x))
                return F.softmax_cross_entropy(last(x), t)

        return Model(*(L.Linear(*layer) for layer in layers))

    def for_torch() -> Any:
        import torch

        class Model(torch.nn.ModuleList):
            def forward(self, x: Any, t: Any) -> Any:
                *hidden, last = self
                for layer in hidden:
                    x = torch.relu_(layer(x))
                return torch.nn.functional.cross_entropy(last(x), t)

        return Model([torch.nn.Linear(*layer) for layer in layers])

    def for_jax() -> Any:
        import jax

        def loss(params: Any, x: Any, t: Any) -> Any:
            for w, b in params[:-1]:
                x = jax.nn.relu(x @ w + b)
            w, b = params[-1]
            return -jax.numpy.take_along_axis(jax.nn.log_softmax(x @ w + b), t[:, None], 1).mean()

        rng = numpy.random.default_rng(0)
        return [(rng.standard_normal((m, n), "f") / m**0.5, numpy.zeros(n, "f")) for m, n in layers], loss

    # Three products for each layer, except that the input needs no gradient.
    flops = 6 * sum(m * n for m, n in layers) - 2 * sizes[0] * sizes[1]
    return Workload(name, title, batch_size, batch, for_chainer, for_torch, for_jax, flops=flops)


WORKLOADS = [
    mlp("mnist", "MNIST MLP, batch 100", [784, 1000, 1000, 10], 100),
    mlp("tiny", "16-64-64-4 MLP, batch 32", [16, 64, 64, 4], 32),
    mlp("deep", "12-layer MLP of width 48, batch 32", [48] * 12 + [10], 32),
]
