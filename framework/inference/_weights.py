"""The arrays that the plans of one model share."""

import hashlib
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

import numpy

import chainerx
from chainerx import ndarray

_T = TypeVar("_T")


def host_floats(array: ndarray) -> numpy.ndarray:
    return chainerx.to_numpy(array.astype("float32", False), False)


def digest(array: numpy.ndarray) -> Hashable:
    return array.shape, array.dtype, hashlib.sha256(array.ravel().view("uint8").data).digest()


class Weights:
    """Keeps whatever is made from the parameters for as long as some plan uses it. The parameters never change."""

    def __init__(self, parameters: Sequence[ndarray]) -> None:
        self._parameters = {parameter.data_ptr: parameter for parameter in parameters}
        self._made: weakref.WeakValueDictionary[Hashable, object] = weakref.WeakValueDictionary()

    def key(self, array: ndarray) -> Hashable:
        """Arrays with one key are equal. A parameter, or a view of one, is known without being read."""
        if array.data_ptr in self._parameters:
            return array.data_ptr, array.offset, array.shape, array.strides, array.dtype
        return digest(chainerx.to_numpy(array, False))

    def shared(self, key: Hashable, make: Callable[[], _T]) -> _T:
        made = self._made.get(key)
        return self._made.setdefault(key, make()) if made is None else made  # type: ignore[return-value]

    def constant(self, array: ndarray) -> ndarray:
        """An equal array in C order, which overlaps no other that this returns."""
        parameter = self._parameters.get(array.data_ptr)
        if (
            parameter is not None
            and array.is_contiguous
            and (array.shape, array.dtype) == (parameter.shape, parameter.dtype)
        ):
            return parameter
        return self.shared(self.key(array), array.copy)
