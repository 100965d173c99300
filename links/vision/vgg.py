"""VGG (Simonyan and Zisserman, 2014)."""

import functools
from typing import Any

import numpy

from chainer import functions as F
from chainer import initializers
from chainer.links.convolution import Convolution2D
from chainer.links.dense import Linear
from chainer.links.vision._base import HAS_PILLOW, ImageClassifier, Layers, Size, prepare_image, weights_file

available = HAS_PILLOW  # Whether `prepare` can run.

_WIDTHS = (3, 64, 128, 256, 512, 512)  # the image's channels, then each stage's


class VGGLayers(ImageClassifier):
    """VGG with ``n_layers`` of 16 or 19, for ImageNet's 1000 classes.

    ``pretrained_model`` is the path of an .npz file, "auto" for Chainer's cached one, or None for random weights.
    """

    _mean_ = (103.939, 116.779, 123.68)
    _feature_layer_ = "fc7"

    def __init__(self, pretrained_model: Any = "auto", n_layers: int = 16) -> None:
        if n_layers not in (16, 19):
            raise ValueError(f"n_layers must be 16 or 19, not {n_layers}")
        path = weights_file(pretrained_model, f"VGG_ILSVRC_{n_layers}_layers.npz")
        initialW = initializers.Normal(0.01) if path is None else initializers.Zero()
        super().__init__()

        def add_convolution(stage: int, number: int) -> None:
            inputs = _WIDTHS[stage - 1 if number == 1 else stage]
            self.add_link(f"conv{stage}_{number}", Convolution2D(inputs, _WIDTHS[stage], 3, pad=1, initialW=initialW))

        for stage, depth in enumerate((2, 2, 3, 3, 3), 1):
            for number in range(1, depth + 1):
                add_convolution(stage, number)
        for name, inputs, outputs in ("fc6", 512 * 7 * 7, 4096), ("fc7", 4096, 4096), ("fc8", 4096, 1000):
            self.add_link(name, Linear(inputs, outputs, initialW=initialW))
        if n_layers == 19:
            for stage in 3, 4, 5:
                add_convolution(stage, 4)
        self._load_(path)

    @property
    def functions(self) -> Layers:
        layers: Layers = {}
        for stage in range(1, 6):
            names = (f"conv{stage}_{number}" for number in range(1, 5))
            layers |= {name: [self[name], F.relu] for name in names if hasattr(self, name)}
            layers[f"pool{stage}"] = [functools.partial(F.max_pooling_2d, ksize=2)]
        layers |= {name: [self[name], F.relu, F.dropout] for name in ("fc6", "fc7")}
        return {**layers, "fc8": [self["fc8"]], "prob": [F.softmax]}


class VGG16Layers(VGGLayers):
    """VGG-16, for images (batch, 3, 224, 224) and ImageNet's 1000 classes.

    ``pretrained_model`` is the path of an .npz file, "auto" for Chainer's cached one, or None for random weights.
    """

    def __init__(self, pretrained_model: Any = "auto") -> None:
        super().__init__(pretrained_model, 16)


class VGG19Layers(VGGLayers):
    """VGG-19, for images (batch, 3, 224, 224) and ImageNet's 1000 classes.

    ``pretrained_model`` is the path of an .npz file, "auto" for Chainer's cached one, or None for random weights.
    """

    def __init__(self, pretrained_model: Any = "auto") -> None:
        super().__init__(pretrained_model, 19)


def prepare(image: Any, size: Size = (224, 224)) -> numpy.ndarray:
    """Turns a PIL image, or an array of values up to 255, into the network's input. ``size`` is (width, height)."""
    return prepare_image(image, size, VGGLayers._mean_)
