"""Making and comparing arrays in tests."""

from typing import Any

import numpy

from chainer import backend
from chainer._support.allclose import assert_allclose as assert_allclose
from chainerx._dtypes import is_float


def _as_noncontiguous_array(array: Any) -> Any:
    """A copy of an array, or of each in a list or tuple, that runs backwards with gaps along every axis."""
    if isinstance(array, list | tuple):
        return type(array)(map(_as_noncontiguous_array, array))
    if array is None or array.size <= 1:
        return array
    # Whatever reads the gaps by mistake finds NaN.
    filler = numpy.full([2 * length for length in array.shape], numpy.nan if is_float(array.dtype) else 0)
    spacious = backend.get_device_from_array(array).send(filler.astype(array.dtype))
    view = spacious[(slice(None, None, -2),) * array.ndim]
    backend.copyto(view, array)
    return view


def generate_matrix(shape: tuple[int, ...], dtype: Any = float, *, singular_values: Any = None) -> numpy.ndarray:
    """Random matrices of the ``dtype``, in the last two axes of the shape, with the required ``singular_values``."""
    dtype = numpy.dtype(dtype)
    if len(shape) < 2:
        raise ValueError(f"a matrix needs two axes, but the shape is {shape}")
    if not is_float(dtype) and dtype.kind != "c":
        raise TypeError(f"dtype must be a float or complex type, not {dtype}")
    if singular_values is None or not numpy.isrealobj(singular_values):
        raise TypeError(f"singular_values must be real numbers, not {singular_values!r}")
    if (numpy.asarray(singular_values) < 0).any():
        raise ValueError(f"singular values cannot be negative, but they are {singular_values}")
    values = numpy.broadcast_to(singular_values, (*shape[:-2], min(shape[-2:])))
    noise = numpy.random.standard_normal(shape)
    if dtype.kind == "c":
        noise = noise + 1j * numpy.random.standard_normal(shape)
    u, _, vh = numpy.linalg.svd(noise, full_matrices=False)
    return ((u * values[..., None, :]) @ vh).astype(dtype)
