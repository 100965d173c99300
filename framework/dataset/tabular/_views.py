"""Tables that read from others on demand."""

import bisect
import itertools
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from chainer.dataset.convert import call_with
from chainer.dataset.tabular.delegate_dataset import DelegateDataset
from chainer.dataset.tabular.tabular_dataset import Columns, Rows, TabularDataset


def _position(index: Any, size: int, what: str) -> int:
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of bounds for {size} {what}")
    return int(index % size)


def _as_slice(rows: range) -> slice:
    if not rows:
        return slice(0, 0)
    return slice(rows.start, rows.stop if rows.stop >= 0 else None, rows.step)


class View(DelegateDataset):
    def convert(self, data: Any) -> Any:
        return self.dataset.convert(data)


class WithMode(View):
    def __init__(self, dataset: TabularDataset, mode: type | None) -> None:
        super().__init__(dataset)
        self._mode = mode

    @property
    def mode(self) -> type | None:
        return self._mode


class WithConverter(View):
    def __init__(self, dataset: TabularDataset, converter: Callable[..., Any]) -> None:
        super().__init__(dataset)
        self._converter = converter

    def convert(self, data: Any) -> Any:
        return call_with(self._converter, data)


class Slicer:
    def __init__(self, dataset: TabularDataset) -> None:
        self._dataset = dataset

    def __getitem__(self, key: Any) -> TabularDataset:
        rows, keys = key if isinstance(key, tuple) else (key, None)
        return Slice(self._dataset, rows, keys)


class Slice(View):
    def __init__(self, dataset: TabularDataset, rows: Any, keys: Any) -> None:
        super().__init__(dataset)
        size = len(dataset)
        self._rows: Sequence[int]
        if isinstance(rows, slice):
            self._rows = range(size)[rows]
        elif len(rows) and all(isinstance(row, (bool, numpy.bool_)) for row in rows):
            if len(rows) != size:
                raise ValueError(f"a mask of {len(rows)} booleans cannot select from {size} rows")
            self._rows = numpy.flatnonzero(rows).tolist()
        else:
            self._rows = [_position(row, size, "rows") for row in rows]
        self._keys = keys
        self._columns = None if keys is None else tuple(map(self._column, keys if isinstance(keys, tuple) else [keys]))

    def _column(self, key: Any) -> int:
        keys = self.dataset.keys
        if isinstance(key, numbers.Integral):
            return _position(key, len(keys), "columns")
        if key not in keys:
            raise KeyError(f"{key!r} is not among the keys {keys}")
        return keys.index(key)

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def keys(self) -> tuple[Any, ...]:
        keys = self.dataset.keys
        return keys if self._columns is None else tuple(keys[i] for i in self._columns)

    @property
    def mode(self) -> type | None:
        if self._keys is None:
            return self.dataset.mode
        return self.dataset.mode or tuple if isinstance(self._keys, tuple) else None

    def get_examples(self, indices: Rows, key_indices: Columns) -> tuple[Any, ...]:
        rows = self._rows
        if indices is not None:
            rows = rows[indices] if isinstance(indices, slice) else [rows[i] for i in indices]
        if self._columns is not None:
            key_indices = self._columns if key_indices is None else tuple(self._columns[i] for i in key_indices)
        return self.dataset.get_examples(_as_slice(rows) if isinstance(rows, range) else rows, key_indices)


