"""Keeps ``numpy.sum(losses)`` in the graph.

Chainer's Variables were opaque objects to NumPy, which added them with their own ``+``, and programs came to rely on
that. Here ``numpy.asarray(v)`` gives the values, so such a sum would silently lose its gradient. NumPy offers the items
of a list no protocol that tells the two conversions apart, so ``Variable.__array__`` looks at who is asking.
"""

from types import FrameType
from typing import Any

import numpy


def is_numpy_reduction(caller: FrameType) -> bool:
    """Whether the frame is that in which ``numpy.sum`` and ``numpy.prod`` convert their argument."""
    return caller.f_code.co_name == "_wrapreduction" and caller.f_globals["__name__"].startswith("numpy.")


def as_objects(variable: Any) -> numpy.ndarray:
    """An array with a scalar Variable for each item."""
    objects = numpy.empty(variable.shape, object)
    for index in numpy.ndindex(objects.shape):
        objects[index] = variable[index] if index else variable
    return objects
