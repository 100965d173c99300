"""Iterators that give every rank the same batches, as the parts of a model spread over ranks need."""

from typing import Any

import numpy

from chainer.dataset import Iterator
from chainer.iterators import ShuffleOrderSampler
from chainer.serializer import AbstractSerializer, optional
from chainermn.communicators import Communicator

__all__ = ["create_multi_node_iterator", "create_synchronized_iterator"]


class MultiNodeIterator(Iterator):
    """See ``create_multi_node_iterator``. Other attributes are those of ``actual_iterator``."""

    _START = {"epoch": 0, "epoch_detail": 0.0, "previous_epoch_detail": None, "is_new_epoch": False}

    def __init__(self, actual_iterator: Any, communicator: Communicator, rank_master: int) -> None:
        self.actual_iterator, self.communicator, self.rank_master = actual_iterator, communicator, rank_master
        self._is_master = communicator.rank == rank_master
        self._position: dict[str, Any] = dict(self._START)  # the master's, as the other ranks last heard it

    def __getattr__(self, name: str) -> Any:
        if name in ("actual_iterator", "_is_master"):
            raise AttributeError(name)
        if name in self._START and not self._is_master:
            return self._position[name]
        return getattr(self.actual_iterator, name)

    def _current(self) -> dict[str, Any]:
        return {name: getattr(self, name, start) for name, start in self._START.items()}

    def __next__(self) -> Any:
        message = (next(self.actual_iterator, None), self._current()) if self._is_master else None
        received = self.communicator.bcast_obj(message, root=self.rank_master)
        batch, self._position = message or received
        if batch is None:
            raise StopIteration
        return batch

    def reset(self) -> None:
        """Goes back to the start."""
        self._position = dict(self._START)
        if self._is_master:
            self.actual_iterator.reset()

    def finalize(self) -> None:
        if hasattr(self.actual_iterator, "finalize"):
            self.actual_iterator.finalize()

    def serialize(self, serializer: AbstractSerializer) -> None:
        # Nothing is sent, so one rank may take a snapshot alone. Any rank can load the master's.
        if self._is_master:
            self.actual_iterator.serialize(serializer)
        numbers = numpy.array([numpy.nan if value is None else value for value in self._current().values()], float)
        epoch, detail, previous, is_new = optional(serializer, "master_position", numbers).tolist()
        values = int(epoch), detail, None if numpy.isnan(previous) else previous, bool(is_new)
        self._position = dict(zip(self._START, values))


def create_multi_node_iterator(
    actual_iterator: Any, communicator: Communicator, rank_master: int = 0
) -> MultiNodeIterator:
    """An iterator that reads each batch on ``rank_master`` and sends it, with the epoch, to every rank."""
    return MultiNodeIterator(actual_iterator, communicator, rank_master)


def create_synchronized_iterator(actual_iterator: Any, communicator: Communicator) -> Any:
    """Makes the iterator shuffle in the same order on every rank, without sending batches, and returns it."""
    if not hasattr(actual_iterator, "order_sampler"):
        raise ValueError(f"a {type(actual_iterator).__name__} cannot be synchronized: it has no order_sampler")
    seed = communicator.bcast_obj(numpy.random.randint(2**31) if communicator.rank == 0 else None)
    if actual_iterator.order_sampler is not None:
        actual_iterator.order_sampler = ShuffleOrderSampler(numpy.random.RandomState(seed))
    actual_iterator.reset()
    return actual_iterator
