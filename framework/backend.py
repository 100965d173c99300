"""Devices, and moving arrays between NumPy, CuPy and the core."""

import contextlib
from collections.abc import Iterable
from typing import Any

import numpy

import chainerx
from chainer.backends import cuda, intel64
from chainer.backends.base import Device
from chainer.backends.core import ChainerxDevice, from_chx, named_device, to_chx
from chainer.backends.cpu import CpuDevice
from chainer.backends.gpu import GpuDevice
from chainer.backends.intel64 import Intel64Device
from chainerx import _core

__all__ = [
    "ChainerxDevice", "CpuDevice", "Device", "GpuDevice", "Intel64Device", "copyto", "cuda", "from_chx",
    "get_array_module", "get_array_types", "get_cpu_array_types", "get_device", "get_device_from_array", "intel64",
    "is_arrays_compatible", "to_chx", "using_device",
]  # fmt: skip

_CPU = CpuDevice()
_ARRAY_TYPES = (numpy.ndarray, *([cuda.ndarray] if cuda.available else []), chainerx.ndarray)


def get_device(device_spec: Any) -> Device:
    """The device that a specifier names.

    ==========================================  ======================================================
    ``"@numpy"``, or a negative number          NumPy
    ``"@cupy:N"``, a number N, a CuPy device    CuPy on GPU N
    ``"native:0"``, ``"cuda:0"``, and the like  the core, also given by a ``chainerx.Device``
    ==========================================  ======================================================

    A number may be written as a string, as it comes from a command line. A ``Device`` is returned as it is.
    """
    if isinstance(device_spec, Device):
        return device_spec
    if isinstance(device_spec, str):
        return _parse(device_spec)
    if isinstance(device_spec, int | numpy.integer):
        return _CPU if device_spec < 0 else GpuDevice.from_device_id(int(device_spec))
    if isinstance(device_spec, chainerx.Device):
        return ChainerxDevice(device_spec)
    if isinstance(device_spec, cuda.Device):
        return GpuDevice(device_spec)
    raise TypeError(f"a device is given by a Device, an integer or a string, not by {type(device_spec)}")


def _parse(name: str) -> Device:
    if name == "@numpy":
        return _CPU
    if name == "@intel64":
        return Intel64Device()
    if name.removeprefix("-").isdecimal():
        return get_device(int(name))
    if not name.startswith("@"):
        return named_device(name)
    module, _, index = name.partition(":")
    if module != "@cupy" or not index.isdecimal():
        raise ValueError(f"a device name that starts with '@' must be '@numpy' or '@cupy:N', not {name!r}")
    return GpuDevice.from_device_id(int(index))


def using_device(device_spec: Any) -> contextlib.AbstractContextManager[Any]:
    """A context in which new arrays are made on the device."""
    return get_device(device_spec).create_context()


def _first_beyond_numpy(values: Iterable[Any]) -> Any:
    """The first CuPy or core array among arrays and Variables, or None."""
    for value in values:
        if type(value) is not numpy.ndarray:
            array = value._stored_array_ if hasattr(value, "_has_chainerx_array") else value
            if isinstance(array, (chainerx.ndarray, cuda.ndarray)):
                return array
    return None


def get_device_from_array(*arrays: Any) -> Device:
    """The device of the first CuPy or core array, or else NumPy's."""
    array = _first_beyond_numpy(arrays)
    if array is None:
        return _CPU
    return ChainerxDevice(array.device) if isinstance(array, chainerx.ndarray) else GpuDevice(array.device)


def get_array_module(*args: Any) -> Any:
    """chainerx or cupy if one of the arrays or Variables belongs to it, or else numpy.

    >>> chainer.backend.get_array_module(chainer.Variable(np.ones(2))) is np
    True
    """
    array = _first_beyond_numpy(args)
    if array is None:
        return numpy
    return chainerx if isinstance(array, chainerx.ndarray) else cuda.cupy


def _guess_device_from_array_module(xp: Any) -> Device:
    if xp is chainerx:
        return ChainerxDevice(chainerx.get_default_device())
    return GpuDevice(cuda.Device()) if xp is cuda.cupy else _CPU


def get_array_types() -> tuple[type[Any], ...]:
    """The types that a Variable can hold."""
    return _ARRAY_TYPES


def get_cpu_array_types() -> tuple[type, ...]:
    """The types that ``forward_cpu`` may be given."""
    return (numpy.ndarray,)


def is_arrays_compatible(arrays: Iterable[Any]) -> bool:
    """Whether the arrays, apart from None, all belong to one library."""
    present = [array for array in arrays if array is not None]
    return any(all(isinstance(array, kind) for array in present) for kind in _ARRAY_TYPES)


def copyto(dst: Any, src: Any) -> None:
    """Writes src into dst, broadcasting it, whichever devices they are on."""
    if not isinstance(dst, _ARRAY_TYPES):
        raise TypeError(f"cannot copy into {type(dst)}, which is not an array")
    device = get_device_from_array(dst)
    if isinstance(dst, chainerx.ndarray):
        _core.assign(dst, device.send(src))
    else:
        with device.create_context():
            device.xp.copyto(dst, device.send_array(src) if isinstance(src, _ARRAY_TYPES) else src)
