"""Converters: functions from a list of examples to arrays on a device."""

import functools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from chainer import backend
from chainerx import _core


def _get_device(spec: Any) -> Any:
    return None if spec is None else backend.get_device(spec)


class Converter:
    """The base of converters that take a ``Device``. A plain function gets -1 for the CPU, or a GPU's number."""

    def __call__(self, batch: Any, device: Any) -> Any:
        """Converts a batch, and sends it to ``device`` unless that is None."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


class _ArbitraryCallableConverter(Converter):
    def __init__(self, base_callable: Callable[..., Any]) -> None:
        if not callable(base_callable):
            raise TypeError(f"converter() decorates a function, not {base_callable!r}")
        functools.update_wrapper(self, base_callable, updated=())
        self.base_callable = base_callable

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if len(args) > 1:
            args = (args[0], _get_device(args[1]), *args[2:])
        elif "device" in kwargs:
            kwargs["device"] = _get_device(kwargs["device"])
        return self.base_callable(*args, **kwargs)

    def __reduce__(self) -> Any:
        # Used as a decorator, this object has taken the name under which pickle would look for the function.
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return type(self), (self.base_callable,)


def converter() -> Callable[[Callable[..., Any]], Any]:
    """A decorator for a function ``(batch, device)``, whose device then always arrives as a ``Device`` or None."""
    return _ArbitraryCallableConverter


def _call_converter(converter: Callable[..., Any], batch: Any, device: Any) -> Any:
    if not isinstance(converter, Converter):
        if isinstance(device, backend.CpuDevice):
            device = -1
        elif isinstance(device, backend.GpuDevice):
            device = device.device.id
    return converter(batch, device)


def call_with(function: Callable[..., Any], arrays: Any) -> Any:
    """Calls a function on a converter's result: a tuple gives positional arguments, and a dict gives keywords."""
    if isinstance(arrays, tuple):
        return function(*arrays)
    if isinstance(arrays, dict):
        return function(**arrays)
    return function(arrays)


def to_device(device: Any, x: Any) -> Any:
    """Sends an array to a device, or returns it as it is if the device is None."""
    return x if device is None else backend.get_device(device).send(x)


def _concat_arrays(arrays: Sequence[Any], padding: Any) -> Any:
    if padding is not None:
        return _concat_arrays_with_padding(arrays, padding)
    if (stacked := _core.stack_numpy(tuple(arrays))) is not None:
        return stacked
    first = arrays[0]
    try:
        if type(first) is numpy.ndarray or not isinstance(first, backend.get_array_types()):
            return numpy.array(arrays)  # Several times faster than numpy.stack.
        device = backend.get_device_from_array(first)
        with backend.using_device(device):
            return device.xp.stack(list(arrays))
    except ValueError as error:
        shapes = [getattr(array, "shape", None) for array in arrays]
        for i, shape in enumerate(shapes):
            if shape != shapes[0]:
                message = f"example {i} has shape {shape}, but example 0 has {shapes[0]}: pass padding= to pad them"
                raise ValueError(message) from error
        raise


def _concat_arrays_with_padding(arrays: Sequence[Any], padding: Any) -> Any:
    arrays = [array if isinstance(array, backend.get_array_types()) else numpy.asarray(array) for array in arrays]
    if len(ranks := {array.ndim for array in arrays}) > 1:
        raise ValueError(f"examples with different numbers of axes, {sorted(ranks)}, cannot be padded to one shape")
    shape = [max(sizes) for sizes in zip(*(array.shape for array in arrays))]
    dtype = numpy.result_type(*({array.dtype for array in arrays if array.size} or {arrays[0].dtype}))
    device = backend.get_device_from_array(arrays[0])
    with backend.using_device(device):
        result = device.xp.full((len(arrays), *shape), padding, dtype)
        for i, array in enumerate(arrays):
            result[(i, *map(slice, array.shape))] = array
    return result


@converter()
def concat_examples(batch: Sequence[Any], device: Any = None, padding: Any = None) -> Any:
    """Stacks a list of arrays into one array, and a list of tuples or dicts into a tuple or dict of arrays.

    Arrays of different shapes are filled out with ``padding``: one value, or a tuple or dict with one for each field.
    The result is sent to ``device``, if one is given.

    >>> x, t = chainer.dataset.concat_examples([(np.array([1, 2]), 0), (np.array([3]), 1)], padding=-1)
    >>> x.tolist(), t.tolist()
    ([[1, 2], [3, -1]], [0, 1])
    """
    if len(batch) == 0:
        raise ValueError("the batch is empty")

    def stack(arrays: Sequence[Any], fill: Any) -> Any:
        array = _concat_arrays(arrays, fill)
        return array if device is None else device.send(array)

    first = batch[0]
    if isinstance(first, tuple):
        fills = padding if isinstance(padding, tuple) else [padding] * len(first)
        return tuple([stack(tuple(map(operator.itemgetter(i), batch)), fills[i]) for i in range(len(first))])
    if isinstance(first, dict):
        by_key = padding if isinstance(padding, dict) else dict.fromkeys(first, padding)
        return {key: stack([example[key] for example in batch], by_key[key]) for key in first}
    return stack(batch, padding)


class ConcatWithAsyncTransfer(Converter):
    """``concat_examples`` as an object.

    ``stream`` and ``compute_stream`` are accepted, but the copy to a GPU does not overlap other work.
    """

    def __init__(self, stream: Any = None, compute_stream: Any = None) -> None:
        self._stream = stream
        self.compute_stream = compute_stream

    def __call__(self, batch: Any, device: Any = None, padding: Any = None) -> Any:
        return concat_examples(batch, device, padding)
