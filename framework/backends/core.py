"""The device of core arrays, and their NumPy and CuPy views."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy

import chainerx
from chainer.backends import _cupy
from chainer.backends.base import Device, convert_each
from chainer.backends.cpu import CpuDevice, array_to_cpu
from chainer.backends.gpu import GpuDevice
from chainerx import _core
from chainerx._dtypes import COMPUTE_TYPE


def _array_to_chx(array: Any, device: chainerx.Device | None = None) -> chainerx.ndarray:
    if isinstance(array, _cupy.ndarray):
        array = chainerx._from_cupy(array)
    if isinstance(array, chainerx.ndarray):
        return array if device is None or array.device is device else array.to_device(device)
    array = array_to_cpu(array)
    if array.dtype not in COMPUTE_TYPE:
        raise TypeError(f"chainerx has no dtype {array.dtype}")
    return _core.from_numpy(array, device or "native:0")


def _array_from_chx(array: Any) -> Any:
    if isinstance(array, numpy.ndarray | _cupy.ndarray):
        return array
    if not isinstance(array, chainerx.ndarray):
        raise TypeError(f"expected an array, not {type(array)}")
    return _core.to_numpy(array, False) if array.device.backend.name == "native" else chainerx._to_cupy(array)


def to_chx(array: Any) -> Any:
    """Views a NumPy or CuPy array, or a list or tuple of them, as core arrays. Nothing is copied."""
    return convert_each(array, _array_to_chx)


def from_chx(array: Any) -> Any:
    """Views a core array, or a list or tuple of them, as NumPy or CuPy arrays. Nothing is copied."""
    return convert_each(array, _array_from_chx)


class ChainerxDevice(Device):
    """Core arrays on one of the core's devices, such as ``"native:0"`` or ``"cuda:0"``, which is ``device``."""

    _known_from_arrays_ = True

    xp = chainerx
    supported_array_types = (chainerx.ndarray,)

    def __init__(self, device: chainerx.Device) -> None:
        if not isinstance(device, chainerx.Device):
            raise TypeError(f"ChainerxDevice needs a chainerx.Device, not {type(device)}")
        self.device = device

    @staticmethod
    def from_array(array: Any) -> "ChainerxDevice | None":
        """The device if this is a core array, otherwise None."""
        return ChainerxDevice(array.device) if isinstance(array, chainerx.ndarray) else None

    @staticmethod
    def from_fallback_device(device: Device) -> "ChainerxDevice":
        """The core's device for the memory of a NumPy or CuPy device."""
        if isinstance(device, CpuDevice):
            return ChainerxDevice(chainerx.get_device("native", 0))
        if isinstance(device, GpuDevice):
            return ChainerxDevice(chainerx.get_device("cuda", device.device.id))
        raise RuntimeError(f"only NumPy and CuPy devices have a counterpart in chainerx, not {device!r}")

    @property
    def fallback_device(self) -> Device:
        """The NumPy or CuPy device that can view this one's memory."""
        if self.device.backend.name == "native":
            return CpuDevice()
        return GpuDevice.from_device_id(self.device.index)

    @property
    def name(self) -> str:
        return self.device.name

    def is_array_supported(self, array: Any) -> bool:
        return isinstance(array, chainerx.ndarray) and array.device is self.device

    def send_array(self, array: Any) -> Any:
        return _array_to_chx(array, self.device)

    def create_context(self) -> contextlib.AbstractContextManager[Any]:
        return chainerx.using_device(self.device) if self.device.backend.name == "native" else self._on_gpu_()

    @contextlib.contextmanager
    def _on_gpu_(self) -> Iterator[Any]:
        with chainerx.using_device(self.device) as scope, self.fallback_device.create_context():
            yield scope

    def use(self) -> None:
        chainerx.set_default_device(self.device)
        self.fallback_device.use()  # What CuPy makes, as when an MPI rank receives, must be on the same GPU.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ChainerxDevice) and other.device is self.device

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return named_device, (self.name,)

    def __repr__(self) -> str:
        return f"<ChainerxDevice {self.name}>"


def named_device(name: str) -> ChainerxDevice:
    """The device of a name such as ``"native:0"``."""
    return ChainerxDevice(chainerx.get_device(name))
