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
from chainerx import _core
from chainerx import ndarray as Array
from chainerx._dtypes import is_float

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
    """Slides filters over images, without flipping them, and adds a bias. The result has the dtype of x.

    ``stride``, ``pad`` and ``dilate`` are numbers or pairs (height, width). The result is
    (N, out_channels, out_h, out_w), and each side is ``(size + 2 * pad - dilate * (ksize - 1) - 1) / stride + 1``,
    rounded down, or up with ``cover_all``.

    Args:
        x: Images of shape (N, C, H, W).
        W: Filters of shape (out_channels, C / groups, kh, kw).
        b: A bias of shape (out_channels,), or None.
        stride: The step between windows.
        pad: The zeros added on each side, or "same" for an output of ``ceil(size / stride)``. An odd zero goes at the
            end.
        cover_all: Whether the last window may overhang the end, so that no input is left out.
        dilate: The distance between a filter's taps.
        groups: Splits the channels and the filters into this many sets, and connects each set only to its own.
        cudnn_fast: Ignored.

    >>> x, W = np.ones((1, 3, 8, 8)), np.ones((16, 3, 3, 3))
    >>> F.convolution_2d(x, W).shape, F.convolution_2d(x, W, stride=2, pad=1).shape
    ((1, 16, 6, 6), (1, 16, 4, 4))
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
    """``convolution_2d`` over any number of spatial axes. Each setting is one number, or one for each such axis.

    Args:
        x: Inputs of shape (N, C, ...).
        W: Filters of shape (out_channels, C / groups, ...), with as many axes.
        b: A bias of shape (out_channels,), or None.
        stride: The step between windows.
        pad: The zeros added on each side, or "same" for an output of ``ceil(size / stride)``.
        cover_all: Whether the last window may overhang the end, so that no input is left out.
        dilate: The distance between a filter's taps.
        groups: Splits the channels and the filters into this many sets, and connects each set only to its own.
    """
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
    """Convolves signals (N, C, L) with filters (out_channels, C / groups, k).

    ``b``, ``stride``, ``pad``, ``cover_all``, ``dilate`` and ``groups`` are as in ``convolution_nd``.
    """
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
    """Convolves volumes (N, C, D, H, W) with filters (out_channels, C / groups, kd, kh, kw).

    ``b``, ``stride``, ``pad``, ``cover_all``, ``dilate`` and ``groups`` are as in ``convolution_nd``.
    """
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
    """``convolution_2d`` with ``dilate``, the distance between a filter's taps, as a positional argument.

    ``b``, ``stride``, ``pad`` and ``cover_all`` are as there.
    """
    return convolution_2d(x, W, b, stride, pad, cover_all, dilate=dilate)


@function("Convolution2DFunction", "x", "W", "b", members=SETTINGS_BY_AXIS)
def depthwise_convolution_2d(x: Array, W: Array, b: Array | None = None, stride: PerAxis = 1, pad: Pad = 0) -> Array:
    """Convolves each channel with M filters of its own. Filter m of channel c gives output channel ``c * M + m``.

    Args:
        x: Images of shape (N, C, H, W).
        W: Filters of shape (M, C, kh, kw).
        b: A bias of shape (C * M,), or None.
        stride: The step between windows.
        pad: The zeros added on each side, or "same" for an output of ``ceil(size / stride)``.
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
    """The transpose of ``convolution_2d``: each pixel adds a multiple of the filters to the output.

    ``stride``, ``pad`` and ``dilate`` are numbers or pairs (height, width). The result is
    (N, out_channels, out_h, out_w), and each side is by default
    ``stride * (size - 1) + dilate * (ksize - 1) + 1 - 2 * pad``.

    Args:
        x: Images of shape (N, C, H, W).
        W: Filters of shape (C, out_channels / groups, kh, kw).
        b: A bias of shape (out_channels,), or None.
        stride: The step in the output between neighbouring inputs.
        pad: How much is cut from each side of the output, or "same" for an output of ``size * stride``.
        outsize: Another (out_h, out_w) that convolves to the size of x. Either may be None for the default.
        dilate: The distance between a filter's taps.
        groups: Splits the channels and the filters into this many sets, and connects each set only to its own.

    >>> F.deconvolution_2d(np.ones((1, 8, 5, 5)), np.ones((8, 3, 4, 4)), stride=2, pad=1).shape
    (1, 3, 10, 10)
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
    """``deconvolution_2d`` over any number of spatial axes. Each setting is one number, or one for each such axis.

    Args:
        x: Inputs of shape (N, C, ...).
        W: Filters of shape (C, out_channels / groups, ...), with as many axes.
        b: A bias of shape (out_channels,), or None.
        stride: The step in the output between neighbouring inputs.
        pad: How much is cut from each side of the output, or "same" for an output of ``size * stride``.
        outsize: The output's spatial shape, which must convolve to that of x. By default the smallest that does.
        dilate: The distance between a filter's taps.
        groups: Splits the channels and the filters into this many sets, and connects each set only to its own.
    """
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
    """The transposed convolution of signals (N, C, L) with filters (C, out_channels / groups, k).

    ``b``, ``stride``, ``pad``, ``outsize``, ``dilate`` and ``groups`` are as in ``deconvolution_nd``.
    """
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
    """The transposed convolution of volumes (N, C, D, H, W) with filters (C, out_channels / groups, kd, kh, kw).

    ``b``, ``stride``, ``pad``, ``outsize``, ``dilate`` and ``groups`` are as in ``deconvolution_nd``.
    """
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

    ``residual`` and ``activation`` are as in ``fused_linear``; ``stride``, ``pad``, ``dilate`` and ``groups`` as in
    ``convolution_nd``.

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

    ``residual`` and ``activation`` are as in ``fused_linear``; ``stride``, ``pad``, ``outsize``, ``dilate`` and
    ``groups`` as in ``deconvolution_nd``.

    >>> x, W = np.array([[[1.0, -2.0]]]), np.array([[[1.0, 3.0]]])
    >>> F.fused_deconvolution(x, W, activation="relu", stride=2)
    variable([[[1., 3., 0., 0.]]])
    """
    _check_nd(x, W, b, groups)
    require_same_dtype(x=x, residual=residual)
    return narrow(_core.fused_conv_transpose(x, W, b, residual, activation, stride, pad, outsize, dilate, groups), x)


@function("Im2Col", "x", members=SETTINGS_BY_AXIS)
def im2col(
    x: Array, ksize: PerAxis, stride: PerAxis = 1, pad: Pad = 0, cover_all: bool = False, dilate: PerAxis = 1
) -> Array:
    """The patches that a convolution would see, as channels: (N, C, H, W) gives (N, C * kh * kw, out_h, out_w).

    ``ksize`` is (kh, kw), or one number for both. ``stride``, ``pad``, ``cover_all`` and ``dilate`` are as in
    ``convolution_2d``.
    """
    require_float(x=x)
    require_ndim(4, x=x)
    columns = cx.im2col(x, ksize, stride, pad, cover_all, dilate)
    batch, channels, height, width, *grid = columns.shape
    return columns.reshape(batch, channels * height * width, *grid)


Convolution2DFunction, ConvolutionND = convolution_2d.node_type, convolution_nd.node_type
Deconvolution2DFunction, DeconvolutionND = deconvolution_2d.node_type, deconvolution_nd.node_type
