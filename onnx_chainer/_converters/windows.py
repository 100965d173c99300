"""Convolution, pooling and resizing."""

import math
from collections.abc import Sequence
from typing import Any

import numpy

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
    """Padding with which ONNX, which rounds down, finds the window's grid: for images of any size, where there is such."""
    slack = call.options.get("cover_all") in (True, 1)
    usual = [p + (stride - 1) * slack for p, stride in zip(window.pad, window.stride)]
    return [p if 0 <= p - least < s else max(least, 0) for p, least, s in zip(usual, _overhang(window), window.stride)]


def _slide(
    call: Call, op_type: str, x: Tensor, window: Window, value: float, *others: Tensor | None, **more: Any
) -> Tensor:
    """An operator over windows, whose padding holds ``value``."""
    after = _end_padding(call, window)

    def apply(x: Tensor, pads: list[int]) -> Tensor:
        sizes = {"kernel_shape": list(window.ksize), "strides": list(window.stride), "pads": pads}
        return op(op_type, x, *others, shape=call.shape, **sizes, **more)

    padded_first = apply(pad(x, window.pad, after, value), [0] * 2 * len(after))
    # ONNX Runtime refuses to pool a window that might hold nothing but padding.
    if op_type != "Conv" and any(max(pair) >= k for k, *pair in zip(window.ksize, window.pad, after)):
        return padded_first
    return either(apply(x, [*window.pad, *after]), padded_first)


def _or_global(y: Tensor, op_type: str, x: Tensor, window: Window) -> Tensor:
    if window.ksize == window.image and not any(window.pad) and max(window.grid) == 1:
        return either(op(op_type, x, shape=y.shape), y)
    return y


@converts("conv")
def _conv(call: Call, x: Tensor, w: Tensor, b: Tensor | None, window: Window, groups: int) -> Tensor:
    x, w, b = cast(x, call.dtype), cast(w, call.dtype), b and cast(b, call.dtype)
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
    if not count_padding and max(*window.pad, *_overhang(window)) > 0:
        share = _slide(call, "AveragePool", full(x.shape, 1, x.dtype), window, 0, count_include_pad=1)
        whole = _slide(call, "AveragePool", x, window, 0, count_include_pad=0)
        y = y / share if whole.alternative is None else either(whole.node.inputs[0], y / share)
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


@converts("F.resize_images")
def _resize_images(call: Call, x: Tensor, output_shape: Sequence[int], mode: str, align_corners: bool) -> Tensor:
    if mode == "nearest":
        how = {"mode": "nearest", "nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
    else:
        how = {"mode": "linear", "coordinate_transformation_mode": "align_corners" if align_corners else "half_pixel"}
    return op("Resize", x, None, None, ints(call.shape), **how)


@converts("F.spatial_transformer_sampler", when=lambda _: settings.opset >= 16)
def _sample(call: Call, x: Tensor, grid: Tensor, _: object) -> Tensor:
    return op("GridSample", x, transpose(grid, (0, 2, 3, 1)), align_corners=1)
