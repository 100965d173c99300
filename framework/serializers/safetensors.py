"""The safetensors format, which other frameworks read. Strings and None go in its metadata, as JSON."""

import contextlib
import json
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


def _shards(path: Path) -> list[Path]:
    """The files that a sharded checkpoint's index lists, or else the path itself."""
    with path.open("rb") as file:
        start = file.read(8)  # In a file of tensors this is a length, whose high bytes are zero.
    if b"\0" in start or b"{" not in start:
        return [path]
    names = sorted(set(json.loads(path.read_bytes())["weight_map"].values()))
    if outside := [name for name in names if Path(name).is_absolute() or ".." in Path(name).parts]:
        raise ValueError(f"the index lists {outside[0]!r}, which is outside its folder")
    return [path.parent / name for name in names]


class _Entries(Mapping[str, numpy.ndarray]):
    """The entries of some open files, each read when it is asked for."""

    def __init__(self, files: list[Any]) -> None:
        self._file_of = {key: file for file in files for key in file.keys()}  # noqa: SIM118 (it is no mapping)
        self._others: dict[str, Any] = {}
        for file in files:
            self._others |= json.loads((file.metadata() or {}).get(_METADATA_KEY, "{}"))
        self._keys = {*self._file_of, *self._others}

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, key: str) -> numpy.ndarray:
        file = None if key in self._others else self._file_of[key]
        if file and (dtype := file.get_slice(key).get_dtype()).startswith(("F4", "F6_", "F8_")):
            raise TypeError(f"{key!r} has the quantized dtype {dtype}, which cannot be loaded")
        with reading(repr(key)):
            return numpy.asarray(file.get_tensor(key) if file else self._others[key])


def save_safetensors(file: FilePath, obj: Any) -> None:
    """Saves an object, or a dict of arrays, as safetensors. A failure leaves the old file."""
    library = require("safetensors.numpy", "safetensors")
    arrays = serialize(obj)
    others = {key: array.tolist() for key, array in arrays.items() if array.dtype.kind in "OU"}
    tensors = {key: numpy.asarray(array, order="C") for key, array in arrays.items() if key not in others}
    metadata = {_METADATA_KEY: json.dumps(others)} if others else None
    with replacing(file) as scratch:
        # The library renames a private file of its own over the path, which suits neither a pipe nor the umask.
        with open(scratch, "wb") as place:
            if not os.path.isfile(scratch):
                place.write(library.save(tensors, metadata))
                return
        mode = os.stat(scratch).st_mode
        library.save_file(tensors, scratch, metadata)
        os.chmod(scratch, mode)


def load_safetensors(
    file: FilePath, obj: Any, path: str = "", strict: bool = True, ignore_names: IgnoredNames = None
) -> None:
    """Loads a safetensors file, or all the shards that an ``.index.json`` lists, into an object: all or nothing.

    The options are those of ``load_npz``.
    """
    import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16)

    library = require("safetensors", "safetensors")
    with all_or_nothing(file, obj) as undo, contextlib.ExitStack() as opened:
        with reading("the safetensors header"):
            shards = _shards(Path(os.fsdecode(file)))
            entries = _Entries([opened.enter_context(library.safe_open(str(shard), "numpy")) for shard in shards])
        load_entries(entries, obj, undo, path, strict, ignore_names)
