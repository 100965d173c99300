"""NumPy's NPZ format: a zip archive with one array for each key."""

import copy
import os
import pickle
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import IO, Any, Self

import numpy

from chainer._support.atomic import PATH_TYPES, FilePath, replacing
from chainer.serializer import Serializer
from chainer.serializers._loading import CheckedDeserializer, Undo, all_or_nothing, reading, to_host, without_bfloat16
from chainer.serializers._npy import read_entry, unpickle_plain

_Name = str | Callable[[str], object]
IgnoredNames = _Name | Iterable[_Name] | None


class DictionarySerializer(Serializer):
    """Collects an object's state as NumPy arrays in the flat dict ``target``, with keys such as ``l1/W``.

    ``path`` goes before each key.
    """

    def __init__(self, target: dict[str, numpy.ndarray] | None = None, path: str = "") -> None:
        self.target = {} if target is None else target
        self.path = path

    def __getitem__(self, key: str) -> Self:
        child = copy.copy(self)
        child.path = f"{self.path}{key.strip('/')}/"
        return child

    def __call__(self, key: str, value: Any) -> Any:
        self.target[self.path + key.lstrip("/")] = to_host(value)
        return value


def serialize(obj: Any) -> dict[str, numpy.ndarray]:
    """The state of an object, or the contents of a dict, as a flat dict of NumPy arrays that may share its memory."""
    if isinstance(obj, dict):
        return {key: to_host(value) for key, value in obj.items()}
    serializer = DictionarySerializer()
    serializer.save(obj)
    return serializer.target


class NpzDeserializer(CheckedDeserializer):
    """Loads from an open NPZ file or any flat mapping of arrays.

    ``path``, ``strict`` and ``ignore_names`` are as in ``load_npz``.
    """

    def __init__(
        self, npz: Mapping[str, Any], path: str = "", strict: bool = True, ignore_names: IgnoredNames = None
    ) -> None:
        self.npz = npz
        self.path = path
        self.strict = strict
        self.ignore_names = [] if ignore_names is None else ignore_names

    def __getitem__(self, key: str) -> Self:
        child = copy.copy(self)
        child.path = f"{self.path}{key.strip('/')}/"
        return child

    def __call__(self, key: str, value: Any) -> Any:
        key = self.path + key.lstrip("/")
        if self._ignores(key):
            return value
        if key not in self.npz:
            if self.strict:
                raise KeyError(f"{key!r} is missing")
            return value
        if isinstance(self.npz, numpy.lib.npyio.NpzFile) and self.npz.zip:
            return self._restore(key, read_entry(self.npz.zip, key), value)
        return self._restore(key, numpy.array(self.npz[key]), value)

    def _ignores(self, key: str) -> bool:
        names = self.ignore_names
        for name in names if isinstance(names, (list, tuple, set, frozenset)) else [names]:
            if not (isinstance(name, str) or callable(name)):
                raise ValueError(f"ignore_names takes a string, a function or a list of them, not {name!r}")
            if key == name if isinstance(name, str) else name(key):
                return True
        return False


class _NotingDeserializer(NpzDeserializer):
    asked: list[str]

    def __call__(self, key: str, value: Any) -> Any:
        self.asked.append(self.path + key.lstrip("/"))
        return super().__call__(key, value)


def load_entries(
    entries: Mapping[str, Any], obj: Any, undo: Undo, path: str, strict: bool, ignore_names: IgnoredNames
) -> None:
    """Loads a file's arrays into an object, and warns if the two have no key in common."""
    deserializer = _NotingDeserializer(entries, path, strict, ignore_names)
    deserializer._undo, deserializer.asked = undo, []
    deserializer.load(obj)
    wanted = [] if strict else [key for key in deserializer.asked if not deserializer._ignores(key)]
    if wanted and not any(key in entries for key in wanted):
        warnings.warn(
            f"nothing was loaded: the model has keys such as {wanted[:3]}, but the file has {sorted(entries)[:3]}; "
            "path= selects the keys under a prefix",
            stacklevel=3,
        )


def _write(file: str | IO[bytes], arrays: Mapping[str, numpy.ndarray], compression: bool) -> None:
    import zipfile

    method = zipfile.ZIP_DEFLATED if compression else zipfile.ZIP_STORED
    # Weights are close to noise: higher levels take longer and gain almost nothing.
    with zipfile.ZipFile(file, "w", method, compresslevel=1) as archive:
        for key, array in arrays.items():
            if array.dtype.hasobject:
                try:
                    unpickle_plain(pickle.dumps(array, 3), array.shape)
                except ValueError as error:
                    warnings.warn(f"load_npz will refuse {key!r}: {error}", stacklevel=3)
            with archive.open(key + ".npy", "w", force_zip64=True) as stream:
                numpy.lib.format.write_array(stream, without_bfloat16(array))


def save_npz(file: FilePath | IO[bytes], obj: Any, compression: bool = True) -> None:
    """Saves an object, or a dict of arrays, to a path or an open file. A failure leaves the old file at the path.

    ``compression=False`` gives a larger file, faster.

    >>> chainer.serializers.save_npz("model.npz", L.Linear(3, 2))
    >>> with np.load("model.npz") as file:
    ...     sorted(file)
    ['W', 'b']
    """
    arrays = serialize(obj)
    if isinstance(file, PATH_TYPES):
        with replacing(file) as scratch:
            _write(scratch, arrays, compression)
    else:
        _write(file, arrays, compression)


def load_npz(
    file: FilePath | IO[bytes], obj: Any, path: str = "", strict: bool = True, ignore_names: IgnoredNames = None
) -> None:
    """Loads a file into an object: all of it or, after an error, nothing.

    ``path`` selects a part of the file, such as ``"updater/model:main/"``. A missing key is an error if ``strict``.
    ``ignore_names`` gives keys to leave alone: a full key, a predicate on it, or a list of these.

    >>> chainer.serializers.save_npz("model.npz", L.Linear(2, 1, initialW=3))
    >>> link = L.Linear(2, 1)
    >>> chainer.serializers.load_npz("model.npz", link)
    >>> link.W.array.tolist()
    [[3.0, 3.0]]
    """
    with all_or_nothing(file, obj) as undo:
        with reading("the archive"):
            npz = numpy.lib.npyio.NpzFile(os.fsdecode(file) if isinstance(file, PATH_TYPES) else file)  # type: ignore[arg-type]
        with npz:
            load_entries(npz, obj, undo, path, strict, ignore_names)
