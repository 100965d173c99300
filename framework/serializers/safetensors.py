"""The safetensors format, which other frameworks read. Strings and None go in its metadata, as JSON."""

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy

from chainer._atomic import FilePath, replacing
from chainer._extras import require
from chainer.serializers._loading import all_or_nothing, reading
from chainer.serializers.npz import IgnoredNames, NpzDeserializer, serialize

_METADATA_KEY = "chainer"


class _Entries(Mapping[str, numpy.ndarray]):
    """An open file's entries, each read when it is asked for."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._others = json.loads((file.metadata() or {}).get(_METADATA_KEY, "{}"))
        self._keys = {*file.keys(), *self._others}

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, key: str) -> numpy.ndarray:
        with reading(repr(key)):
            return numpy.asarray(self._others[key] if key in self._others else self._file.get_tensor(key))


def save_safetensors(file: FilePath, obj: Any) -> None:
    """Saves an object, or a dict of arrays, as safetensors. A failure leaves the old file."""
    library = require("safetensors.numpy", "safetensors")
    arrays = serialize(obj)
    others = {key: array.tolist() for key, array in arrays.items() if array.dtype.kind in "OU"}
    tensors = {key: numpy.asarray(array, order="C") for key, array in arrays.items() if key not in others}
    with replacing(file) as scratch:
        library.save_file(tensors, scratch, {_METADATA_KEY: json.dumps(others)} if others else None)


def load_safetensors(
    file: FilePath, obj: Any, path: str = "", strict: bool = True, ignore_names: IgnoredNames = None
) -> None:
    """Loads a safetensors file into an object: all of it or nothing. The options are those of ``load_npz``."""
    library = require("safetensors", "safetensors")
    with all_or_nothing(file, obj) as undo:
        with reading("the safetensors header"):
            opened = library.safe_open(os.fspath(file), "numpy")
            entries = _Entries(opened)
        with opened:
            deserializer = NpzDeserializer(entries, path, strict, ignore_names)
            deserializer._undo = undo
            deserializer.load(obj)
