"""The link between the processes of a job."""

import functools
import math
import operator
import os
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy

import chainerx
from chainer import backend
from chainer._support.extras import require
from chainer.backends import cuda
from chainer.link import Link
from chainer.variable import Parameter
from chainermn import global_except_hook
from chainermn._agreement import Agreement, Layout
from chainermn._averaging import Averaging, Buckets, Channel
from chainermn._reduction import Packet, Transport, Wait
from chainermn._watchdog import Watchdog, checked_timeout
from chainerx import _core, is_float

__all__ = ["Communicator", "CommunicatorBase", "create_communicator"]

_NAMES = ("pure_nccl", "flat", "naive", "non_cuda_aware", "dummy", "hierarchical", "two_dimensional", "single_node")


def _wrap(data: Any) -> Any:
    """An array, or a sequence of them, on the host with a note of the kind of array it was."""
    if isinstance(data, list | tuple):
        return [_wrap(item) for item in data]
    if not isinstance(data, (*backend.get_array_types(), numpy.generic)):
        raise TypeError(f"expected an array, not {type(data)}: the methods named *_obj take other objects")
    raw: Any = backend.from_chx(data) if isinstance(data, chainerx.ndarray) else data
    on_gpu = isinstance(raw, cuda.ndarray)
    return numpy.require(raw.get() if on_gpu else raw, requirements=["C", "W"]), on_gpu, raw is not data


def _unwrap(message: Any) -> Any:
    """What ``_wrap`` was given, with GPU arrays on this rank's current GPU. A sequence becomes a tuple."""
    if message is None:
        return None
    if isinstance(message, list):
        return tuple(map(_unwrap, message))
    array, on_gpu, core = message
    if on_gpu:
        array = require("cupy", "cuda12").asarray(array)
    return backend.to_chx(array) if core else array


def _raw(arrays: Sequence[Any]) -> list[Any]:
    return [backend.from_chx(array) for array in arrays]


def _layout(params: Sequence[tuple[str, Parameter]]) -> Layout:
    return tuple((path, param.shape, param.dtype) for path, param in params)


def _initialized(model: Link) -> list[tuple[str, Parameter]]:
    return sorted(model.namedparams(False), key=lambda item: item[0])


def _trained(model: Link) -> list[tuple[str, Parameter]]:
    """Those that are not frozen, with a tied one given once."""
    return list({id(param): (path, param) for path, param in _initialized(model) if param.requires_grad}.values())


