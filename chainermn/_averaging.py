"""Averaging gradients in buckets, each of which can travel as soon as the backward pass has completed it."""

import contextlib
import itertools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy

from chainer import backend
from chainer._support.extras import require
from chainer.types import NdArray
from chainer.variable import Parameter
from chainermn._agreement import Layout
from chainermn._reduction import Packet, Transport, Wait
from chainerx import _core

_POLL_SECONDS, _POLLS = 0.001, 16  # One call moves only a little.
_LARGE = 2**16  # From this many items on, another message costs less than packing and unpacking.


class Buckets:
    """How a model's gradients are divided, and in what order the parts are sent. Every rank has the same.

    MPI's rounding depends on an item's place in its buffer, so the division follows from the layout alone, and results
    repeat after resuming. Only the order is learned from the passes.
    """

    def __init__(self, layout: Layout, least_bytes: float) -> None:
        self.layout = layout
        self.members: list[list[int]] = []
        size = math.inf
        # A link's parameters get their gradients together, so they stay together.
        for _, link in itertools.groupby(enumerate(layout), lambda item: item[1][0].rpartition("/")[0]):
            if size >= least_bytes:
                self.members.append([])
                size = 0
            for i, (_, shape, dtype) in link:
                self.members[-1].append(i)
                size += math.prod(shape) * dtype.itemsize
        self.order = list(reversed(range(len(self.members))))
        # A bucket's messages: its small arrays together, and each large one by itself.
        self.parts: list[list[list[int]]] = []
        for members in self.members:
            large = {i for i in members if math.prod(layout[i][1]) >= _LARGE}
            small = [i for i in members if i not in large]
            self.parts.append([[i] for i in sorted(large)] + ([small] if small else []))


