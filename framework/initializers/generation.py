"""Making arrays from whatever users pass as an initializer."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import numpy

from chainer import backend
from chainer.configuration import get_dtype
from chainer.initializers.fixed import Constant, Identity, _Constant
from chainer.initializers.random import LeCunNormal
from chainer.types import AbstractInitializer, DeviceSpec, DTypeSpec, NdArray, ShapeSpec, Xp


class _Drawing(threading.local):
    is_skipped = False


_drawing = _Drawing()


@contextlib.contextmanager
def no_init() -> Iterator[None]:
    """A block in which this thread draws no weights, for building a model that is about to be loaded.

    Parameters that an initializer would draw hold zeros, which take no memory until they are written. Constants and
    given arrays are filled in as usual. ``serializers.load_pretrained`` draws those that its file lacks.

    >>> with chainer.no_init():
    ...     link = L.Linear(2, 1, initial_bias=5)
    >>> link.W.array.tolist(), link.b.array.tolist()
    ([[0.0, 0.0]], [5.0])
    """
    before, _drawing.is_skipped = _drawing.is_skipped, True
    try:
        yield
    finally:
        _drawing.is_skipped = before


def is_skipped(initializer: AbstractInitializer) -> bool:
    """Whether ``no_init`` keeps the initializer from running."""
    return _drawing.is_skipped and not isinstance(initializer, _Constant | Identity)


def undrawn_array(initializer: AbstractInitializer, shape: ShapeSpec, device: backend.Device) -> NdArray | None:
    """The zeros that stand for the initializer's values under ``no_init``. None if it is to be run."""
    if not is_skipped(initializer):
        return None
    workplace = _workplace(device)
    with workplace.create_context():
        return device.send(workplace.xp.zeros(shape, get_dtype(getattr(initializer, "dtype", None))))


def _workplace(device: backend.Device) -> backend.Device:
    """Users' initializers are written for NumPy and CuPy."""
    return device.fallback_device if isinstance(device, backend.ChainerxDevice) else device


def generate_array(
    initializer: AbstractInitializer, shape: ShapeSpec, xp: Xp, dtype: DTypeSpec = None, device: DeviceSpec = None
) -> NdArray:
    """A new array, filled by the initializer. Its dtype is ``dtype``, the initializer's, or else ``config.dtype``.

    ``xp`` is the array module, such as ``numpy``. The array is made on ``device``, by default the current one of that
    module.
    """
    own_dtype = getattr(initializer, "dtype", None)
    if dtype is not None and own_dtype is not None and get_dtype(dtype) != get_dtype(own_dtype):
        raise ValueError(f"dtype is {get_dtype(dtype)}, but the initializer's is {get_dtype(own_dtype)}")
    device = backend._guess_device_from_array_module(xp) if device is None else backend.get_device(device)
    if device.xp is not xp:
        raise ValueError(f"the device {device} does not hold arrays of {xp}")
    workplace = _workplace(device)
    with workplace.create_context():
        array = workplace.xp.empty(shape, get_dtype(own_dtype if dtype is None else dtype))
        initializer(array)
    return device.send(array)


def _is_value(initializer: Any) -> bool:
    return numpy.isscalar(initializer) or isinstance(initializer, backend.get_array_types())


def _check_is_initializer_like(initializer: Any) -> None:
    if not (initializer is None or callable(initializer) or _is_value(initializer)):
        raise TypeError(f"an initializer must be callable, a scalar, an array or None, not {type(initializer)}")


def _get_initializer(initializer: Any) -> AbstractInitializer:
    """Turns a scalar or an array into Constant, and None into LeCunNormal."""
    _check_is_initializer_like(initializer)
    if initializer is None:
        return LeCunNormal()
    return Constant(initializer) if _is_value(initializer) else initializer