class Communicator:
    """Collective and point-to-point operations among the ranks of an MPI communicator, which is ``mpi_comm``.

    ``rank`` and ``size`` count processes, ``intra_rank`` and ``intra_size`` those on this machine, and ``inter_rank``
    and ``inter_size`` machines. Arrays arrive as the kind that was sent: NumPy, CuPy or core. They may be of any size,
    so ``max_buf_len`` changes nothing.
    """

    bucket_bytes: float = 2**21
    """The least size of the parts in which gradients travel. It must be the same on every rank."""

    def __init__(self, mpi_comm: Any = None, name: str = "pure_nccl") -> None:
        mpi = require("mpi4py.MPI", "mpi")
        self.mpi_comm = mpi.COMM_WORLD if mpi_comm is None else mpi_comm
        self.rank, self.size, self._name = self.mpi_comm.rank, self.mpi_comm.size, name
        hosts = self.mpi_comm.allgather(mpi.Get_processor_name())
        host, machines = hosts[self.rank], list(dict.fromkeys(hosts))
        self.intra_rank, self.intra_size = hosts[: self.rank].count(host), hosts.count(host)
        self.inter_rank, self.inter_size = machines.index(host), len(machines)
        self._objects = require("mpi4py.util.pkl5", "mpi").Intracomm(self.mpi_comm)
        self._agreement = Agreement(self.mpi_comm)
        routes = name == "pure_nccl", name != "non_cuda_aware"
        self._transport = Transport(self.mpi_comm, *routes)
        self._channel = Channel(self.mpi_comm, *routes, self.inter_size > 1)
        self._buckets = functools.lru_cache(8)(Buckets)
        self._config: dict[str, Any] = {"batched_copy": True, "allreduce_grad_dtype": None}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # A copy of a link talks to the same ranks.

    def _together(self, name: str, *args: Any, **root: int) -> Any:
        """A collective operation on objects, once it is known that every rank has come to the same one."""
        self._agreement.check(f"calls {name}" + (f" with root {root['root']}" if root else ""))
        return getattr(self._objects, name)(*args, **root)

    def set_config(self, name: str, value: Any = True, **kwargs: Any) -> None:
        """Sets ``allreduce_grad_dtype``, the dtype that gradients travel in, or ``batched_copy``, which is ignored."""
        if name not in self._config:
            raise ValueError(f"unknown setting {name!r}: there are {' and '.join(self._config)}")
        value = kwargs.get(name, value)
        if name == "allreduce_grad_dtype" and value is not None:
            value = numpy.dtype(value)
            if not is_float(value):
                raise ValueError(f"allreduce_grad_dtype must be a float dtype, not {value}")
        self._config[name] = value
        self.finalize()

    def get_config(self, name: str | None = None) -> Any:
        """One setting, or a dict of all."""
        return dict(self._config) if name is None else self._config[name]

    def split(self, color: int, key: int) -> Self:
        """A communicator of the ranks that give the same ``color``, in the order of their keys."""
        self._agreement.check("calls split")
        part = type(self)(self.mpi_comm.Split(color, key), self._name)
        part._config.update(self._config)
        part.bucket_bytes = self.bucket_bytes
        return part

    def finalize(self) -> None:
        """Frees the buffers."""
        self._channel.spare.clear()

    def send_obj(self, obj: Any, dest: int, tag: int = 0) -> None:
        """Sends anything that can be pickled. It may wait until ``dest`` receives."""
        self._objects.send(obj, dest, tag)

    def recv_obj(self, source: int, tag: int = 0) -> Any:
        """The next object from ``source`` with this tag."""
        return self._objects.recv(source=source, tag=tag)

    def bcast_obj(self, obj: Any, max_buf_len: int | None = None, root: int = 0) -> Any:
        """The root's object, on every rank."""
        return self._together("bcast", obj, root=root)

    def gather_obj(self, obj: Any, root: int = 0) -> Any:
        """A list of every rank's object on the root, and None elsewhere."""
        return self._together("gather", obj, root=root)

    def allgather_obj(self, obj: Any) -> list[Any]:
        """A list of every rank's object."""
        return list(self._together("allgather", obj))

    def allreduce_obj(self, obj: Any) -> Any:
        """All ranks' objects added with ``+``."""
        return functools.reduce(operator.add, self.allgather_obj(obj))

    def send(self, data: Any, dest: int, tag: int = 0) -> None:
        """Sends an array or a sequence of them."""
        self.send_obj(_wrap(data), dest, tag)

    def recv(self, source: int, tag: int = 0) -> Any:
        """The array, or tuple of arrays, that ``source`` sends."""
        return _unwrap(self.recv_obj(source, tag))

    def bcast(self, data: Any, max_buf_len: int | None = None, root: int = 0) -> Any:
        """The root's array, on every rank."""
        return _unwrap(self.bcast_obj(_wrap(data) if self.rank == root else None, root=root))

    def gather(self, data: Any, root: int = 0) -> Any:
        """A tuple of every rank's array on the root, and None elsewhere. Their shapes may differ."""
        return _unwrap(self.gather_obj(_wrap(data), root))

    def allgather(self, x: Any) -> Any:
        """A tuple of every rank's array. Their shapes may differ."""
        return _unwrap(self.allgather_obj(_wrap(x)))

    def _one_for_each(self, xs: Any) -> list[Any]:
        if len(xs) != self.size:
            raise ValueError(f"there must be an array for each of {self.size} ranks, not {len(xs)}")
        return [_wrap(x) for x in xs]

    def scatter(self, xs: Any, root: int = 0) -> Any:
        """``xs[rank]`` of the root's sequence or array."""
        return _unwrap(self._together("scatter", self._one_for_each(xs) if self.rank == root else None, root=root))

    def alltoall(self, xs: Sequence[Any]) -> Any:
        """Sends ``xs[i]`` to rank i, and returns a tuple of what each rank sent here."""
        return _unwrap(self._together("alltoall", self._one_for_each(xs)))

    def allreduce(self, data: Any) -> Any:
        """The sum of every rank's array."""
        self._agreement.check("sums an array", [("an array", data.shape, data.dtype)])
        raw = backend.from_chx(data)
        with cuda.get_device_from_array(raw):
            total = raw.copy(order="C")
        self._transport.start_sum(total.reshape(-1))()
        return backend.to_chx(total) if isinstance(data, chainerx.ndarray) else total

    def bcast_data(self, model: Link) -> None:
        """Overwrites the model's initialized parameters with rank 0's."""
        params = _initialized(model)
        self._agreement.check("broadcasts weights", _layout(params))
        arrays = _raw([param.array for _, param in params])
        packet = Packet(arrays)
        packet.load(arrays)
        for buffer in packet.buffers:
            self._transport.broadcast(buffer)
        packet.store(arrays)

    def multi_node_mean_grad(self, model: Link, zero_fill: bool = False) -> None:
        """Replaces each gradient by its mean over the ranks. With ``zero_fill`` a missing one counts as zeros."""
        self.start_mean_grad(model, zero_fill, overlap=False)()

    def start_mean_grad(self, model: Link, zero_fill: bool = False, overlap: bool = True) -> Wait:
        """Starts ``multi_node_mean_grad``. The result waits for the means, and writes them over the gradients."""
        params = [(path, param) for path, param in _trained(model) if zero_fill or param.grad is not None]
        averaging = self._averaging(params, self._buckets_for(params))
        averaging.start(in_place=not overlap)
        return averaging.finish

    def mean_grad_during(self, model: Link, backward: Callable[[], object]) -> None:
        """Calls ``backward()`` and then ``multi_node_mean_grad(model, True)``, but sends gradients as they are found.

        The function runs one backward pass, such as ``loss.backward``. It must not read or change the gradients.
        """
        params = _trained(model)
        buckets = self._buckets_for(params)
        if len(buckets.order) < 2:
            backward()
            self.multi_node_mean_grad(model, True)
            return
        averaging = self._averaging(params, buckets)
        averaging.during(backward)
        averaging.finish()

    def _buckets_for(self, params: Sequence[tuple[str, Parameter]]) -> Buckets:
        # To send from a GPU is to wait for it, which would hold up the pass; so there all is one bucket.
        on_gpu = any(param.device.name.startswith(("cuda", "@cupy")) for _, param in params)
        return self._buckets(_layout(params), math.inf if on_gpu else self.bucket_bytes)

    def _averaging(self, params: Sequence[tuple[str, Parameter]], buckets: Buckets) -> Averaging:
        while self._channel.abandoned:
            self._channel.abandoned.pop()()
        order = f"sends buckets of {self.bucket_bytes} bytes in the order {buckets.order}"
        self._agreement.check("averages gradients", [*buckets.layout, order])
        dtype, alone = self._config["allreduce_grad_dtype"], self._name == "dummy"
        return Averaging([param for _, param in params], buckets, self._channel, dtype, alone)

    broadcast_data = bcast_data
    allreduce_grad = multi_node_mean_grad


