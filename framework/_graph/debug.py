"""Debug mode's search for the first NaN or infinity."""

import warnings
from collections.abc import Iterable
from typing import Any

from chainer import backend
from chainer.variable import as_array
from chainerx._dtypes import is_float


def _any(test: str, values: Iterable[Any]) -> bool:
    for array in map(as_array, values):
        if array is not None and (is_float(array.dtype) or array.dtype.kind == "c"):
            device = backend.get_device_from_array(array)
            with device.create_context():
                if getattr(device.xp, test)(array).any():
                    return True
    return False


def check_finite(label: str, direction: str, given: Iterable[Any], results: Iterable[Any]) -> None:
    """Raises on a NaN. An infinity is often meant, as in a mask, so it only warns where one first appears."""
    if _any("isnan", results):
        had = "a NaN" if _any("isnan", given) else "an infinity" if _any("isinf", given) else ""
        cause = f", which was given {had}" if had else ""
        raise RuntimeError(f"NaN is detected on {direction} computation of {label}{cause}")
    if _any("isinf", results) and not _any("isinf", given):
        message = f"an infinity first appears on {direction} computation of {label}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
