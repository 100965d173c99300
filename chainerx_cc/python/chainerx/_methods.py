"""The methods of ``ndarray`` and ``Device`` that are written in Python: conversion, exchange and pickling."""

from typing import Any

import numpy

import chainerx
from chainerx import _core
from chainerx._activations import clip
from chainerx._arguments import require_arrays
from chainerx._core import ChainerxError, Device, ndarray
from chainerx._creation import asarray
from chainerx._dlpack import to_capsule
from chainerx._indexing import getitem, setitem, take
from chainerx._manipulation import ravel, repeat
from chainerx._printing import array_repr
from chainerx._wrong_calls import explained


def tolist(a: ndarray) -> Any:
    """The values as nested lists of Python scalars."""
    return _core.to_numpy(a, copy=False).tolist()


def flatten(a: ndarray) -> ndarray:
    """A copy of the elements as a vector."""
    return a.copy().reshape(a.size)


def _as_numpy(a: ndarray, dtype: Any = None, copy: bool | None = None) -> numpy.ndarray:
    if copy is False and (a.device.backend.name != "native" or (dtype is not None and dtype != a.dtype)):
        raise ValueError(f"a {a.dtype} array on {a.device.name} cannot become this NumPy array without a copy")
    host = _core.to_numpy(a, copy=bool(copy))
    return host if dtype is None else host.astype(dtype, copy=False)


def _exported(a: ndarray) -> Any:
    return _core.to_numpy(a, copy=False) if a.device.backend.name == "native" else _to_cupy(a)


def _as_capsule(a: ndarray, **options: Any) -> Any:
    exported = _exported(a)
    if isinstance(exported, numpy.ndarray):
        return to_capsule(exported, **options)
    with exported.device:  # CuPy makes the consumer wait for the current device's stream, wherever the array is.
        return to_capsule(exported, **options)


def _to_cupy(array: ndarray) -> Any:
    """A CuPy array over the memory of an array on a cuda device."""
    require_arrays("_to_cupy", array)
    if array.device.backend.name != "cuda":
        raise ChainerxError(f"only an array on a cuda device can be viewed by CuPy; this one is on {array.device.name}")
    from chainerx.cuda._memory import to_cupy

    return to_cupy(array)


def _detached_copy(a: ndarray, memo: object = None) -> ndarray:
    return a.as_grad_stopped(copy=True)


def _unpickle(host: numpy.ndarray, device: Device) -> ndarray:
    """What older pickles call."""
    return asarray(host if host.flags.writeable else host.copy(), device=device)


_ARRAY_METHODS: dict[str, Any] = {
    "__array__": _as_numpy,
    "__dlpack__": _as_capsule,
    "__dlpack_device__": lambda a: _exported(a).__dlpack_device__(),
    # Copies and pickles hold the values and the device, but no graph.
    "__copy__": _detached_copy,
    "__deepcopy__": _detached_copy,
    "__reduce__": lambda a: (chainerx.array, (_core.to_numpy(a), None, True, a.device)),
    "__format__": lambda a, spec: format(a.item(), spec) if spec else str(a),
    "__repr__": array_repr,
    "__setitem__": setitem,
    "_advanced_getitem": getitem,
    "_debug_data_memory_address": property(lambda a: a.data_ptr),
    "_debug_flat_data": property(lambda a: _core.to_numpy(a, copy=False).ravel().tolist()),
    "clip": clip,
    "flatten": flatten,
    "ravel": ravel,
    "repeat": repeat,
    "take": take,
    "tolist": tolist,
}

_DEVICE_METHODS = {
    "__copy__": lambda device: device,
    "__deepcopy__": lambda device, memo: device,
    "__reduce__": lambda device: (chainerx.get_device, (device.name,)),
}


def attach() -> None:
    for name, method in _ARRAY_METHODS.items():
        setattr(ndarray, name, method if name[0] == "_" else explained(method, "chainerx.ndarray", name))
    for name, method in _DEVICE_METHODS.items():
        setattr(Device, name, method)
