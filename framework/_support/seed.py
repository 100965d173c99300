"""One call that makes a run repeatable."""

import random

import numpy

from chainer.backends import cuda


def seed(n: int) -> None:
    """Seeds Python's, NumPy's and CuPy's global generators, which decide initial weights, shuffling and noise."""
    random.seed(int(n))
    numpy.random.seed(n)
    if cuda.available:
        cuda.cupy.random.seed(n)
