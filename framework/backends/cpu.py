"""The device of NumPy arrays."""

from typing import Any

import numpy

import chainerx
from chainer.backends import _cupy
from chainer.backends.base import Device, convert_each


def array_to_cpu(array: Any) -> numpy.ndarray:
    """Any array or scalar as a NumPy array, sharing its memory where that is possible."""
    if isinstance(array, numpy.ndarray):
        return array
    if isinstance(array, chainerx.ndarray):
        return chainerx.to_numpy(array, copy=False)
    if isinstance(array, _cupy.ndarray):
        from chainerx.cuda import _faults

        with array.device:
            host = array.get()
            _faults.check(array.device.id)
            return host
    if numpy.isscalar(array):
        return numpy.asarray(array)
    raise TypeError(f"expected an array or a scalar, not {type(array)}")


def _to_cpu(arrays: Any) -> Any:
    return convert_each(arrays, array_to_cpu)


class CpuDevice(Device):
    """NumPy arrays in main memory: ``"@numpy"``."""

    _known_from_arrays_ = True

    name = "@numpy"
    xp = numpy
    supported_array_types = (numpy.ndarray,)

    @staticmethod
    def from_array(array: Any) -> "CpuDevice | None":
        """The device if this is a NumPy array, otherwise None."""
        return CpuDevice() if isinstance(array, numpy.ndarray) else None

    def is_array_supported(self, array: Any) -> bool:
        return isinstance(array, numpy.ndarray)

    def send_array(self, array: Any) -> Any:
        return array_to_cpu(array)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CpuDevice)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return "<CpuDevice (numpy)>"
