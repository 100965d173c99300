"""Initializers that make a convolution resample each channel."""

import functools

import numpy

from chainer.initializer import Initializer
from chainer.types import DTypeSpec, NdArray

__all__ = ["DownsamplingConvFilter", "UpsamplingDeconvFilter"]


class _ResamplingFilter(Initializer):
    _averages: bool

    def __init__(self, interpolation: str = "linear", dtype: DTypeSpec = None) -> None:
        """``interpolation`` must be "linear". ``dtype`` is that of new parameters; by default ``config.dtype``.

        The weights have the shape (C, C, k, ...), which keeps the channels apart, or (C, 1, k, ...) for C groups.
        """
        if interpolation != "linear":
            raise ValueError(f"interpolation must be 'linear', not {interpolation!r}")
        super().__init__(dtype)

    def __call__(self, array: NdArray) -> None:
        channels, others, *ksize = array.shape
        if others not in (1, channels):
            raise AssertionError(f"the second size must be 1 or equal the first, but the shape is {array.shape}")
        if len(set(ksize)) != 1:
            raise ValueError(f"the kernel's sizes must all be the same, not {tuple(ksize)}")
        size = ksize[0]
        factor = (size + 1) // 2
        tent = 1 - abs(numpy.arange(size) - (size - 1) / 2) / factor
        kernel = functools.reduce(numpy.multiply.outer, [tent / factor if self._averages else tent] * len(ksize))
        self._fill(array, kernel if others == 1 else numpy.multiply.outer(numpy.eye(channels), kernel))


class UpsamplingDeconvFilter(_ResamplingFilter):
    """Linear interpolation, for a deconvolution whose stride is ``(ksize + 1) // 2``."""

    _averages = False


class DownsamplingConvFilter(_ResamplingFilter):
    """A linearly weighted average, for a convolution whose stride is ``(ksize + 1) // 2``."""

    _averages = True
