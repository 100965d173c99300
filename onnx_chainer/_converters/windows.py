"""Convolution, pooling and resizing."""

import math
from collections.abc import Sequence
from typing import Any

import numpy

from chainer.functions._pixels import pair
from chainerx._core import Window
from onnx_chainer._converters.table import Call, converts
from onnx_chainer._graph import (
    Tensor,
    arange,
    cast,
    constant,
    either,
    full,
    gather,
    ints,
    op,
    pad,
    reshape,
    settings,
    test,
    transpose,
    where,
)


def _overhang(window: Window) -> list[int]:
    """How far the last window reaches beyond the image, on each axis. It may also stop short."""
    parts = zip(window.image, window.grid, window.ksize, window.stride, window.pad, window.dilate)
    return [(grid - 1) * stride + (k - 1) * dilate + 1 - p - image for image, grid, k, stride, p, dilate in parts]


def _end_padding(call: Call, window: Window) -> list[int]:
    """Padding with which ONNX, which rounds down, finds the window's grid: if possible, at any size."""
    slack = call.options.get("cover_all") in (True, 1)
    usual = [p + (stride - 1) * slack for p, stride in zip(window.pad, window.stride)]
    return [p if 0 <= p - least < s else max(least, 0) for p, least, s in zip(usual, _overhang(window), window.stride)]


def _fits_inside(call: Call, window: Window) -> bool:
    """ONNX Runtime refuses to pool a window that might hold nothing but padding."""
    return all(max(pads) < k for k, *pads in zip(window.ksize, window.pad, _end_padding(call, window)))


def _pads_by_size(call: Call, window: Window) -> bool:
    """Whether the padding changes with the size of the image, in a way that ONNX Runtime can work out."""
    is_same = isinstance(pad := call.options.get("pad"), str) and pad == "same" and max(window.stride) > 1
    return is_same and max(window.dilate) == 1 and all(k >= s for k, s in zip(window.ksize, window.stride))


def _sliding(call: Call, op_type: str, window: Window, x: Tensor, *others: Tensor | None, **attributes: Any) -> Tensor:
    sizes: dict[str, Any] = {"kernel_shape": list(window.ksize), "strides": list(window.stride)}
    if "pads" not in attributes:
        sizes |= (
            {"auto_pad": "SAME_UPPER"}
            if _pads_by_size(call, window)
            else {"pads": [*window.pad, *_end_padding(call, window)]}
        )
    return op(op_type, x, *others, shape=call.shape, **sizes, **attributes)


def _slide(
    call: Call, op_type: str, x: Tensor, window: Window, value: float, *others: Tensor | None, **attributes: Any
) -> Tensor:
    """An operator over windows, whose padding holds ``value``."""
    padded = pad(x, window.pad, _end_padding(call, window), value)
    padded_first = _sliding(call, op_type, window, padded, *others, pads=[0] * 2 * len(window.pad), **attributes)
    if op_type != "Conv" and not _fits_inside(call, window):
        return padded_first
    return either(_sliding(call, op_type, window, x, *others, **attributes), padded_first)


def _or_global(y: Tensor, op_type: str, x: Tensor, window: Window) -> Tensor:
    if window.ksize == window.image and not any(window.pad) and max(window.grid) == 1:
        return either(op(op_type, x, shape=y.shape), y)
    return y


@converts("conv")
def _conv(call: Call, x: Tensor, w: Tensor, b: Tensor | None, window: Window, groups: int) -> Tensor:
    x, w, b = cast(x, call.dtype), cast(w, call.dtype), b and cast(b, call.dtype)
    if not window.ksize:
        rows = reshape(x, (*x.shape, 1)), reshape(w, (*w.shape, 1))
        return reshape(op("Conv", *rows, b, group=groups), call.shape)
    return _slide(call, "Conv", x, window, 0, w, b, group=groups, dilations=list(window.dilate))


def _spread(x: Tensor, w: Tensor, b: Tensor | None, window: Window, groups: int = 1) -> Tensor:
    """ConvTranspose."""
    after, channels = _overhang(window), w.shape[1] * groups
    sizes = {"kernel_shape": list(window.ksize), "strides": list(window.stride), "dilations": list(window.dilate)}
    uncut = (x.shape[0], channels, *map(sum, zip(window.image, window.pad, after)))
    cut = pad(
        op("ConvTranspose", x, w, shape=uncut, group=groups, **sizes), [-p for p in window.pad], [-p for p in after]
    )
    cut = cut if b is None else cut + reshape(b, (channels,) + (1,) * len(after))
    if any(-p >= stride for p, stride in zip(after, window.stride)):
        return cut
    sizes |= {"pads": [*window.pad, *(max(p, 0) for p in after)], "output_padding": [max(-p, 0) for p in after]}
    return either(op("ConvTranspose", x, w, b, shape=cut.shape, group=groups, **sizes), cut)


@converts("conv_transpose")
def _conv_transpose(call: Call, x: Tensor, w: Tensor, b: Tensor | None, window: Window, groups: int) -> Tensor:
    return _spread(cast(x, call.dtype), cast(w, call.dtype), b and cast(b, call.dtype), window, groups)


