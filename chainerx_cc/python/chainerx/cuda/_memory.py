"""Views of one run of device memory as a core array and as a CuPy array."""

import contextlib
from typing import Any

import cupy
import numpy

from chainerx import _core
from chainerx._core import ndarray

_ALREADY_CURRENT = contextlib.nullcontext()


def on_device(device: int) -> contextlib.AbstractContextManager[Any]:
    return _ALREADY_CURRENT if cupy.cuda.runtime.getDevice() == device else cupy.cuda.Device(device)


class CoreMemory(cupy.cuda.UnownedMemory):
    """Holds the core's storage itself, so that the core knows that it is shared and does not reuse it."""

    def __init__(self, array: ndarray) -> None:
        super().__init__(array.data_ptr, array.data_size, None, array.device.index)
        self.array = array.as_grad_stopped()


def to_cupy(array: ndarray, shape: tuple[int, ...] | None = None) -> Any:
    """A contiguous array may be given another shape."""
    if array.size == 0:
        with on_device(array.device.index):
            return cupy.empty(array.shape if shape is None else shape, array.dtype)
    pointer = cupy.cuda.MemoryPointer(CoreMemory(array), array.offset)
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


def byte_view(memory: Any, address: int, size: int) -> Any:
    """The bytes at an address within the allocation that a MemoryPointer points into."""
    return cupy.ndarray((size,), numpy.uint8, cupy.cuda.MemoryPointer(memory.mem, address - memory.mem.ptr))
