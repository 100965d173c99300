"""MNIST, and the datasets in its format: 28×28 grey images in ten classes."""

import math
import os
import zlib
from typing import Any

import numpy

from chainer._support.atomic import FilePath
from chainer.dataset import download
from chainer.datasets._cache import Arrays, as_examples, cached_arrays

_FILES = {
    "train": ("train-images-idx3-ubyte", "train-labels-idx1-ubyte"),
    "test": ("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"),
}
# For each folder in the cache: the address, and the MD5 of the gzipped images and labels.
_SOURCES: dict[str, dict[str, Any]] = {
    "mnist": {
        "url": "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "train": ("f68b3c2dcbeaaa9fbdd348bbdeb94873", "d53e105ee54ea40749a09fcbcd1e9432"),
        "test": ("9fb629c4189551a2d022fa330f9573f3", "ec29112dd5afa0611ce80d1b7f02629c"),
    },
    "fashion-mnist": {
        "url": "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        "train": ("8d4fb7e6c68d591d4c3dfef9ec88bf0d", "25c81989df183df01b3e8a0aad5dffbe"),
        "test": ("bef4ecab320f06d8554ea6380940ec79", "bb300cfdad3c16e7a12a480ee83cd310"),
    },
    "kuzushiji_mnist": {
        "url": "http://codh.rois.ac.jp/kmnist/dataset/kmnist/",
        "train": ("bdb82020997e1d708af4cf47b453dcf7", "e144d726b3acfaa3e44228e80efcd344"),
        "test": ("5c965bf0a639b31b8f53240b1b52f4d7", "7320c461ea6c1c855c0b718fb2a4b134"),
    },
}


def _read_idx(path: str, ndim: int) -> numpy.ndarray:
    """The array of bytes in an IDX file, gzipped or not."""
    import gzip

    with open(path, "rb") as file:
        data = file.read()
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.decompress(data)
        except (EOFError, OSError, zlib.error) as error:
            raise ValueError(f"{path} is truncated or damaged: {error}") from None
    header = 4 + 4 * ndim
    if len(data) < header or data[:4] != bytes([0, 0, 8, ndim]):
        kind = "labels" if ndim == 1 else "images"
        raise ValueError(f"{path} is not an IDX file of {kind}: it starts with {data[:header]!r}")
    shape = tuple(numpy.frombuffer(data, ">u4", ndim, 4).tolist())
    if (held := len(data) - header) != math.prod(shape):
        fault = "is truncated" if held < math.prod(shape) else "is too long"
        raise ValueError(f"{path} {fault}: shape {shape} takes {math.prod(shape)} bytes, but it holds {held}")
    return numpy.frombuffer(data, numpy.uint8, offset=header).reshape(shape)


def _read_pair(images_path: str, labels_path: str) -> Arrays:
    images, labels = _read_idx(images_path, 3), _read_idx(labels_path, 1)
    if images.shape[1:] != (28, 28):
        raise ValueError(f"{images_path} holds images of shape {images.shape[1:]}, not (28, 28)")
    if len(images) != len(labels):
        raise ValueError(f"{labels_path} has {len(labels)} labels, but {images_path} has {len(images)} images")
    if not len(images):
        raise ValueError(f"{images_path} holds no images")
    return {"x": images.reshape(-1, 784), "y": labels}


def _examples(
    raw: Arrays, withlabel: bool, ndim: int, scale: float, dtype: Any, label_dtype: Any, rgb_format: bool
) -> Any:
    shapes = {1: (-1, 784), 2: (-1, 28, 28), 3: (-1, 1, 28, 28)}
    if ndim not in shapes:
        raise ValueError(f"ndim must be 1, 2 or 3, not {ndim}")
    pixels = raw["x"].reshape(shapes[ndim])
    if ndim == 3 and rgb_format:
        pixels = pixels.repeat(3, axis=1)
    return as_examples(pixels, raw["y"], withlabel, scale, dtype, label_dtype)


def _downloaded(name: str, *options: Any) -> tuple[Any, Any]:
    def part(split: str) -> Any:
        def fetch() -> Arrays:
            source = _SOURCES[name]
            files = zip(_FILES[split], source[split])
            return _read_pair(*(download.cached_download(f"{source['url']}{file}.gz", md5=md5) for file, md5 in files))

        return _examples(cached_arrays(name, f"{split}.npz", fetch), *options)

    return part("train"), part("test")


