"""What the downloaded datasets share: their place in the cache, and the step from bytes to examples."""

import os
from collections.abc import Callable
from typing import Any

import numpy

from chainer.configuration import get_dtype
from chainer.dataset import download
from chainer.datasets.containers import TupleDataset

Arrays = dict[str, numpy.ndarray]


def cache_path(dataset: str, filename: str) -> str:
    """Where Chainer keeps a dataset's file, so that existing caches serve."""
    return os.path.join(download.get_dataset_directory(f"pfnet/chainer/{dataset}", create_directory=False), filename)


def cached_arrays(dataset: str, filename: str, make: Callable[[], Arrays]) -> Arrays:
    """The arrays in an NPZ file of the cache, which ``make`` supplies the first time."""

    def create(path: str) -> Arrays:
        arrays: Any = make()
        numpy.savez_compressed(path, **arrays)
        return arrays

    def load(path: str) -> Arrays:
        try:
            with numpy.lib.npyio.NpzFile(path) as arrays:  # type: ignore[arg-type]
                return dict(arrays)
        except (PermissionError, MemoryError):
            raise
        except Exception as error:
            raise ValueError(f"{path} is damaged ({error}): delete it, and it will be made again") from error

    return download.cache_or_load_file(cache_path(dataset, filename), create, load)


def as_examples(
    pixels: numpy.ndarray, labels: numpy.ndarray, withlabel: bool, scale: float, dtype: Any, label_dtype: Any
) -> Any:
    """Images with values from 0 to ``scale``: an array of them, or a dataset of (image, label)."""
    images = pixels.astype(get_dtype(dtype), order="C")
    images *= scale / 255
    return TupleDataset(images, labels.astype(label_dtype)) if withlabel else images
