"""The HDF5 format: a group for each part of an object, and a dataset for each value."""

import copy
import io
import math
import posixpath
from typing import IO, Any, Self

import numpy

from chainer._support.atomic import PATH_TYPES, FilePath, replacing
from chainer._support.extras import require
from chainer.serializer import Serializer
from chainer.serializers._loading import (
    MAX_COMPRESSION,
    CheckedDeserializer,
    all_or_nothing,
    reading,
    to_host,
    without_bfloat16,
)

_MOST_UNSTORED_BYTES = 1 << 28


class _MissingGroupError(KeyError, ValueError):
    """A missing key like any other, which existing code catches as ValueError."""


class HDF5Serializer(Serializer):
    """Saves into an ``h5py.Group``. ``compression`` is a gzip level, or None."""

    def __init__(self, group: Any, compression: int | None = 4) -> None:
        self._h5py = require("h5py", "hdf5")
        self.group = group
        self.compression = compression

    def __getitem__(self, key: str) -> Self:
        child = copy.copy(self)
        child.group = self.group.require_group(f"{self.group.name}/{key}")
        return child

    def __call__(self, key: str, value: Any) -> Any:
        array = without_bfloat16(to_host(value))
        data: Any = array
        if array.dtype.kind == "U":
            data = array.astype(self._h5py.string_dtype())
        elif array.dtype.hasobject:
            if array.ndim or array.item() is not None:
                raise TypeError(f"{key!r} holds Python objects, which HDF5 cannot store")
            data = self._h5py.Empty("f")
        self.group.create_dataset(key, data=data, compression=self.compression if array.size > 1 else None)
        return value


class HDF5Deserializer(CheckedDeserializer):
    """Loads from an ``h5py.Group``. A missing key is an error if ``strict``."""

    def __init__(self, group: Any, strict: bool = True) -> None:
        self._h5py = require("h5py", "hdf5")
        self.group = group
        self.strict = strict
        self._path = "" if group is None else group.name.strip("/")

    def __getitem__(self, key: str) -> Self:
        child = copy.copy(self)
        child._path = posixpath.join(self._path, key.strip("/"))
        with reading(repr(child._path)):
            child.group = None if self.group is None else self.group.get(key.strip("/"))
        return child

    def __call__(self, key: str, value: Any) -> Any:
        name = posixpath.join(self._path, key.lstrip("/"))
        with reading(repr(name)):
            stored = self._read(self.group[key], value) if self.group is not None and key in self.group else None
        if stored is not None:
            return self._restore(name, stored, value)
        if self.strict:
            raise (_MissingGroupError if self.group is None else KeyError)(f"{name!r} is missing")
        return value

    def _read(self, dataset: Any, value: Any) -> numpy.ndarray:
        if dataset.shape is None:
            return numpy.asarray(None)
        if dataset.external or dataset.is_virtual:
            raise ValueError("its data lie in another file")
        # Items that hold the fill value take no room, so the model's own size is believed too.
        room = MAX_COMPRESSION * dataset.id.get_storage_size(), 16 * math.prod(getattr(value, "shape", ()))
        if dataset.nbytes > max(_MOST_UNSTORED_BYTES, *room):
            raise ValueError(f"it declares {dataset.nbytes} bytes, more than the file can hold")
        if self._h5py.check_string_dtype(dataset.dtype) and dataset.dtype.hasobject:
            return numpy.asarray(dataset.asstr()[()], str)
        return numpy.asarray(dataset[()])


def save_hdf5(filename: FilePath | IO[bytes], obj: Any, compression: int | None = 4) -> None:
    """Saves an object, or a dict of arrays, as HDF5. A failure leaves the old file.

    ``compression`` is gzip's level, from 0 to 9, or None.
    """
    h5py = require("h5py", "hdf5")
    # The library crashes when a write fails, so it writes to memory.
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        serializer = HDF5Serializer(file, compression)
        if isinstance(obj, dict):
            for key, value in obj.items():
                serializer(key, value)
        else:
            serializer.save(obj)
    if isinstance(filename, PATH_TYPES):
        with replacing(filename) as scratch, open(scratch, "wb") as destination:
            destination.write(image.getbuffer())
        return
    filename.seek(0)
    rest = image.getbuffer()
    while rest:  # An unbuffered file may take only a part.
        rest = rest[filename.write(rest) :]
    filename.truncate()
    filename.flush()


def load_hdf5(filename: FilePath | IO[bytes], obj: Any) -> None:
    """Loads an HDF5 file into an object: all of it or, after an error, nothing."""
    h5py = require("h5py", "hdf5")
    with all_or_nothing(filename, obj) as undo:
        with reading("the HDF5 header"):
            file = h5py.File(filename, "r")
        with file:
            deserializer = HDF5Deserializer(file)
            deserializer._undo = undo
            deserializer.load(obj)
