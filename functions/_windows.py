"""What convolution and pooling functions share: the types of their settings, and checks that Chainer makes."""

from collections.abc import Sequence
from typing import Any, Literal

from chainerx import ndarray as Array

PerAxis = int | Sequence[int]
Pad = PerAxis | Literal["same"]


def require_spatial_ndim(ndim: int, x: Any) -> None:
    if x.ndim != ndim + 2:
        raise ValueError(f"x must have {ndim} axes after those of the batch and channels, but has shape {x.shape}")


def per_axis(value: PerAxis, x: Array) -> tuple[int, ...]:
    return tuple(value) if hasattr(value, "__iter__") else (value,) * (x.ndim - 2)


def filled_in(given: Sequence[int | None], defaults: Sequence[int]) -> tuple[int, ...]:
    """The given sizes, with defaults in the place of None."""
    return tuple(defaults[i] if size is None and i < len(defaults) else size for i, size in enumerate(given))  # type: ignore[misc]