class Concat(View):
    def __init__(self, *parts: TabularDataset) -> None:
        super().__init__(parts[0])
        for part in parts:
            if part.keys != self.keys:
                raise ValueError(f"tables with the keys {self.keys} and {part.keys} cannot be concatenated")
        self._parts = parts
        self._starts = [0, *itertools.accumulate(map(len, parts))]

    def __len__(self) -> int:
        return self._starts[-1]

    def _split_range(self, rows: range) -> list[tuple[int, Rows]]:
        pieces: list[tuple[int, Rows]] = []
        for part, (low, high) in enumerate(itertools.pairwise(self._starts)):
            first, last = (low, high) if rows.step > 0 else (high - 1, low - 1)
            stop = min(rows.stop, last) if rows.step > 0 else max(rows.stop, last)
            start = rows.start + rows.step * len(range(rows.start, first, rows.step))
            if local := range(start - low, stop - low, rows.step):
                pieces.append((part, _as_slice(local)))
        return pieces if rows.step > 0 else pieces[::-1]

    def get_examples(self, indices: Rows, key_indices: Columns) -> tuple[Any, ...]:
        order: Any = None
        pieces: list[tuple[int, Rows]]
        if indices is None:
            pieces = [(part, None) for part in range(len(self._parts))]
        elif isinstance(indices, slice):
            pieces = self._split_range(range(len(self))[indices])
        else:
            rows = [_position(index, len(self), "rows") for index in indices]
            owners = [bisect.bisect_right(self._starts, row) - 1 for row in rows]
            pieces = [
                (part, [row - self._starts[part] for row, owner in zip(rows, owners) if owner == part])
                for part in sorted(set(owners))
            ]
            order = numpy.argsort(numpy.argsort(owners, kind="stable"))
        results = [self._parts[part].get_examples(local, key_indices) for part, local in pieces]
        if not results:
            return tuple([] for _ in (self.keys if key_indices is None else key_indices))
        if len(results) == 1:
            return results[0]
        columns = [list(itertools.chain(*chunks)) for chunks in zip(*results)]
        return tuple(column if order is None else [column[i] for i in order] for column in columns)


class Join(View):
    def __init__(self, *parts: TabularDataset) -> None:
        super().__init__(parts[0])
        self._parts = parts
        if len({len(part) for part in parts}) > 1:
            raise ValueError(f"tables of lengths {[len(part) for part in parts]} cannot be joined")
        if len(set(self.keys)) < len(self.keys):
            raise ValueError(f"joined tables must not share a key, but have {self.keys}")

    @property
    def keys(self) -> tuple[Any, ...]:
        return tuple(key for part in self._parts for key in part.keys)

    @property
    def mode(self) -> type | None:
        return next((part.mode for part in self._parts if part.mode), tuple)

    def get_examples(self, indices: Rows, key_indices: Columns) -> tuple[Any, ...]:
        if key_indices is None:
            return tuple(column for part in self._parts for column in part.get_examples(indices, None))
        found: dict[int, Any] = {}
        start = 0
        for part in self._parts:
            if wanted := sorted({i for i in key_indices if start <= i < start + len(part.keys)}):
                found.update(zip(wanted, part.get_examples(indices, tuple(i - start for i in wanted))))
            start += len(part.keys)
        return tuple(found[i] for i in key_indices)


class Transform(View):
    def __init__(self, dataset: TabularDataset, keys: Any, function: Callable[..., Any]) -> None:
        super().__init__(dataset)
        self._keys = keys if isinstance(keys, tuple) else (keys,)
        self._function = function
        self._modes: set[type | None] = set()  # Empty until the function has been called.

    @property
    def keys(self) -> tuple[Any, ...]:
        return self._keys

    @property
    def mode(self) -> type | None:
        if not self._modes:
            self.get_examples([0], None)
        return next(iter(self._modes))

    def _apply(self, values: Sequence[Any], key_indices: Columns) -> list[Any]:
        result = call_with(self._function, self.dataset._pack(values))
        mode = tuple if isinstance(result, tuple) else dict if isinstance(result, dict) else None
        if self._modes - {mode}:
            raise ValueError("the transform must always return a tuple, always a dict, or always a single value")
        self._modes.add(mode)
        if mode is None:
            result = (result,)
        columns = range(len(self._keys)) if key_indices is None else key_indices
        return [result[self._keys[i] if mode is dict else i] for i in columns]

    def get_examples(self, indices: Rows, key_indices: Columns) -> tuple[Any, ...]:
        rows = [self._apply(row, key_indices) for row in zip(*self.dataset.get_examples(indices, None))]
        width = len(self._keys if key_indices is None else key_indices)
        return tuple([row[i] for row in rows] for i in range(width))


class TransformBatch(Transform):
    def get_examples(self, indices: Rows, key_indices: Columns) -> tuple[Any, ...]:
        inputs = self.dataset.get_examples(indices, None)
        outputs = self._apply(inputs, key_indices)
        for column in outputs:
            if len(column) != len(inputs[0]):
                raise ValueError(f"the transform turned {len(inputs[0])} rows into {len(column)}")
        return tuple(outputs)
