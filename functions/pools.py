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

    Each setting is one number, or one for each spatial axis.

    Args:
        x: Inputs of shape (N, C, ...).
        ksize: The size of a window.
        stride: The step between windows; by default ``ksize``.
        pad: The margin of minus infinity added on each side, or "same" for an output of ``ceil(size / stride)``.
        cover_all: Whether the last window may overhang the end, so that no input is left out.
        return_indices: Whether to return a pair, whose second is an array of each maximum's place in its flattened
            window.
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
    """The largest item of each window of signals (N, C, L).

    ``ksize``, ``stride``, ``pad``, ``cover_all`` and ``return_indices`` are as in ``max_pooling_nd``.
    """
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
    """The largest pixel of each window, or NaN if it holds one. The gradient goes to the first such pixel.

    Each setting is a number or a pair (height, width). Each side of the result is
    ``(size + 2 * pad - ksize) / stride + 1``, rounded up, or down with ``cover_all=False``, which is PyTorch's default.

    Args:
        x: Images of shape (N, C, H, W).
        ksize: The size of a window.
        stride: The step between windows; by default ``ksize``.
        pad: The margin of minus infinity added on each side, or "same" for an output of ``ceil(size / stride)``.
        cover_all: Whether the last window may overhang the end, so that no input is left out.
        return_indices: Whether to return a pair, whose second is an array of each maximum's place in its flattened
            window.

    >>> x = np.arange(9.0).reshape(1, 1, 3, 3)
    >>> F.max_pooling_2d(x, 2).array.tolist(), F.max_pooling_2d(x, 2, cover_all=False).array.tolist()
    ([[[[4.0, 5.0], [7.0, 8.0]]]], [[[[4.0]]]])
    """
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
    """The largest item of each window of volumes (N, C, D, H, W).

    ``ksize``, ``stride``, ``pad``, ``cover_all`` and ``return_indices`` are as in ``max_pooling_nd``.
    """
    require_spatial_ndim(3, x)
    return max_pooling_nd(x, ksize, stride, pad, cover_all, return_indices)


@function("Concat", "x")
def spatial_pyramid_pooling_2d(x: Array, pyramid_height: int, pooling: str | None = None) -> Array:
    """The maxima of images (N, C, H, W) in 1, 2x2, 4x4... bins, joined into (N, C * (1 + 4 + ...), 1, 1).

    ``pyramid_height`` is the number of those levels. ``pooling`` must be given, as "max".
    """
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
    """The mean of each window. Each setting is one number, or one for each spatial axis.

    Args:
        x: Inputs of shape (N, C, ...).
        ksize: The size of a window.
        stride: The step between windows; by default ``ksize``.
        pad: The margin added on each side, or "same" for an output of ``ceil(size / stride)``.
        pad_value: 0 counts the margin as zeros, and None leaves it out of the mean.
    """
    require_choice("pad_value", pad_value, 0, None)
    _require_images(x)
    return cx.average_pool(x, ksize, stride, pad, "ignore" if pad_value is None else "zero")


def average_pooling_1d(
    x: VariableLike, ksize: PerAxis, stride: PerAxis | None = None, pad: Pad = 0, pad_value: int | None = 0
) -> Variable:
    """The mean of each window of signals (N, C, L).

    ``ksize``, ``stride``, ``pad`` and ``pad_value`` are as in ``average_pooling_nd``.
    """
    require_spatial_ndim(1, x)
    return average_pooling_nd(x, ksize, stride, pad, pad_value)