def get_mnist(
    withlabel: bool = True,
    ndim: int = 1,
    scale: float = 1.0,
    dtype: Any = None,
    label_dtype: Any = numpy.int32,
    rgb_format: bool = False,
) -> tuple[Any, Any]:
    """MNIST's 60,000 training and 10,000 test digits, downloaded the first time.

    Examples are (image, label), or only images without ``withlabel``. Pixels run from 0 to ``scale``. For ``ndim`` 1, 2
    and 3, an image has shape (784,), (28, 28) and (1, 28, 28); with ``rgb_format``, the last is (3, 28, 28). Images
    have the ``dtype``, by default ``config.dtype``, and labels the ``label_dtype``.
    """
    return _downloaded("mnist", withlabel, ndim, scale, dtype, label_dtype, rgb_format)


def get_fashion_mnist(
    withlabel: bool = True,
    ndim: int = 1,
    scale: float = 1.0,
    dtype: Any = None,
    label_dtype: Any = numpy.int32,
    rgb_format: bool = False,
) -> tuple[Any, Any]:
    """Fashion-MNIST's pictures of clothing, downloaded the first time.

    ``withlabel``, ``ndim``, ``scale``, ``dtype``, ``label_dtype`` and ``rgb_format`` are as in ``get_mnist``.
    """
    return _downloaded("fashion-mnist", withlabel, ndim, scale, dtype, label_dtype, rgb_format)


def get_kuzushiji_mnist(
    withlabel: bool = True,
    ndim: int = 1,
    scale: float = 1.0,
    dtype: Any = None,
    label_dtype: Any = numpy.int32,
    rgb_format: bool = False,
) -> tuple[Any, Any]:
    """Kuzushiji-MNIST's cursive hiragana, downloaded the first time.

    ``withlabel``, ``ndim``, ``scale``, ``dtype``, ``label_dtype`` and ``rgb_format`` are as in ``get_mnist``.
    """
    return _downloaded("kuzushiji_mnist", withlabel, ndim, scale, dtype, label_dtype, rgb_format)


def get_mnist_sample(
    withlabel: bool = True,
    ndim: int = 1,
    scale: float = 1.0,
    dtype: Any = None,
    label_dtype: Any = numpy.int32,
    rgb_format: bool = False,
) -> tuple[Any, Any]:
    """4,000 training and 1,000 test digits from MNIST that ship in the package.

    ``withlabel``, ``ndim``, ``scale``, ``dtype``, ``label_dtype`` and ``rgb_format`` are as in ``get_mnist``.

    MNIST is the work of Yann LeCun, Corinna Cortes and Christopher Burges, under the CC BY-SA 3.0 licence.
    """
    options = withlabel, ndim, scale, dtype, label_dtype, rgb_format
    with numpy.load(os.path.join(os.path.dirname(__file__), "mnist_sample.npz")) as arrays:
        train, test = (_examples({key: arrays[f"{split}_{key}"] for key in "xy"}, *options) for split in _FILES)
    return train, test


def _find(directory: FilePath, name: str) -> str:
    # Some tools unpack "train-images-idx3-ubyte.gz" as "train-images.idx3-ubyte", or into a folder of the same name.
    dotted = name.replace("-idx", ".idx")
    for candidate in (name, name + ".gz", dotted, dotted + ".gz", os.path.join(name, name), os.path.join(name, dotted)):
        if os.path.isfile(path := os.path.join(directory, candidate)):
            return path
    raise FileNotFoundError(f"{os.path.join(directory, name)} is missing, with or without .gz")


def read_mnist(
    directory: FilePath,
    withlabel: bool = True,
    ndim: int = 1,
    scale: float = 1.0,
    dtype: Any = None,
    label_dtype: Any = numpy.int32,
    rgb_format: bool = False,
) -> tuple[Any, Any]:
    """The training and test sets in a folder of four IDX files, gzipped or not.

    ``withlabel``, ``ndim``, ``scale``, ``dtype``, ``label_dtype`` and ``rgb_format`` are as in ``get_mnist``.
    """
    options = withlabel, ndim, scale, dtype, label_dtype, rgb_format
    paths = [[_find(directory, name) for name in names] for names in _FILES.values()]
    train, test = (_examples(_read_pair(*pair), *options) for pair in paths)
    return train, test


def get_fashion_mnist_labels() -> list[str]:
    """The names of Fashion-MNIST's classes."""
    return ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"]


def get_kuzushiji_mnist_labels() -> list[tuple[str, str]]:
    """The reading and the modern character of each of Kuzushiji-MNIST's classes."""
    return list(zip(["o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"], "おきすつなはまやれを"))
