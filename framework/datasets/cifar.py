"""CIFAR-10 and CIFAR-100: 32×32 colour photographs."""

import pickle
from typing import Any

import numpy

from chainer.dataset import download
from chainer.datasets._cache import Arrays, as_examples, cached_arrays

_URL = "https://www.cs.toronto.edu/~kriz/"
_MD5 = {"cifar-10": "c58f30108f718f92721af3b95e74349a", "cifar-100": "eb9058c3a382ffc7106e4002c42a8d85"}
_MEMBERS = {
    "cifar-10": {
        "train": [f"cifar-10-batches-py/data_batch_{i}" for i in range(1, 6)],
        "test": ["cifar-10-batches-py/test_batch"],
    },
    "cifar-100": {"train": ["cifar-100-python/train"], "test": ["cifar-100-python/test"]},
}


def _fetch(name: str) -> Arrays:
    import tarfile

    arrays = {}
    labels = "labels" if name == "cifar-10" else "fine_labels"
    # The checksum vouches for the pickles. Members are read in memory, so the archive writes nothing.
    archive: Any
    with tarfile.open(download.cached_download(f"{_URL}{name}-python.tar.gz", md5=_MD5[name])) as archive:
        for split, members in _MEMBERS[name].items():
            batches = [pickle.load(archive.extractfile(member), encoding="latin1") for member in members]
            arrays[f"{split}_x"] = numpy.concatenate([batch["data"] for batch in batches])
            arrays[f"{split}_y"] = numpy.concatenate([batch[labels] for batch in batches]).astype(numpy.uint8)
    return arrays


def _get_cifar(name: str, withlabel: bool, ndim: int, scale: float, dtype: Any) -> tuple[Any, Any]:
    if ndim not in (1, 3):
        raise ValueError(f"ndim must be 1 or 3, not {ndim}")
    shape = (-1, 3072) if ndim == 1 else (-1, 3, 32, 32)
    raw = cached_arrays("cifar", f"{name}.npz", lambda: _fetch(name))
    train, test = (
        as_examples(raw[f"{split}_x"].reshape(shape), raw[f"{split}_y"], withlabel, scale, dtype, numpy.int32)
        for split in ("train", "test")
    )
    return train, test


def get_cifar10(withlabel: bool = True, ndim: int = 3, scale: float = 1.0, dtype: Any = None) -> tuple[Any, Any]:
    """CIFAR-10's 50,000 training and 10,000 test images, downloaded the first time.

    Examples are (image, label), or only images without ``withlabel``. Pixels run from 0 to ``scale``, in ``dtype``, by
    default ``config.dtype``. An image has shape (3, 32, 32), or (3072,) if ``ndim`` is 1.
    """
    return _get_cifar("cifar-10", withlabel, ndim, scale, dtype)


def get_cifar100(withlabel: bool = True, ndim: int = 3, scale: float = 1.0, dtype: Any = None) -> tuple[Any, Any]:
    """CIFAR-100, with its hundred fine classes.

    ``withlabel``, ``ndim``, ``scale`` and ``dtype`` are as in ``get_cifar10``.
    """
    return _get_cifar("cifar-100", withlabel, ndim, scale, dtype)
