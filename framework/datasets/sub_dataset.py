"""Parts of a dataset: splits and folds. None of them copies an example."""

import numbers
import warnings
from typing import Any

import numpy

from chainer.dataset.dataset_mixin import DatasetMixin


class SubDataset(DatasetMixin):
    """The examples from ``start`` to before ``finish``, after the dataset is permuted by ``order`` if that is given."""

    def __init__(self, dataset: Any, start: int, finish: int, order: Any = None) -> None:
        if not 0 <= start <= finish <= len(dataset):
            raise ValueError(f"{start} to {finish} is not a range within {len(dataset)} examples")
        if order is not None and len(order) != len(dataset):
            raise ValueError(f"the order has {len(order)} indices, but the dataset has {len(dataset)} examples")
        self._dataset = dataset
        self._start, self._finish, self._size = start, finish, finish - start
        self._order = order

    def __len__(self) -> int:
        return self._size

    def get_example(self, i: int) -> Any:
        """Example number ``i``, counting from the end if it is negative."""
        if not -self._size <= i < self._size:
            raise IndexError(f"index {i} is out of range for {self._size} examples")
        index = i + (self._start if i >= 0 else self._finish)
        return self._dataset[index if self._order is None else self._order[index]]


Split = tuple[SubDataset, SubDataset]


def _permutation(dataset: Any, seed: int | None) -> numpy.ndarray:
    return numpy.random.RandomState(seed).permutation(len(dataset))


def split_dataset(dataset: Any, split_at: int, order: Any = None) -> Split:
    """The first ``split_at`` examples and the rest, in ``order`` if that is given."""
    if not isinstance(split_at, numbers.Integral):
        raise TypeError(f"split_at must be a whole number of examples, not {split_at!r}")
    if not 0 <= split_at <= len(dataset):
        raise ValueError(f"{len(dataset)} examples cannot be split at {split_at}")
    return SubDataset(dataset, 0, split_at, order), SubDataset(dataset, split_at, len(dataset), order)


def split_dataset_random(dataset: Any, first_size: int, seed: int | None = None) -> Split:
    """``first_size`` random examples and the rest. Without ``seed``, the split differs from run to run."""
    return split_dataset(dataset, first_size, _permutation(dataset, seed))


def split_dataset_n(dataset: Any, n: int, order: Any = None) -> list[SubDataset]:
    """``n`` parts of equal size. The examples that remain are in none of them.

    ``order``, a permutation of the indices, rearranges the examples first.
    """
    size = len(dataset) // n
    return [SubDataset(dataset, size * i, size * (i + 1), order) for i in range(n)]


def split_dataset_n_random(dataset: Any, n: int, seed: int | None = None) -> list[SubDataset]:
    """``n`` random parts of equal size. Without ``seed``, they differ from run to run."""
    return split_dataset_n(dataset, n, _permutation(dataset, seed))


def get_cross_validation_datasets(
    dataset: Any, n_folds: int | None = None, order: Any = None, *, n_fold: int | None = None
) -> list[Split]:
    """A (training, validation) pair for each fold, with the last examples held out first.

    ``n_folds`` is required, and ``n_fold`` is its old spelling. ``order``, a permutation of the indices, rearranges the
    examples first.
    """
    if n_fold is not None:
        warnings.warn("n_fold is the old spelling of n_folds", DeprecationWarning, stacklevel=2)
        n_folds = n_fold
    if n_folds is None:
        raise TypeError("the number of folds is missing")
    size = len(dataset)
    order = numpy.arange(size) if order is None else numpy.array(order)
    folds = []
    for fold in reversed(range(n_folds)):
        start, end = size * fold // n_folds, size * (fold + 1) // n_folds
        folds.append(split_dataset(dataset, size - (end - start), numpy.roll(order, -end)))
    return folds


def get_cross_validation_datasets_random(
    dataset: Any, n_folds: int | None = None, seed: int | None = None, *, n_fold: int | None = None
) -> list[Split]:
    """A (training, validation) pair for each random fold. Without ``seed``, they differ from run to run.

    ``n_folds`` is required, and ``n_fold`` is its old spelling.
    """
    return get_cross_validation_datasets(dataset, n_folds, _permutation(dataset, seed), n_fold=n_fold)
