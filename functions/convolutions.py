"""Convolutions and their transposes.

x has the shape (batch, channels, ...), and the result has its dtype. ``stride``, ``pad`` and ``dilate`` are one integer
or one for each spatial axis. ``pad="same"`` pads so that the output's size is the input's divided by the stride,
rounded up; an odd zero goes at the end.
"""

from collections.abc import Sequence
from typing import Any, Never

import chainerx as cx
from chainer.builtin import function
from chainer.functions._checks import fail, require_float, require_ndim, require_same_dtype
from chainer.functions._precision import narrow, require_bias_dtype
from chainer.functions._windows import SETTINGS_BY_AXIS, Pad, PerAxis, filled_in, per_axis, require_spatial_ndim
from chainer.types import VariableLike
from chainer.utils.argument import parse_kwargs
from chainer.utils.conv import get_deconv_outsize
from chainer.utils.type_check import InvalidType
from chainer.variable import Variable
from chainerx import _core, is_float
from chainerx import ndarray as Array

__all__ = [
    "convolution_1d",
    "convolution_2d",
    "convolution_3d",
    "convolution_nd",
    "deconvolution_1d",
    "deconvolution_2d",
    "deconvolution_3d",
    "deconvolution_nd",
    "depthwise_convolution_2d",
    "dilated_convolution_2d",
    "fused_convolution",
    "fused_deconvolution",
    "im2col",
]

_DETERMINISTIC = "deterministic is no longer an argument; convolutions here always give the same results"


class ChannelMismatch(InvalidType, ValueError):
    """Chainer raises ValueError for this in N dimensions, and InvalidType in two."""


def _check_2d(x: Array, W: Array, b: Array | None) -> None:
    if not is_float(x.dtype) or not is_float(W.dtype) or x.ndim != 4 or (b is not None and b.dtype is not x.dtype):
        require_float(x=x, W=W)
        require_ndim(4, x=x, W=W)
        require_bias_dtype(x, W, b)


def _check_nd(x: Array, W: Array, b: Array | None, groups: int) -> None:
    require_float(x=x, W=W, b=b)
    if x.ndim < 2 or W.ndim != x.ndim:
        fail(f"x and W must have as many dimensions, and at least 2, but have shapes {x.shape} and {W.shape}")
    if groups > 1 and (x.shape[1] % groups or W.shape[0] % groups):
        raise TypeError(f"{groups} groups do not divide the channels of x and W, of shapes {x.shape} and {W.shape}")


@function("Convolution2DFunction", "x", "W", "b", members=SETTINGS_BY_AXIS)
def convolution_2d(
    x: Array,
    W: Array,
    b: Array | None = None,
    stride: PerAxis = 1,
    pad: Pad = 0,
    cover_all: bool = False,
    *,
    dilate: PerAxis = 1,
    groups: int = 1,
    cudnn_fast: bool = False,
    **retired: Never,
) -> Array:
    """Correlates images (N, C, H, W) with filters (O, C / groups, kh, kw), and adds a bias (O,).

    With ``cover_all`` the last window may overhang the image, so that no pixel is left out. ``dilate`` is the distance
    between a filter's taps. Each of ``groups`` sets of filters sees only its own set of channels.
    """
    if retired:
        parse_kwargs(retired, deterministic=_DETERMINISTIC)
    _check_2d(x, W, b)
    y = cx.conv(x, W, b, stride, pad, cover_all, dilate, groups)
    return y if y.dtype is x.dtype else y.astype(x.dtype)


@function("ConvolutionND", "x", "W", "b", constructor="ndim stride pad cover_all dilate groups")
def convolution_nd(
    x: Array,
    W: Array,
    b: Array | None = None,
    stride: PerAxis = 1,
    pad: Pad = 0,
    cover_all: bool = False,
    dilate: PerAxis = 1,
    groups: int = 1,
) -> Array:
    """``convolution_2d`` over any number of spatial axes."""
    _check_nd(x, W, b, groups)
    if x.shape[1] != W.shape[1] * groups:
        problem = (
            f"x has {x.shape[1]} channels (shape {x.shape}), but W of shape {W.shape} expects {W.shape[1] * groups}"
        )
        raise ChannelMismatch(None, None, problem)
    return cx.conv(x, W, b, stride, pad, cover_all, dilate, groups).astype(x.dtype, False)


