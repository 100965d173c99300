"""Pooling regions of interest to a fixed size.

A region is cut into bins, and each bin is read at a grid of sample points: its pixels when pooling, evenly spaced
points when aligning. The points are worked out on the host, one axis at a time.
"""

import functools
import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy

import chainerx as cx
from chainer.builtin import constant, function
from chainer.functions._checks import fail, require_float, require_ndim
from chainer.functions._labels import require_between
from chainer.functions._pixels import Pixels, pair
from chainer.functions._precision import narrow, widen
from chainerx import _core
from chainerx import ndarray as Array

__all__ = [
    "roi_average_align_2d",
    "roi_average_pooling_2d",
    "roi_max_align_2d",
    "roi_max_pooling_2d",
    "roi_pooling_2d",
]

_Pair = int | Sequence[int]
_Ratio = int | Sequence[int | None] | None
_OUTSIDE = -2  # a position that reads as zero


class _Points(NamedTuple):
    """One region's sample points along one axis."""

    positions: numpy.ndarray  # (bins, points in a bin), _OUTSIDE where there is nothing to read
    divisors: numpy.ndarray  # (bins,), what a bin's sum is divided by to give its average


def _pixel_points(start: float, stop: float, bins: int, size: int, inclusive: bool = False) -> _Points:
    first = round(start)
    edges = numpy.arange(bins + 1) * (max(round(stop) - first + inclusive, 1) / bins)
    low, high = (numpy.floor(edges[:-1]) + first).clip(0, size), (numpy.ceil(edges[1:]) + first).clip(0, size)
    counts = numpy.maximum(high - low, 1)
    positions = low[:, None] + numpy.arange(counts.max())
    return _Points(numpy.where(positions < high[:, None], positions, _OUTSIDE), counts)


def _spaced_points(start: float, stop: float, bins: int, size: int, count: int | None) -> _Points:
    length = max(stop - start, 1) / bins
    count = count or math.ceil(length)
    positions = start + numpy.arange(bins)[:, None] * length + (numpy.arange(count) + 0.5) * length / count
    near = (positions >= -1) & (positions <= size)
    return _Points(numpy.where(near, positions.clip(0, size - 1), _OUTSIDE), numpy.full(bins, count))


