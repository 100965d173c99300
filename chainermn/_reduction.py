"""Summing and broadcasting flat buffers by the fastest route that there is: NCCL, CUDA-aware MPI, or the host."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from chainer import backend
from chainer._support.extras import require
from chainerx import is_float, is_narrow

_CHUNK = 2**28  # MPI counts elements in a 32-bit integer.

Wait = Callable[[], object]


@functools.cache
def mpi_reads_gpu_memory() -> bool:
    """Asks the MPI library under mpi4py. Open MPI and MPICH both answer to this name."""
    query = getattr(ctypes.CDLL(require("mpi4py.MPI", "mpi").__file__), "MPIX_Query_cuda_support", None)
    return query is not None and query() == 1


def _chunks(buffer: Any) -> list[Any]:
    return [buffer[start : start + _CHUNK] for start in range(0, buffer.size, _CHUNK)]


class Transport:
    """In-place collectives on one-dimensional NumPy and CuPy arrays."""

    def __init__(self, mpi_comm: Any, nccl: bool, cuda_aware: bool) -> None:
        self._mpi = require("mpi4py.MPI", "mpi")
        self._comm, self._may_use_nccl, self._may_be_cuda_aware = mpi_comm, nccl, cuda_aware

    @functools.cached_property
    def _nccl(self) -> Any:
        """NCCL's communicator, if every rank has the library and a GPU of its own."""
        import cupy

        try:
            from cupy.cuda import nccl

            usable = self._may_use_nccl and nccl.available
        except ImportError:
            usable = False
        gpus = self._comm.allgather((self._mpi.Get_processor_name(), cupy.cuda.Device().pci_bus_id) if usable else None)
        if None in gpus or len(set(gpus)) < len(gpus):
            return None
        token = self._comm.bcast(nccl.get_unique_id() if self._comm.rank == 0 else None)
        return nccl.NcclCommunicator(self._comm.size, token, self._comm.rank)

    def _sum_by_nccl(self, buffer: Any) -> bool:
        if isinstance(buffer, numpy.ndarray) or not is_float(buffer.dtype):
            return False
        import cupy

        with buffer.device:
            if self._nccl is None:
                return False
            nccl, address = cupy.cuda.nccl, buffer.data.ptr
            dtype = getattr(nccl, f"NCCL_{buffer.dtype.name.upper()}")
            stream = cupy.cuda.get_current_stream().ptr
            self._nccl.allReduce(address, address, buffer.size, dtype, nccl.NCCL_SUM, stream)
        return True

    def _for_mpi(self, buffer: Any, overlap: bool = False) -> Any:
        """The buffer itself if MPI can use it, otherwise a copy. MPI has no narrow floats."""
        if is_narrow(buffer.dtype):
            with backend.cuda.get_device_from_array(buffer):
                buffer = buffer.astype(numpy.float32)
        if isinstance(buffer, numpy.ndarray):
            return buffer
        # Open MPI's non-blocking reductions cannot read GPU memory.
        if overlap or not (self._may_be_cuda_aware and mpi_reads_gpu_memory()):
            return buffer.get()
        buffer.device.synchronize()  # MPI knows nothing of the stream that fills the buffer.
        return buffer

    def start_sum(self, buffer: Any, overlap: bool = False) -> Wait:
        """The buffer holds the sum over ranks once the returned function has been called."""
        if self._sum_by_nccl(buffer):
            return lambda: None
        staged = self._for_mpi(buffer, overlap)
        reduce = self._comm.Iallreduce if overlap else self._comm.Allreduce
        requests = [reduce(self._mpi.IN_PLACE, chunk) for chunk in _chunks(staged)]

        def wait() -> None:
            if overlap:
                self._mpi.Request.Waitall(requests)
            if staged is not buffer:
                backend.copyto(buffer, staged.astype(buffer.dtype, copy=False))

        return wait

    def broadcast(self, buffer: Any) -> None:
        """Overwrites the buffer with rank 0's."""
        staged = self._for_mpi(buffer)
        for chunk in _chunks(staged):
            self._comm.Bcast(chunk)
        if staged is not buffer:
            backend.copyto(buffer, staged.astype(buffer.dtype, copy=False))


def _kinds(arrays: Sequence[Any]) -> list[Any]:
    return [(array.shape, array.dtype, str(getattr(array, "device", "cpu"))) for array in arrays]


class Packet:
    """Room for many NumPy or CuPy arrays, in one flat buffer for each device and dtype."""

    def __init__(self, arrays: Sequence[Any], dtype: Any = None) -> None:
        self._kinds = _kinds(arrays)
        groups: dict[tuple[Any, Any], list[int]] = {}
        for i, array in enumerate(arrays):
            wire = numpy.promote_types(array.dtype, numpy.float32) if dtype is None else dtype
            groups.setdefault((backend.get_device_from_array(array), wire), []).append(i)
        self.buffers: list[Any] = []
        self._slots: dict[int, tuple[backend.Device, Any]] = {}
        for (device, wire), members in groups.items():
            with device.create_context():
                rest = device.xp.empty(sum(arrays[i].size for i in members), wire)
                self.buffers.append(rest)
                for i in members:
                    size = arrays[i].size
                    self._slots[i], rest = (device, rest[:size].reshape(arrays[i].shape)), rest[size:]

    def fits(self, arrays: Sequence[Any]) -> bool:
        """Whether the arrays are like those that it was made for."""
        return _kinds(arrays) == self._kinds

    def load(self, arrays: Sequence[Any], factor: float = 1) -> None:
        """Copies the arrays in, times a factor."""
        for i, (device, slot) in self._slots.items():
            with device.create_context():
                wide = numpy.promote_types(numpy.promote_types(arrays[i].dtype, numpy.float32), slot.dtype)
                device.xp.multiply(arrays[i], factor, out=slot, dtype=wide)

    def store(self, arrays: Sequence[Any]) -> None:
        """Copies the contents out."""
        for i, (device, slot) in self._slots.items():
            with device.create_context():
                arrays[i][...] = slot
