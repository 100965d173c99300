"""Datasets made of others. Anything with a length that integers can index is a dataset."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from chainer.dataset.dataset_mixin import DatasetMixin


def _common_length(datasets: dict[Any, Any]) -> int:
    if not datasets:
        raise ValueError("at least one dataset is needed")
    lengths = {name: len(dataset) for name, dataset in datasets.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the datasets must be equally long, but their lengths are {lengths}")
    return next(iter(lengths.values()))


class TupleDataset:
    """Example i is the tuple of the i-th items of equally long datasets. A slice gives a list of tuples."""

    def __init__(self, *datasets: Any) -> None:
        self._length = _common_length(dict(enumerate(datasets)))
        self._datasets = datasets

    def __getitem__(self, index: Any) -> Any:
        items = [dataset[index] for dataset in self._datasets]
        if isinstance(index, slice):
            return [tuple(column[i] for column in items) for i in range(len(items[0]))]
        return tuple(items)

    def __len__(self) -> int:
        return self._length

    def _get_many(self, indices: Sequence[int]) -> list[Any]:
        # Column by column is several times faster, and for plain arrays the order of reading cannot matter.
        if type(self) is TupleDataset and len(indices) > 1 and {*map(type, self._datasets)} == {numpy.ndarray}:
            return list(zip(*map(operator.itemgetter(*indices), self._datasets)))
        return [self[i] for i in indices]


class DictDataset:
    """Example i is the dict of the i-th items of equally long datasets. A slice gives a list of dicts."""

    def __init__(self, /, **datasets: Any) -> None:
        self._length = _common_length(datasets)
        self._datasets = datasets

    def __getitem__(self, index: Any) -> Any:
        items = {key: dataset[index] for key, dataset in self._datasets.items()}
        if isinstance(index, slice):
            count = len(range(self._length)[index])
            return [{key: column[i] for key, column in items.items()} for i in range(count)]
        return items

    def __len__(self) -> int:
        return self._length


class ConcatenatedDataset(DatasetMixin):
    """The examples of several datasets, one after another."""

    def __init__(self, *datasets: Any) -> None:
        self._datasets = datasets

    def __len__(self) -> int:
        return sum(map(len, self._datasets))

    def get_example(self, i: int) -> Any:
        """Example number ``i``, which cannot be negative."""
        rest = i
        for dataset in self._datasets:
            if 0 <= rest < len(dataset):
                return dataset[rest]
            rest -= len(dataset)
        raise IndexError(f"index {i} is out of range for {len(self)} examples")


class TransformDataset(DatasetMixin):
    """Example i is ``transform(dataset[i])``, computed each time it is asked for."""

    def __init__(self, dataset: Any, transform: Callable[[Any], Any]) -> None:
        self._dataset = dataset
        self._transform = transform

    def __len__(self) -> int:
        return len(self._dataset)

    def get_example(self, i: int) -> Any:
        """The transform of example number ``i``."""
        return self._transform(self._dataset[i])
