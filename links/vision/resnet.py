"""ResNet (He et al., 2015)."""

import functools
from typing import Any

import numpy

from chainer import functions as F
from chainer import initializers
from chainer.link import Chain
from chainer.links.batch_norms import BatchNormalization
from chainer.links.convolution import Convolution2D
from chainer.links.dense import Linear
from chainer.links.vision._base import HAS_PILLOW, ImageClassifier, Layers, Size, prepare_image, weights_file
from chainer.types import InitializerSpec, VariableLike
from chainer.variable import Variable

available = HAS_PILLOW  # Whether `prepare` can run.

_BLOCKS = {50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}


class _Bottleneck(Chain):
    def __init__(self, convolutions: list[tuple[int, int, int, int]], initialW: InitializerSpec) -> None:
        super().__init__()
        for number, (inputs, outputs, ksize, stride) in enumerate(convolutions, 1):
            self.add_link(f"conv{number}", Convolution2D(inputs, outputs, ksize, stride, ksize // 2, True, initialW))
            self.add_link(f"bn{number}", BatchNormalization(outputs))

    def _stage(self, number: int, x: Any) -> Variable:
        return self[f"bn{number}"](self[f"conv{number}"](x))

    def _residual(self, x: Any) -> Variable:
        return self._stage(3, F.relu(self._stage(2, F.relu(self._stage(1, x)))))


class BottleneckA(_Bottleneck):
    """A residual unit with a projection on its shortcut. ``initialW`` initializes the convolutions.

    The first 1x1 convolution has the ``stride``, or with ``downsample_fb`` the 3x3.
    """

    def __init__(
        self,
        in_channels: int,
        mid_channels: int,
        out_channels: int,
        stride: int = 2,
        initialW: InitializerSpec = None,
        downsample_fb: bool = False,
    ) -> None:
        convolutions = [
            (in_channels, mid_channels, 1, 1 if downsample_fb else stride),
            (mid_channels, mid_channels, 3, stride if downsample_fb else 1),
            (mid_channels, out_channels, 1, 1),
            (in_channels, out_channels, 1, stride),
        ]
        super().__init__(convolutions, initialW)

    def forward(self, x: VariableLike) -> Variable:
        """The output images."""
        return F.relu(self._residual(x) + self._stage(4, x))


class BottleneckB(_Bottleneck):
    """A residual unit that keeps the shape of its input. ``initialW`` initializes the convolutions."""

    def __init__(self, in_channels: int, mid_channels: int, initialW: InitializerSpec = None) -> None:
        convolutions = [
            (in_channels, mid_channels, 1, 1),
            (mid_channels, mid_channels, 3, 1),
            (mid_channels, in_channels, 1, 1),
        ]
        super().__init__(convolutions, initialW)

    def forward(self, x: VariableLike) -> Variable:
        """The output images."""
        return F.relu(self._residual(x) + x)


class BuildingBlock(Chain):
    """``n_layers`` residual units: a BottleneckA named ``a``, then BottleneckBs named ``b1``, ``b2`` and so on.

    ``stride``, ``initialW`` and ``downsample_fb`` are as in ``BottleneckA``.
    """

    def __init__(
        self,
        n_layers: int,
        in_channels: int,
        mid_channels: int,
        out_channels: int,
        stride: int,
        initialW: InitializerSpec = None,
        downsample_fb: bool = False,
    ) -> None:
        super().__init__(a=BottleneckA(in_channels, mid_channels, out_channels, stride, initialW, downsample_fb))
        self._forward = ["a", *(f"b{number}" for number in range(1, n_layers))]
        for name in self._forward[1:]:
            self.add_link(name, BottleneckB(out_channels, mid_channels, initialW))

    def forward(self, x: VariableLike) -> Variable:
        """The output images."""
        h: Any = x
        for name in self._forward:
            h = self[name](h)
        return h


def _global_average_pooling_2d(x: Any) -> Variable:
    return F.mean(x, axis=(2, 3))


class ResNetLayers(ImageClassifier):
    """ResNet with ``n_layers`` of 50, 101 or 152, for ImageNet's 1000 classes.

    ``pretrained_model`` is the path of an .npz file, "auto" for Chainer's cached one, or None for random weights.
    ``downsample_fb`` moves each block's stride from its first 1x1 convolution to the 3x3.
    """

    _mean_ = (103.063, 115.903, 123.152)

    def __init__(self, pretrained_model: Any, n_layers: int, downsample_fb: bool = False) -> None:
        if n_layers not in _BLOCKS:
            raise ValueError(f"n_layers must be 50, 101 or 152, not {n_layers}")
        path = weights_file(pretrained_model, f"ResNet-{n_layers}-model.npz")
        initialW = initializers.HeNormal() if path is None else initializers.Zero()
        super().__init__(conv1=Convolution2D(3, 64, 7, 2, 3, initialW=initialW), bn1=BatchNormalization(64))
        inputs = 64
        for number, (units, width) in enumerate(zip(_BLOCKS[n_layers], (64, 128, 256, 512)), 2):
            stride = 1 if number == 2 else 2
            self.add_link(
                f"res{number}", BuildingBlock(units, inputs, width, 4 * width, stride, initialW, downsample_fb)
            )
            inputs = 4 * width
        self.add_link("fc6", Linear(2048, 1000))
        self._load_(path)

    @property
    def functions(self) -> Layers:
        return {
            "conv1": [self["conv1"], self["bn1"], F.relu],
            "pool1": [functools.partial(F.max_pooling_2d, ksize=3, stride=2)],
            **{name: [self[name]] for name in ("res2", "res3", "res4", "res5")},
            "pool5": [_global_average_pooling_2d],
            "fc6": [self["fc6"]],
            "prob": [F.softmax],
        }


class ResNet50Layers(ResNetLayers):
    """ResNet-50, for images (batch, 3, 224, 224) and ImageNet's 1000 classes.

    ``pretrained_model`` is the path of an .npz file, "auto" for Chainer's cached one, or None for random weights.
    ``downsample_fb`` moves each block's stride from its first 1x1 convolution to the 3x3.
    """

    def __init__(self, pretrained_model: Any = "auto", downsample_fb: bool = False) -> None:
        super().__init__(pretrained_model, 50, downsample_fb)


class ResNet101Layers(ResNetLayers):
    """ResNet-101, for images (batch, 3, 224, 224) and ImageNet's 1000 classes.

    ``pretrained_model`` is the path of an .npz file, "auto" for Chainer's cached one, or None for random weights.
    ``downsample_fb`` moves each block's stride from its first 1x1 convolution to the 3x3.
    """

    def __init__(self, pretrained_model: Any = "auto", downsample_fb: bool = False) -> None:
        super().__init__(pretrained_model, 101, downsample_fb)


class ResNet152Layers(ResNetLayers):
    """ResNet-152, for images (batch, 3, 224, 224) and ImageNet's 1000 classes.

    ``pretrained_model`` is the path of an .npz file, "auto" for Chainer's cached one, or None for random weights.
    ``downsample_fb`` moves each block's stride from its first 1x1 convolution to the 3x3.
    """

    def __init__(self, pretrained_model: Any = "auto", downsample_fb: bool = False) -> None:
        super().__init__(pretrained_model, 152, downsample_fb)


def prepare(image: Any, size: Size = (224, 224)) -> numpy.ndarray:
    """Turns a PIL image, or an array of values up to 255, into the network's input. ``size`` is (width, height)."""
    return prepare_image(image, size, ResNetLayers._mean_)
