"""Normalizations within each sample. Each takes its size from the first input if it is not given."""

from typing import Any

import numpy

from chainer import functions as F
from chainer.configuration import get_dtype
from chainer.link import Link
from chainer.links._parameters import bias, weights, with_dtype
from chainer.types import InitializerSpec, VariableLike
from chainer.variable import Variable

__all__ = ["GroupNormalization", "InstanceNormalization", "LayerNormalization", "RMSNormalization"]


class _Normalization(Link):
    _axis_ = -1
    gamma: Any = None
    beta: Any = None

    def __init__(
        self,
        size: int | None,
        eps: float,
        gamma: InitializerSpec,
        beta: InitializerSpec,
        use_gamma: bool,
        use_beta: bool,
    ) -> None:
        super().__init__()
        self.eps = eps
        with self.init_scope():
            if use_gamma:
                self.gamma = weights(gamma, size, default=1)
            if use_beta:
                self.beta = bias(beta, size)

    def _initialize_params(self, size: int) -> None:
        for name in sorted(self._params, reverse=True):
            getattr(self, name).initialize(size)

    def _fit_(self, x: Any) -> None:
        first = self.beta if self.gamma is None else self.gamma
        if first is not None and first._stored_array_ is None:
            self._initialize_params(x.shape[self._axis_])


class LayerNormalization(_Normalization):
    """``(x - mean) / sqrt(variance + eps) * gamma + beta``, over the last axis of x.

    Args:
        size: The length of that axis, and of ``gamma`` and ``beta``. If None, the first input decides.
        eps: Added to the variance.
        initial_gamma, initial_beta: Initializers, numbers or arrays; by default 1 and 0.
        use_gamma, use_beta: If false, that parameter is None, and there is no scale or no shift.

    >>> L.LayerNormalization(2)(np.array([[1, 5], [30, 10]], np.float32)).array.round(3).tolist()
    [[-1.0, 1.0], [1.0, -1.0]]
    """

    def __init__(
        self,
        size: int | None = None,
        eps: float = 1e-6,
        initial_gamma: InitializerSpec = None,
        initial_beta: InitializerSpec = None,
        *,
        use_gamma: bool = True,
        use_beta: bool = True,
    ) -> None:
        super().__init__(size, eps, initial_gamma, initial_beta, use_gamma, use_beta)

    def forward(self, x: VariableLike) -> Variable:
        """x may have any number of axes."""
        self._fit_(x)
        return F.layer_normalization(x, self.gamma, self.beta, eps=self.eps)


class RMSNormalization(_Normalization):
    """``x / sqrt(mean(x ** 2) + eps) * gamma``, over the last axis of x.

    Args:
        size: The length of that axis, and of ``gamma``. If None, the first input decides.
        eps: Added to the mean square.
        initial_gamma: An initializer, a number or an array; by default 1.
        use_gamma: If false, ``gamma`` is None, and there is no scale.

    >>> L.RMSNormalization(2)(np.array([[1, 7]], np.float32)).array.round(3)
    array([[0.2, 1.4]], dtype=float32)
    """

    def __init__(
        self,
        size: int | None = None,
        eps: float = 1e-6,
        initial_gamma: InitializerSpec = None,
        *,
        use_gamma: bool = True,
    ) -> None:
        super().__init__(size, eps, initial_gamma, None, use_gamma, False)

    def forward(self, x: VariableLike) -> Variable:
        """x may have any number of axes."""
        self._fit_(x)
        return F.rms_normalization(x, self.gamma, self.eps)


class _ChannelNormalization(_Normalization):
    _axis_ = 1

    def __init__(
        self,
        size: int | None = None,
        eps: float = 1e-5,
        initial_gamma: InitializerSpec = None,
        initial_beta: InitializerSpec = None,
        *,
        use_gamma: bool = True,
        use_beta: bool = True,
    ) -> None:
        dtype = get_dtype(None, map_mixed16=numpy.float32)
        gamma, beta = with_dtype(initial_gamma, 1, dtype), with_dtype(initial_beta, 0, dtype)
        super().__init__(size, eps, gamma, beta, use_gamma, use_beta)

    def _normalize_(self, x: Any, groups: int | None) -> Variable:
        if x.ndim < 2:
            raise ValueError(f"{type(self).__name__} needs a batch axis and a channel axis, but x has shape {x.shape}")
        self._fit_(x)
        return F.group_normalization(x, x.shape[1] if groups is None else groups, self.gamma, self.beta, self.eps)


class GroupNormalization(_ChannelNormalization):
    """Gives each group of a sample's channels mean 0 and variance 1, then scales and shifts each channel.

    Args:
        groups: The number of groups, which must divide that of the channels.
        size: The number of channels, and the length of ``gamma`` and ``beta``. If None, the first input decides.
        eps: Added to the variance.
        initial_gamma, initial_beta: Initializers, numbers or arrays; by default 1 and 0.
        use_gamma, use_beta: If false, that parameter is None, and there is no scale or no shift.
    """

    def __init__(
        self,
        groups: int,
        size: int | None = None,
        eps: float = 1e-5,
        initial_gamma: InitializerSpec = None,
        initial_beta: InitializerSpec = None,
        *,
        use_gamma: bool = True,
        use_beta: bool = True,
    ) -> None:
        super().__init__(size, eps, initial_gamma, initial_beta, use_gamma=use_gamma, use_beta=use_beta)
        self.groups = groups

    def forward(self, x: VariableLike) -> Variable:
        """x has the shape (batch, channels, ...)."""
        return self._normalize_(x, self.groups)


class InstanceNormalization(_ChannelNormalization):
    """Gives each channel of each sample mean 0 and variance 1 over its spatial axes, then scales and shifts it.

    Args:
        size: The number of channels, and the length of ``gamma`` and ``beta``. If None, the first input decides.
        eps: Added to the variance.
        initial_gamma, initial_beta: Initializers, numbers or arrays; by default 1 and 0.
        use_gamma, use_beta: If false, that parameter is None, and there is no scale or no shift.

    >>> L.InstanceNormalization(1)(np.array([[[1, 3]], [[10, 50]]], np.float32)).array.round(3).tolist()
    [[[-1.0, 1.0]], [[-1.0, 1.0]]]
    """

    def forward(self, x: VariableLike) -> Variable:
        """x has the shape (batch, channels, ...)."""
        return self._normalize_(x, None)
