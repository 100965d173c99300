"""Snapshots of a run, and resuming from the newest."""

import contextlib
import os
import re
import string
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from chainer import serializers
from chainer._support.atomic import SCRATCH_PREFIX
from chainer.training.extension import Extension
from chainer.training.extensions.snapshot_writers import SimpleWriter

if TYPE_CHECKING:
    from chainer.training.trainer import Trainer

_DEFAULT_NAME = "snapshot_iter_{.updater.iteration}"


def _pattern_of(template: str) -> re.Pattern[str]:
    """Matches the names that a template can give. Counts match only digits, so that ``snapshot_5.best`` is spared."""
    pattern = ""
    for text, field, spec, _ in string.Formatter().parse(template):
        pattern += re.escape(text)
        if field is not None:
            is_count = field.endswith(("iteration", "epoch")) and re.fullmatch(r"\d*d?", spec or "")
            pattern += r" *\d+" if is_count else ".+"
    return re.compile(pattern)


def _find_snapshot_files(fmt: str, path: str) -> list[tuple[float, str]]:
    """The modification time and the name of each snapshot under a folder, oldest first."""
    subfolder, template = os.path.split(fmt)
    pattern = _pattern_of(template)
    found = []
    with contextlib.suppress(FileNotFoundError), os.scandir(os.path.join(path, subfolder)) as entries:
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):
                if pattern.fullmatch(entry.name) and entry.is_file():
                    found.append((entry.stat().st_mtime, os.path.join(subfolder, entry.name)))
    # Clocks are coarse: between equal times, the larger number is the newer.
    return sorted(found, key=lambda item: (item[0], len(item[1]), item[1]))


def _find_latest_snapshot(fmt: str, path: str) -> str | None:
    files = _find_snapshot_files(fmt, path)
    return files[-1][1] if files else None


def _find_stale_snapshots(fmt: str, path: str, n_retains: int) -> list[str]:
    files = _find_snapshot_files(fmt, path)
    return [name for _, name in files[: max(len(files) - n_retains, 0)]]


def _load_any_format(path: str, target: Any) -> None:
    with open(path, "rb") as file:
        start = file.read(9)
    if start.startswith(b"\x89HDF"):
        serializers.load_hdf5(path, target)
    elif start[8:] == b"{" and not start.startswith(b"PK\x03\x04"):
        serializers.load_safetensors(path, target)
    else:
        serializers.load_npz(path, target)


def _remove_leftovers(fmt: str, path: str) -> None:
    """Removes the half-written snapshots of a run that was killed."""
    import glob
    import shutil

    subfolder, template = os.path.split(fmt)
    pattern = _pattern_of(template)
    for scratch in glob.glob(os.path.join(glob.escape(os.path.join(path, subfolder)), SCRATCH_PREFIX + "*")):
        if any(pattern.fullmatch(name) for _, _, names in os.walk(scratch) for name in names):
            shutil.rmtree(scratch, ignore_errors=True)


class _Snapshot(Extension):
    trigger = (1, "epoch")
    priority = -100

    def __init__(
        self,
        target: Any = None,
        condition: Callable[[], object] | None = None,
        writer: Any = None,
        filename: Any = _DEFAULT_NAME,
        snapshot_on_error: bool = False,
        n_retains: int = -1,
        autoload: bool = False,
    ) -> None:
        if callable(filename) and autoload:
            raise TypeError("autoload finds snapshots by their names, so filename must be a string, not a function")
        if callable(filename) and n_retains > 0:
            warnings.warn("n_retains has no effect when filename is a function", stacklevel=3)
        self._target = target
        self.condition = condition or (lambda: True)
        self.writer = SimpleWriter() if writer is None else writer
        self.filename = os.fspath(filename) if isinstance(filename, os.PathLike) else filename
        self._snapshot_on_error = snapshot_on_error
        self.n_retains = n_retains
        self.autoload = bool(autoload)
        self._out: Any = None

    @property
    def _saves_trainer_(self) -> bool:
        return self._target is None

    def initialize(self, trainer: "Trainer") -> None:
        if not self.autoload:
            return
        out = os.fspath(trainer.out)
        _remove_leftovers(self.filename, out)
        for _, name in reversed(_find_snapshot_files(self.filename, out)):
            try:
                _load_any_format(os.path.join(out, name), trainer if self._target is None else self._target)
                return
            except serializers.DamagedFileError as error:
                warnings.warn(f"passing over a damaged snapshot: {error}", stacklevel=2)

    def __call__(self, trainer: "Trainer") -> None:
        if self.condition():
            self._make_snapshot(trainer)

    def on_error(self, trainer: "Trainer", exc: Exception, tb: Any) -> None:
        if self._snapshot_on_error:
            self._make_snapshot(trainer)

    def _make_snapshot(self, trainer: "Trainer") -> None:
        serializer = serializers.DictionarySerializer()
        serializer.save(trainer if self._target is None else self._target)
        name = self.filename(trainer) if callable(self.filename) else self.filename.format(trainer)
        self.writer(name, trainer.out, serializer.target)
        self._out = trainer.out
        self._remove_stale_()

    def _remove_stale_(self) -> None:
        # Only whole snapshots bear the name, so one that is still being written never counts towards those kept.
        if self.n_retains > 0 and self._out is not None and isinstance(self.filename, str):
            for name in _find_stale_snapshots(self.filename, self._out, self.n_retains):
                with contextlib.suppress(FileNotFoundError):
                    os.remove(os.path.join(self._out, name))

    def finalize(self) -> None:
        if hasattr(self.writer, "finalize"):
            self.writer.finalize()
        self._remove_stale_()


