"""Random tensors, drawn from ``numpy.random``'s global state."""

from typing import Any

import numpy

from chainerx.tensor._creation import create
from chainerx.tensor.tensor_base import Tensor

__all__ = ["rand", "randint", "randn", "random", "random_sample", "ranf", "sample", "seed"]


def rand(*shape: int, constant: bool | None = None) -> Tensor:
    """Uniform in [0, 1)."""
    return create(numpy.random.rand, constant, *shape)


def randn(*shape: int, constant: bool | None = None) -> Tensor:
    """Standard normal."""
    return create(numpy.random.randn, constant, *shape)


def randint(low: Any, high: Any = None, shape: Any = None, dtype: Any = int) -> Tensor:
    """Integers uniform in [low, high), or in [0, low)."""
    return create(numpy.random.randint, None, low, high, shape, dtype)


def random(shape: Any = None, *, constant: bool | None = None) -> Tensor:
    """Uniform in [0, 1), with the shape as one argument."""
    return create(numpy.random.random, constant, shape)


random_sample = ranf = sample = random


def seed(seed_number: Any) -> None:
    """Seeds ``numpy.random``."""
    numpy.random.seed(seed_number)
