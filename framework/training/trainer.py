"""The training loop."""

import contextlib
import dataclasses
import itertools
import os
import random
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Never

import numpy

from chainer._support.atomic import FilePath
from chainer.reporter import Reporter, as_float, scalars_of
from chainer.serializer import AbstractSerializer, Deserializer, serialize_json, serialize_random_state
from chainer.training.extension import Extension, refuse_keywords
from chainer.training.trigger import ProgressTrigger, get_trigger, serialize_trigger


@dataclasses.dataclass
class _ExtensionEntry:
    extension: Any
    trigger: Any
    priority: int
    call_before_training: bool

    def serialize(self, serializer: AbstractSerializer, name: str) -> None:
        if hasattr(self.extension, "serialize"):
            self.extension.serialize(serializer["extensions"][name])
        serialize_trigger(self.trigger, serializer["extension_triggers"], name)


# Each turn, with the extensions that come after it.
_Schedule = list[tuple[list[_ExtensionEntry], list[_ExtensionEntry]]]


def _hooks(entries: Iterable[_ExtensionEntry], name: str) -> list[Callable[..., object]]:
    return [hook for entry in entries if (hook := getattr(entry.extension, name, None))]


def _turns(entries: list[_ExtensionEntry]) -> list[list[_ExtensionEntry]]:
    """Each extension has a turn of its own, except that neighbouring snapshots share one.

    All the triggers of a turn are asked first, and the trainer is saved last, so a resumed run owes none of them.
    """
    turns = []
    for saves, run in itertools.groupby(entries, lambda entry: hasattr(entry.extension, "_saves_trainer_")):
        if saves:
            turns.append(sorted(run, key=lambda entry: entry.extension._saves_trainer_))
        else:
            turns += [[entry] for entry in run]
    return turns


def _show(context: str, error: BaseException) -> None:
    print(f"{context}: {error}", file=sys.stderr)
    traceback.print_exception(error)


