"""The base class of tabular datasets."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy

from chainer import backend
from chainer.dataset.dataset_mixin import DatasetMixin

Rows = Sequence[int] | slice | None
Columns = tuple[int, ...] | None


def _as_array(column: Any) -> Any:
    if isinstance(column, backend.get_array_types()):
        return column
    if len(column) and isinstance(column[0], backend.get_array_types()):
        device = backend.get_device_from_array(column[0])
        with backend.using_device(device):
            return device.xp.stack(column)
    return numpy.asarray(column)


def _views() -> Any:
    from chainer.dataset.tabular import _views  # They are subclasses of the class below.

    return _views


class TabularDataset(DatasetMixin):
    """A table of examples. A subclass defines ``__len__``, ``keys``, ``mode`` and ``get_examples``."""

    def __len__(self) -> int:
        raise NotImplementedError

    @property
    def keys(self) -> tuple[Any, ...]:
        """The names of the columns."""
        raise NotImplementedError

    @property
    def mode(self) -> type | None:
        """The type of a row: ``tuple``, ``dict``, or None for the bare value of the only column."""
        raise NotImplementedError

    def get_examples(self, indices: Rows, key_indices: Columns) -> tuple[Any, ...]:
        """A list or array of the given rows for each of the given columns. None means all."""
        raise NotImplementedError

    def _pack(self, values: Sequence[Any]) -> Any:
        mode = self.mode
        return tuple(values) if mode is tuple else dict(zip(self.keys, values)) if mode is dict else values[0]

    def get_example(self, i: int) -> Any:
        """Row ``i``, in the form that ``mode`` says."""
        return self._pack([column[0] for column in self.get_examples([i], None)])

    def __iter__(self) -> Iterator[Any]:
        return (self.get_example(i) for i in range(len(self)))

    def fetch(self) -> Any:
        """All the data, column by column, in the form that ``mode`` says."""
        return self._pack(self.get_examples(None, None))

    def convert(self, data: Any) -> Any:
        """Turns the columns that ``fetch`` gave into arrays."""
        if isinstance(data, tuple):
            return tuple(map(_as_array, data))
        if isinstance(data, dict):
            return {key: _as_array(column) for key, column in data.items()}
        return _as_array(data)

    @property
    def slice(self) -> Any:
        """``dataset.slice[rows]`` and ``dataset.slice[rows, keys]`` are views of a part of the table."""
        return _views().Slicer(self)

    def astuple(self) -> "TabularDataset":
        """A view whose rows are tuples."""
        return _views().WithMode(self, tuple)

    def asdict(self) -> "TabularDataset":
        """A view whose rows are dicts."""
        return _views().WithMode(self, dict)

    def concat(self, *datasets: "TabularDataset") -> "TabularDataset":
        """A view with the rows of other tables, which have the same keys, after these."""
        return _views().Concat(self, *datasets)

    def join(self, *datasets: "TabularDataset") -> "TabularDataset":
        """A view with the columns of other tables, which have the same length, after these."""
        return _views().Join(self, *datasets)

    def transform(self, keys: Any, transform: Callable[..., Any]) -> "TabularDataset":
        """A view with the columns ``keys``, which ``transform`` computes from the values of each row."""
        return _views().Transform(self, keys, transform)

    def transform_batch(self, keys: Any, transform_batch: Callable[..., Any]) -> "TabularDataset":
        """A view with the columns ``keys``, which ``transform_batch`` computes from many rows at once."""
        return _views().TransformBatch(self, keys, transform_batch)

    def with_converter(self, converter: Callable[..., Any]) -> "TabularDataset":
        """A view whose ``convert`` calls ``converter`` with the columns as its arguments."""
        return _views().WithConverter(self, converter)
