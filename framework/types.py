"""Names for annotations."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy

__all__ = [
    "TYPE_CHECKING", "AbstractInitializer", "CudaDeviceSpec", "DTypeSpec", "DeviceSpec", "InitializerSpec", "NdArray",
    "ScalarValue", "Shape", "ShapeSpec", "Xp",
]  # fmt: skip

Shape: TypeAlias = tuple[int, ...]
ShapeSpec: TypeAlias = int | Sequence[int]
ScalarValue: TypeAlias = bool | int | float | numpy.generic

# CuPy is optional, so a type that includes one of its classes cannot be spelled out.
DTypeSpec: TypeAlias = Any
NdArray: TypeAlias = Any
Xp: TypeAlias = Any
DeviceSpec: TypeAlias = Any
CudaDeviceSpec: TypeAlias = Any


class AbstractInitializer(Protocol):
    """Anything that fills an array in place."""

    def __call__(self, array: NdArray, /) -> None: ...


InitializerSpec: TypeAlias = AbstractInitializer | ScalarValue | numpy.ndarray | None
