"""Resampling images, and the layers whose weights or reading positions change from place to place."""

import itertools
from collections.abc import Sequence
from typing import Any, Never

import chainerx as cx
from chainer.builtin import function
from chainer.functions._checks import fail, require_choice, require_float, require_ndim, require_same_dtype
from chainer.functions._pixels import Pixels, pair
from chainer.functions._precision import narrow, widen
from chainer.utils.argument import parse_kwargs
from chainerx import _core
from chainerx import ndarray as Array

__all__ = [
    "deformable_convolution_2d_sampler",
    "local_convolution_2d",
    "resize_images",
    "shift",
    "spatial_transformer_grid",
    "spatial_transformer_sampler",
]

_Pair = int | Sequence[int]
_NO_CUDNN = "use_cudnn is not an argument: leave it out"


def _resize_axis(x: Array, axis: int, size: int, mode: str, align_corners: bool) -> Array:
    old = x.shape[axis]
    steps = cx.arange(size, dtype="float64", device=x.device)
    if mode == "nearest":
        return _core.take(x, (steps * (old / size)).astype("int64"), axis)
    position = steps * ((old - 1) / max(size - 1, 1)) if align_corners else (steps + 0.5) * (old / size) - 0.5
    position = position.clip(0, old - 1)
    before = position.astype("int64")
    weight = narrow(position - before, x).reshape(size, *[1] * (3 - axis))
    return _core.take(x, before, axis) * (1 - weight) + _core.take(x, cx.minimum(before + 1, old - 1), axis) * weight


@function("ResizeImages", "x", constructor="output_shape mode align_corners")
def resize_images(
    x: Array, output_shape: Sequence[int], *, mode: str = "bilinear", align_corners: bool = True
) -> Array:
    """Resizes images of shape (N, C, H, W) to ``output_shape``, a height and a width.

    ``mode`` is "bilinear" or "nearest". In the first, ``align_corners`` lines up the centres of the corner pixels;
    without it, their outer edges line up.

    >>> F.resize_images(np.array([[[[0.0, 3.0]]]]), (1, 4))
    variable([[[[0., 1., 2., 3.]]]])
    """
    require_choice("mode", mode, "bilinear", "nearest")
    require_float(x=x)
    require_ndim(4, x=x)
    height, width = map(int, output_shape)
    if min(height, width, *x.shape[2:]) <= 0:
        raise ValueError(f"cannot resize images of size {x.shape[2:]} to {height, width}")
    y = _resize_axis(widen(x), 3, width, mode, align_corners)
    return narrow(_resize_axis(y, 2, height, mode, align_corners), x)


@function("SpatialTransformerGrid", "theta")
def spatial_transformer_grid(theta: Array, output_shape: Sequence[int], **removed: Never) -> Array:
    """Where ``spatial_transformer_sampler`` must read to apply the affine maps theta, of shape (N, 2, 3).

    The result has shape (N, 2, *output_shape) and holds x, then y. Both run from -1 to 1 across an image.
    """
    parse_kwargs(removed, use_cudnn=_NO_CUDNN)
    require_float(theta=theta)
    if theta.shape[1:] != (2, 3):
        fail(f"theta must have shape (N, 2, 3), but has {theta.shape}")
    wide = widen(theta)[..., None, None]
    y, x = (cx.linspace(-1, 1, size, dtype=wide.dtype, device=theta.device) for size in output_shape)
    return narrow(wide[:, :, 0] * x + wide[:, :, 1] * y[:, None] + wide[:, :, 2], theta)


@function("SpatialTransformerSampler", "x", "grid")
def spatial_transformer_sampler(x: Array, grid: Array, **removed: Never) -> Array:
    """Reads the images x bilinearly at ``grid``, laid out as ``spatial_transformer_grid``'s. Outside they are zero."""
    parse_kwargs(removed, use_cudnn=_NO_CUDNN)
    require_float(x=x)
    require_same_dtype(x=x, grid=grid)
    require_ndim(4, x=x, grid=grid)
    if grid.shape[:2] != (len(x), 2):
        fail(f"grid must have shape ({len(x)}, 2, H, W), but has {grid.shape}")
    across, down = _core.unstack((widen(grid) + 1) / 2, 1)
    image = cx.arange(len(x), device=x.device)[:, None, None]
    y = Pixels(widen(x)).between(image, down * (x.shape[2] - 1), across * (x.shape[3] - 1))
    return y.transpose(0, 3, 1, 2).astype(x.dtype)