def snapshot(
    savefun: Callable[..., object] | None = None,
    filename: Any = _DEFAULT_NAME,
    *,
    target: Any = None,
    condition: Callable[[], object] | None = None,
    writer: Any = None,
    snapshot_on_error: bool = False,
    n_retains: int = -1,
    autoload: bool = False,
    num_retain: int | None = None,
) -> _Snapshot:
    """An extension that saves the trainer, or ``target``, after the other extensions: by default, once an epoch.

    ``filename`` is formatted with the trainer, or is a function of it. The file is written by ``savefun``, which
    defaults to ``save_npz``, or by a ``writer``, and only while ``condition()`` holds. If ``n_retains`` is positive,
    older snapshots beyond that many are deleted. With ``autoload``, the run starts from the newest undamaged one. With
    ``snapshot_on_error``, one is also saved when the run raises an exception. ``num_retain`` is the old spelling of
    ``n_retains``.

    >>> def new_trainer(epochs):
    ...     batches = chainer.iterators.SerialIterator([(np.ones(3, np.float32), 0)] * 8, 4)
    ...     optimizer = chainer.optimizers.SGD().setup(L.Classifier(L.Linear(3, 2)))
    ...     return chainer.training.Trainer(chainer.training.StandardUpdater(batches, optimizer), (epochs, "epoch"))
    >>> first, second = new_trainer(2), new_trainer(5)
    >>> first.extend(chainer.training.extensions.snapshot(filename="epoch_{.updater.epoch}.npz"))
    >>> first.run()
    >>> chainer.serializers.load_npz("result/epoch_2.npz", second)
    >>> second.updater.iteration
    4
    """
    if savefun is not None and writer is not None:
        raise TypeError("pass savefun or writer, not both: a writer takes a savefun of its own")
    if num_retain is not None:
        warnings.warn("num_retain is the old spelling of n_retains", DeprecationWarning, stacklevel=2)
        n_retains = num_retain
    if savefun is not None:
        writer = SimpleWriter(savefun)
    return _Snapshot(target, condition, writer, filename, snapshot_on_error, n_retains, autoload)


class _Options(TypedDict, total=False):
    condition: Callable[[], object] | None
    writer: Any
    snapshot_on_error: bool
    n_retains: int
    autoload: bool
    num_retain: int | None


def snapshot_object(
    target: Any, filename: Any, savefun: Callable[..., object] | None = None, **kwargs: Unpack[_Options]
) -> _Snapshot:
    """An extension that saves one object, such as the model. ``savefun`` and the keywords are those of ``snapshot``.

    >>> model = L.Linear(3, 2)
    >>> batches = chainer.iterators.SerialIterator([(np.ones(3, np.float32), 0)] * 8, 4)
    >>> optimizer = chainer.optimizers.SGD().setup(L.Classifier(model))
    >>> trainer = chainer.training.Trainer(chainer.training.StandardUpdater(batches, optimizer), (2, "epoch"))
    >>> trainer.extend(chainer.training.extensions.snapshot_object(model, "model_{.updater.epoch}.npz"))
    >>> trainer.run()
    >>> chainer.serializers.load_npz("result/model_2.npz", model)
    """
    return snapshot(savefun, filename, target=target, **kwargs)
