"""Tables made from lists, arrays and functions."""

from typing import Any

from chainer import backend
from chainer.dataset.tabular._views import Join
from chainer.dataset.tabular.tabular_dataset import Columns, Rows, TabularDataset


class _Column(TabularDataset):
    def __init__(self, key: Any, values: Any) -> None:
        self._key = f"_{id(self)}" if key is None else key
        self._values = values

    def __len__(self) -> int:
        return len(self._values)

    @property
    def keys(self) -> tuple[Any, ...]:
        return (self._key,)

    @property
    def mode(self) -> None:
        return None

    def get_examples(self, indices: Rows, key_indices: Columns) -> tuple[Any, ...]:
        values = self._values
        if isinstance(indices, slice) or (indices is not None and isinstance(values, backend.get_array_types())):
            values = values[indices]
        elif indices is not None:
            values = [values[i] for i in indices]
        return (values,) * (1 if key_indices is None else len(key_indices))


def _source(key: Any, values: Any, size: int | None) -> TabularDataset:
    if not callable(values):
        return _Column(key, values)
    if key is None:
        raise ValueError("a function needs the key, or keys, of what it returns")
    if size is None:
        raise ValueError("a table made only of functions needs a size")
    return _Column(None, range(size)).transform(key, values)


def from_data(data: Any, *, size: int | None = None) -> TabularDataset:
    """A table made from a column, a tuple of columns or a dict of them.

    A column is a list, an array or a function of the row number; outside a dict, ``(key, column)`` names it. A function
    may have a tuple of keys. ``size`` is needed only if every column is a function.
    """
    if isinstance(data, tuple) and len(data) == 2:
        key, values = data
        if isinstance(key, str) or (isinstance(key, tuple) and key and all(isinstance(k, str) for k in key)):
            return _source(key, values, size)
    if not isinstance(data, (tuple, dict)):
        return _source(None, data, size)
    pairs = list(data.items()) if isinstance(data, dict) else [d if isinstance(d, tuple) else (None, d) for d in data]
    if not pairs:
        raise ValueError("a table needs at least one column")
    if size is None:
        size = next((len(values) for _, values in pairs if not callable(values)), None)
    table = Join(*(_source(key, values, size) for key, values in pairs))
    return table.asdict() if isinstance(data, dict) else table.astuple()
