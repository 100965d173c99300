"""Published weights: safetensors files in which the arrays have PyTorch's names."""

import contextlib
import dataclasses
import difflib
import errno
import math
import os
import tempfile
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy

from chainer import backend
from chainer._support.atomic import FilePath
from chainer.link import Link
from chainer.serializers._loading import all_or_nothing, to_host
from chainer.serializers._published import Member, members
from chainer.serializers.safetensors import Entries, write_tensors
from chainerx._dtypes import is_float

__all__ = ["LoadReport", "load_pretrained", "save_pretrained"]

Rename = Callable[[str], str | None] | Mapping[str, str | None] | None

_FILE_NAME = "model.safetensors"
_KEPT_IN_MEMORY = 2**20  # Bytes of old weights. More go to a temporary file.
_FLOAT_LIMITS = {"F16": 65504.0, "BF16": 3.39e38, "F32": 3.4e38, "F64": 1.79e308}


@dataclasses.dataclass(frozen=True)
class LoadReport:
    """What ``load_pretrained`` left: the model's keys that the file lacks, and the file's that the model lacks."""

    missing: list[str]
    unused: list[str]


def _checkpoint(path: Path) -> Path:
    """The path itself, or a folder's file of tensors or index."""
    if not path.is_dir():
        return path
    for pattern in _FILE_NAME, f"{_FILE_NAME}.index.json", "*.safetensors.index.json", "*.safetensors":
        found = sorted(path.glob(pattern))
        if len(found) > 1:
            raise ValueError(f"the folder has no index, so name one of {[file.name for file in found]}")
        if found:
            return found[0]
    raise FileNotFoundError(errno.ENOENT, "the folder has no safetensors file or index", str(path))


def _renamed(keys: list[str], rename: Rename) -> dict[str, str]:
    """The keys by their new names, without those that get none."""
    renamed: dict[str, str] = {}
    for key in keys:
        new = key if rename is None else rename.get(key, key) if isinstance(rename, Mapping) else rename(key)
        if not isinstance(new, str | None):
            raise TypeError(f"rename must give a string or None, but gives {new!r} for {key!r}")
        if new in renamed:
            raise ValueError(f"rename gives both {renamed[new]!r} and {key!r} the name {new!r}")
        if new is not None:
            renamed[new] = key
    return renamed


def _members(model: Link) -> list[Member]:
    if not isinstance(model, Link):
        raise TypeError(f"the model must be a Link, not {type(model)}")
    found: dict[str, Member] = {}
    for member in members(model):
        if found.setdefault(member.key, member) is not member:
            raise ValueError(f"two of the model's arrays have the name {member.key!r}")
    return list(found.values())


def _check_fit(member: Member, keys: list[str], entries: Entries) -> None:
    """Raises unless the file's tensors of these keys, which are more than one if it is tied, can go into the member."""
    key = keys[0]
    shape, dtype = entries.describe(key)
    ours = "the model's" if key == member.key else f"the model's {member.key!r}"
    if shape != (wanted := member.shape_given(shape)):
        raise ValueError(f"{key!r} has shape {shape}, but {ours} has {wanted}")
    if (dtype in _FLOAT_LIMITS) != is_float(member.dtype) or dtype.startswith("C"):
        raise TypeError(f"{key!r} has dtype {dtype}, but {ours} has {member.dtype}")
    if member.value is not None and not member.is_number and not _is_writable(member):
        raise ValueError(f"the model's {member.key!r} is read-only")
    limit = float(numpy.finfo(member.dtype).max) if member.dtype in ("float16", "float32") else math.inf
    if _FLOAT_LIMITS.get(dtype, 0) > limit:
        values = entries[key]
        if (numpy.isfinite(values) & (abs(values) > limit)).any():
            raise ValueError(f"{key!r} holds numbers that are too large for {member.dtype}")
    for other in keys[1:]:
        if not numpy.array_equal(entries[key], entries[other], equal_nan=True):
            raise ValueError(f"{key!r} and {other!r} differ, but are one tied array in the model")


def _is_writable(member: Member) -> bool:
    array = member.value if isinstance(member.value, numpy.ndarray) else backend.from_chx(member.value)
    return not isinstance(array, numpy.ndarray) or array.flags.writeable


def _match(
    wanted: list[Member], unused: dict[str, str], entries: Entries
) -> tuple[list[tuple[Member, str]], list[Member]]:
    """The members that the file has, with their keys, which leave ``unused``; and those that it lacks."""
    tied: dict[object, list[Member]] = {}
    for member in wanted:
        tied.setdefault(member.identity, []).append(member)
    found, absent = [], []
    for group in tied.values():
        names = [member.key if member.key in unused else member.own_key for member in group]
        if keys := [unused.pop(name) for name in names if name in unused]:
            _check_fit(group[0], keys, entries)
            found.append((group[0], keys[0]))
        elif not group[0].is_number:  # Many files leave the counters out.
            absent.append(group[0])
    return found, absent


def _made_by_hooks(model: Link, known: list[Member], unused: dict[str, str]) -> list[Member]:
    """The members that hooks add, now that lazy weights have their shapes, if the file has values for them."""
    for member in known:
        prefix = member.own_key.removesuffix(member.name)
        member.link._prepare_hooks_(lambda name, prefix=prefix: prefix + name in unused)  # type: ignore[misc]
    before = {member.own_key for member in known}
    return [member for member in _members(model) if member.own_key not in before]


