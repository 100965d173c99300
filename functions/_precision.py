"""Long formulas on narrow floats are computed in float32, and only their result is rounded."""

from chainer.functions._checks import require_same_dtype
from chainerx import is_narrow, widen
from chainerx import ndarray as Array
from chainerx._dtypes import COMPUTE_TYPE

__all__ = ["narrow", "require_bias_dtype", "require_weight_dtype", "widen"]


def narrow(y: Array, like: Array) -> Array:
    """y in the dtype of ``like``."""
    return y.astype(like.dtype, False)


def require_bias_dtype(x: Array, W: Array, b: Array | None) -> None:
    """A bias has the dtype of x, or that of narrow weights."""
    if b is not None and not (b.dtype is W.dtype and is_narrow(W.dtype)):
        require_same_dtype(x=x, b=b)


def require_weight_dtype(x: Array, **weights: Array | None) -> None:
    """The weights have the dtype of x, or are narrow under an x of float32."""
    for name, a in weights.items():
        if a is not None and a.dtype is not x.dtype and COMPUTE_TYPE[a.dtype] is not x.dtype:
            require_same_dtype(x=x, **{name: a})
