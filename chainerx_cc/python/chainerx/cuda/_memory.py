"""Views of one run of device memory as a core array and as a CuPy array, and copies into it."""

import collections
import contextlib
import threading
from typing import Any

import cupy
import numpy

from chainerx import _core
from chainerx._core import ndarray

_ALREADY_CURRENT = contextlib.nullcontext()
MOST_STAGED = 2**28  # Bytes. CuPy's pool never gives pinned memory back.

_in_flight: collections.deque[tuple[Any, Any]] = collections.deque()  # An event, and the pinned memory that it frees.
_in_flight_lock = threading.Lock()


def on_device(device: int) -> contextlib.AbstractContextManager[Any]:
    return _ALREADY_CURRENT if cupy.cuda.runtime.getDevice() == device else cupy.cuda.Device(device)


class CoreMemory(cupy.cuda.UnownedMemory):
    """Holds the core's storage itself, so that the core knows that it is shared and does not reuse it.

    It begins where the allocation does: CuPy looks for an overlap only between arrays whose memories begin together.
    """

    def __init__(self, array: ndarray) -> None:
        start = min(_core.foreign_memory(array).mem.ptr, array.data_ptr)
        super().__init__(start, array.data_ptr + array.data_size - start, None, array.device.index)
        self.array = array.as_grad_stopped()


def to_cupy(array: ndarray, shape: tuple[int, ...] | None = None) -> Any:
    """A contiguous array may be given another shape."""
    if array.size == 0:
        with on_device(array.device.index):
            return cupy.empty(array.shape if shape is None else shape, array.dtype)
    memory = CoreMemory(array)
    pointer = cupy.cuda.MemoryPointer(memory, array.data_ptr + array.offset - memory.ptr)
    if shape is None:
        return cupy.ndarray(array.shape, array.dtype, pointer, array.strides)
    return cupy.ndarray(shape, array.dtype, pointer)


def from_cupy(array: Any) -> ndarray:
    if not isinstance(array, cupy.ndarray):
        raise TypeError(f"expected a cupy.ndarray, not {type(array)}")
    pointer = array.data
    device = _core.get_default_context().get_device("cuda", pointer.device_id)
    owner = pointer
    if isinstance(pointer.mem, CoreMemory) and pointer.mem.array.device is device and array.size:
        owner = pointer.mem.array
    return _core.from_foreign(owner, pointer.ptr, array.shape, array.strides, array.dtype, device)


def _pointer_at(memory: Any, address: int) -> Any:
    """To an address within the allocation that a MemoryPointer points into."""
    return cupy.cuda.MemoryPointer(memory.mem, address - memory.mem.ptr)


def upload(memory: Any, address: int, host: bytes | memoryview) -> None:
    """Copies to the current device. The host's bytes may change or be freed as soon as this returns."""
    target, source = _pointer_at(memory, address), numpy.frombuffer(host, numpy.uint8)
    stream = cupy.cuda.get_current_stream()
    if source.size > MOST_STAGED:
        target.copy_from_host_async(source.ctypes.data, source.size, stream)
        stream.synchronize()
        return
    with _in_flight_lock:
        while _in_flight and _in_flight[0][0].done:
            _in_flight.popleft()
    # From pinned memory of our own, the copy can wait its turn behind the queued kernels while the host goes on.
    staged = cupy.cuda.alloc_pinned_memory(source.size)
    numpy.frombuffer(staged, numpy.uint8, source.size)[:] = source
    target.copy_from_host_async(staged.ptr, source.size, stream)
    _in_flight.append((stream.record(), staged))


def download(memory: Any, address: int, host: memoryview) -> None:
    """Copies from the current device, once its queued work is done."""
    source = cupy.ndarray((len(host),), numpy.uint8, _pointer_at(memory, address))
    source.get(out=numpy.frombuffer(host, numpy.uint8))
