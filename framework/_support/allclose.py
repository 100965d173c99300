"""Comparing arrays wherever they live."""

from typing import Any

import numpy

from chainer.backends.cpu import _to_cpu
from chainerx import bfloat16


def assert_allclose(x: Any, y: Any, atol: float = 1e-5, rtol: float = 1e-4, verbose: bool = True) -> None:
    """Raises AssertionError unless ``abs(x - y) <= atol + rtol * abs(y)`` everywhere. NaN equals NaN.

    With ``verbose`` the message shows the arrays.
    """
    x, y = numpy.asarray(_to_cpu(x)), numpy.asarray(_to_cpu(y))
    # NumPy would round the differences and the tolerances to bfloat16.
    actual, desired = (a.astype(numpy.float32) if a.dtype == bfloat16 else a for a in (x, y))
    try:
        numpy.testing.assert_allclose(actual, desired, rtol=rtol, atol=atol, verbose=verbose)
    except AssertionError as error:
        lines = [str(error), "", "assert_allclose failed:", f"  shape: {x.shape} {y.shape}"]
        lines.append(f"  dtype: {x.dtype} {y.dtype}")
        if x.shape == y.shape:
            lines += _worst_element(x, y, atol, rtol)
        raise AssertionError("\n".join(lines)) from None


def _worst_element(x: numpy.ndarray, y: numpy.ndarray, atol: float, rtol: float) -> list[str]:
    x, y = (a.astype(numpy.result_type(a, numpy.float64)) for a in (x, y))
    with numpy.errstate(all="ignore"):
        error, tolerance = abs(x - y), atol + rtol * abs(y)
        excess = numpy.where(numpy.isclose(x, y, rtol, atol, equal_nan=True), -numpy.inf, error - tolerance)
    i = tuple(map(int, numpy.unravel_index(excess.argmax(), x.shape)))
    facts = {"i": i, "x[i]": x[i], "y[i]": y[i], "absolute error[i]": error[i], "total tolerance": tolerance[i]}
    return [f"  {name}: {value}" for name, value in facts.items()]
