"""Long formulas on float16 arrays are computed in float32, and only their result is rounded."""

from chainerx import ndarray as Array


def widen(x: Array) -> Array:
    """x in float32 if it is float16, otherwise x itself."""
    return x.astype("float32") if x.dtype.char == "e" else x


def narrow(y: Array, like: Array) -> Array:
    """y in the dtype of ``like``."""
    return y.astype(like.dtype, False)
