"""Convolutional networks. Each is described once, as a list of layers, and built from that for every framework."""

import functools
from typing import Any, NamedTuple

import numpy

from workloads import Workload


class Conv(NamedTuple):
    """A padded convolution with no bias, then batch normalization."""

    inputs: int
    outputs: int
    ksize: int
    stride: int = 1
    groups: int = 1


class Residual(NamedTuple):
    body: list[Any]
    shortcut: list[Any]


class Linear(NamedTuple):
    inputs: int
    outputs: int


def small_cnn() -> list[Any]:
    return [Conv(1, 32, 3), "relu", "max_pool", Conv(32, 64, 3), "relu", "max_pool", Linear(64 * 7 * 7, 10)]


def resnet18() -> list[Any]:
    """The usual form for 32x32 images, which begins with a 3x3 convolution and no pooling."""
    layers, inputs = [Conv(3, 64, 3), "relu"], 64
    for width in 64, 64, 128, 128, 256, 256, 512, 512:
        stride = width // inputs
        body = [Conv(inputs, width, 3, stride), "relu", Conv(width, width, 3)]
        layers += [Residual(body, [Conv(inputs, width, 1, stride)] if stride > 1 else []), "relu"]
        inputs = width
    return [*layers, "mean", Linear(512, 10)]


def mobilenet_v2() -> list[Any]:
    layers, inputs = [Conv(3, 32, 3, 2), "relu6", Conv(32, 32, 3, groups=32), "relu6", Conv(32, 16, 1)], 16
    for width, repeats, first_stride in (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1):
        for stride in [first_stride] + [1] * (repeats - 1):
            wide = 6 * inputs
            body = [Conv(inputs, wide, 1), "relu6", Conv(wide, wide, 3, stride, wide), "relu6", Conv(wide, width, 1)]
            layers += [Residual(body, [])] if width == inputs else body
            inputs = width
    return [*layers, Conv(320, 1280, 1), "relu6", "mean", Linear(1280, 1000)]


