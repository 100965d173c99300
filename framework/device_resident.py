"""Objects that own arrays and move between devices as a whole."""

import abc
import threading
import warnings
from collections.abc import Callable
from typing import Any, Self

from chainer import backend
from chainer.backend import ChainerxDevice, CpuDevice, Device, GpuDevice, cuda


class DeviceResidentsVisitor:
    """What ``device_resident_accept`` shows an object's arrays to."""

    def visit_device_resident(self, device_resident: "DeviceResident") -> None:
        """Called with the object itself."""
        raise NotImplementedError

    def visit_array(self, arr: Any) -> Any:
        """Called with each array. The owner keeps the result in its place."""
        raise NotImplementedError

    def visit_variable(self, param: Any) -> None:
        """Called with each Variable, which it changes in place."""
        raise NotImplementedError


class DeviceResident(metaclass=abc.ABCMeta):  # noqa: B024 (the metaclass lets subclasses declare abstract methods)
    """The base of Link. A subclass that holds further arrays extends ``device_resident_accept``."""

    _device: Device = CpuDevice()

    def __init__(self) -> None:  # noqa: B027
        pass

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        advice = "override device_resident_accept instead"
        for name in vars(cls).keys() & {"to_device", "to_chx", "from_chx"}:
            raise TypeError(f"method {name!r} is final, because a parent would not call it: {advice}")
        for name in vars(cls).keys() & {"to_cpu", "to_gpu", "to_intel64"}:
            warnings.warn(f"overriding {name} is deprecated: {advice}", DeprecationWarning, stacklevel=3)

    @property
    def device(self) -> Device:
        """Where the arrays are."""
        return self._device

    @property
    def xp(self) -> Any:
        """The array module of the device: numpy, cupy or chainerx."""
        return self.device.xp

    def device_resident_accept(self, visitor: DeviceResidentsVisitor) -> None:
        """Shows the visitor this object, and every array and Variable that should move with it."""
        visitor.visit_device_resident(self)

    def to_device(self, device: Any) -> Self:
        """Moves everything to a device, given as for ``chainer.get_device``."""
        self.device_resident_accept(_ToDeviceVisitor(backend.get_device(device)))
        return self

    def to_chx(self) -> Self:
        """Turns NumPy and CuPy arrays into core arrays over the same memory."""
        self.device_resident_accept(_ViewVisitor(_core_device, backend.to_chx, "to_chx"))
        return self

    def from_chx(self) -> Self:
        """Turns core arrays into NumPy or CuPy arrays over the same memory."""
        self.device_resident_accept(_ViewVisitor(_fallback_device, backend.from_chx, "from_chx"))
        return self

    def to_cpu(self) -> Self:
        """The old spelling of ``to_device("@numpy")``."""
        return self._move_by_old_name_("to_cpu", CpuDevice())

    def to_gpu(self, device: Any = None) -> Self:
        """The old spelling of ``to_device("@cupy:N")``. ``device`` defaults to its GPU, or else the current one."""
        if device is None and isinstance(self.device, GpuDevice):
            device = self.device
        return self._move_by_old_name_("to_gpu", GpuDevice(cuda._get_device_or_current(device)))

    def to_intel64(self) -> Self:
        """Raises RuntimeError: iDeep is retired."""
        return self.to_device("@intel64")

    def _move_by_old_name_(self, name: str, device: Device) -> Self:
        warnings.warn(f"{name} is deprecated: use to_device", DeprecationWarning, stacklevel=3)
        self.device_resident_accept(_ToDeviceVisitor(device, caller=self))
        return self


class _RunningOverrides(threading.local):
    def __init__(self) -> None:
        self.owners: set[int] = set()


_running = _RunningOverrides()


class _ToDeviceVisitor(DeviceResidentsVisitor):
    def __init__(self, device: Device, caller: DeviceResident | None = None) -> None:
        self._device, self._caller = device, caller

    def visit_device_resident(self, device_resident: DeviceResident) -> None:
        if device_resident is not self._caller:
            if isinstance(self._device, CpuDevice):
                self._call_override(device_resident, "to_cpu")
            elif isinstance(self._device, GpuDevice):
                self._call_override(device_resident, "to_gpu", self._device.device.id)
        device_resident._device = self._device

    @staticmethod
    def _call_override(owner: DeviceResident, name: str, *args: Any) -> None:
        """Old classes move their extra arrays in an override of to_cpu or to_gpu, which may call to_device again."""
        if getattr(type(owner), name) is getattr(DeviceResident, name) or id(owner) in _running.owners:
            return
        _running.owners.add(id(owner))
        try:
            getattr(owner, name)(*args)
        finally:
            _running.owners.remove(id(owner))

    def visit_array(self, arr: Any) -> Any:
        return self._device.send(arr)

    def visit_variable(self, param: Any) -> None:
        param.to_device(self._device)


def _core_device(device: Device) -> Device:
    return device if isinstance(device, ChainerxDevice) else ChainerxDevice.from_fallback_device(device)


def _fallback_device(device: Device) -> Device:
    return device.fallback_device if isinstance(device, ChainerxDevice) else device


class _ViewVisitor(DeviceResidentsVisitor):
    """Changes the library of each array, and leaves its memory where it is."""

    def __init__(self, counterpart: Callable[[Device], Device], view: Callable[[Any], Any], method: str) -> None:
        self._counterpart, self._view, self._method = counterpart, view, method

    def visit_device_resident(self, device_resident: DeviceResident) -> None:
        device_resident._device = self._counterpart(device_resident._device)

    def visit_array(self, arr: Any) -> Any:
        return self._view(arr)

    def visit_variable(self, param: Any) -> None:
        getattr(param, self._method)()
