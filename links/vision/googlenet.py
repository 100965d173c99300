"""GoogLeNet (Szegedy et al., 2014)."""

import functools
from typing import Any

import numpy

from chainer import functions as F
from chainer import initializers
from chainer.links.blocks import Inception
from chainer.links.convolution import Convolution2D
from chainer.links.dense import Linear
from chainer.links.vision._base import HAS_PILLOW, ImageClassifier, Layers, Size, prepare_image, weights_file

available = HAS_PILLOW  # Whether `prepare` can run.

_INCEPTIONS = {
    "3a": (192, 64, 96, 128, 16, 32, 32),
    "3b": (256, 128, 128, 192, 32, 96, 64),
    "4a": (480, 192, 96, 208, 16, 48, 64),
    "4b": (512, 160, 112, 224, 24, 64, 64),
    "4c": (512, 128, 128, 256, 24, 64, 64),
    "4d": (512, 112, 144, 288, 32, 64, 64),
    "4e": (528, 256, 160, 320, 32, 128, 128),
    "5a": (832, 256, 160, 320, 32, 128, 128),
    "5b": (832, 384, 192, 384, 48, 128, 128),
}


class GoogLeNet(ImageClassifier):
    """GoogLeNet, with its auxiliary classifiers as the layers "loss1_fc2" and "loss2_fc2".

    ``pretrained_model`` is the path of an .npz file, "auto" for Chainer's cached one, or None for random weights.
    """

    _mean_ = (104.0, 117.0, 123.0)
    _side_branches_ = {"loss1_fc2": "inception_4a", "loss2_fc2": "inception_4d"}

    def __init__(self, pretrained_model: Any = "auto") -> None:
        path = weights_file(pretrained_model, "bvlc_googlenet.npz")
        initialW = initializers.LeCunUniform() if path is None else initializers.Zero()
        super().__init__(
            conv1=Convolution2D(3, 64, 7, stride=2, pad=3, initialW=initialW),
            conv2_reduce=Convolution2D(64, 64, 1, initialW=initialW),
            conv2=Convolution2D(64, 192, 3, pad=1, initialW=initialW),
        )
        for name, sizes in _INCEPTIONS.items():
            self.add_link(f"inc{name}", Inception(*sizes))
        self.add_link("loss3_fc", Linear(1024, 1000, initialW=initialW))
        for name, inputs in ("loss1", 512), ("loss2", 528):
            self.add_link(f"{name}_conv", Convolution2D(inputs, 128, 1, initialW=initialW))
            self.add_link(f"{name}_fc1", Linear(2048, 1024, initialW=initialW))
            self.add_link(f"{name}_fc2", Linear(1024, 1000, initialW=initialW))
        self._load_(path)

    @property
    def functions(self) -> Layers:
        pool = functools.partial(F.max_pooling_2d, ksize=3, stride=2)
        normalize = functools.partial(F.local_response_normalization, n=5, k=1, alpha=2e-5)
        layers: Layers = {
            "conv1": [self["conv1"], F.relu],
            "pool1": [pool, normalize],
            "conv2_reduce": [self["conv2_reduce"], F.relu],
            "conv2": [self["conv2"], F.relu, normalize],
        }
        for name in _INCEPTIONS:
            if name.endswith("a"):
                layers[f"pool{int(name[0]) - 1}"] = [pool]
            layers[f"inception_{name}"] = [self[f"inc{name}"]]
        layers["pool5"] = [functools.partial(F.average_pooling_2d, ksize=7, stride=1)]
        layers["loss3_fc"] = [functools.partial(F.dropout, ratio=0.4), self["loss3_fc"]]
        layers["prob"] = [F.softmax]
        for name in "loss1", "loss2":
            conv, fc1, fc2 = (self[f"{name}_{part}"] for part in ("conv", "fc1", "fc2"))
            shrink = functools.partial(F.average_pooling_2d, ksize=5, stride=3)
            layers[f"{name}_fc2"] = [shrink, conv, F.relu, fc1, F.relu, fc2]
        return layers


def prepare(image: Any, size: Size = (224, 224)) -> numpy.ndarray:
    """Turns a PIL image, or an array of values up to 255, into the network's input. ``size`` is (width, height)."""
    return prepare_image(image, size, GoogLeNet._mean_)
