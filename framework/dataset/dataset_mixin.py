"""Indexing for datasets that produce one example at a time."""

from typing import Any

import numpy


class DatasetMixin:
    """Gives a class that defines ``__len__`` and ``get_example`` indexing by integers, slices and lists.

    >>> class Squares(chainer.dataset.DatasetMixin):
    ...     def __len__(self):
    ...         return 10
    ...
    ...     def get_example(self, i):
    ...         return i * i
    >>> Squares()[2:5]
    [4, 9, 16]
    """

    def __getitem__(self, index: Any) -> Any:
        """One example for an integer; a list of examples for a slice, a list or an array."""
        if isinstance(index, slice):
            return [self.get_example(i) for i in range(*index.indices(len(self)))]
        if isinstance(index, list) or (isinstance(index, numpy.ndarray) and index.ndim):
            return [self.get_example(i) for i in index]
        return self.get_example(index)

    def __len__(self) -> int:
        raise NotImplementedError

    def get_example(self, i: int) -> Any:
        """Example number ``i``. Raises IndexError if there is none."""
        raise NotImplementedError
