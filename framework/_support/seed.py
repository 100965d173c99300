"""One call that makes a run repeatable."""

import os
import random

import numpy

from chainer.backends import cuda


def seed(n: int) -> None:
    """Seeds Python's, NumPy's and CuPy's global generators, which decide initial weights, shuffling and noise.

    >>> chainer.seed(1)
    >>> first = L.Linear(1, 1).W.item()
    >>> chainer.seed(1)
    >>> L.Linear(1, 1).W.item() == first
    True
    """
    random.seed(int(n))
    numpy.random.seed(n)
    if cuda.available:
        # CuPy reads this when it makes a GPU's generator. Its own seed() would start CUDA, and reach only one GPU.
        os.environ["CUPY_SEED"] = str(int(n))
        cuda.cupy.random.reset_states()
