"""The usual parameters, with their usual defaults."""

from typing import Any

from chainer import initializers
from chainer.types import InitializerSpec, ShapeSpec
from chainer.variable import Parameter


def weights(initializer: InitializerSpec, shape: ShapeSpec | None = None) -> Parameter:
    """LeCunNormal by default. An array gives its values but not its dtype, which is ``config.dtype``."""
    return Parameter(initializers._get_initializer(initializer), shape)


def bias(initializer: InitializerSpec, shape: ShapeSpec | None = None, default: float = 0) -> Parameter:
    """Like ``weights``, but a constant by default."""
    return weights(default if initializer is None else initializer, shape)


def check_bias(b: Any, size: int) -> None:
    if b is not None and b.size != size:
        raise ValueError(f"W has {size} outputs, but b has shape {b.shape}")