def convolution_1d(
    x: VariableLike,
    W: VariableLike,
    b: VariableLike | None = None,
    stride: PerAxis = 1,
    pad: Pad = 0,
    cover_all: bool = False,
    dilate: PerAxis = 1,
    groups: int = 1,
) -> Variable:
    """``convolution_nd`` of signals (N, C, L)."""
    require_spatial_ndim(1, x)
    return convolution_nd(x, W, b, stride, pad, cover_all, dilate, groups)


def convolution_3d(
    x: VariableLike,
    W: VariableLike,
    b: VariableLike | None = None,
    stride: PerAxis = 1,
    pad: Pad = 0,
    cover_all: bool = False,
    dilate: PerAxis = 1,
    groups: int = 1,
) -> Variable:
    """``convolution_nd`` of volumes (N, C, D, H, W)."""
    require_spatial_ndim(3, x)
    return convolution_nd(x, W, b, stride, pad, cover_all, dilate, groups)


def dilated_convolution_2d(
    x: VariableLike,
    W: VariableLike,
    b: VariableLike | None = None,
    stride: PerAxis = 1,
    pad: Pad = 0,
    dilate: PerAxis = 1,
    cover_all: bool = False,
) -> Variable:
    """``convolution_2d`` with ``dilate`` as a positional argument."""
    return convolution_2d(x, W, b, stride, pad, cover_all, dilate=dilate)


@function("Convolution2DFunction", "x", "W", "b", members=SETTINGS_BY_AXIS)
def depthwise_convolution_2d(x: Array, W: Array, b: Array | None = None, stride: PerAxis = 1, pad: Pad = 0) -> Array:
    """Correlates each of C channels with M filters of its own. W is (M, C, kh, kw), and b is (C * M,).

    Filter m of channel c gives output channel ``c * M + m``.
    """
    _check_2d(x, W, b)
    require_ndim(4, W=W)
    multiplier, channels, height, width = W.shape
    filters = W.swapaxes(0, 1).reshape(channels * multiplier, 1, height, width)
    return cx.conv(x, filters, b, stride, pad, groups=channels).astype(x.dtype, False)


@function("Deconvolution2DFunction", "x", "W", "b", members=SETTINGS_BY_AXIS)
def deconvolution_2d(
    x: Array,
    W: Array,
    b: Array | None = None,
    stride: PerAxis = 1,
    pad: Pad = 0,
    outsize: Sequence[Any] | None = None,
    *,
    dilate: PerAxis = 1,
    groups: int = 1,
    **retired: Never,
) -> Array:
    """The transpose of ``convolution_2d``. W has the shape (C, O / groups, kh, kw).

    Several image sizes convolve to the size of x. ``outsize`` chooses among them; by default, or where it holds None,
    the size is ``stride * (size - 1) + dilate * (ksize - 1) + 1 - 2 * pad``.
    """
    if retired:
        parse_kwargs(retired, deterministic=_DETERMINISTIC)
    _check_2d(x, W, b)
    if outsize is not None and any(size is None for size in outsize):
        if isinstance(pad, str):
            usual = [size * step for size, step in zip(x.shape[2:], per_axis(stride, x))]
        else:
            axes = zip(x.shape[2:], W.shape[2:], per_axis(stride, x), per_axis(pad, x), per_axis(dilate, x))
            usual = [get_deconv_outsize(size, k, s, p, d=d) for size, k, s, p, d in axes]
        outsize = filled_in(outsize, usual)
    return cx.conv_transpose(x, W, b, stride, pad, outsize, dilate, groups).astype(x.dtype, False)


