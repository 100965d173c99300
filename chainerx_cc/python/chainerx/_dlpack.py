"""DLPack on the host. NumPy does the exchange, but knows no bfloat16, so that travels through it as uint16."""

import ctypes
from typing import Any

import numpy

from chainerx._dtypes import bfloat16

_UINT, _BFLOAT = 1, 4  # DLDataTypeCode
_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}  # Where each kind of capsule holds that code.

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _relabel(capsule: object, old: int, new: int) -> bool:
    """Changes the type code of a capsule of 16-bit items, if it is ``old``."""
    name = _name_of(capsule)
    if name not in _CODE_OFFSETS:
        return False
    code_and_bits = (ctypes.c_uint8 * 2).from_address(_address_of(capsule, name) + _CODE_OFFSETS[name])
    if list(code_and_bits) != [old, 16]:
        return False
    code_and_bits[0] = new
    return True


def to_capsule(array: Any, **options: Any) -> Any:
    """``array.__dlpack__(**options)``, also for a NumPy array of bfloat16."""
    if not (isinstance(array, numpy.ndarray) and array.dtype == bfloat16):
        return array.__dlpack__(**options)
    capsule = array.view(numpy.uint16).__dlpack__(**options)
    _relabel(capsule, _UINT, _BFLOAT)
    return capsule


class _Relabelled:
    def __init__(self, source: Any) -> None:
        self._source = source
        self.was_bfloat16 = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = to_capsule(self._source, **options)
        self.was_bfloat16 = _relabel(capsule, _BFLOAT, _UINT)
        return capsule

    def __dlpack_device__(self) -> Any:
        return self._source.__dlpack_device__()


def to_numpy(source: Any) -> numpy.ndarray:
    """``numpy.from_dlpack``, also for bfloat16."""
    relabelled = _Relabelled(source)
    array = numpy.from_dlpack(relabelled)
    return array.view(bfloat16) if relabelled.was_bfloat16 else array