class Trainer:
    """Calls ``updater.update()`` until ``stop_trigger`` fires, and the extensions after each update.

    What is reported during an iteration is in ``observation``. Extensions write their files under ``out``.
    ``extensions`` is a list to pass to ``extend``, one by one.

    >>> data = [(np.ones(3, np.float32), 0)] * 8
    >>> optimizer = chainer.optimizers.SGD().setup(L.Classifier(L.Linear(3, 2)))
    >>> updater = chainer.training.StandardUpdater(chainer.iterators.SerialIterator(data, 4), optimizer)
    >>> trainer = chainer.training.Trainer(updater, (3, "epoch"), out="result")
    >>> extensions = chainer.training.extensions
    >>> trainer.extend(extensions.LogReport())
    >>> trainer.extend(extensions.snapshot_object(optimizer.target, "model.npz"), trigger=(3, "epoch"))
    >>> trainer.run()
    >>> [entry["iteration"] for entry in trainer.get_extension("LogReport").log]
    [2, 4, 6]
    """

    # The extensions that have yet to have their turn in this iteration, which a resumed run begins with. It is None
    # until the calls before training begin.
    _waiting_: Sequence[_ExtensionEntry] | None = None

    def __init__(
        self, updater: Any, stop_trigger: Any = None, out: FilePath = "result", extensions: Iterable[Any] | None = None
    ) -> None:
        self.updater = updater
        self.stop_trigger = get_trigger(stop_trigger)
        self.observation: dict[str, Any] = {}
        self.out = out
        self.reporter = Reporter()
        for name, optimizer in updater.get_all_optimizers().items():
            self.reporter.add_observer(name, optimizer.target)
            self.reporter.add_observers(name, optimizer.target.namedlinks(skipself=True))
        self._done = False
        self._extensions: dict[str, _ExtensionEntry] = {}
        self._start_at: float | None = None
        self._snapshot_elapsed_time = 0.0
        self._final_elapsed_time = 0.0
        updater.connect_trainer(self)
        for extension in extensions or ():
            self.extend(extension)

    @property
    def is_before_training(self) -> bool:
        """Whether no update has been made yet."""
        return bool(self.updater.iteration == 0)

    @property
    def elapsed_time(self) -> float:
        """Seconds spent in training, including those before the snapshot from which the run resumed."""
        if self._done:
            return self._final_elapsed_time
        if self._start_at is None:
            raise RuntimeError("training has not started")
        return time.perf_counter() - self._start_at + self._snapshot_elapsed_time

    def extend(
        self,
        extension: Any,
        name: str | None = None,
        trigger: Any = None,
        priority: int | None = None,
        *,
        call_before_training: bool = False,
        **removed: Never,
    ) -> None:
        """Adds an extension. Its own attributes stand in for the arguments that are None.

        Args:
            extension: A function of the trainer.
            name: The key for ``get_extension``. One in use gets ``_1``, ``_2``, ...
            trigger: When it is called: a pair such as ``(1, "epoch")``, or a function of the trainer.
            priority: Higher ones run first, and equal ones in the order of adding.
            call_before_training: Also calls it once before the first update.
        """
        refuse_keywords("extend", removed)
        for attribute in ("name", "default_name", "__name__"):
            if name is None:
                name = getattr(extension, attribute, None)
        if name is None:
            raise TypeError(f"{extension!r} has no name: pass one to extend")
        if name == "training":
            raise ValueError("an extension cannot be named 'training'")
        unique, count = name, 0
        while unique in self._extensions:
            count += 1
            unique = f"{name}_{count}"
        self._extensions[unique] = _ExtensionEntry(
            extension,
            get_trigger(getattr(extension, "trigger", Extension.trigger) if trigger is None else trigger),
            getattr(extension, "priority", Extension.priority) if priority is None else priority,
            call_before_training,
        )
        with contextlib.suppress(AttributeError):  # A bound method takes no attributes.
            extension.name = unique

    def get_extension(self, name: str) -> Any:
        """The extension of that name."""
        if name not in self._extensions:
            raise ValueError(f"there is no extension named {name!r}, only {list(self._extensions)}")
        return self._extensions[name].extension

    def run(self, show_loop_exception_msg: bool = True) -> None:
        """Trains to the end; it can be called once. Extensions and the updater are finalized whatever happens.

        With ``show_loop_exception_msg``, an exception is printed before they are, in case that takes long.
        """
        if self._done:
            raise RuntimeError("this trainer has already run to its end")
        os.makedirs(self.out, exist_ok=True)
        entries = sorted(self._extensions.values(), key=lambda entry: entry.priority, reverse=True)
        self._start_at = time.perf_counter()
        with self._finalizing_(entries):
            # A snapshot that loads itself comes first, so that the others start from what it restores.
            loaders_first = sorted(entries, key=lambda entry: getattr(entry.extension, "autoload", None) is not True)
            for initialize in _hooks(loaders_first, "initialize"):
                initialize(self)
            try:
                self._loop_(entries)
            except Exception as error:
                if show_loop_exception_msg:
                    _show("Exception in main training loop", error)
                for on_error in _hooks(entries, "on_error"):
                    try:
                        on_error(self, error, error.__traceback__)
                    except Exception as second:
                        _show("Exception in an extension's on_error", second)
                raise
        self._final_elapsed_time = self.elapsed_time
        self._done = True

    def _loop_(self, entries: list[_ExtensionEntry]) -> None:
        if self._waiting_ is None:
            self._waiting_ = entries if self.is_before_training else []
        unfinished = self._schedule_([entry for entry in entries if any(entry is each for each in self._waiting_)])
        with self.reporter.scope(self.observation):
            self._take_turns_(unfinished, self.is_before_training)
        schedule = self._schedule_(entries)
        while not self.stop_trigger(self):
            self.observation = {}
            with self.reporter.scope(self.observation):
                self.updater.update()
                self._take_turns_(schedule, False)

    @staticmethod
    def _schedule_(entries: list[_ExtensionEntry]) -> _Schedule:
        turns = _turns(entries)
        return [(turn, entries[end:]) for turn, end in zip(turns, itertools.accumulate(map(len, turns)))]

    def _take_turns_(self, schedule: _Schedule, before_training: bool) -> None:
        for turn, later in schedule:
            self._waiting_ = later
            due = []
            for entry in turn:
                if entry.call_before_training if before_training else entry.trigger(self):
                    due.append(entry)
            for entry in due:
                entry.extension(self)

    @contextlib.contextmanager
    def _finalizing_(self, entries: list[_ExtensionEntry]) -> Any:
        """Runs every finalizer after the block, and lets the first failure be the one that is raised."""
        errors: list[BaseException] = []
        try:
            yield
        except BaseException as error:
            errors.append(error)
        for finalize in [*_hooks(entries, "finalize"), self.updater.finalize]:
            try:
                finalize()
            except Exception as error:
                if errors:
                    _show("Exception while finalizing", error)
                errors.append(error)
        if errors:
            raise errors[0]

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads all that the run needs to go on exactly, the global random generators included."""
        loading = isinstance(serializer, Deserializer)
        self.updater.serialize(serializer["updater"])
        serialize_trigger(self.stop_trigger, serializer, "stop_trigger")
        for name, entry in self._extensions.items():
            entry.serialize(serializer, name)
        self._serialize_waiting_(serializer)
        if loading:
            self._snapshot_elapsed_time = serializer("_snapshot_elapsed_time", 0.0)
        else:
            started = self._start_at is not None
            serializer("_snapshot_elapsed_time", self.elapsed_time if started else self._snapshot_elapsed_time)
        with contextlib.suppress(KeyError):
            # The stop trigger reads an iteration's observation only after the snapshot has been taken.
            scalars = serialize_json(serializer, "_observation", self._observed_numbers_())
            version, words, gauss = serialize_json(serializer, "_python_random", random.getstate())
            if loading:
                self.observation = {key: value if weight == 1 else (value, weight) for key, value, weight in scalars}
                random.setstate((version, tuple(words), gauss))
        # Last, because loading draws initial weights for layers of unknown size.
        serialize_random_state(serializer, "_numpy_random", numpy.random)

    def _serialize_waiting_(self, serializer: AbstractSerializer) -> None:
        entries, waiting = self._extensions, {id(entry) for entry in self._waiting_ or ()}
        names = None if self._waiting_ is None else [name for name in entries if id(entries[name]) in waiting]
        try:
            names = serialize_json(serializer, "_waiting_extensions", names)
        except KeyError:
            # An older file shows it only by the triggers that were last asked one iteration earlier.
            previous = self.updater.iteration - 1
            timed = {name: each.trigger for name, each in entries.items() if isinstance(each.trigger, ProgressTrigger)}
            names = None if previous < 0 else [name for name in timed if timed[name]._previous_iteration == previous]
        if isinstance(serializer, Deserializer):
            self._waiting_ = None if names is None else [entries[name] for name in names if name in entries]

    def _observed_numbers_(self) -> list[tuple[str, float, float]]:
        numbers = []
        for name, value in self.observation.items():
            with contextlib.suppress(TypeError, ValueError, IndexError):  # Anything at all may have been reported.
                numbers += [(key, as_float(x), as_float(weight)) for key, x, weight in scalars_of({name: value})]
        return numbers