def for_chainer(layers: list[Any], training: bool) -> Any:
    import chainer
    import chainer.functions as F
    import chainer.links as L

    class Sum(chainer.ChainList):
        def forward(self, x: Any) -> Any:
            return self[0](x) + (self[1](x) if len(self) > 1 else x)

    class Model(chainer.ChainList):
        def forward(self, x: Any, t: Any) -> Any:
            return F.softmax_cross_entropy(self[0](x), t) if training else self[0](x)

    def build(layers: list[Any]) -> Any:
        links: list[Any] = []
        for layer in layers:
            match layer:
                case Conv(inputs, outputs, ksize, stride, groups):
                    links.append(L.Convolution2D(inputs, outputs, ksize, stride, ksize // 2, True, groups=groups))
                    links.append(L.BatchNormalization(outputs))
                case Residual():
                    links.append(Sum(*(build(branch) for branch in layer if branch)))
                case Linear():
                    links.append(L.Linear(*layer))
                case "max_pool":
                    links.append(functools.partial(F.max_pooling_2d, ksize=2))
                case "mean":
                    links.append(functools.partial(F.adaptive_average_pooling_2d, outsize=1))
                case _:
                    links.append(getattr(F, layer))
        return chainer.Sequential(*links)

    return Model(build(layers))


def for_torch(layers: list[Any], training: bool) -> Any:
    from torch import nn

    class Sum(nn.ModuleList):
        def forward(self, x: Any) -> Any:
            body, *shortcut = self
            return body(x).add_(shortcut[0](x) if shortcut else x)

    class Model(nn.Sequential):
        def forward(self, x: Any, t: Any) -> Any:  # type: ignore[override]
            return nn.functional.cross_entropy(super().forward(x), t) if training else super().forward(x)

    def build(layers: list[Any]) -> Any:
        modules: list[Any] = []
        for layer in layers:
            match layer:
                case Conv(inputs, outputs, ksize, stride, groups):
                    modules.append(nn.Conv2d(inputs, outputs, ksize, stride, ksize // 2, groups=groups, bias=False))
                    modules.append(nn.BatchNorm2d(outputs))
                case Residual():
                    modules.append(Sum([build(branch) for branch in layer if branch]))
                case Linear():
                    modules += [nn.Flatten(), nn.Linear(*layer)]
                case "max_pool":
                    modules.append(nn.MaxPool2d(2))
                case "mean":
                    modules.append(nn.AdaptiveAvgPool2d(1))
                case _:
                    modules.append((nn.ReLU if layer == "relu" else nn.ReLU6)(inplace=True))
        return nn.Sequential(*modules)

    return Model(build(layers))


def for_jax(layers: list[Any], training: bool) -> Any:
    import jax

    rng = numpy.random.default_rng(0)

    def weights(*shape: int) -> numpy.ndarray:
        return rng.standard_normal(shape, "f") / numpy.float32(numpy.prod(shape[:-1]) ** 0.5)

    def initial(layer: Any) -> Any:
        match layer:
            case Conv(inputs, outputs, ksize, _, groups):
                vectors = numpy.ones((2 if training else 4, outputs), "f")  # gamma, beta, and fixed statistics
                return weights(ksize, ksize, inputs // groups, outputs), *vectors
            case Residual():
                return [[initial(part) for part in branch] for branch in layer]
            case Linear(inputs, outputs):
                return weights(inputs, outputs), numpy.zeros(outputs, "f")

    def run(layers: list[Any], params: Any, x: Any) -> Any:
        for layer, p in zip(layers, params):
            match layer:
                case Conv(_, _, ksize, stride, groups):
                    window = (stride, stride), [(ksize // 2, ksize // 2)] * 2
                    x = jax.lax.conv_general_dilated(x, p[0], *window, None, None, ("NHWC", "HWIO", "NHWC"), groups)
                    mean, var = p[3:] or (x.mean((0, 1, 2)), x.var((0, 1, 2)))
                    x = (x - mean) * (p[1] * jax.lax.rsqrt(var + 2e-5)) + p[2]
                case Residual(body, shortcut):
                    x = run(body, p[0], x) + run(shortcut, p[1], x)
                case Linear():
                    x = x.reshape(len(x), -1) @ p[0] + p[1]
                case "max_pool":
                    x = jax.lax.reduce_window(x, -numpy.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
                case "mean":
                    x = x.mean((1, 2))
                case _:
                    x = getattr(jax.nn, layer)(x)
        return x

    def model(params: Any, x: Any, t: Any) -> Any:
        y = run(layers, params, x.transpose(0, 2, 3, 1))
        return -jax.numpy.take_along_axis(jax.nn.log_softmax(y), t[:, None], 1).mean() if training else y

    return [initial(layer) for layer in layers], model


def count_products(layers: list[Any], side: int) -> tuple[int, int]:
    """The multiplications of a forward pass by the textbook method, and the side of the image after it."""
    total = 0
    for layer in layers:
        match layer:
            case Conv(inputs, outputs, ksize, stride, groups):
                side //= stride
                total += side**2 * ksize**2 * inputs // groups * outputs
            case Residual(body, shortcut):
                total += count_products(shortcut, side)[0]
                products, side = count_products(body, side)
                total += products
            case Linear(inputs, outputs):
                total += inputs * outputs
            case "max_pool":
                side //= 2
    return total, side


def network(name: str, title: str, layers: list[Any], side: int, batch_size: int, training: bool = True) -> Workload:
    def batch(rng: numpy.random.Generator, n: int) -> tuple[numpy.ndarray, ...]:
        images = rng.standard_normal((n, layers[0].inputs, side, side), numpy.float32)
        return images, rng.integers(layers[-1].outputs, size=n, dtype=numpy.int32)

    flops = 2 * count_products(layers, side)[0]
    if training:  # Three products for each layer, except that the input needs no gradient.
        flops = 3 * flops - 2 * count_products(layers[:1], side)[0]
    chainer, torch, jax = (functools.partial(make, layers, training) for make in (for_chainer, for_torch, for_jax))
    return Workload(name, title, batch_size, batch, chainer, torch, jax, training, flops)


WORKLOADS = [
    network("cnn", "Small CNN on 28x28, batch 64", small_cnn(), 28, 64),
    network("resnet", "ResNet-18 on 32x32, batch 32", resnet18(), 32, 32),
    network("mobilenet", "MobileNetV2 inference, one 224x224 image", mobilenet_v2(), 224, 1, training=False),
]