@converts("im2col")
def _im2col(call: Call, x: Tensor, window: Window, padding: float) -> Tensor:
    # As much padding as any size needs.
    y = pad(
        x,
        window.pad,
        [max(p + s - 1, least) for p, s, least in zip(window.pad, window.stride, _overhang(window))],
        padding,
    )
    for axis, (k, grid, stride, dilate) in enumerate(zip(window.ksize, window.grid, window.stride, window.dilate)):
        y = gather(y, arange(grid) * stride + ints(dilate * numpy.arange(k)[:, None]), 2 + 2 * axis)
    return transpose(y, [0, 1, *range(2, y.ndim, 2), *range(3, y.ndim, 2)])


@converts("col2im")
def _col2im(call: Call, columns: Tensor, window: Window) -> Tensor:
    taps, planes = math.prod(window.ksize), math.prod(columns.shape[:2])
    w = constant(numpy.eye(taps).reshape(taps, 1, *window.ksize), columns.dtype)
    return reshape(_spread(reshape(columns, (planes, taps, *window.grid)), w, None, window), call.shape)


@converts("max_pool")
def _max_pool(call: Call, x: Tensor, window: Window) -> list[Tensor]:
    y = _or_global(_slide(call, "MaxPool", x, window, -math.inf), "GlobalMaxPool", x, window)
    columns = reshape(_im2col(call, x, window, -math.inf), (*x.shape[:2], math.prod(window.ksize), *window.grid))
    return [y, op("ArgMax", columns, dtype="int64", axis=2, keepdims=0)]


@converts("max_unpool")
def _max_unpool(call: Call, y: Tensor, indices: Tensor, window: Window) -> Tensor:
    shape, taps = (*y.shape[:2], 1, *window.grid), math.prod(window.ksize)
    numbers = constant(numpy.arange(taps).reshape(taps, *[1] * len(window.grid)), indices.dtype)
    return _col2im(call, where(test("Equal", reshape(indices, shape), numbers), reshape(y, shape), 0), window)


@converts("average_pool")
def _average_pool(call: Call, x: Tensor, window: Window, count_padding: bool) -> Tensor:
    y = _slide(call, "AveragePool", x, window, 0, count_include_pad=1)
    if not count_padding:
        y = y / _slide(call, "AveragePool", full(x.shape, 1, x.dtype), window, 0, count_include_pad=1)
        if _fits_inside(call, window):
            y = either(_sliding(call, "AveragePool", window, x, count_include_pad=0), y)
    return _or_global(y, "GlobalAveragePool", x, window)


@converts("sum_unpool")
def _sum_unpool(call: Call, y: Tensor, window: Window) -> Tensor:
    if window.ksize != window.stride or len(window.grid) > 2:
        planes = reshape(y, (math.prod(y.shape[:2]), 1, *window.grid))
        return reshape(_spread(planes, full((1, 1, *window.ksize), 1, y.dtype), None, window), call.shape)
    scales = (1, 1, *window.ksize)
    shape = [size * scale for size, scale in zip(y.shape, scales)]
    # Half-pixel centres lie clear of the borders between items, so rounding cannot move one.
    repeated = op("Resize", y, None, constant(scales, "float32"), shape=shape, mode="nearest")
    return pad(repeated, [-p for p in window.pad], [-p for p in _overhang(window)])


def _resize_nearest(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Resize finds its pixels in float32, so it serves only at sizes where they are the ones that we find."""
    y, is_exact = x, True
    for axis in (2, 3):
        old, new = x.shape[axis], shape[axis]
        steps, ratio = numpy.arange(new), cast(ints(old), "float64") / cast(ints(new), "float64")
        theirs = steps.astype("float32") / (numpy.float32(new) / numpy.float32(old))
        is_exact &= numpy.array_equal(theirs.astype("int64"), (steps * (old / new)).astype("int64"))
        y = gather(y, cast(cast(arange(new), "float64") * ratio, "int64"), axis)
    how: dict[str, Any] = {"mode": "nearest", "nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
    is_whole = all(new % old == 0 for old, new in zip(x.shape[2:], shape[2:]))
    resized = op("Resize", x, None, None, ints(shape), shape=shape, **how)
    return either(resized, y, None if is_whole else (x.shape[2:], shape[2:])) if is_exact else y


@converts("F.resize_images")
def _resize_images(call: Call, x: Tensor, output_shape: Sequence[int], mode: str, align_corners: bool) -> Tensor:
    if mode == "nearest":
        return _resize_nearest(x, call.shape)
    grid = "align_corners" if align_corners else "half_pixel"
    return op("Resize", x, None, None, ints(call.shape), mode="linear", coordinate_transformation_mode=grid)


@converts("F.spatial_transformer_sampler", when=lambda _: settings.opset >= 16)
def _sample(call: Call, x: Tensor, grid: Tensor, _: object) -> Tensor:
    return op("GridSample", x, transpose(grid, (0, 2, 3, 1)), align_corners=1)


@converts("F.roi_average_align_2d", when=lambda given: len(set(pair(given["sampling_ratio"]))) == 1)
def _roi_align(
    call: Call, x: Tensor, rois: Tensor, images: Tensor, outsize: object, scale: float, ratio: int | None
) -> Tensor:
    how: dict[str, Any] = {"coordinate_transformation_mode": "output_half_pixel"} if settings.opset >= 16 else {}
    return op(
        "RoiAlign",
        x,
        gather(cast(rois, x.dtype), [1, 0, 3, 2], 1),
        cast(images, "int64"),
        output_height=call.shape[2],
        output_width=call.shape[3],
        spatial_scale=float(scale),
        sampling_ratio=int(pair(ratio)[0] or 0),
        **how,
    )
