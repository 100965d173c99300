"""Saving a job so that it can be resumed."""

import os
import re
import statistics
import sys
import time
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from chainer.serializer import AbstractSerializer
from chainer.serializers import NpzDeserializer, load_npz, npz, save_npz
from chainer.training import Trainer
from chainer.training.extension import Extension
from chainer.training.extensions._snapshot import _find_latest_snapshot
from chainermn.communicators import Communicator

_Folder = str | os.PathLike[str] | None


class MultiNodeCheckpointer(Extension):
    """See ``create_multi_node_checkpointer``."""

    priority = -100  # after everything whose state it saves

    def __init__(self, name: str, comm: Communicator, cp_interval: int, gc_interval: int, path: _Folder) -> None:
        if not name or cp_interval < 1 or gc_interval < 1:
            raise ValueError(
                f"a checkpointer needs a name and positive intervals, not {name, cp_interval, gc_interval}"
            )
        self.name, self.comm, self.cp_interval, self.gc_interval, self.path = name, comm, cp_interval, gc_interval, path
        self._seconds: list[float] = []

    def _file(self, iteration: int) -> Path:
        if self.path is None:
            raise ValueError("the checkpointer needs a path, unless it is used with a Trainer")
        return Path(self.path, f"{self.name}.{self.comm.rank}.{iteration}")

    def _saved_here(self) -> set[int]:
        pattern = re.compile(re.escape(f"{self.name}.{self.comm.rank}.") + "([0-9]+)")
        return {int(found[1]) for file in self._file(0).parent.glob("*") if (found := pattern.fullmatch(file.name))}

    def _saved_everywhere(self) -> list[int]:
        return sorted(set.intersection(*self.comm.allgather_obj(self._saved_here())))

    def __call__(self, trainer: Trainer) -> None:
        self.path = self.path or trainer.out
        self.save(trainer, trainer.updater.iteration)

    def save(self, target: Any, iteration: int) -> None:
        """Writes this rank's file. Old ones are removed only when every rank has newer ones."""
        start = time.perf_counter()
        self._file(iteration).parent.mkdir(parents=True, exist_ok=True)
        save_npz(self._file(iteration), target)
        self._seconds.append(time.perf_counter() - start)
        complete = [saved for saved in self._saved_everywhere() if saved <= iteration]
        if len(complete) >= self.cp_interval + self.gc_interval:
            for old in self._saved_here():
                if old < complete[-self.cp_interval]:
                    self._file(old).unlink()

    def maybe_load(self, trainer: Any, optimizer: Any = None, path: _Folder = None) -> None:
        """Loads the newest checkpoint that every rank has, if there is one. ``optimizer`` is not needed."""
        self.path = self.path or path or getattr(trainer, "out", None)
        if complete := self._saved_everywhere():
            load_npz(self._file(complete[-1]), trainer)
        elif self._saved_here():
            warnings.warn(f"no checkpoint in {self.path} is on every rank, so the job starts afresh", stacklevel=2)

    def get_stats(self) -> str:
        """A line about how long saving took."""
        seconds = self._seconds or [0.0]
        return f"saving took {statistics.fmean(seconds):.3f} s on average, and {max(seconds):.3f} s at most"

    def finalize(self) -> None:
        """Removes this rank's files, unless an exception is ending the run."""
        if self.path is not None and sys.exception() is None:
            for iteration in self._saved_here():
                self._file(iteration).unlink()


def create_multi_node_checkpointer(
    name: str, comm: Communicator, cp_interval: int = 5, gc_interval: int = 5, path: _Folder = None
) -> MultiNodeCheckpointer:
    """An extension that saves each rank's trainer as ``path/name.RANK.ITERATION``, by default in the trainer's ``out``.

    Call its ``maybe_load(trainer)`` before the run. It keeps ``cp_interval`` checkpoints, removes older ones
    ``gc_interval`` at a time, and removes all when the run completes.
    """
    return MultiNodeCheckpointer(name, comm, cp_interval, gc_interval, path)


class _ReplicatedSnapshot(Extension):
    def __init__(self, replicas: Communicator, snapshot: Any) -> None:
        self._replicas, self._snapshot = replicas, snapshot
        self.trigger, self.priority = snapshot.trigger, snapshot.priority

    def initialize(self, trainer: Trainer) -> None:
        snapshot, loaded = self._snapshot, False
        target = trainer if snapshot._target is None else snapshot._target
        if self._replicas.rank == 0:
            snapshot.initialize(trainer)
            loaded = snapshot.autoload and _find_latest_snapshot(snapshot.filename, str(trainer.out)) is not None
        arrays = self._replicas.bcast_obj(npz.serialize(target) if loaded else None)
        if arrays is not None and not loaded:
            NpzDeserializer(arrays).load(target)

    def __call__(self, trainer: Trainer) -> None:
        if self._replicas.rank == 0:
            self._snapshot(trainer)

    def on_error(self, trainer: Trainer, exc: Exception, tb: Any) -> None:
        if self._replicas.rank == 0:
            self._snapshot.on_error(trainer, exc, tb)

    def finalize(self) -> None:
        self._snapshot.finalize()

    def serialize(self, serializer: AbstractSerializer) -> None:
        self._snapshot.serialize(serializer)


def multi_node_snapshot(comm: Communicator, snapshot: Any, replica_sets: Iterable[Iterable[int]]) -> Extension:
    """Wraps a snapshot extension so that one rank writes for each set of ranks that hold the same state.

    That rank is the set's first, and sends the others what it autoloads. Ranks in no set form one more.
    """
    sets = [list(ranks) for ranks in replica_sets]
    listed = [rank for ranks in sets for rank in ranks]
    if len(set(listed)) < len(listed) or not set(listed) <= set(range(comm.size)):
        raise ValueError(f"replica_sets must name each of the {comm.size} ranks at most once, but is {sets}")
    sets.append([rank for rank in range(comm.size) if rank not in listed])
    color = next(i for i, ranks in enumerate(sets) if comm.rank in ranks)
    return _ReplicatedSnapshot(comm.split(color, sets[color].index(comm.rank)), snapshot)