@function("AveragePooling2D", "x", constructor="ksize stride pad cover_all return_indices", members=SETTINGS_BY_AXIS)
def average_pooling_2d(x: Array, ksize: PerAxis, stride: PerAxis | None = None, pad: Pad = 0) -> Array:
    """The mean of each window of pixels.

    Each setting is a number or a pair (height, width). Each side of the result is
    ``(size + 2 * pad - ksize) // stride + 1``.

    Args:
        x: Images of shape (N, C, H, W).
        ksize: The size of a window.
        stride: The step between windows; by default ``ksize``.
        pad: The zeros added on each side, which count in the mean, or "same" for an output of ``ceil(size / stride)``.

    >>> F.average_pooling_2d(np.arange(8.0).reshape(1, 1, 2, 4), 2)
    variable([[[[2.5, 4.5]]]])
    """
    require_float(x=x)
    require_ndim(4, x=x)
    return cx.average_pool(x, ksize, stride, pad, "zero")


def average_pooling_3d(
    x: VariableLike, ksize: PerAxis, stride: PerAxis | None = None, pad: Pad = 0, pad_value: int | None = 0
) -> Variable:
    """The mean of each window of volumes (N, C, D, H, W).

    ``ksize``, ``stride``, ``pad`` and ``pad_value`` are as in ``average_pooling_nd``.
    """
    require_spatial_ndim(3, x)
    return average_pooling_nd(x, ksize, stride, pad, pad_value)


@function("AdaptiveAveragePooling2D", "x")
def adaptive_average_pooling_2d(x: Array, outsize: int | Sequence[int | None]) -> Array:
    """Averages images of any size down, or up, to ``outsize``. None keeps an axis as it is.

    Along an axis of n pixels, bin i of m runs from ``floor(i * n / m)`` up to ``ceil((i + 1) * n / m)``.

    >>> F.adaptive_average_pooling_2d(np.ones((2, 8, 13, 17)), 1).shape
    (2, 8, 1, 1)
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

    Each setting is one number, or one for each spatial axis.

    Args:
        x: Inputs of shape (N, C, ...).
        ksize: The size of a window.
        stride: The step between windows; by default ``ksize``.
        pad: How much is cut from each side of the output.
        outsize: The output's spatial shape, which must pool to that of x. By default the smallest that does.
        cover_all: Whether that pooling lets its last window overhang, which makes the default smaller by
            ``stride - 1``.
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
    """Spreads each item of signals (N, C, L) over its window.

    ``ksize``, ``stride``, ``pad``, ``outsize`` and ``cover_all`` are as in ``unpooling_nd``.
    """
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
    """Spreads each pixel over its window, adding where windows overlap.

    Each setting is a number or a pair (height, width). To double the size of images, pass ``ksize=2, cover_all=False``.

    Args:
        x: Images of shape (N, C, H, W).
        ksize: The size of a window.
        stride: The step between windows; by default ``ksize``.
        pad: How much is cut from each side of the output.
        outsize: The output's spatial shape, which must pool to that of x. By default the smallest that does.
        cover_all: Whether that pooling lets its last window overhang, which makes the default smaller by
            ``stride - 1``.

    >>> F.unpooling_2d(np.array([[[[1.0, 2.0]]]]), 2, cover_all=False)
    variable([[[[1., 1., 2., 2.],
                [1., 1., 2., 2.]]]])
    """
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
    """Spreads each item of volumes (N, C, D, H, W) over its window.

    ``ksize``, ``stride``, ``pad``, ``outsize`` and ``cover_all`` are as in ``unpooling_nd``.
    """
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
    """Puts each item back where ``max_pooling_2d(..., return_indices=True)`` found it, among zeros.

    ``indexes`` is the array that it returned, of the shape of x. ``ksize``, ``stride``, ``pad`` and ``cover_all`` are
    those of the pooling, and ``outsize`` is the height and width of its input: by default the smallest that pool to
    those of x.
    """
    indices = constant(indexes, x)
    require_ndim(4, x=x)
    require_int(indexes=indices)
    size = _unpooled_size(x, ksize, stride, pad, outsize, cover_all)
    # Looking the indices up refuses those that are out of range.
    taps = _core.take(cx.arange(math.prod(per_axis(ksize, x)), dtype="int32", device=x.device), indices, 0)
    return _core.max_unpool(x, taps, ksize, stride, pad, size)


AveragePooling2D = average_pooling_2d.node_type
