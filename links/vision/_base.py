"""What the ImageNet classifiers share."""

import importlib.util
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Never

import numpy

from chainer import functions as F
from chainer import serializers
from chainer._support.extras import require
from chainer.configuration import get_dtype, using_config
from chainer.dataset import get_dataset_root
from chainer.link import Chain
from chainer.links._removed import refuse_removed
from chainer.links.retired import refuse_caffe
from chainer.types import VariableLike
from chainer.utils import imgproc
from chainer.variable import Variable

Layers = dict[str, list[Callable[..., Any]]]
Size = tuple[int, int] | None

HAS_PILLOW = importlib.util.find_spec("PIL") is not None


def prepare_image(image: Any, size: Size, mean: Sequence[float]) -> numpy.ndarray:
    """A (3, height, width) array in BGR order, less the mean of the training images."""
    Image = require("PIL.Image", "image")
    if isinstance(image, numpy.ndarray):
        if image.ndim == 3 and len(image) in (1, 3):
            image = image[0] if len(image) == 1 else image.transpose(1, 2, 0)
        image = Image.fromarray(image.astype(numpy.uint8))
    image = image.convert("RGB")
    if size:
        image = image.resize(size)
    dtype = get_dtype()
    return (numpy.asarray(image, dtype)[:, :, ::-1] - numpy.array(mean, dtype)).transpose(2, 0, 1)


def weights_file(pretrained_model: Any, usual_name: str) -> Any:
    """The file to load, or None. "auto" is the one that Chainer 7.8.1 made from the Caffe model."""
    if pretrained_model != "auto":
        return pretrained_model or None
    path = os.path.join(get_dataset_root(), "pfnet/chainer/models", usual_name)
    if not os.path.exists(path):
        raise FileNotFoundError(
            f"there are no weights at {path}. Caffe support is retired, so they cannot be converted here: run Chainer "
            "7.8.1 once to make that file, pass the path of another .npz, or pass None for random weights"
        )
    return path


class ImageClassifier(Chain):
    """A network of named layers, any of whose outputs can be asked for."""

    _mean_: Sequence[float]
    _feature_layer_ = "pool5"
    _side_branches_: dict[str, str] = {}  # from a layer to the one that it reads, if that is not the one before

    def _load_(self, path: Any) -> None:
        if path is not None:
            serializers.load_npz(path, self)

    @property
    def functions(self) -> Layers:
        """The links and functions of each layer, in order."""
        raise NotImplementedError

    @property
    def available_layers(self) -> list[str]:
        """The names of the layers, in order."""
        return list(self.functions)

    @classmethod
    def convert_caffemodel_to_npz(cls, *args: Any, **kwargs: Any) -> None:
        """Retired. It raises RuntimeError."""
        refuse_caffe()

    def forward(self, x: VariableLike, layers: Iterable[str] | None = None, **removed: Never) -> dict[str, Variable]:
        """The outputs of the ``layers`` that are named, by default "prob", for a batch of images from ``prepare``."""
        refuse_removed(self, removed, "test", "train", "volatile")
        functions = self.functions
        wanted = {"prob"} if layers is None else set(layers)
        if unknown := wanted - functions.keys():
            raise ValueError(f"there is no layer named {sorted(unknown)}: the layers are {list(functions)}")
        outputs: dict[str, Any] = {}
        for name, steps in functions.items():
            if wanted <= outputs.keys():
                break
            if name in self._side_branches_:
                x = outputs[self._side_branches_[name]]
            for step in steps:
                x = step(x)
            if name in wanted or name in self._side_branches_.values():
                outputs[name] = x
        return {name: y for name, y in outputs.items() if name in wanted}

    def _prepare_(self, images: Iterable[Any], size: Size) -> numpy.ndarray:
        return numpy.stack([prepare_image(image, size, self._mean_) for image in images])

    def extract(
        self, images: Iterable[Any], layers: Iterable[str] | None = None, size: Size = (224, 224), **removed: Never
    ) -> dict[str, Variable]:
        """``forward`` on PIL images or arrays, resized to ``size``. It obeys ``config.train``.

        By default ``layers`` is the last before the classifier.
        """
        refuse_removed(self, removed, "test", "train", "volatile")
        x = Variable(self.device.send(self._prepare_(images, size)))
        return self(x, layers=[self._feature_layer_] if layers is None else layers)

    def predict(self, images: Iterable[Any], oversample: bool = True) -> Variable:
        """Class probabilities in test mode: with ``oversample`` the mean over ten crops, or else the centre's."""
        x = self._prepare_(images, (256, 256))
        x = imgproc.oversample(list(x), (224, 224)) if oversample else x[:, :, 16:240, 16:240]
        with using_config("enable_backprop", False), using_config("train", False):
            y = self(Variable(self.device.send(x)), layers=["prob"])["prob"]
            return F.mean(F.reshape(y, (-1, 10, y.shape[1])), axis=1) if oversample else y
