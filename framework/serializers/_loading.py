"""What loading means in every format: each value is checked, and a failure undoes all that came before it."""

import collections
import contextlib
import functools
import os
import random
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy

from chainer import backend
from chainer.serializer import Deserializer
from chainer.variable import Variable
from chainerx import ChainerxError

# Deflate cannot shrink data by more than this, so an entry that claims to have done so is lying about its size.
MAX_COMPRESSION = 1040

Undo = list[Callable[[], object]]


class DamagedFileError(ValueError):
    """A file is truncated, corrupt or not in the expected format, as opposed to made for another model."""


@contextlib.contextmanager
def reading(what: str) -> Iterator[None]:
    """Turns the many errors that parsers raise for bad bytes into DamagedFileError."""
    try:
        yield
    except (DamagedFileError, FileNotFoundError, PermissionError, IsADirectoryError, MemoryError):
        raise
    except Exception as error:
        raise DamagedFileError(f"{what} cannot be read ({error or type(error).__name__})") from error


def to_host(value: Any) -> numpy.ndarray:
    """Any value as a NumPy array, which may share its memory."""
    if isinstance(value, backend.get_array_types()):
        value = backend.CpuDevice().send(value)
    return numpy.asarray(value)


def _standard(dtype: numpy.dtype[Any]) -> numpy.dtype[Any]:
    return numpy.dtype("float32") if dtype.name == "bfloat16" else dtype


def without_bfloat16(array: numpy.ndarray) -> numpy.ndarray:
    """The same numbers in a dtype of NumPy's own: NPZ and HDF5 would store bfloat16 as meaningless bytes."""
    return array.astype(_standard(array.dtype), copy=False)


class CheckedDeserializer(Deserializer):
    """The part of a deserializer that puts a stored array in the place of a live value."""

    _undo: Undo | None = None

    def _restore(self, key: str, stored: numpy.ndarray, value: Any) -> Any:
        if stored.dtype == object and stored.ndim == 0 and stored.item() is None:
            return None
        if value is None:
            return without_bfloat16(stored)
        array_types: Any = backend.get_array_types()
        if isinstance(value, array_types):
            _check_fit(key, stored, value.shape, value.dtype, "same_kind")
            self._overwrite(key, value, stored.astype(value.dtype, copy=False))
            return value
        if isinstance(value, (int, float, complex, numpy.number, numpy.bool_)):
            stored = stored.reshape(()) if stored.size == 1 else stored
            _check_fit(key, stored, (), numpy.asarray(value).dtype, "safe")
        elif stored.dtype == object and stored.ndim == 0:
            stored = stored.item()
        return type(value)(stored)

    def _overwrite(self, key: str, array: Any, values: numpy.ndarray) -> None:
        undo = [] if self._undo is None else self._undo
        if self._undo is not None:
            undo.append(functools.partial(backend.copyto, array, to_host(array).copy()))
        try:
            backend.copyto(array, values)
        except (ValueError, ChainerxError) as error:
            del undo[-1:]  # It would fail in the same way.
            raise ValueError(f"the model's {key!r} cannot be written ({error})") from error


def _check_fit(key: str, stored: numpy.ndarray, shape: tuple[int, ...], dtype: Any, casting: Any) -> None:
    if stored.shape != shape:
        raise ValueError(f"{key!r} has shape {stored.shape}, but the model's has {shape}")
    if not numpy.can_cast(_standard(stored.dtype), _standard(dtype), casting):
        raise TypeError(f"{key!r} has dtype {stored.dtype}, which the model's {dtype} cannot hold")


def _refill(container: Any, contents: Any) -> None:
    container.clear()
    (container.extend if hasattr(container, "extend") else container.update)(contents)


def _uninitialize(variable: Variable) -> None:
    if variable.array is not None:
        variable.cleargrad()
        variable.array = None


def _set_slot(slot: Any, owner: object, value: list[Any]) -> None:
    with contextlib.suppress(AttributeError):  # It is read-only, or was and still is empty.
        slot.__set__(owner, *value) if value else slot.__delete__(owner)


def _slots(owner: object) -> Iterator[tuple[Any, list[Any]]]:
    """Each slot of an object, and a list of its value if it has one."""
    for cls in type(owner).__mro__:
        for slot in vars(cls).values() if "__slots__" in vars(cls) else ():
            if isinstance(slot, types.MemberDescriptorType):
                yield slot, [slot.__get__(owner)] if hasattr(owner, slot.__name__) else []


def _remember(root: object) -> Undo:
    """Steps that put back whatever ``root.serialize`` may rebind. The contents of arrays are not among them."""
    undo: Undo = [functools.partial(random.setstate, random.getstate())]
    seen = set()
    pending: list[Any] = [root, numpy.random]
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, (dict, list, set, collections.deque)):
            undo.append(functools.partial(_refill, item, item.copy()))
            pending.extend(item.values() if isinstance(item, dict) else item)
        elif isinstance(item, tuple):
            pending.extend(item)
        elif isinstance(item, Variable):
            if item.array is None:
                undo.append(functools.partial(_uninitialize, item))
            pending.append(getattr(item, "update_rule", None))
        elif item is numpy.random or isinstance(item, numpy.random.RandomState):
            undo.append(functools.partial(item.set_state, item.get_state(legacy=False)))
        elif isinstance(item, numpy.random.Generator):
            undo.append(functools.partial(setattr, item.bit_generator, "state", item.bit_generator.state))
        elif type(item) is random.Random:
            undo.append(functools.partial(item.setstate, item.getstate()))
        elif hasattr(type(item), "serialize") or isinstance(item, types.SimpleNamespace):
            attributes = getattr(item, "__dict__", {})
            undo.append(functools.partial(_refill, attributes, attributes.copy()))
            for slot, held in _slots(item):
                undo.append(functools.partial(_set_slot, slot, item, held))
                pending += held
            # An iterator's dataset is never loaded into, and may be a list of millions.
            pending.extend(value for name, value in attributes.items() if name != "dataset")
    return undo


@contextlib.contextmanager
def naming(file: Any) -> Iterator[None]:
    """Adds to an error the name of the file, and that nothing was loaded from it."""
    try:
        yield
    except BaseException as error:
        name = getattr(file, "name", "the file") if hasattr(file, "read") else file
        name = os.fsdecode(name) if isinstance(name, bytes) else name
        if isinstance(error, (KeyError, TypeError, ValueError)) and len(error.args) == 1:
            error.args = (f"{name}: {error.args[0]}; nothing was loaded",)
        elif not isinstance(error, OSError):
            error.add_note(f"Nothing was loaded from {name}.")
        raise


@contextlib.contextmanager
def all_or_nothing(file: Any, obj: object) -> Iterator[Undo]:
    """Restores ``obj`` if the block fails, and names the file in the error. Deserializers add to the list yielded."""
    undo = _remember(obj)
    try:
        with naming(file):
            yield undo
    except BaseException:
        with contextlib.ExitStack() as steps:  # last first, and all of them even if one fails
            for step in undo:
                steps.callback(step)
        raise
