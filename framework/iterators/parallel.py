"""Iterators that read the next batches in threads or processes while the caller trains.

The order is always decided in the calling thread, at the same moments, so that prefetching cannot change a run.
"""

import collections
import functools
import json
import warnings
import zlib
from collections.abc import Sequence
from typing import Any, Self

import numpy

from chainer.iterators.ordered import OrderedIterator, Sampler, State, fetch
from chainer.serializer import AbstractSerializer, Deserializer, optional
from chainerx._core import usable_cpus


class _PrefetchingIterator(OrderedIterator):
    n_prefetch = 1
    _pool: Any = None
    _pending: Any = ()  # for each batch on its way: the state after it, and the futures of its parts

    def reset(self) -> None:
        """Goes back to the start of the first epoch, with a new order."""
        self._cancel()
        self._later_orders: dict[int, numpy.ndarray] = {}
        super().reset()

    def _start_pool(self) -> Any:
        raise NotImplementedError

    def _submit(self, indices: list[int], state: State, part: int) -> Any:
        return self._pool.submit(indices)

    def _wait(self, futures: list[Any]) -> None:
        pass

    def _next_order(self, order: numpy.ndarray, position: int, epoch: int) -> numpy.ndarray:
        # An order drawn for a prefetched batch is part of the state: the sampler would not give it again.
        if epoch not in self._later_orders:
            self._later_orders[epoch] = super()._next_order(order, position, epoch)
        return self._later_orders[epoch]

    def _prefetch(self, count: int) -> None:
        while len(self._pending) < count:
            step = self._advance(self._pending[-1][0] if self._pending else self._state)
            if step is None:
                return
            indices, state = step
            self._pool = self._pool or self._start_pool()
            size = -(-len(indices) // self._pool.size)
            parts = [self._submit(indices[i : i + size], state, i) for i in range(0, len(indices), size)]
            self._pending.append((state, parts))

    def _cancel(self) -> None:
        for _, futures in self._pending:
            for future in futures:
                future.cancel()
        self._pending = collections.deque()

    def __next__(self) -> list[Any]:
        """The next batch."""
        self._prefetch(1 + self.n_prefetch)
        if not self._pending:
            raise StopIteration
        state, futures = self._pending.popleft()
        self._move_to(state)
        self._later_orders = {epoch: order for epoch, order in self._later_orders.items() if epoch > state.epoch}
        self._wait(futures)
        return [example for future in futures for example in future.result()]

    next = __next__

    def finalize(self) -> None:
        """Stops the workers."""
        self._cancel()
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.close()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_pool": None, "_pending": collections.deque(), "_later_orders": dict(self._later_orders)}

    def __copy__(self) -> Self:
        """An iterator at the same place, with workers of its own."""
        other = object.__new__(type(self))
        vars(other).update(self.__getstate__())
        return other

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the position as the caller sees it, however far the workers have read ahead."""
        super().serialize(serializer)
        if isinstance(serializer, Deserializer):
            self._cancel()
            orders = optional(serializer, "later_orders", None)
            self._later_orders = {} if orders is None else dict(enumerate(orders, self.epoch + 1))
        elif self._later_orders:
            serializer("later_orders", numpy.stack(list(self._later_orders.values())))


class MultithreadIterator(_PrefetchingIterator):
    """A SerialIterator whose next batch is read by ``n_threads`` threads. It suits datasets that wait for files.

    ``repeat``, ``shuffle`` and ``order_sampler`` are as there.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        repeat: bool = True,
        shuffle: bool | None = None,
        n_threads: int = 1,
        order_sampler: Sampler | None = None,
    ) -> None:
        if n_threads < 1:
            raise ValueError(f"n_threads must be positive, not {n_threads}")
        self.n_threads = n_threads
        super().__init__(dataset, batch_size, repeat, shuffle, order_sampler)

    def _start_pool(self) -> Any:
        from chainer._support.workers import Pool

        return Pool([functools.partial(fetch, self.dataset)] * self.n_threads)

    def _serialize_order(self, serializer: AbstractSerializer, order: numpy.ndarray) -> None:
        if isinstance(serializer, Deserializer):
            super()._serialize_order(serializer, order)
        else:
            serializer("_order", order)

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the position as the caller sees it."""
        super().serialize(serializer)
        if self._state.order is None and not isinstance(serializer, Deserializer):
            serializer("_order", None)  # Chainer needs it to read the file.


def _fetch_seeded(dataset: Any, indices: Sequence[int], seed: int) -> list[Any]:
    from chainer._support.workers import seed_worker

    seed_worker(seed)
    return fetch(dataset, indices)


def _mark_random_state() -> None:
    """Changes the state of ``numpy.random`` but not what it will draw, so that the next iterator gets another seed.

    A counter of our own would not start again when the user sets the seed.
    """
    state: Any = numpy.random.get_state(legacy=False)
    # The spare normal number is unused without its flag, and any flag but zero means the same.
    state["has_gauss" if state["has_gauss"] else "gauss"] += 1
    numpy.random.set_state(state)


class MultiprocessIterator(_PrefetchingIterator):
    """A SerialIterator whose next ``n_prefetch`` batches are read by ``n_processes`` processes, one a core by default.

    Each worker's ``numpy.random`` and ``random`` are seeded for every batch, so random augmentation differs between
    workers and between iterators, yet follows the main process's seed. A batch that takes over ``dataset_timeout``
    seconds causes a warning. A worker is replaced after ``maxtasksperchild`` tasks. ``shared_mem`` is accepted, and
    examples may have any size.

    ``repeat``, ``shuffle`` and ``order_sampler`` are as in ``SerialIterator``.
    """

    class TimeoutWarning(RuntimeWarning):
        """A batch has taken longer than ``dataset_timeout``."""

    _seed = 0
    _finalized = False

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        repeat: bool = True,
        shuffle: bool | None = None,
        n_processes: int | None = None,
        n_prefetch: int = 1,
        shared_mem: int | None = None,
        order_sampler: Sampler | None = None,
        dataset_timeout: float | None = 30.0,
        maxtasksperchild: int | None = None,
    ) -> None:
        if n_processes is not None and n_processes < 0:
            raise ValueError(f"n_processes must be positive, not {n_processes}")
        self.n_processes = n_processes or usable_cpus()
        self.n_prefetch = max(n_prefetch, 1)
        self.shuffle = shuffle
        self.shared_mem = shared_mem
        self.dataset_timeout = dataset_timeout
        self._maxtasksperchild = maxtasksperchild
        super().__init__(dataset, batch_size, repeat, shuffle, order_sampler)
        _mark_random_state()

    def reset(self) -> None:
        """Goes back to the start of the first epoch, with a new order and new random numbers for the workers."""
        if self._finalized:
            raise NotImplementedError("a MultiprocessIterator cannot be reset once it is finalized: make a new one")
        super().reset()
        # Read from numpy.random without drawing from it, so that the orders stay those of a SerialIterator.
        state = json.dumps(numpy.random.get_state(legacy=False), default=numpy.ndarray.tolist)
        self._seed = zlib.crc32(state.encode(), self._seed)

    def finalize(self) -> None:
        """Ends the worker processes."""
        self._finalized = True
        super().finalize()

    def _start_pool(self) -> Any:
        from chainer._support.workers import Pool, Subprocess

        read = functools.partial(_fetch_seeded, self.dataset)
        return Pool([Subprocess(read, self._maxtasksperchild or None) for _ in range(self.n_processes)])

    def _submit(self, indices: list[int], state: State, part: int) -> Any:
        place = [self._seed, state.epoch, state.current_position, part]
        return self._pool.submit(indices, int(numpy.random.SeedSequence(place).generate_state(1)[0]))

    def _wait(self, futures: list[Any]) -> None:
        from concurrent.futures import FIRST_EXCEPTION, wait

        done, waiting = wait(futures, self.dataset_timeout, FIRST_EXCEPTION)
        for future in done:
            future.result()  # Raises now, rather than after the parts before it.
        if waiting:
            warnings.warn(
                f"a batch has taken over {self.dataset_timeout} s, so the dataset may be stuck; "
                "if it is only slow, raise dataset_timeout",
                self.TimeoutWarning,
                stacklevel=3,
            )

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the position as the caller sees it, and the workers' seed."""
        super().serialize(serializer)
        self._seed = optional(serializer, "worker_seed", self._seed)
