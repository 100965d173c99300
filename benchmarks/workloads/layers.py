"""One vocabulary of layers for Rechain and for PyTorch, so that a model is written once.

A model is a function that makes its layers from such an object, and returns its forward pass. Each word stands for what
a user of that framework would write for speed.
"""

from collections.abc import Callable
from typing import Any

import numpy

from workloads import Workload

Layer = Callable[..., Any]


class Rechain:
    def __init__(self) -> None:
        import chainer
        import chainer.functions as F
        import chainer.links as L

        class Model(chainer.ChainList):
            def forward(self, *batch: Any) -> Any:
                return self.function(*batch)

        self.F, self.L, self.model = F, L, Model()
        self.relu, self.leaky_relu, self.gelu, self.silu = F.relu, F.leaky_relu, F.gelu, F.silu
        self.tanh, self.sigmoid, self.permute, self.concat, self.unstack = (
            F.tanh,
            F.sigmoid,
            F.transpose,
            F.concat,
            F.separate,
        )
        self.cross_entropy, self.mean_squared_error = F.softmax_cross_entropy, F.mean_squared_error

    def keep(self, link: Any) -> Layer:
        self.model.append(link)
        return link

    def linear(self, inputs: int, outputs: int, bias: bool = True) -> Layer:
        link = self.keep(self.L.Linear(inputs, outputs, not bias))
        return lambda x: link(x, x.ndim - 1)

    def conv(
        self, inputs: int, outputs: int, ksize: int, stride: int = 1, pad: int = 0, groups: int = 1, bias: bool = True
    ) -> Layer:
        return self.keep(self.L.Convolution2D(inputs, outputs, ksize, stride, pad, not bias, groups=groups))

    def conv_1d(self, inputs: int, outputs: int, ksize: int, pad: int = 0, dilate: int = 1) -> Layer:
        return self.keep(self.L.Convolution1D(inputs, outputs, ksize, 1, pad, dilate=dilate))

    def deconv(self, inputs: int, outputs: int, ksize: int, stride: int, pad: int) -> Layer:
        return self.keep(self.L.Deconvolution2D(inputs, outputs, ksize, stride, pad))

    def embedding(self, count: int, size: int) -> Layer:
        return self.keep(self.L.EmbedID(count, size))

    def batch_norm(self, size: int) -> Layer:
        return self.keep(self.L.BatchNormalization(size))

    def group_norm(self, groups: int, size: int) -> Layer:
        return self.keep(self.L.GroupNormalization(groups, size))

    def layer_norm(self, size: int) -> Layer:
        return self.keep(self.L.LayerNormalization(size))

    def rms_norm(self, size: int) -> Layer:
        return self.keep(self.L.RMSNormalization(size))

    def attention(self, q: Any, k: Any, v: Any, causal: bool = False) -> Any:
        return self.F.scaled_dot_product_attention(q, k, v, causal=causal)

    def halves(self, x: Any) -> Any:
        return self.F.split_axis(x, 2, 1)

    def max_pool(self, x: Any, ksize: int, stride: int, pad: int) -> Any:
        return self.F.max_pooling_2d(x, ksize, stride, pad, cover_all=False)

    def image_mean(self, x: Any) -> Any:
        return self.F.mean(x, (2, 3))

    def upsample(self, x: Any) -> Any:
        return self.F.unpooling_2d(x, 2, cover_all=False)

    def gather(self, x: Any, rows: Any) -> Any:
        return self.F.embed_id(rows, x)

    def scatter_add(self, x: Any, rows: Any, addends: Any) -> Any:
        return self.F.scatter_add(x, rows, addends)


class PyTorch:
    def __init__(self) -> None:
        import torch

        class Model(torch.nn.ModuleList):
            def forward(self, *batch: Any) -> Any:
                return self.function(*batch)

        self.nn, self.F, self.model = torch.nn, torch.nn.functional, Model()
        self.relu, self.gelu, self.silu = torch.relu_, self.F.gelu, self.F.silu
        self.tanh, self.sigmoid, self.permute, self.concat, self.unstack = (
            torch.tanh,
            torch.sigmoid,
            torch.permute,
            torch.cat,
            torch.unbind,
        )
        self.cross_entropy, self.mean_squared_error = self.F.cross_entropy, self.F.mse_loss

    def keep(self, module: Any) -> Layer:
        self.model.append(module)
        return module

    def linear(self, inputs: int, outputs: int, bias: bool = True) -> Layer:
        return self.keep(self.nn.Linear(inputs, outputs, bias))

    def conv(
        self, inputs: int, outputs: int, ksize: int, stride: int = 1, pad: int = 0, groups: int = 1, bias: bool = True
    ) -> Layer:
        return self.keep(self.nn.Conv2d(inputs, outputs, ksize, stride, pad, groups=groups, bias=bias))

    def conv_1d(self, inputs: int, outputs: int, ksize: int, pad: int = 0, dilate: int = 1) -> Layer:
        return self.keep(self.nn.Conv1d(inputs, outputs, ksize, 1, pad, dilate))

    def deconv(self, inputs: int, outputs: int, ksize: int, stride: int, pad: int) -> Layer:
        return self.keep(self.nn.ConvTranspose2d(inputs, outputs, ksize, stride, pad))

    def embedding(self, count: int, size: int) -> Layer:
        return self.keep(self.nn.Embedding(count, size))

    def batch_norm(self, size: int) -> Layer:
        return self.keep(self.nn.BatchNorm2d(size))

    def group_norm(self, groups: int, size: int) -> Layer:
        return self.keep(self.nn.GroupNorm(groups, size))

    def layer_norm(self, size: int) -> Layer:
        return self.keep(self.nn.LayerNorm(size))

    def rms_norm(self, size: int) -> Layer:
        return self.keep(self.nn.RMSNorm(size))

    def attention(self, q: Any, k: Any, v: Any, causal: bool = False) -> Any:
        return self.F.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=k.shape[1] < q.shape[1])

    def leaky_relu(self, x: Any) -> Any:
        return self.F.leaky_relu_(x, 0.2)

    def halves(self, x: Any) -> Any:
        return x.chunk(2, 1)

    def max_pool(self, x: Any, ksize: int, stride: int, pad: int) -> Any:
        return self.F.max_pool2d(x, ksize, stride, pad)

    def image_mean(self, x: Any) -> Any:
        return x.mean((2, 3))

    def upsample(self, x: Any) -> Any:
        return self.F.interpolate(x, scale_factor=2)

    def gather(self, x: Any, rows: Any) -> Any:
        return x.index_select(0, rows)

    def scatter_add(self, x: Any, rows: Any, addends: Any) -> Any:
        return x.index_add(0, rows, addends.to(x.dtype))


Layers = Rechain | PyTorch


def written_once(
    model: Callable[[Layers], Layer],
    title: str,
    batch_size: int,
    batch: Callable[[numpy.random.Generator, int], tuple[numpy.ndarray, ...]],
    training: bool = True,
) -> Workload:
    """The workload that is named as the function ``model``."""

    def build(layers: Layers) -> Any:
        layers.model.function = model(layers)
        return layers.model

    return Workload(
        model.__name__, title, batch_size, batch, lambda: build(Rechain()), lambda: build(PyTorch()), None, training
    )
