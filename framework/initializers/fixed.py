"""Initializers with given values."""

from typing import Any

import numpy

from chainer import backend
from chainer.initializer import Initializer
from chainer.types import DTypeSpec, NdArray

__all__ = ["Constant", "Identity", "NaN", "One", "Zero"]


class _Constant(Initializer):
    fill_value: Any = None

    def __call__(self, array: NdArray) -> None:
        self._fill(array, self.fill_value)


class Constant(_Constant):
    """Fills with ``fill_value``: a scalar, or an array that is broadcast.

    >>> chainer.Parameter(chainer.initializers.Constant(0.5), (3,))
    variable([0.5, 0.5, 0.5])
    """

    def __init__(self, fill_value: Any, dtype: DTypeSpec = None) -> None:
        if not (numpy.isscalar(fill_value) or isinstance(fill_value, backend.get_array_types())):
            raise ValueError(f"fill_value must be a scalar or an array, not {type(fill_value)}")
        super().__init__(dtype)
        self.fill_value = fill_value


class Zero(_Constant):
    """Fills with zeros.

    >>> chainer.Parameter(chainer.initializers.Zero("float64"), (2,)).array
    array([0., 0.])
    """

    fill_value = 0.0


class One(_Constant):
    """Fills with ones."""

    fill_value = 1.0


class NaN(_Constant):
    """NaN, which shows up a value that is used before it is set."""

    fill_value = numpy.nan


class Identity(Initializer):
    """The identity matrix times ``scale``. The array must be a square matrix."""

    def __init__(self, scale: float = 1.0, dtype: DTypeSpec = None) -> None:
        super().__init__(dtype)
        self.scale = scale

    def __call__(self, array: NdArray) -> None:
        if array.ndim != 2 or array.shape[0] != array.shape[1]:
            raise ValueError(f"Identity needs a square matrix, not shape {array.shape}")
        self._fill(array, numpy.diag(numpy.full(len(array), self.scale)))
