"""Pooling and unpooling.

x has the shape (batch, channels, ...). ``ksize``, ``stride`` and ``pad`` are one integer or one for each spatial axis,
and the stride is by default the window's size. With ``cover_all`` the last window may overhang the image.
"""

import math
from collections.abc import Sequence
from typing import Any

import chainerx as cx
from chainer.builtin import constant, function, note
from chainer.functions._checks import fail, require_choice, require_float, require_int, require_ndim
from chainer.functions._precision import narrow, widen
from chainer.functions._windows import SETTINGS_BY_AXIS, Pad, PerAxis, filled_in, per_axis, require_spatial_ndim
from chainer.types import VariableLike
from chainer.utils.conv import get_conv_outsize, get_deconv_outsize
from chainer.variable import Variable
from chainerx import _core
from chainerx import ndarray as Array

__all__ = [
    "adaptive_average_pooling_2d",
    "average_pooling_1d",
    "average_pooling_2d",
    "average_pooling_3d",
    "average_pooling_nd",
    "max_pooling_1d",
    "max_pooling_2d",
    "max_pooling_3d",
    "max_pooling_nd",
    "spatial_pyramid_pooling_2d",
    "unpooling_1d",
    "unpooling_2d",
    "unpooling_3d",
    "unpooling_nd",
    "upsampling_2d",
]

Outsize = Sequence[Any] | None


def _require_images(x: Array) -> None:
    if x.ndim < 3:
        raise ValueError(f"pooling needs an axis after those of the batch and channels, but x has shape {x.shape}")
    require_float(x=x)


@function("MaxPoolingND", "x", constructor="ndim ksize stride pad cover_all return_indices", members=SETTINGS_BY_AXIS)
def _max_pooling(
    x: Array,
    ksize: PerAxis,
    stride: PerAxis | None = None,
    pad: Pad = 0,
    cover_all: bool = True,
    return_indices: bool = False,
) -> Array | tuple[Array, Array]:
    _require_images(x)
    y, indices = _core.max_pool_with_indices(x, ksize, stride, pad, cover_all)
    note(indexes=indices)
    return (y, indices.astype("int64")) if return_indices else y


def max_pooling_nd(
    x: VariableLike,
    ksize: PerAxis,
    stride: PerAxis | None = None,
    pad: Pad = 0,
    cover_all: bool = True,
    return_indices: bool = False,
) -> Variable | tuple[Variable, Any]:
    """The largest item of each window, or NaN if it holds one. The gradient goes to the first such item.

    With ``return_indices``, also gives an array of those items' positions in their flattened windows.
    """
    result = _max_pooling(x, ksize, stride, pad, cover_all, return_indices)
    return (result[0], result[1].array) if return_indices else result


def max_pooling_1d(
    x: VariableLike,
    ksize: PerAxis,
    stride: PerAxis | None = None,
    pad: Pad = 0,
    cover_all: bool = True,
    return_indices: bool = False,
) -> Variable | tuple[Variable, Any]:
    """``max_pooling_nd`` of signals (N, C, L)."""
    require_spatial_ndim(1, x)
    return max_pooling_nd(x, ksize, stride, pad, cover_all, return_indices)


def max_pooling_2d(
    x: VariableLike,
    ksize: PerAxis,
    stride: PerAxis | None = None,
    pad: Pad = 0,
    cover_all: bool = True,
    return_indices: bool = False,
) -> Variable | tuple[Variable, Any]:
    """``max_pooling_nd`` of images (N, C, H, W)."""
    require_spatial_ndim(2, x)
    return max_pooling_nd(x, ksize, stride, pad, cover_all, return_indices)


def max_pooling_3d(
    x: VariableLike,
    ksize: PerAxis,
    stride: PerAxis | None = None,
    pad: Pad = 0,
    cover_all: bool = True,
    return_indices: bool = False,
) -> Variable | tuple[Variable, Any]:
    """``max_pooling_nd`` of volumes (N, C, D, H, W)."""
    require_spatial_ndim(3, x)
    return max_pooling_nd(x, ksize, stride, pad, cover_all, return_indices)


