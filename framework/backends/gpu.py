"""The device of CuPy arrays."""

import contextlib
from typing import Any

import numpy

import chainerx
from chainer.backends import _cupy
from chainer.backends._cupy import cupy
from chainer.backends.base import Device
from chainer.backends.cpu import array_to_cpu


def cupy_device(index: int) -> Any:
    """CuPy's object for a GPU that exists."""
    count = _cupy.device_count()
    if index >= count:
        raise RuntimeError(f"there is no GPU {index}: the driver found {count}, numbered from 0")
    return _cupy.Device(int(index))


def copy_beside(array: Any) -> Any:
    """A copy of any array on its own device. CuPy's ``copy`` would make it on the current one."""
    if not isinstance(array, _cupy.ndarray):
        return array.copy()
    with array.device:
        return array.copy()


class GpuDevice(Device):
    """CuPy arrays on one GPU: ``"@cupy:0"``. ``device`` is CuPy's own device object."""

    _known_from_arrays_ = True

    xp = cupy
    supported_array_types = (_cupy.ndarray,)

    def __init__(self, device: Any) -> None:
        _cupy.check_cuda_available()
        if not isinstance(device, _cupy.Device):
            raise TypeError(f"GpuDevice needs a cupy.cuda.Device, not {type(device)}")
        self.device = device

    @staticmethod
    def from_device_id(device_id: int) -> "GpuDevice":
        """The GPU with this number."""
        _cupy.check_cuda_available()
        if isinstance(device_id, bool) or not isinstance(device_id, int | numpy.integer) or device_id < 0:
            raise ValueError(f"a GPU's id must be an integer of at least 0, not {device_id!r}")
        return GpuDevice(cupy_device(device_id))

    @staticmethod
    def from_array(array: Any) -> "GpuDevice | None":
        """The device if this is a CuPy array, otherwise None."""
        return GpuDevice(array.device) if isinstance(array, _cupy.ndarray) else None

    @property
    def name(self) -> str:
        return f"@cupy:{self.device.id}"

    def is_array_supported(self, array: Any) -> bool:
        return isinstance(array, _cupy.ndarray) and array.device == self.device

    def send_array(self, array: Any) -> Any:
        if isinstance(array, chainerx.ndarray) and array.device.backend.name == "cuda":
            array = chainerx._to_cupy(array)
        if self.is_array_supported(array):
            return array
        with self.create_context():
            return array.copy() if isinstance(array, _cupy.ndarray) else cupy.asarray(array_to_cpu(array))

    def create_context(self) -> contextlib.AbstractContextManager[Any]:
        # A fresh object, because CuPy's keeps its stack of previous devices and threads would share it.
        return _cupy.Device(self.device.id)

    def use(self) -> None:
        self.device.use()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GpuDevice) and other.device == self.device

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return GpuDevice.from_device_id, (self.device.id,)

    def __repr__(self) -> str:
        return f"<GpuDevice (cupy):{self.device.id}>"
