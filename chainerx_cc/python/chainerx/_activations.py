"""Clipping, and the activations that are built from the core's operations."""

from chainerx import _core
from chainerx._arguments import Scalar, as_float, require_arrays
from chainerx._core import ndarray


def clip(a: ndarray, a_min: ndarray | Scalar | None, a_max: ndarray | Scalar | None) -> ndarray:
    """Limits the values to a range. One bound may be None. A value on a bound keeps its gradient."""
    require_arrays("clip", a)
    if a_min is None and a_max is None:
        raise ValueError("clip: at least one of a_min and a_max is needed")
    if a_min is not None:
        a = _core.maximum(a, a_min)
    return a if a_max is None else _core.minimum(a, a_max)


def fix(arr: ndarray) -> ndarray:
    """Rounds towards zero."""
    return _core.trunc(arr)


def clipped_relu(x: ndarray, z: float = 20.0) -> ndarray:
    """``min(max(x, 0), z)``."""
    return clip(as_float("clipped_relu", x), 0, z)


def crelu(x: ndarray, axis: int = 1) -> ndarray:
    """``relu(x)`` and ``relu(-x)``, joined along an axis."""
    x = as_float("crelu", x)
    return _core.relu(_core.concatenate([x, -x], axis))


def elu(x: ndarray, alpha: float = 1.0) -> ndarray:
    """``x`` where it is positive, otherwise ``alpha * (exp(x) - 1)``."""
    return _core.elu(as_float("elu", x), alpha)
