"""Checking that all ranks are about to do the same thing. If they were not, MPI would hang or mix up their data."""

import atexit
import functools
import hashlib
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy

from chainer._support.extras import require

Layout = Sequence[tuple[str, tuple[int, ...], Any]]
"""The path, shape and dtype of each array."""


def _describe(item: Any) -> str:
    if item is None:
        return "has nothing more"
    return item if isinstance(item, str) else "has {} of shape {} and dtype {}".format(*item)


@functools.lru_cache(64)
def _digest(plan: tuple[Any, ...]) -> int:
    return int.from_bytes(hashlib.blake2b(repr(plan).encode(), digest_size=7).digest())


class Agreement:
    """Compares plans through a digest, on a communicator of its own."""

    _all: list["Agreement"] = []

    def __init__(self, mpi_comm: Any) -> None:
        self._mpi, self._comm = require("mpi4py.MPI", "mpi"), mpi_comm.Dup()
        # The largest digest, minus the smallest, and the highest rank that has exited or else -1.
        self._votes = numpy.array([0, 0, -1], numpy.int64)
        if not self._all:
            atexit.register(self._announce_exit)
        self._all.append(self)

    def _vote(self, *votes: int) -> Any:
        self._votes[:] = votes
        return self._comm.Iallreduce(self._mpi.IN_PLACE, self._votes, self._mpi.MAX)

    def _announce_exit(self) -> None:
        """Meets the other ranks at whatever they do next, so that none is left waiting for this one."""
        if not self._mpi.Is_finalized():
            self._mpi.Request.Waitall([each._vote(0, 0, each._comm.rank) for each in self._all if each._votes[2] < 0])

    def check(self, action: str, layout: Sequence[object] = ()) -> None:
        """Raises an error on every rank unless all give the same arguments."""
        plan = (action, *layout)
        digest = _digest(plan)
        if self._votes[2] < 0:
            self._vote(digest, -digest, -1).Wait()
        largest, negated_smallest, exited = self._votes.tolist()
        if exited >= 0:
            raise RuntimeError(f"rank {exited} has exited, but rank {self._comm.rank} still {action}")
        if largest == -negated_smallest:
            return
        plans = self._comm.allgather(plan)
        rank = next(rank for rank, other in enumerate(plans) if other != plans[0])
        ours, theirs = next(pair for pair in zip_longest(plans[0], plans[rank]) if pair[0] != pair[1])
        raise ValueError(
            f"the ranks must have the same model and take the same steps, but rank 0 {_describe(ours)} "
            f"where rank {rank} {_describe(theirs)}"
        )