CommunicatorBase = Communicator

_threads_when_alone = functools.cache(_core.get_num_threads)


def _share_cores(comm: Communicator) -> None:
    """Divides the threads among the ranks that may run on the same cores, unless the user has chosen their number."""
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
    places = comm.allgather_obj((comm.inter_rank, cores))
    rivals = sum(machine == comm.inter_rank and not cores.isdisjoint(theirs) for machine, theirs in places)
    if not os.environ.get("OMP_NUM_THREADS"):
        _core.set_num_threads(min(_core.get_num_threads(), max(_threads_when_alone() // rivals, 1)))


def create_communicator(
    communicator_name: str = "pure_nccl",
    mpi_comm: Any = None,
    *,
    allreduce_grad_dtype: Any = None,
    batched_copy: bool = True,
    timeout: float | None = None,
) -> Communicator:
    """Connects the ranks of ``mpi_comm``, by default all, and has them share their machine's cores.

    From then on an uncaught exception in one rank ends the job. Every name works on CPUs and GPUs. The gradients of
    CuPy arrays go through NCCL with "pure_nccl", else through CUDA-aware MPI, else through the host, which
    "non_cuda_aware" always uses. "dummy" packs gradients but does not send them, to measure the overhead.

    The job also ends when a rank has given no sign of life for ``timeout`` seconds: by default ``CHAINERMN_TIMEOUT``,
    or else 300. A thread gives those signs, so a rank may work or wait for any time. ``math.inf`` turns this off.
    """
    if communicator_name not in _NAMES:
        raise ValueError(f"unknown communicator {communicator_name!r}: the names are {', '.join(_NAMES)}")
    seconds = checked_timeout(timeout)
    # Started first, so that it stops last: it must outlive the wait for the other ranks at exit.
    Watchdog.watch(require("mpi4py.MPI", "mpi").COMM_WORLD if mpi_comm is None else mpi_comm, seconds)
    comm = Communicator(mpi_comm, communicator_name)
    global_except_hook.add_hook()
    comm.set_config("allreduce_grad_dtype", allreduce_grad_dtype)
    comm.set_config("batched_copy", batched_copy)
    _share_cores(comm)
    return comm
