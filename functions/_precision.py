"""Long formulas on narrow floats are computed in float32, and only their result is rounded."""

from chainerx import ndarray as Array
from chainerx import widen

__all__ = ["narrow", "widen"]


def narrow(y: Array, like: Array) -> Array:
    """y in the dtype of ``like``."""
    return y.astype(like.dtype, False)