class Channel:
    """A communicator for gradients alone: ranks send them at different moments among their other operations."""

    def __init__(self, mpi_comm: Any, nccl: bool, cuda_aware: bool, spans_hosts: bool) -> None:
        self.spans_hosts = spans_hosts
        self.mpi, self.comm = require("mpi4py.MPI", "mpi"), mpi_comm.Dup()
        self.transport = Transport(self.comm, nccl, cuda_aware)
        self.spare: dict[int, Packet] = {}  # The last step's buffers, by their first parameter.
        self.abandoned: list[Wait] = []  # Transfers that nobody waits for, whose buffers MPI still uses.

    @contextlib.contextmanager
    def kept_moving(self) -> Iterator[None]:
        """MPI moves data only while it is being called, so a thread calls it during the block.

        On one host that gains nothing, as the moving is done by the cores that the block needs.
        """
        if not self.spans_hosts or self.mpi.Query_thread() < self.mpi.THREAD_MULTIPLE:
            yield
            return
        done = threading.Event()

        def poll() -> None:
            while not done.wait(_POLL_SECONDS):
                for _ in range(_POLLS):
                    self.comm.Iprobe()

        thread = threading.Thread(target=poll, name="chainermn progress", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


def _is_plain(array: NdArray) -> bool:
    """Whether MPI can sum the array where it is."""
    return isinstance(array, numpy.ndarray) and array.dtype in (numpy.float32, numpy.float64) and array.flags.carray


class Averaging:
    """One step's mean of gradients: ``during`` a backward pass or ``start`` after it, and then ``finish``.

    They travel as ``dtype``, if one is given. With ``alone`` they are prepared, but not sent.
    """

    def __init__(
        self, params: Sequence[Parameter], buckets: Buckets, channel: Channel, dtype: numpy.dtype | None, alone: bool
    ) -> None:
        self._params, self._buckets, self._channel, self._dtype, self._alone = params, buckets, channel, dtype, alone
        self._order, self._sent = list(buckets.order), 0
        self._waits: list[Wait] = []
        self._packets: list[tuple[list[int], Packet]] = []
        self._added: dict[int, NdArray] = {}  # What reached a parameter after its gradient had seemed complete.
        count = len(self._order)
        # The ranks take the maximum of each: whether a bucket has such additions, when it was complete, and a rank
        # whose backward pass failed.
        self._votes = numpy.array([0] * count + [count] * count + [-1], numpy.int64)
        self._has_more, self._turns = self._votes[:-1].reshape(2, count)

    def _gradient(self, i: int) -> NdArray:
        if self._params[i].grad is None:
            self._params[i].zerograd()
        return backend.from_chx(self._params[i].grad)

    def _send(self, bucket: int, array_of: Callable[[int], NdArray], in_place: bool, blocking: bool = False) -> None:
        channel = self._channel
        factor = 1 if self._alone else 1 / channel.comm.size
        for part in self._buckets.parts[bucket]:
            arrays = [array_of(i) for i in part]
            if in_place and self._dtype is None and len(arrays) == 1 and _is_plain(arrays[0]):
                buffers = [numpy.multiply(arrays[0], factor, out=arrays[0]).reshape(-1)]
            else:
                packet = channel.spare.pop(part[0], None)
                if packet is None or not packet.fits(arrays):
                    packet = Packet(arrays, self._dtype)
                packet.load(arrays, factor)
                self._packets.append((part, packet))
                buffers = packet.buffers
            if not self._alone:
                self._waits += [channel.transport.start_sum(buffer, not blocking) for buffer in buffers]

    def _wait(self) -> None:
        while self._waits:
            self._waits.pop(0)()

    def _receive(self, array_of: Callable[[int], NdArray]) -> None:
        self._wait()
        while self._packets:
            part, packet = self._packets.pop()
            packet.store([array_of(i) for i in part])
            self._channel.spare[part[0]] = packet

    def during(self, backward: Callable[[], object]) -> None:
        """Runs the pass, and sends each bucket once it and those before it are complete."""
        members, params = self._buckets.members, self._params
        bucket_of = {i: bucket for bucket, indexes in enumerate(members) for i in indexes}
        awaited = {id(p._stored_array_ if p._has_chainerx_array else p): i for i, p in enumerate(params)}
        missing, turns = [len(indexes) for indexes in members], itertools.count()
        # Complete gradients are taken from their parameters, so that nothing can add to them on their way.
        taken: dict[int, NdArray] = {}

        def hear(leaf: int) -> None:
            if (i := awaited.pop(leaf, None)) is None or (grad := params[i].grad) is None:
                return
            taken[i] = grad
            params[i].cleargrad()
            missing[bucket_of[i]] -= 1
            if not missing[bucket_of[i]]:
                self._turns[bucket_of[i]] = next(turns)
            while self._sent < len(members) and not missing[bucket := self._order[self._sent]]:
                self._send(bucket, lambda j: backend.from_chx(taken[j]), in_place=True)
                self._sent += 1

        try:
            with self._channel.kept_moving():
                _core.watch_leaves(hear, backward)
        except BaseException:
            self._votes[-1] = self._channel.comm.rank
            self.start(in_place=False)  # The other ranks would wait for ever.
            self._channel.abandoned.append(self._wait)
            raise
        for i, grad in taken.items():
            if params[i].grad is not None:
                self._added[i], self._has_more[bucket_of[i]] = self._gradient(i), True
            params[i].grad = grad
        self.start()

    def start(self, in_place: bool = True) -> None:
        """Sends the buckets that have not left yet. A missing gradient counts as zeros.

        With ``in_place``, the gradients must be left alone until ``finish``.
        """
        are_many, channel = len(self._order) > 1, self._channel
        blocking = in_place and not are_many
        rest = self._order[self._sent :]
        if in_place:  # Two parameters may have been given one array as their gradient.
            arrays = [self._gradient(i) for bucket in rest for i in self._buckets.members[bucket]]
            addresses = [array.ctypes.data for array in arrays if _is_plain(array) and array.size]
            in_place = len(set(addresses)) == len(addresses)
        for bucket in rest:
            self._send(bucket, self._gradient, in_place, blocking)
        if are_many:
            self._waits.append(channel.comm.Iallreduce(channel.mpi.IN_PLACE, self._votes, channel.mpi.MAX).Wait)

    def finish(self) -> None:
        """Waits for the means, which replace the gradients."""
        self._receive(self._gradient)
        if self._votes[-1] >= 0:
            raise RuntimeError(f"the backward pass failed on rank {self._votes[-1]}, so there is no mean of gradients")
        for bucket in numpy.flatnonzero(self._has_more).tolist():
            gradients = {i: self._gradient(i) for i in self._buckets.members[bucket]}
            added = {i: numpy.zeros_like(gradient) for i, gradient in gradients.items()} | self._added
            self._send(bucket, added.__getitem__, in_place=False)
            self._receive(added.__getitem__)
            for i, gradient in gradients.items():
                gradient += added[i]
        self._buckets.order = sorted(self._order, key=self._turns.__getitem__)
