"""Names for annotating code that uses tensors."""

from typing import Any, TypeAlias

from numpy.typing import ArrayLike, DTypeLike

__all__ = ["ArrayLike", "DTypeLike", "DTypeLikeReals", "Index", "Mask", "Real", "Shape"]

DTypeLikeReals: TypeAlias = DTypeLike
Index: TypeAlias = Any
Mask: TypeAlias = ArrayLike
Real: TypeAlias = int | float
Shape: TypeAlias = tuple[int, ...]
