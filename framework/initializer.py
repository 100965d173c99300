"""The base of initializers."""

import copy
import functools
import math
from typing import Any

from chainer import backend
from chainer.configuration import get_dtype
from chainer.types import DTypeSpec, NdArray


class Initializer:
    """Fills an array in place when called. Links take one for each parameter, or a number or an array instead."""

    def __init__(self, dtype: DTypeSpec = None) -> None:
        """``dtype`` is that of the parameters that it makes; by default ``config.dtype``."""
        self.dtype = dtype

    def __call__(self, array: NdArray) -> None:
        """Fills the array."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__")

    def _fill(self, array: NdArray, values: Any) -> None:
        """Writes values from any device into the array, casting and broadcasting them."""
        if self.dtype is not None and array.dtype != get_dtype(self.dtype):
            raise AssertionError(f"{type(self).__name__} is for {get_dtype(self.dtype)}, but got {array.dtype}")
        array = backend.from_chx(array)
        device = backend.get_device_from_array(array)
        with device.create_context():
            array[...] = device.send(values) if isinstance(values, backend.get_array_types()) else values


def get_fans(shape: tuple[int, ...]) -> tuple[int, int]:
    """The numbers of inputs and of outputs that meet at each unit, for weights of shape (out, in, *kernel)."""
    if not isinstance(shape, tuple) or len(shape) < 2:
        raise ValueError(f"the shape of weights must be a tuple of at least two sizes, not {shape!r}")
    kernel = math.prod(shape[2:])
    return shape[1] * kernel, shape[0] * kernel


def _retyped(initializer: Any, dtype: Any) -> Any:
    """An initializer that gives this dtype. The one passed in is left alone, even if it is a plain function."""
    result: Any = copy.copy(initializer) if isinstance(initializer, Initializer) else functools.partial(initializer)
    result.dtype = dtype
    return result
