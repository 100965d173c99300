"""Names for annotations."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy

__all__ = [
    "TYPE_CHECKING", "AbstractInitializer", "CudaDeviceSpec", "DTypeSpec", "DeviceSpec", "InitializerSpec", "NdArray",
    "ScalarValue", "Shape", "ShapeSpec", "VariableLike", "Xp",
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


class VariableLike(Protocol):
    """A Variable, or an array of NumPy, CuPy or the core: what functions and links take."""

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        ...

    @property
    def ndim(self) -> int:
        """The number of axes."""
        ...

    @property
    def size(self) -> int:
        """The number of items."""
        ...

    @property
    def dtype(self) -> numpy.dtype[Any]:
        """The type of the items."""
        ...

    @property
    def T(self) -> Any:
        """The same with the axes reversed."""
        ...

    def astype(self, *args: Any, **kwargs: Any) -> Any:
        """The items in another dtype."""
        ...

    def reshape(self, *args: Any, **kwargs: Any) -> Any:
        """The items in another shape."""
        ...

    def transpose(self, *args: Any, **kwargs: Any) -> Any:
        """The same with the axes in another order."""
        ...

    def __len__(self) -> int: ...
    def __getitem__(self, key: Any, /) -> Any: ...
    def __add__(self, other: Any, /) -> Any: ...
    def __sub__(self, other: Any, /) -> Any: ...
    def __mul__(self, other: Any, /) -> Any: ...
    def __truediv__(self, other: Any, /) -> Any: ...
    def __matmul__(self, other: Any, /) -> Any: ...
    def __radd__(self, other: Any, /) -> Any: ...
    def __rsub__(self, other: Any, /) -> Any: ...
    def __rmul__(self, other: Any, /) -> Any: ...
