"""Runs built-in functions on NumPy arrays whose dtypes the core lacks."""

from collections.abc import Callable
from typing import Any

import numpy

from chainer._graph.spec import Spec
from chainer.utils.type_check import InvalidType
from chainer.variable import Variable, as_array
from chainerx._dtypes import COMPUTE_TYPE
from chainerx._nesting import leaves, map_leaves


def supported(array: numpy.ndarray) -> numpy.ndarray:
    """The array in this machine's byte order, with wide unsigned integers as int64."""
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return array.astype(numpy.int64) if array.dtype.kind == "u" and array.itemsize > 1 else array


def _is_foreign(value: Any) -> bool:
    array = as_array(value)
    return isinstance(array, numpy.ndarray) and array.dtype not in COMPUTE_TYPE


def apply(spec: Spec, call: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Calls the function on stand-ins for the foreign inputs, and restores its results. They get no gradient."""
    name, moves, is_modular = spec.name, not spec.tags.isdisjoint(("moves", "joins")), "modular" in spec.tags
    foreign = [as_array(x) for x in leaves((args, kwargs)) if _is_foreign(x)]
    dtype = foreign[0].dtype
    as_numbers = all(supported(a[..., :0] if a.ndim else a).dtype in COMPUTE_TYPE for a in foreign)
    if not as_numbers and (not moves or any(a.dtype != dtype for a in foreign)):
        raise InvalidType(None, None, f"{name}: arrays of dtype {dtype} can only be moved and reshaped")

    arrays = [array for x in leaves((args, kwargs)) if isinstance(array := as_array(x), numpy.ndarray)]
    sources = arrays[1:] if "selects" in spec.tags else arrays if is_modular or "joins" in spec.tags else arrays[:1]
    if len(kinds := {array.dtype.name for array in sources}) > 1:
        raise InvalidType(None, None, f"{name}: the inputs must have one dtype, not {' and '.join(sorted(kinds))}")
    if not (moves or is_modular) and any(a.dtype.name == "uint64" and (a >= 2**63).any() for a in foreign):
        raise InvalidType(None, None, f"{name}: uint64 values from 2**63 on can only be moved, added and subtracted")
    dtype = sources[0].dtype

    items: list[numpy.ndarray] = []

    def stand_in(value: Any) -> Any:
        if not _is_foreign(value):
            return value
        array = as_array(value)
        if as_numbers:
            return supported(array)
        start = sum(part.size for part in items)
        items.append(array.ravel())
        return numpy.arange(start, start + array.size, dtype=numpy.int64).reshape(array.shape)

    def restore(value: Any) -> Any:
        if isinstance(value, Variable) and value.dtype == numpy.int64 and "positions" not in spec.tags:
            if not as_numbers:
                value.array = numpy.concatenate(items)[value.array.ravel()].reshape(value.shape)
            elif dtype.kind == "u":
                value.array = value.array.astype(dtype)
        return value

    result = call(*map_leaves(stand_in, args), **map_leaves(stand_in, kwargs))
    return map_leaves(restore, result)