@function("DeformableConvolution2DSampler", "x", "offset", "W", "b")
def deformable_convolution_2d_sampler(
    x: Array, offset: Array, W: Array, b: Array | None = None, stride: _Pair = 1, pad: _Pair = 0
) -> Array:
    """A convolution that reads each of its inputs bilinearly, ``offset`` pixels from the usual place.

    Args:
        x: Images of shape (N, C, H, W).
        offset: Of shape (N, 2 * kh * kw, out_h, out_w): the x offsets of all kernel positions, then the y offsets.
        W: Filters of shape (out_channels, C, kh, kw).
        b: A bias of shape (out_channels,), or None.
        stride, pad: The step between windows and the zeros added on each side, as numbers or pairs.
    """
    require_float(x=x, offset=offset, W=W, b=b)
    require_ndim(4, x=x, offset=offset, W=W)
    (n, _, out_h, out_w), (_, channels, kh, kw) = offset.shape, W.shape
    if offset.shape[1] != 2 * kh * kw:
        raise ValueError(f"a {kh} by {kw} kernel needs {2 * kh * kw} offset channels, not {offset.shape[1]}")
    if x.shape[:2] != (n, channels):
        fail(f"x of shape {x.shape} does not fit offset of shape {offset.shape} and W of shape {W.shape}")

    def positions(outputs: int, kernel: int, stride: int, pad: int) -> Array:
        return cx.arange(outputs, device=x.device)[:, None] * stride - pad + cx.arange(kernel, device=x.device)

    rows, columns = map(positions, (out_h, out_w), (kh, kw), pair(stride), pair(pad))
    dx, dy = _core.unstack(widen(offset).reshape(n, 2, kh, kw, out_h, out_w).transpose(1, 0, 4, 5, 2, 3))
    image = cx.arange(n, device=x.device).reshape(n, 1, 1, 1, 1)
    patches = Pixels(widen(x)).between(image, dy + rows[:, None, :, None], dx + columns[:, None])
    y = cx.linear(patches, W.transpose(0, 2, 3, 1).reshape(len(W), kh * kw * channels), b, 3)
    return y.transpose(0, 3, 1, 2).astype(x.dtype)


@function("LocalConvolution2DFunction", "x", "W", "b")
def local_convolution_2d(x: Array, W: Array, b: Array | None = None, stride: _Pair = 1) -> Array:
    """A convolution with separate weights for each output position, and no padding.

    Args:
        x: Images of shape (N, C, H, W).
        W: Filters of shape (out_channels, out_h, out_w, C, kh, kw).
        b: A bias of shape (out_channels, out_h, out_w), or None.
        stride: The step between windows, as a number or a pair.
    """
    require_float(x=x, W=W)
    require_same_dtype(x=x, b=b)
    require_ndim(4, x=x)
    require_ndim(6, W=W)
    outputs, out_h, out_w, channels, kh, kw = W.shape
    if b is not None and b.shape != W.shape[:3]:
        fail(f"b must have shape {W.shape[:3]}, but has {b.shape}")
    patches = cx.im2col(widen(x), (kh, kw), pair(stride), (0, 0), False, (1, 1))[..., :out_h, :out_w]
    if patches.shape[1:] != (channels, kh, kw, out_h, out_w):
        fail(f"x of shape {x.shape} does not fit W of shape {W.shape} at stride {stride}")
    size = channels * kh * kw
    patches = patches.transpose(4, 5, 0, 1, 2, 3).reshape(out_h, out_w, len(x), size)
    y = (patches @ widen(W).reshape(outputs, out_h, out_w, size).transpose(1, 2, 3, 0)).transpose(2, 3, 0, 1)
    return (y if b is None else y + b).astype(x.dtype)


@function("Shift", "x")
def shift(x: Array, ksize: _Pair = 3, dilate: _Pair = 1) -> Array:
    """Splits the channels of images into a group for each position of a kernel, and moves each by that position.

    ``ksize`` is the kernel's size, which must be odd, and ``dilate`` the distance between its positions: numbers or
    pairs. The last group, with any channels left over, stays where it is. Zeros fill the space that is left.
    """
    (kh, kw), (dilate_y, dilate_x) = pair(ksize), pair(dilate)
    if kh % 2 != 1 or kw % 2 != 1:
        raise ValueError(f"ksize must be odd, not {ksize}")
    require_float(x=x)
    require_ndim(4, x=x)
    n, channels, height, width = x.shape
    if channels < kh * kw:
        fail(f"x must have at least {kh * kw} channels, but has shape {x.shape}")
    pad_y, pad_x = kh // 2 * dilate_y, kw // 2 * dilate_x

    def window(top: int, left: int) -> tuple[Any, ...]:
        return ..., slice(top, top + height), slice(left, left + width)

    corners = list(itertools.product(range(2 * pad_y, -1, -dilate_y), range(2 * pad_x, -1, -dilate_x)))
    centre = len(corners) // 2
    corners[centre], corners[-1] = corners[-1], corners[centre]
    padded = _core.embed(x, (n, channels, height + 2 * pad_y, width + 2 * pad_x), window(pad_y, pad_x))
    groups = _core.split_at(padded, [i * (channels // len(corners)) for i in range(1, len(corners))], 1)
    return cx.concatenate([group[window(*corner)] for group, corner in zip(groups, corners)], 1)