def _missing_error(missing: list[str], unused: dict[str, str]) -> KeyError:
    message = f"{missing[0]!r} is missing"
    if len(missing) > 1:
        message += f", with {len(missing) - 1} more of the model's keys, such as {missing[1:4]}"
    if nearest := difflib.get_close_matches(missing[0], unused, 1, cutoff=0):
        name, key = nearest[0], unused[nearest[0]]
        message += f"; the nearest unused key is {key!r}" + (f", renamed to {name!r}" if name != key else "")
        message += ", which rename= could map to it"
    return KeyError(message)


def _draw_if_skipped(member: Member) -> None:
    param = member.param
    # Zeros would never train. Anything else has been put there since.
    if param is not None and param._undrawn_ and param.is_initialized and not param.array.any():
        param.initialize(param.shape)


def load_pretrained(
    path: FilePath, model: Link, rename: Rename = None, strict: bool = True, *, only_trainable: bool = False
) -> LoadReport:
    """Loads weights that have PyTorch's names, a tensor at a time. After any failure, the model is as it was.

    A key joins the names of links with dots, and numbers a Sequential's layers by position. ``W`` and ``gamma`` are
    ``weight``, ``b`` and ``beta`` are ``bias``, and ``avg_mean`` and ``avg_var`` are ``running_mean`` and
    ``running_var``. Floats are cast to the model's dtype. A lazy parameter takes its shape from the file, and a tied
    one needs only one of its keys.

    Args:
        path: A safetensors file, a sharded checkpoint's ``.index.json``, or a folder with either.
        model: The link to fill, on any device.
        rename: A function or a dict that maps a file's key to the model's, or to None to leave it out.
        strict: Whether a key that the file lacks raises KeyError. If not, its array stays as it is, or is drawn now
            if ``no_init`` skipped that.
        only_trainable: Whether to pass frozen parameters by, as for a file of adapters.

    Returns:
        A report whose ``missing`` lists the model's keys that were not found, and whose ``unused`` lists the file's
        that found no place, except those that ``rename`` left out.

    >>> chainer.serializers.save_pretrained("body", chainer.Chain(body=L.Linear(3, 8)))
    >>> model = chainer.Chain(body=L.Linear(3, 8), head=L.Linear(8, 2))
    >>> chainer.serializers.load_pretrained("body", model, strict=False).missing
    ['head.weight', 'head.bias']
    """
    path = Path(os.fsdecode(path))
    known = _members(model)
    absent: list[Member] = []
    with (
        tempfile.SpooledTemporaryFile(_KEPT_IN_MEMORY) as old_weights,
        all_or_nothing(path, model) as undo,
        contextlib.ExitStack() as opened,
    ):
        entries = Entries(_checkpoint(path), opened)
        unused = _renamed(sorted(entries.path_of), rename)

        def load(wanted: list[Member]) -> int:
            found, lacking = _match(
                [each for each in wanted if not (only_trainable and each.is_frozen)], unused, entries
            )
            if lacking and strict:
                raise _missing_error([member.key for member in lacking], unused)
            absent.extend(lacking)
            for member, key in found:
                undo.append(member.set_aside(old_weights))
                member.fill(entries[key])
            return len(found)

        count = load(known)
        load(_made_by_hooks(model, known, unused))
    missing = [member.key for member in absent]
    if missing and not count:
        warnings.warn(f"nothing was loaded from {path}: {_missing_error(missing, unused).args[0]}", stacklevel=2)
    for member in absent:
        _draw_if_skipped(member)
    return LoadReport(missing, list(unused.values()))


def save_pretrained(path: FilePath, model: Link, rename: Rename = None, *, only_trainable: bool = False) -> None:
    """Saves weights under the names that ``load_pretrained`` reads, for PyTorch's ``load_state_dict``.

    A tied array is written under each of its names. A failure leaves the old file.

    Args:
        path: A file, or a folder to put ``model.safetensors`` in. A new name with no suffix becomes a folder.
        model: The link to save, with no lazy parameter left.
        rename: A function or a dict that maps the model's key to the file's, or to None to leave it out.
        only_trainable: Whether to leave out frozen parameters, and so save adapters or a new head alone. Running
            averages are kept, since freezing does not stop them.

    >>> from safetensors.numpy import load_file
    >>> model = chainer.Chain(body=L.Linear(3, 8).freeze(), head=L.Linear(8, 2))
    >>> chainer.serializers.save_pretrained("head.safetensors", model, only_trainable=True)
    >>> sorted(load_file("head.safetensors"))
    ['head.bias', 'head.weight']
    """
    chosen = {member.key: member for member in _members(model) if not (only_trainable and member.is_frozen)}
    arrays = {}
    for name, key in _renamed(list(chosen), rename).items():
        if chosen[key].value is None:
            raise ValueError(f"{key!r} has no values yet: call the model once before saving it")
        arrays[name] = to_host(chosen[key].value)
    file = Path(os.fsdecode(path))
    if file.is_dir() or not (file.suffix or file.exists()) or os.fsdecode(path).endswith(os.sep):
        file.mkdir(parents=True, exist_ok=True)
        file /= _FILE_NAME
    write_tensors(file, arrays, {"format": "pt"})