def _is_positive_int(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and int(value) > 0


def _boxes(x: Array, rois: Array, images: Array, outsize: _Pair, scale: float) -> numpy.ndarray:
    """Checks the arguments, and returns the regions in pixels of x."""
    if not all(map(_is_positive_int, pair(outsize))):
        raise TypeError(f"the output size must be made of positive integers, not {outsize!r}")
    if not (isinstance(scale, numbers.Real) and scale > 0):
        raise TypeError(f"spatial_scale must be a positive number, not {scale!r}")
    require_float(x=x, rois=rois)
    require_ndim(4, x=x)
    if rois.shape[1:] != (4,) or images.shape != rois.shape[:1]:
        fail(f"rois and roi_indices must have shapes (R, 4) and (R,), but have {rois.shape} and {images.shape}")
    require_between(0, len(x) - 1, roi_indices=images)
    boxes = cx.to_numpy(rois).astype("float64") * scale
    if not numpy.isfinite(boxes).all():
        raise ValueError("rois holds a coordinate that is not finite")
    return boxes


def _batches(rows: list[_Points], columns: list[_Points], limit: int) -> Iterator[list[int]]:
    """The regions to read together: they have grids of one shape, with about ``limit`` points in all at most."""
    alike: dict[tuple[int, int], list[int]] = {}
    for i, (row, column) in enumerate(zip(rows, columns)):
        alike.setdefault((row.positions.size, column.positions.size), []).append(i)
    for (down, across), members in alike.items():
        step = max(limit // (down * across), 1)
        yield from (members[start : start + step] for start in range(0, len(members), step))


def _pool(
    x: Array,
    images: Array,
    boxes: numpy.ndarray,
    outsize: _Pair,
    place: Sequence[Callable[..., _Points]],
    read: Callable[[Pixels, Array, Array, Array], Array],
    empty_max: float | None,
) -> Array:
    """Each bin's average if ``empty_max`` is None. Otherwise its maximum, which is that value if it reads nothing."""
    out_h, out_w = pair(outsize)
    channels, height, width = x.shape[1:]
    rows = [place[0](top, bottom, out_h, height) for top, bottom in boxes[:, 0::2].tolist()]
    columns = [place[1](left, right, out_w, width) for left, right in boxes[:, 1::2].tolist()]
    if not rows:
        return _core.take(x, images, 0).reshape(0, channels, out_h, out_w)

    # Each batch costs a pass over x in backward, so smaller ones would save little memory for much time.
    batches = list(_batches(rows, columns, max(x.size, 2**21) // max(channels, 1)))
    pixels, results = Pixels(widen(x)), []
    for members in batches:
        image = _core.take(images, constant(members, x), 0).astype("int64").reshape(-1, 1, 1, 1, 1)
        y_points = constant(numpy.stack([rows[i].positions for i in members]), x)[:, :, None, :, None]
        x_points = constant(numpy.stack([columns[i].positions for i in members]), x)[:, None, :, None, :]
        shape = (len(members), out_h, out_w, y_points.shape[3] * x_points.shape[4])
        values = read(pixels, image, y_points, x_points).reshape(*shape, channels)
        if empty_max is None:
            divisors = numpy.stack([numpy.outer(rows[i].divisors, columns[i].divisors) for i in members])
            results.append(values.sum(3) / narrow(constant(divisors, x), values)[..., None])
        else:
            present = ((y_points != _OUTSIDE) & (x_points != _OUTSIDE)).reshape(*shape, 1)
            best = cx.where(present, values.as_grad_stopped(), -math.inf).argmax(3)[:, :, :, None]
            results.append(cx.where(present.any(3), cx.take_along_axis(values, best, 3)[:, :, :, 0], empty_max))
    order = numpy.argsort(numpy.concatenate(batches))
    return _core.take(cx.concatenate(results), constant(order, x), 0).transpose(0, 3, 1, 2).astype(x.dtype)


def _aligners(sampling_ratio: _Ratio) -> list[Callable[..., _Points]]:
    counts = pair(sampling_ratio)
    if not all(count is None or _is_positive_int(count) for count in counts):
        raise TypeError(f"sampling_ratio must be made of positive integers or None, not {sampling_ratio!r}")
    return [functools.partial(_spaced_points, count=count) for count in counts]


@function("ROIPooling2D", "x", "rois")
def roi_pooling_2d(x: Array, rois: Array, outh: int, outw: int, spatial_scale: float) -> Array:
    """Max pooling of regions of images (N, C, H, W), as in Fast R-CNN, into (regions, C, outh, outw).

    Each row of ``rois`` is (image number, x_min, y_min, x_max, y_max), and includes its last row and column.
    ``spatial_scale`` is the factor from those coordinates to pixels of x. A bin that lies outside the image is 0.
    """
    require_float(rois=rois)
    if rois.shape[1:] != (5,):
        fail(f"rois must have shape (R, 5), but has {rois.shape}")
    images = rois[:, 0].astype("int64")
    boxes = _boxes(x, rois[:, 1:], images, (outh, outw), spatial_scale)[:, [1, 0, 3, 2]]
    place = functools.partial(_pixel_points, inclusive=True)
    return _pool(x, images, boxes, (outh, outw), [place, place], Pixels.at, 0.0)


@function("ROIMaxPooling2D", "x", "rois", "roi_indices")
def roi_max_pooling_2d(x: Array, rois: Array, roi_indices: Array, outsize: _Pair, spatial_scale: float) -> Array:
    """Cuts each region into bins of whole pixels, and takes each bin's maximum: -inf outside the image.

    Args:
        x: Images of shape (N, C, H, W).
        rois: A row (y_min, x_min, y_max, x_max) for each region. It gets no gradient.
        roi_indices: The image that each region belongs to.
        outsize: The number of bins, or a pair (out_h, out_w). The result is (regions, C, out_h, out_w).
        spatial_scale: The factor from the coordinates in ``rois`` to pixels of x.
    """
    boxes = _boxes(x, rois, roi_indices, outsize, spatial_scale)
    return _pool(x, roi_indices, boxes, outsize, [_pixel_points] * 2, Pixels.at, -math.inf)


@function("ROIAveragePooling2D", "x", "rois", "roi_indices")
def roi_average_pooling_2d(x: Array, rois: Array, roi_indices: Array, outsize: _Pair, spatial_scale: float) -> Array:
    """``roi_max_pooling_2d`` with each bin's average, which is 0 outside the image."""
    boxes = _boxes(x, rois, roi_indices, outsize, spatial_scale)
    return _pool(x, roi_indices, boxes, outsize, [_pixel_points] * 2, Pixels.at, None)


@function("ROIMaxAlign2D", "x", "rois", "roi_indices")
def roi_max_align_2d(
    x: Array, rois: Array, roi_indices: Array, outsize: _Pair, spatial_scale: float, sampling_ratio: _Ratio = None
) -> Array:
    """``roi_max_pooling_2d`` without rounding to pixels: each bin is read bilinearly at a grid of points.

    ``sampling_ratio`` is the number of points along each side of a bin; None gives about one for each pixel.
    """
    boxes = _boxes(x, rois, roi_indices, outsize, spatial_scale)
    return _pool(x, roi_indices, boxes, outsize, _aligners(sampling_ratio), Pixels.between, -math.inf)


@function("ROIAverageAlign2D", "x", "rois", "roi_indices")
def roi_average_align_2d(
    x: Array, rois: Array, roi_indices: Array, outsize: _Pair, spatial_scale: float, sampling_ratio: _Ratio = None
) -> Array:
    """``roi_max_align_2d`` with each bin's average, as in Mask R-CNN. Points outside the image count as 0.

    ``sampling_ratio`` is the number of points along each side of a bin; None gives about one for each pixel.
    """
    boxes = _boxes(x, rois, roi_indices, outsize, spatial_scale)
    return _pool(x, roi_indices, boxes, outsize, _aligners(sampling_ratio), Pixels.between, None)
