"""The bridges to NumPy that routines written in Python share."""

import threading
from collections.abc import Callable
from typing import Any

import numpy

from chainerx import _core
from chainerx._core import Device, ndarray
from chainerx._tracing import operation


def on_host(function: Callable[..., Any], *arrays: ndarray) -> Any:
    """Calls a NumPy or SciPy function and returns its array, or tuple of arrays, on the first input's device.

    The result is in no graph; ``_core.define`` gives it a gradient.
    """
    device = arrays[0].device
    result = function(*(_core.to_numpy(a, copy=False) for a in arrays))
    if isinstance(result, tuple | list):
        return tuple(_core.from_numpy(numpy.asarray(r, order="C"), device) for r in result)
    return _core.from_numpy(numpy.asarray(result, order="C"), device)


# Up to this size the core, which shares a stack of matrices among its threads, keeps up with NumPy's LAPACK.
_SMALL_MATRIX = 256


def determinants(a: numpy.ndarray) -> numpy.ndarray:
    return _core.host_det(a) if 0 < a.shape[-1] <= _SMALL_MATRIX else numpy.linalg.det(a)


def inverses(a: numpy.ndarray) -> numpy.ndarray:
    if a.shape[-1] > _SMALL_MATRIX:
        return numpy.linalg.inv(a)
    if (y := _core.host_inv(a)) is None:
        raise numpy.linalg.LinAlgError("Singular matrix")
    return y


def fresh_key(device: Device) -> ndarray:
    """A key drawn from ``numpy.random``, so that its seed decides the noise."""
    return _core.from_numpy(numpy.array(numpy.random.randint(2**63, dtype=numpy.int64)), device)


class _Keys(threading.local):
    source: Callable[[Device], ndarray] = staticmethod(fresh_key)  # static_graph puts its own here.


keys = _Keys()


@operation("random_key", "random", primitive=True)
def draw_key(device: Device) -> ndarray:
    """A key for the noise kernels."""
    return keys.source(device)
