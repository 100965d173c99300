"""The safetensors format, which other frameworks read. Strings and None go in its metadata, as JSON."""

import contextlib
import errno
import functools
import json
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy

from chainer._support.atomic import FilePath, replacing
from chainer._support.extras import require
from chainer.serializers._loading import all_or_nothing, reading
from chainer.serializers.npz import IgnoredNames, load_entries, serialize

_METADATA_KEY = "chainer"
_LARGE = 2**16  # Items that take longer to read than a header.


def _shards(path: Path) -> dict[str, Path]:
    """The file of each key that a sharded checkpoint's index lists. A file of tensors is its own only shard."""
    with path.open("rb") as file:
        start = file.read(8)  # In a file of tensors this is a length, whose high bytes are zero.
    if b"\0" in start or (b"{" not in start and path.suffix != ".json"):
        return {"": path}
    names = json.loads(path.read_bytes())["weight_map"]
    for key, name in names.items():
        if Path(name).anchor or ".." in Path(name).parts:
            raise ValueError(f"the index puts {key!r} in {name!r}, which is outside its folder")
    for name in sorted(set(names.values())):
        if not (path.parent / name).is_file():
            raise FileNotFoundError(errno.ENOENT, f"{path} lists a shard that is missing", str(path.parent / name))
    return {key: path.parent / name for key, name in names.items()}


class Entries(Mapping[str, numpy.ndarray]):
    """The entries of a file or of an index's shards, each read when it is asked for. ``opened`` closes the files."""

    def __init__(self, path: Path, opened: contextlib.ExitStack) -> None:
        self._open = functools.partial(require("safetensors", "safetensors").safe_open, framework="numpy")
        with reading("the safetensors header"):
            shards = _shards(path)
        self._files = {}
        self.path_of: dict[str, Path] = {}  # Of each tensor.
        self._others: dict[str, Any] = {}
        for shard in sorted(set(shards.values())):
            with reading("the safetensors header" if shard == path else f"the header of {shard.name}"):
                file = self._files[shard] = opened.enter_context(self._open(str(shard)))
                self._others |= json.loads((file.metadata() or {}).get(_METADATA_KEY, "{}"))
            for key in file.keys():  # noqa: SIM118 (it is no mapping)
                if key not in self.path_of or shards.get(key) == shard:
                    self.path_of[key] = shard
        self._keys = {*self.path_of, *self._others}

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def describe(self, key: str) -> tuple[tuple[int, ...], str]:
        """A tensor's shape, and the format's name for its dtype, from the header alone."""
        tensor = self._files[self.path_of[key]].get_slice(key)
        if (dtype := tensor.get_dtype()).startswith(("F4", "F6_", "F8_")):
            raise TypeError(f"{key!r} has the quantized dtype {dtype}, which cannot be loaded")
        return tuple(tensor.get_shape()), dtype

    def __getitem__(self, key: str) -> numpy.ndarray:
        if key in self._others:
            with reading(repr(key)):
                return numpy.asarray(self._others[key])
        path, is_large = self.path_of[key], math.prod(self.describe(key)[0]) > _LARGE
        # What has been read stays in memory for as long as its file is mapped.
        with (
            reading(repr(key)),
            self._open(str(path)) if is_large else contextlib.nullcontext(self._files[path]) as file,
        ):
            return numpy.asarray(file.get_tensor(key))


def write_tensors(file: FilePath, arrays: Mapping[str, numpy.ndarray], metadata: dict[str, str] | None) -> None:
    """Writes arrays of numbers. A failure leaves the old file."""
    library = require("safetensors.numpy", "safetensors")
    tensors = {key: numpy.asarray(array, order="C") for key, array in arrays.items()}
    with replacing(file) as scratch:
        # The library renames a private file of its own over the path, which suits neither a pipe nor the umask.
        with open(scratch, "wb") as place:
            if not os.path.isfile(scratch):
                place.write(library.save(tensors, metadata))
                return
        mode = os.stat(scratch).st_mode
        library.save_file(tensors, scratch, metadata)
        os.chmod(scratch, mode)


def save_safetensors(file: FilePath, obj: Any) -> None:
    """Saves an object, or a dict of arrays, as safetensors. A failure leaves the old file.

    >>> chainer.serializers.save_safetensors("model.safetensors", L.Linear(3, 2))
    """
    arrays = serialize(obj)
    others = {key: array.tolist() for key, array in arrays.items() if array.dtype.kind in "OU"}
    tensors = {key: array for key, array in arrays.items() if key not in others}
    write_tensors(file, tensors, {_METADATA_KEY: json.dumps(others)} if others else None)


def load_safetensors(
    file: FilePath, obj: Any, path: str = "", strict: bool = True, ignore_names: IgnoredNames = None
) -> None:
    """Loads a safetensors file, or all the shards that an ``.index.json`` lists, into an object: all or nothing.

    ``path``, ``strict`` and ``ignore_names`` are as in ``load_npz``.

    >>> chainer.serializers.save_safetensors("model.safetensors", L.Linear(1, 1, initialW=5))
    >>> link = L.Linear(1, 1)
    >>> chainer.serializers.load_safetensors("model.safetensors", link)
    >>> link.W.item()
    5.0
    """
    with all_or_nothing(file, obj) as undo, contextlib.ExitStack() as opened:
        load_entries(Entries(Path(os.fsdecode(file)), opened), obj, undo, path, strict, ignore_names)
