"""Layers with parameters."""

import importlib
from typing import Any

from chainer._compat import old_paths
from chainer.links.attention import *
from chainer.links.batch_norms import *
from chainer.links.blocks import *
from chainer.links.classifier import *
from chainer.links.convolution import *
from chainer.links.convolution_variants import *
from chainer.links.dense import *
from chainer.links.elementwise import *
from chainer.links.ensemble import *
from chainer.links.gru_cells import *
from chainer.links.layer_norms import *
from chainer.links.lora import *
from chainer.links.losses import *
from chainer.links.lstm_cells import *
from chainer.links.n_step import *
from chainer.links.retired import *

_VISION_MODELS = {
    "GoogLeNet": "googlenet",
    "ResNet50Layers": "resnet",
    "ResNet101Layers": "resnet",
    "ResNet152Layers": "resnet",
    "VGG16Layers": "vgg",
    "VGG19Layers": "vgg",
}


def __getattr__(name: str) -> Any:
    if name in _VISION_MODELS:
        return getattr(importlib.import_module(f"chainer.links.vision.{_VISION_MODELS[name]}"), name)
    raise AttributeError(f"module 'chainer.links' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_VISION_MODELS})


old_paths.serve(globals())
