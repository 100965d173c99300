"""Checking that all ranks are about to do the same thing. If they were not, MPI would hang or mix up their data."""

import atexit
import hashlib
from itertools import zip_longest
from typing import Any

import numpy

from chainer._extras import require

Layout = list[tuple[str, tuple[int, ...], Any]]
"""The path, shape and dtype of each array."""


def _describe(item: Any) -> str:
    if item is None:
        return "has nothing more"
    return item if isinstance(item, str) else "has {} of shape {} and dtype {}".format(*item)


class Agreement:
    """Compares plans through a digest, on a communicator of its own."""

    def __init__(self, mpi_comm: Any) -> None:
        self._mpi, self._comm = require("mpi4py.MPI", "mpi"), mpi_comm.Dup()
        self._plan: list[Any] = []
        self._digest = 0
        # A rank that leaves early then meets the others at their next step, instead of leaving them waiting.
        atexit.register(lambda: self._mpi.Is_finalized() or self.check("has exited", []))

    def check(self, action: str, layout: Layout) -> None:
        """Raises ValueError on every rank unless all give the same arguments."""
        plan = [action, *layout]
        if plan != self._plan:
            self._plan = plan
            self._digest = int.from_bytes(hashlib.blake2b(repr(plan).encode(), digest_size=7).digest())
        extremes = numpy.array([self._digest, -self._digest], numpy.int64)
        self._comm.Allreduce(self._mpi.IN_PLACE, extremes, self._mpi.MAX)
        if extremes[0] == -extremes[1]:
            return
        plans = self._comm.allgather(plan)
        rank = next(rank for rank, other in enumerate(plans) if other != plans[0])
        ours, theirs = next(pair for pair in zip_longest(plans[0], plans[rank]) if pair[0] != pair[1])
        raise ValueError(
            f"the ranks must have the same model and take the same steps, but rank 0 {_describe(ours)} "
            f"where rank {rank} {_describe(theirs)}"
        )
