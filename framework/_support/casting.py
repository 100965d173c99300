"""Changing the dtype of a model in place, for ``Link.astype``."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy

from chainer import backend
from chainer.configuration import get_dtype
from chainer.initializer import _retyped
from chainer.types import NdArray
from chainer.variable import Parameter
from chainerx._dtypes import DTYPES, is_float


def _cast(array: NdArray, dtype: numpy.dtype[Any]) -> NdArray:
    """By the core's kernels, which are threaded, and round float64 to bfloat16 only once."""
    return backend.get_device_from_array(array).send(backend.to_chx(array).astype(dtype))


def _needs_cast(array: object, dtype: numpy.dtype[Any]) -> bool:
    found = getattr(array, "dtype", None)
    return isinstance(array, backend.get_array_types()) and found in DTYPES and is_float(found) and found != dtype


def _identity(array: NdArray) -> tuple[object, ...]:
    """Equal for arrays that are the same items of the same memory."""
    view = backend.to_chx(array)
    return type(array), view.device.name, view.data_ptr + view.offset, view.shape, view.strides, view.dtype


def _replace(param: Parameter, array: NdArray, old: numpy.dtype[Any]) -> None:
    grad = param._movable_grad()
    param.cleargrad()
    param.array = array
    param._put_grad_(_cast(grad, array.dtype) if hasattr(grad, "dtype") else grad)
    if hasattr(param.update_rule, "_follow_dtype_"):
        param.update_rule._follow_dtype_(old, array.dtype)


def cast_members(links: Sequence[Any], dtype: numpy.dtype[Any]) -> None:
    """Casts the links' own parameters and persistent arrays. Those that shared an array still do."""
    params = {id(param): param for link in links for name in link._params if (param := vars(link)[name]) is not None}
    holders: dict[tuple[object, ...], list[Any]] = collections.defaultdict(list)
    for param in params.values():
        if _needs_cast(param.array, dtype):
            holders[_identity(param.array)].append(param)
        if param.array is not None and not is_float(param.dtype):
            continue
        if isinstance(param.initializer, backend.get_array_types()):
            param.initializer = None  # It is the old array, whose memory would be kept.
        elif callable(param.initializer) and is_float(get_dtype(getattr(param.initializer, "dtype", None))):
            param.initializer = _retyped(param.initializer, dtype)
    for link in links:
        for name in link._persistent:
            if _needs_cast(vars(link)[name], dtype):
                holders[_identity(vars(link)[name])].append((vars(link), name))

    # One at a time, so that each old array is freed before the next is copied.
    for group in holders.values():
        first = group[0]
        old = first[0][first[1]] if isinstance(first, tuple) else first.array
        new = _cast(old, dtype)
        for holder in group:
            if isinstance(holder, tuple):
                holder[0][holder[1]] = new
            else:
                _replace(holder, new, old.dtype)