@function("Concat", "x")
def spatial_pyramid_pooling_2d(x: Array, pyramid_height: int, pooling: str | None = None) -> Array:
    """Pools each channel in 1, 2x2, 4x4... bins, giving (N, C * (1 + 4 + ...), 1, 1). ``pooling`` must be "max"."""
    require_choice("pooling", pooling, "max")
    require_float(x=x)
    require_ndim(4, x=x)
    if pyramid_height > 16:
        raise ValueError(f"pyramid_height {pyramid_height} is too large: each level has four times the bins")
    levels = []
    for level in range(pyramid_height):
        bins = 2**level
        ksize = [-(-size // bins) for size in x.shape[2:]]
        pad = [(k * bins - size) // 2 for k, size in zip(ksize, x.shape[2:])]
        pooled = cx.max_pool(x, ksize, ksize, pad, True)
        levels.append(pooled.reshape(len(x), math.prod(pooled.shape[1:]), 1, 1))
    return cx.concatenate(levels, 1)


@function("AveragePoolingND", "x", constructor="ndim ksize stride pad cover_all pad_value")
def average_pooling_nd(
    x: Array, ksize: PerAxis, stride: PerAxis | None = None, pad: Pad = 0, pad_value: int | None = 0
) -> Array:
    """The mean of each window. The padding counts as zeros, or is left out of the mean if ``pad_value`` is None."""
    require_choice("pad_value", pad_value, 0, None)
    _require_images(x)
    return cx.average_pool(x, ksize, stride, pad, "ignore" if pad_value is None else "zero")


def average_pooling_1d(
    x: VariableLike, ksize: PerAxis, stride: PerAxis | None = None, pad: Pad = 0, pad_value: int | None = 0
) -> Variable:
    """``average_pooling_nd`` of signals (N, C, L)."""
    require_spatial_ndim(1, x)
    return average_pooling_nd(x, ksize, stride, pad, pad_value)


@function("AveragePooling2D", "x", constructor="ksize stride pad cover_all return_indices", members=SETTINGS_BY_AXIS)
def average_pooling_2d(x: Array, ksize: PerAxis, stride: PerAxis | None = None, pad: Pad = 0) -> Array:
    """The mean of each window of images (N, C, H, W). The padding counts as zeros."""
    require_float(x=x)
    require_ndim(4, x=x)
    return cx.average_pool(x, ksize, stride, pad, "zero")


def average_pooling_3d(
    x: VariableLike, ksize: PerAxis, stride: PerAxis | None = None, pad: Pad = 0, pad_value: int | None = 0
) -> Variable:
    """``average_pooling_nd`` of volumes (N, C, D, H, W)."""
    require_spatial_ndim(3, x)
    return average_pooling_nd(x, ksize, stride, pad, pad_value)


@function("AdaptiveAveragePooling2D", "x")
def adaptive_average_pooling_2d(x: Array, outsize: int | Sequence[int | None]) -> Array:
    """Averages images of any size down, or up, to ``outsize``. None keeps an axis as it is.

    Along an axis of n pixels, bin i of m runs from ``floor(i * n / m)`` up to ``ceil((i + 1) * n / m)``.
    """
    require_float(x=x)
    require_ndim(4, x=x)
    counts = filled_in(per_axis(outsize, x), x.shape[2:])  # type: ignore[arg-type]
    if len(counts) != 2 or min(counts) < 1:
        raise ValueError(f"outsize must be one or two positive integers, not {outsize!r}")
    if all(size % count == 0 for size, count in zip(x.shape[2:], counts)):
        return cx.average_pool(x, [size // count for size, count in zip(x.shape[2:], counts)], pad_mode="zero")
    if max(counts) > 2**20 or math.prod(counts) >= 2**31:
        raise ValueError(f"outsize {outsize!r} is too large")
    y = widen(x)
    for count in counts:  # Each round pools the rows and moves them to the end.
        size = y.shape[2]
        y = cx.stack([y[:, :, i * size // count : -(-(i + 1) * size // count)].mean(2) for i in range(count)], 3)
    return narrow(y, x)


def _unpooled_size(
    x: Array, ksize: PerAxis, stride: PerAxis | None, pad: PerAxis, outsize: Outsize, cover_all: bool
) -> tuple[int, ...]:
    """``outsize`` with its gaps filled, if pooling it gives the size of x."""
    _require_images(x)
    windows = list(zip(per_axis(ksize, x), per_axis(ksize if stride is None else stride, x), per_axis(pad, x)))
    usual = [get_deconv_outsize(size, k, s, p, cover_all) for size, (k, s, p) in zip(x.shape[2:], windows)]
    if outsize is None:
        return tuple(usual)
    sizes = filled_in(outsize, usual)
    pooled = tuple(get_conv_outsize(size, k, s, p, cover_all) for size, (k, s, p) in zip(sizes, windows))
    if pooled != x.shape[2:]:
        fail(f"outsize {sizes} pools to {pooled} with cover_all={cover_all}, but x has shape {x.shape}")
    return sizes


@function("UnpoolingND", "x", constructor="ndim ksize stride pad outsize cover_all")
def unpooling_nd(
    x: Array,
    ksize: PerAxis,
    stride: PerAxis | None = None,
    pad: PerAxis = 0,
    outsize: Outsize = None,
    cover_all: bool = True,
) -> Array:
    """Spreads each item over its window, adding where windows overlap.

    ``outsize`` is a size that pools to that of x, by default the smallest.
    """
    return _core.sum_unpool(x, ksize, stride, pad, _unpooled_size(x, ksize, stride, pad, outsize, cover_all))


def unpooling_1d(
    x: VariableLike,
    ksize: PerAxis,
    stride: PerAxis | None = None,
    pad: PerAxis = 0,
    outsize: Outsize = None,
    cover_all: bool = True,
) -> Variable:
    """``unpooling_nd`` of signals (N, C, L)."""
    require_spatial_ndim(1, x)
    return unpooling_nd(x, ksize, stride, pad, outsize, cover_all)


@function("Unpooling2D", "x", members=SETTINGS_BY_AXIS)
def unpooling_2d(
    x: Array,
    ksize: PerAxis,
    stride: PerAxis | None = None,
    pad: PerAxis = 0,
    outsize: Outsize = None,
    cover_all: bool = True,
) -> Array:
    """``unpooling_nd`` of images (N, C, H, W). To double their size, pass ``ksize=2, cover_all=False``."""
    require_ndim(4, x=x)
    return _core.sum_unpool(x, ksize, stride, pad, _unpooled_size(x, ksize, stride, pad, outsize, cover_all))


def unpooling_3d(
    x: VariableLike,
    ksize: PerAxis,
    stride: PerAxis | None = None,
    pad: PerAxis = 0,
    outsize: Outsize = None,
    cover_all: bool = True,
) -> Variable:
    """``unpooling_nd`` of volumes (N, C, D, H, W)."""
    require_spatial_ndim(3, x)
    return unpooling_nd(x, ksize, stride, pad, outsize, cover_all)


@function("Upsampling2D", "x", members=SETTINGS_BY_AXIS)
def upsampling_2d(
    x: Array,
    indexes: Any,
    ksize: PerAxis,
    stride: PerAxis | None = None,
    pad: PerAxis = 0,
    outsize: Outsize = None,
    cover_all: bool = True,
) -> Array:
    """Puts each item back where ``max_pooling_2d(..., return_indices=True)`` found it, among zeros."""
    indices = constant(indexes, x)
    require_ndim(4, x=x)
    require_int(indexes=indices)
    size = _unpooled_size(x, ksize, stride, pad, outsize, cover_all)
    # Looking the indices up refuses those that are out of range.
    taps = _core.take(cx.arange(math.prod(per_axis(ksize, x)), dtype="int32", device=x.device), indices, 0)
    return _core.max_unpool(x, taps, ksize, stride, pad, size)


AveragePooling2D = average_pooling_2d.node_type
