"""Assertions on core arrays, NumPy arrays and scalars in any mixture."""

from typing import Any

import numpy

from chainerx import _core
from chainerx._core import ndarray
from chainerx._dtypes import bfloat16


def _fromnumpy(array: numpy.ndarray, keepstrides: bool = False, device: Any = None) -> ndarray:
    """A core array with the values of a NumPy array and, if asked, its strides."""
    return _core.from_numpy(array if keepstrides else array.copy(order="C"), device)


class _DeviceBuffer(numpy.ndarray):
    """Host memory that offers the buffer protocol, as ``frombuffer`` takes it.

    The values may come first, as in ``_DeviceBuffer([1, 2], (2,), "float32")``.
    """

    def __new__(cls, shape: Any, dtype: Any, data: Any, device: Any = None) -> "_DeviceBuffer":
        if isinstance(dtype, tuple):
            data, shape, dtype = shape, dtype, data
        return numpy.array(data).astype(dtype).reshape(shape).view(cls)


def _on_host(value: Any) -> Any:
    if isinstance(value, ndarray):
        return _core.to_numpy(value)
    if not (isinstance(value, numpy.ndarray) or numpy.isscalar(value)):
        raise AssertionError(f"expected an array or a scalar, not {type(value)}")
    return value


def _check_layout(x: Any, y: Any, dtype_check: bool | None, strides_check: bool | None) -> None:
    if strides_check and dtype_check is False:
        raise ValueError("strides cannot be compared without comparing dtypes")
    if dtype_check is False or not all(isinstance(a, ndarray | numpy.ndarray) for a in (x, y)):
        return
    if x.dtype != y.dtype:
        raise AssertionError(f"Dtype mismatch: x has {x.dtype}, y has {y.dtype}")
    # The strides that NumPy gives an empty array differ between its versions.
    if strides_check is not False and x.size and x.strides != y.strides:
        raise AssertionError(f"Strides mismatch: x has {x.strides}, y has {y.strides}")


def assert_allclose(
    x: Any,
    y: Any,
    rtol: float = 1e-7,
    atol: float = 0,
    equal_nan: bool = True,
    err_msg: str = "",
    verbose: bool = True,
) -> None:
    """``numpy.testing.assert_allclose`` for arrays on any device."""
    # NumPy would round the differences and the tolerances to bfloat16.
    x, y = (a.astype("float32") if getattr(a, "dtype", None) == bfloat16 else a for a in map(_on_host, (x, y)))
    numpy.testing.assert_allclose(x, y, rtol, atol, equal_nan, err_msg, verbose)


def assert_array_equal(x: Any, y: Any, err_msg: str = "", verbose: bool = True) -> None:
    """``numpy.testing.assert_array_equal`` for arrays on any device."""
    numpy.testing.assert_array_equal(_on_host(x), _on_host(y), err_msg, verbose)


def assert_allclose_ex(
    x: Any,
    y: Any,
    rtol: float = 1e-7,
    atol: float = 0,
    *args: Any,
    dtype_check: bool | None = None,
    strides_check: bool | None = None,
    **kwargs: Any,
) -> None:
    """``assert_allclose`` that also compares dtypes and strides; turning off the first turns off both.

    Keywords such as ``float16_rtol`` and ``float32_atol`` set a tolerance for one dtype of x.
    """
    for name in ("bfloat16", "float16", "float32", "float64"):
        tolerances = kwargs.pop(f"{name}_rtol", rtol), kwargs.pop(f"{name}_atol", atol)
        if getattr(x, "dtype", None) == numpy.dtype(name).name:
            rtol, atol = tolerances
    assert_allclose(x, y, rtol, atol, *args, **kwargs)
    _check_layout(x, y, dtype_check, strides_check)


def assert_array_equal_ex(
    x: Any, y: Any, *args: Any, dtype_check: bool | None = None, strides_check: bool | None = None, **kwargs: Any
) -> None:
    """``assert_array_equal`` that also compares dtypes and strides; turning off the first turns off both."""
    assert_array_equal(x, y, *args, **kwargs)
    _check_layout(x, y, dtype_check, strides_check)
