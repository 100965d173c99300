"""Random arrays. They are drawn by ``numpy.random``, so its seed decides them on every device."""

from typing import Any

import numpy

from chainerx._arguments import DeviceLike, Ints
from chainerx._core import ndarray
from chainerx._creation import asarray

__all__ = ["normal", "uniform"]


def normal(loc: Any = 0.0, scale: Any = 1.0, size: Ints | None = None, *, device: DeviceLike = None) -> ndarray:
    """float64 samples of a normal distribution with mean ``loc`` and standard deviation ``scale``."""
    return asarray(numpy.random.normal(loc, scale, size), device=device)


def uniform(low: Any = 0.0, high: Any = 1.0, size: Ints | None = None, *, device: DeviceLike = None) -> ndarray:
    """float64 samples that are uniform in ``[low, high)``."""
    return asarray(numpy.random.uniform(low, high, size), device=device)
