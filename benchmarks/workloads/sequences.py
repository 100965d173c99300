"""Recurrence and attention. Each model's loss is the mean squared error of its output against a target."""

from typing import Any

import numpy

from workloads import Workload


def lstm(n_layers: int, units: int, steps: int, batch_size: int) -> Workload:
    def batch(rng: numpy.random.Generator, n: int) -> tuple[numpy.ndarray, ...]:
        return tuple(rng.standard_normal((2, n, steps, units), numpy.float32))

    def for_chainer() -> Any:
        import chainer
        import chainer.functions as F
        import chainer.links as L

        class Model(chainer.ChainList):
            def forward(self, x: Any, t: Any) -> Any:
                _, _, ys = self[0](None, None, list(x))
                return F.mean_squared_error(F.stack(ys), t)

        return Model(L.NStepLSTM(n_layers, units, units, 0.0))

    def for_torch() -> Any:
        import torch

        class Model(torch.nn.ModuleList):
            def forward(self, x: Any, t: Any) -> Any:
                return torch.nn.functional.mse_loss(self[0](x)[0], t)

        return Model([torch.nn.LSTM(units, units, n_layers, batch_first=True)])

    def for_jax() -> Any:
        import jax

        jnp, sigmoid = jax.numpy, jax.nn.sigmoid

        def layer(x: Any, w: Any, u: Any, b: Any) -> Any:
            def step(state: Any, terms: Any) -> Any:
                i, f, a, o = jnp.split(terms + state[0] @ u, 4, 1)
                c = sigmoid(i) * jnp.tanh(a) + sigmoid(f) * state[1]
                h = sigmoid(o) * jnp.tanh(c)
                return (h, c), h

            return jax.lax.scan(step, (jnp.zeros_like(x[0]),) * 2, x @ w + b)[1]

        def loss(params: Any, x: Any, t: Any) -> Any:
            x = x.swapaxes(0, 1)
            for weights in params:
                x = layer(x, *weights)
            return ((x.swapaxes(0, 1) - t) ** 2).mean()

        weights = numpy.random.default_rng(0).standard_normal((n_layers, 2, units, 4 * units), "f") / units**0.5
        return [(w, u, numpy.zeros(4 * units, "f")) for w, u in weights], loss

    # Each layer has two matrices in three products each, except that the input needs no gradient.
    flops = steps * 8 * units**2 * (6 * n_layers - 1)
    title = f"NStepLSTM: {n_layers} layers of {units}, {steps} steps, batch {batch_size}"
    return Workload("lstm", title, batch_size, batch, for_chainer, for_torch, for_jax, flops=flops)


def transformer(batch_size: int, length: int, width: int, heads: int) -> Workload:
    """A block that normalizes before attention and before its ReLU layer. PyTorch gets its fused attention."""
    depth = width // heads
    layers = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]

    def batch(rng: numpy.random.Generator, n: int) -> tuple[numpy.ndarray, ...]:
        return tuple(rng.standard_normal((2, n, length, width), numpy.float32))

    def for_chainer() -> Any:
        import chainer
        import chainer.functions as F
        import chainer.links as L

        class Model(chainer.ChainList):
            def forward(self, x: Any, t: Any) -> Any:
                norm1, norm2, qkv, mix, widen, narrow = self
                x = F.reshape(x, (-1, width))
                q, k, v = F.separate(qkv(norm1(x)).reshape(-1, length, 3, heads, depth).transpose(2, 0, 3, 1, 4))
                weights = F.softmax(F.matmul(q, k, transb=True) * depth**-0.5, axis=3)
                x = x + mix(F.matmul(weights, v).transpose(0, 2, 1, 3).reshape(-1, width))
                x = x + narrow(F.relu(widen(norm2(x))))
                return F.mean_squared_error(x.reshape(t.shape), t)

        return Model(L.LayerNormalization(width), L.LayerNormalization(width), *(L.Linear(*layer) for layer in layers))

    def for_torch() -> Any:
        import torch
        from torch import nn

        class Model(nn.ModuleList):
            def forward(self, x: Any, t: Any) -> Any:
                norm1, norm2, qkv, mix, widen, narrow = self
                x = x.view(-1, width)
                q, k, v = qkv(norm1(x)).view(-1, length, 3, heads, depth).permute(2, 0, 3, 1, 4).unbind()
                x = x + mix(nn.functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(-1, width))
                x = x + narrow(torch.relu_(widen(norm2(x))))
                return nn.functional.mse_loss(x.view(t.shape), t)

        return Model([nn.LayerNorm(width), nn.LayerNorm(width), *(nn.Linear(*layer) for layer in layers)])

    def for_jax() -> Any:
        import jax

        def normalize(x: Any, gamma: Any, beta: Any) -> Any:
            return jax.nn.standardize(x) * gamma + beta

        def linear(x: Any, w: Any, b: Any) -> Any:
            return x @ w + b

        def loss(params: Any, x: Any, t: Any) -> Any:
            norm1, norm2, qkv, mix, widen, narrow = params
            q, k, v = linear(normalize(x, *norm1), *qkv).reshape(-1, length, 3, heads, depth).transpose(2, 0, 1, 3, 4)
            x = x + linear(jax.nn.dot_product_attention(q, k, v).reshape(x.shape), *mix)
            x = x + linear(jax.nn.relu(linear(normalize(x, *norm2), *widen)), *narrow)
            return ((x - t) ** 2).mean()

        rng = numpy.random.default_rng(0)
        norms = [(numpy.ones(width, "f"), numpy.zeros(width, "f")) for _ in range(2)]
        return norms + [(rng.standard_normal((m, n), "f") / m**0.5, numpy.zeros(n, "f")) for m, n in layers], loss

    flops = 6 * length * (sum(m * n for m, n in layers) + 2 * length * width)
    title = f"Transformer block: batch {batch_size}, length {length}, width {width}, {heads} heads"
    return Workload("transformer", title, batch_size, batch, for_chainer, for_torch, for_jax, flops=flops)


WORKLOADS = [lstm(n_layers=2, units=200, steps=35, batch_size=20), transformer(16, length=48, width=96, heads=4)]