@function("DeconvolutionND", "x", "W", "b", constructor="ndim stride pad outsize dilate groups")
def deconvolution_nd(
    x: Array,
    W: Array,
    b: Array | None = None,
    stride: PerAxis = 1,
    pad: Pad = 0,
    outsize: Sequence[int] | None = None,
    dilate: PerAxis = 1,
    groups: int = 1,
) -> Array:
    """``deconvolution_2d`` over any number of spatial axes."""
    _check_nd(x, W, b, groups)
    require_bias_dtype(x, W, b)
    return cx.conv_transpose(x, W, b, stride, pad, outsize, dilate, groups).astype(x.dtype, False)


def deconvolution_1d(
    x: VariableLike,
    W: VariableLike,
    b: VariableLike | None = None,
    stride: PerAxis = 1,
    pad: Pad = 0,
    outsize: Sequence[int] | None = None,
    dilate: PerAxis = 1,
    groups: int = 1,
) -> Variable:
    """``deconvolution_nd`` of signals (N, C, L)."""
    require_spatial_ndim(1, x)
    return deconvolution_nd(x, W, b, stride, pad, outsize, dilate, groups)


def deconvolution_3d(
    x: VariableLike,
    W: VariableLike,
    b: VariableLike | None = None,
    stride: PerAxis = 1,
    pad: Pad = 0,
    outsize: Sequence[int] | None = None,
    dilate: PerAxis = 1,
    groups: int = 1,
) -> Variable:
    """``deconvolution_nd`` of volumes (N, C, D, H, W)."""
    require_spatial_ndim(3, x)
    return deconvolution_nd(x, W, b, stride, pad, outsize, dilate, groups)


@function("FusedConvolution", "x", "W", "b", "residual")
def fused_convolution(
    x: Array,
    W: Array,
    b: Array | None = None,
    residual: Array | None = None,
    activation: str | None = None,
    stride: PerAxis = 1,
    pad: Pad = 0,
    dilate: PerAxis = 1,
    groups: int = 1,
) -> Array:
    """``activation(convolution_nd(x, W, b, ...) + residual)``, finishing each block while it is in the cache.

    ``residual`` and ``activation`` are as in ``fused_linear``, and the other arguments as in ``convolution_2d``.

    >>> x, W = np.array([[[1.0, 4.0, 2.0]]]), np.array([[[-1.0, 1.0]]])
    >>> F.fused_convolution(x, W, activation="relu")
    variable([[[3., 0.]]])
    """
    _check_nd(x, W, b, groups)
    require_same_dtype(x=x, residual=residual)
    return narrow(_core.fused_conv(x, W, b, residual, activation, stride, pad, dilate, groups), x)


@function("FusedDeconvolution", "x", "W", "b", "residual")
def fused_deconvolution(
    x: Array,
    W: Array,
    b: Array | None = None,
    residual: Array | None = None,
    activation: str | None = None,
    stride: PerAxis = 1,
    pad: Pad = 0,
    outsize: Sequence[int] | None = None,
    dilate: PerAxis = 1,
    groups: int = 1,
) -> Array:
    """``activation(deconvolution_nd(x, W, b, ...) + residual)``, finishing each block while it is in the cache.

    ``residual`` and ``activation`` are as in ``fused_linear``, and the other arguments as in ``deconvolution_2d``.
    """
    _check_nd(x, W, b, groups)
    require_same_dtype(x=x, residual=residual)
    return narrow(_core.fused_conv_transpose(x, W, b, residual, activation, stride, pad, outsize, dilate, groups), x)


@function("Im2Col", "x", members=SETTINGS_BY_AXIS)
def im2col(
    x: Array, ksize: PerAxis, stride: PerAxis = 1, pad: Pad = 0, cover_all: bool = False, dilate: PerAxis = 1
) -> Array:
    """The patches that a convolution would see, as channels: (N, C, H, W) gives (N, C * kh * kw, out_h, out_w)."""
    require_float(x=x)
    require_ndim(4, x=x)
    columns = cx.im2col(x, ksize, stride, pad, cover_all, dilate)
    batch, channels, height, width, *grid = columns.shape
    return columns.reshape(batch, channels * height * width, *grid)


Convolution2DFunction, ConvolutionND = convolution_2d.node_type, convolution_nd.node_type
Deconvolution2DFunction, DeconvolutionND = deconvolution_2d.node_type, deconvolution_nd.node_type
