"""Kinds of model at the sizes that people run on a CPU. Each is written once, in the words of layers.py."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy
from numpy.random import Generator

from workloads.layers import Layer, Layers, written_once

Batch = tuple[numpy.ndarray, ...]
WORDS, NODES, EDGES, ITEMS, FIELDS = 4096, 10_000, 80_000, 100_000, 4


def chained(*layers: Layer) -> Layer:
    def forward(x: Any) -> Any:
        for layer in layers:
            x = layer(x)
        return x

    return forward


def residual(*layers: Layer) -> Layer:
    body = chained(*layers)
    return lambda x: x + body(x)


def regression(nn: Layers, *layers: Layer) -> Layer:
    body = chained(*layers)
    return lambda x, t: nn.mean_squared_error(body(x), t)


def self_attention(nn: Layers, width: int, heads: int, causal: bool) -> Layer:
    project, mix = nn.linear(width, 3 * width), nn.linear(width, width)

    def forward(x: Any) -> Any:
        q, k, v = nn.unstack(project(x).reshape(*x.shape[:2], 3, heads, -1), 2)
        q, k, v = (nn.permute(a, (0, 2, 1, 3)) for a in (q, k, v))
        return mix(nn.permute(nn.attention(q, k, v, causal), (0, 2, 1, 3)).reshape(x.shape))

    return forward


def feed_forward(nn: Layers, width: int) -> Layer:
    return chained(nn.linear(width, 4 * width), nn.gelu, nn.linear(4 * width, width))


def gpt(nn: Layers) -> Layer:
    words, places, layers = nn.embedding(WORDS, 256), nn.embedding(224, 256), []
    for _ in range(3):
        layers += [
            residual(nn.layer_norm(256), part) for part in (self_attention(nn, 256, 4, True), feed_forward(nn, 256))
        ]
    body = chained(*layers, nn.layer_norm(256), nn.linear(256, WORDS, bias=False))
    return lambda x, at, t: nn.cross_entropy(body(words(x) + places(at)).reshape(-1, WORDS), t.reshape(-1))


def attention(nn: Layers) -> Layer:
    return regression(nn, residual(nn.layer_norm(256), self_attention(nn, 256, 4, True)))


def unet(nn: Layers) -> Layer:
    def block(size: int) -> Layer:
        halves = ([nn.group_norm(8, size), nn.silu, nn.conv(size, size, 3, 1, 1)] for _ in range(2))
        return residual(*itertools.chain(*halves))

    def level(size: int, *deeper: int) -> Layer:
        if not deeper:
            return block(size)
        inner = chained(nn.conv(size, deeper[0], 3, 2, 1), level(*deeper), nn.upsample)
        return chained(
            block(size), lambda x: nn.concat([x, inner(x)], 1), nn.conv(size + deeper[0], size, 1), block(size)
        )

    return regression(
        nn, nn.conv(3, 32, 3, 1, 1), level(32, 64, 128), nn.group_norm(8, 32), nn.silu, nn.conv(32, 3, 3, 1, 1)
    )


def strided(nn: Layers) -> Layer:
    sizes = list(itertools.pairwise([3, 32, 64, 128, 256]))
    down = [chained(nn.conv(narrow, wide, 4, 2, 1), nn.leaky_relu) for narrow, wide in sizes]
    up = [chained(nn.deconv(wide, narrow, 4, 2, 1), nn.relu if narrow > 3 else nn.tanh) for narrow, wide in sizes]
    return regression(nn, *down, *reversed(up))


def convnext(nn: Layers) -> Layer:
    def block() -> Layer:
        channels_last, channels_first = (
            lambda x, axes=axes: nn.permute(x, axes) for axes in [(0, 2, 3, 1), (0, 3, 1, 2)]
        )
        depthwise = nn.conv(96, 96, 7, 1, 3, groups=96)
        return residual(depthwise, channels_last, nn.layer_norm(96), feed_forward(nn, 96), channels_first)

    body = chained(nn.conv(3, 96, 4, 4), block(), block(), block(), nn.image_mean, nn.linear(96, 100))
    return lambda x, t: nn.cross_entropy(body(x), t)


def wavenet(nn: Layers) -> Layer:
    def gate(x: Any) -> Any:
        signal, opening = nn.halves(x)
        return nn.tanh(signal) * nn.sigmoid(opening)

    blocks = [residual(nn.conv_1d(64, 128, 3, 2**i, 2**i), gate, nn.conv_1d(64, 64, 1)) for i in range(6)]
    return regression(nn, nn.conv_1d(1, 64, 1), *blocks, nn.conv_1d(64, 1, 1))


def graph(nn: Layers) -> Layer:
    layers, classify = [(nn.linear(64, 64), nn.linear(64, 64)) for _ in range(3)], nn.linear(64, 16)

    def forward(x: Any, sources: Any, targets: Any, weights: Any, t: Any) -> Any:
        for own, message in layers:
            x = nn.relu(nn.scatter_add(own(x), targets, nn.gather(message(x), sources) * weights))
        return nn.cross_entropy(classify(x), t)

    return forward


def embeddings(nn: Layers) -> Layer:
    tables = [nn.embedding(ITEMS, 32) for _ in range(FIELDS)]
    body = chained(nn.linear(FIELDS * 32, 256), nn.relu, nn.linear(256, 64), nn.relu, nn.linear(64, 2))
    return lambda t, *fields: nn.cross_entropy(body(nn.concat([table(x) for table, x in zip(tables, fields)], 1)), t)


def bert(nn: Layers) -> Layer:
    words, places, layers = nn.embedding(WORDS, 384), nn.embedding(128, 384), [nn.layer_norm(384)]
    for _ in range(4):
        for part in self_attention(nn, 384, 12, False), feed_forward(nn, 384):
            layers += [residual(part), nn.layer_norm(384)]
    body = chained(*layers)
    return lambda x, at, _: body(words(x) + places(at))


def decoding(nn: Layers) -> Layer:
    """Eight layers of a Llama, without the rotation. 12 heads of queries share 4 of keys, which the batch brings."""

    def block() -> Layer:
        before, project, mix = nn.rms_norm(768), nn.linear(768, 768 + 2 * 256, False), nn.linear(768, 768, False)
        after, gate, widen = nn.rms_norm(768), nn.linear(768, 2048, False), nn.linear(768, 2048, False)
        narrow = nn.linear(2048, 768, False)

        def forward(x: Any, keys: Any, values: Any) -> Any:
            heads = project(before(x)).reshape(len(x), 20, 1, 64)
            k, v = nn.concat([keys, heads[:, 12:16]], 2), nn.concat([values, heads[:, 16:]], 2)
            x = x + mix(nn.attention(heads[:, :12], k, v).reshape(x.shape))
            h = after(x)
            return x + narrow(nn.silu(gate(h)) * widen(h))

        return forward

    words, blocks = nn.embedding(WORDS, 768), [block() for _ in range(8)]
    predict = chained(nn.rms_norm(768), nn.linear(768, WORDS, False))

    def forward(word: Any, keys: Any, values: Any) -> Any:
        x = words(word)
        for i, layer in enumerate(blocks):
            x = layer(x, keys[i], values[i])
        return predict(x)

    return forward


def resnet50(nn: Layers) -> Layer:
    def conv(inputs: int, outputs: int, ksize: int, stride: int = 1) -> Layer:
        return chained(nn.conv(inputs, outputs, ksize, stride, ksize // 2, bias=False), nn.batch_norm(outputs))

    def block(inputs: int, size: int, stride: int) -> Layer:
        body = chained(conv(inputs, size, 1), nn.relu, conv(size, size, 3, stride), nn.relu, conv(size, 4 * size, 1))
        shortcut = chained() if inputs == 4 * size else conv(inputs, 4 * size, 1, stride)
        return lambda x: nn.relu(body(x) + shortcut(x))

    layers, inputs = [conv(3, 64, 7, 2), nn.relu, lambda x: nn.max_pool(x, 3, 2, 1)], 64
    for size, count, stride in (64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2):
        layers += [block(inputs, size, stride), *(block(4 * size, size, 1) for _ in range(count - 1))]
        inputs = 4 * size
    return chained(*layers, nn.image_mean, nn.linear(2048, 1000))


def labels(rng: Generator, count: int, *shape: int) -> numpy.ndarray:
    return rng.integers(count, size=shape, dtype=numpy.int32)


def noise(*shape: int, arrays: int = 2) -> Callable[[Generator, int], Batch]:
    return lambda rng, n: tuple(rng.standard_normal((arrays, n, *shape), numpy.float32))


def sentences(length: int) -> Callable[[Generator, int], Batch]:
    places = numpy.arange(length, dtype=numpy.int32)
    return lambda rng, n: (labels(rng, WORDS, n, length), places, labels(rng, WORDS, n, length))


def pictures(rng: Generator, n: int) -> Batch:
    return rng.standard_normal((n, 3, 112, 112), numpy.float32), labels(rng, 100, n)


def graphs(rng: Generator, n: int) -> Batch:
    x, weights = rng.standard_normal((n * NODES, 64), numpy.float32), rng.random((n * EDGES, 1), numpy.float32) / 4
    return x, *labels(rng, n * NODES, 2, n * EDGES), weights, labels(rng, 16, n * NODES)


def clicks(rng: Generator, n: int) -> Batch:
    return labels(rng, 2, n), *labels(rng, ITEMS, FIELDS, n)


def word_and_cache(rng: Generator, n: int) -> Batch:
    return labels(rng, WORDS, n), *rng.standard_normal((2, 8, n, 4, 127, 64), numpy.float32)


WORKLOADS = [
    written_once(gpt, "GPT, 3 layers of 256, 4 x 224 tokens", 4, sentences(224)),
    written_once(attention, "Causal attention, 4 heads over 2,048 tokens", 1, noise(2048, 256)),
    written_once(unet, "U-Net with group normalization, 16 images of 32x32", 16, noise(3, 32, 32)),
    written_once(strided, "4x4 strided convolution and deconvolution, 16 images of 64x64", 16, noise(3, 64, 64)),
    written_once(convnext, "ConvNeXt, 3 blocks of 96, 8 images of 112x112", 8, pictures),
    written_once(wavenet, "Dilated, gated 1-d convolution, 6 layers, 4 x 2,048 samples", 4, noise(1, 2048)),
    written_once(graph, "Graph network, 3 layers, 10,000 nodes and 80,000 edges", 1, graphs),
    written_once(embeddings, "Embeddings, 4 tables of 100,000 x 32, batch 2,048", 2048, clicks),
    written_once(bert, "BERT-like inference, 4 layers of 384, 4 x 128 tokens", 4, sentences(128), training=False),
    written_once(decoding, "One token, through 214 MB of weights", 1, word_and_cache, training=False),
    written_once(resnet50, "ResNet-50 inference, one 224x224 image", 1, noise(3, 224, 224, arrays=1), training=False),
]
