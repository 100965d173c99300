"""The usual parameters, with their usual defaults."""

from typing import Any

from chainer import initializers
from chainer.initializer import _retyped
from chainer.types import AbstractInitializer, DTypeSpec, InitializerSpec, ShapeSpec
from chainer.variable import Parameter


def weights(initializer: InitializerSpec, shape: ShapeSpec | None = None, default: InitializerSpec = None) -> Parameter:
    """LeCunNormal by default. An array gives its values but not its dtype, which is ``config.dtype``."""
    return Parameter(initializers._get_initializer(default if initializer is None else initializer), shape)


def bias(initializer: InitializerSpec, shape: ShapeSpec | None = None) -> Parameter:
    """Like ``weights``, but zero by default."""
    return weights(initializer, shape, default=0)


def with_dtype(initializer: InitializerSpec, default: InitializerSpec, dtype: DTypeSpec) -> AbstractInitializer:
    """The initializer, or the default, made to give this dtype. The caller's object is left alone."""
    return _retyped(initializers._get_initializer(default if initializer is None else initializer), dtype)


def check_bias(b: Any, size: int) -> None:
    if b is not None and b.size != size:
        raise ValueError(f"W has {size} outputs, but b has shape {b.shape}")
