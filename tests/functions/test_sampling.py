"""Resampling and region pooling against loops over SciPy's interpolation."""

import math

import numpy as np
import pytest
from scipy import ndimage
from table import Op, fixed, floats, function_tests

import chainer.functions as F
from chainer.utils.type_check import InvalidType


def read(image, rows, columns, mode="grid-constant"):
    points = np.broadcast_arrays(rows, columns)
    return np.array([ndimage.map_coordinates(channel, points, order=1, mode=mode) for channel in image])


def resize(x, size, mode="bilinear", align_corners=True):
    if mode == "nearest":
        rows, columns = (np.arange(new) * old // new for old, new in zip(x.shape[2:], size))
        return x[:, :, rows[:, None], columns]
    zoom = (1, 1, size[0] / x.shape[2], size[1] / x.shape[3])
    return ndimage.zoom(x, zoom, order=1, mode="nearest", grid_mode=not align_corners)


def affine_grid(theta, size):
    y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in size), indexing="ij")
    return np.einsum("nij,jhw->nihw", theta, [x, y, np.ones(size)])


def sampled(x, grid):
    pixels = (grid + 1) / 2 * (np.array(x.shape[:1:-1]) - 1)[:, None, None]
    return np.array([read(image, rows, columns) for image, (columns, rows) in zip(x, pixels)])


def deformable(x, offset, W, b, stride, pad):
    kh, kw = W.shape[2:]
    y = np.zeros((len(x), len(W), *offset.shape[2:]))
    for n, i, j in np.ndindex(len(x), *offset.shape[2:]):
        dx, dy = offset[n, :, i, j].reshape(2, kh, kw)
        patch = read(x[n], dy + i * stride[0] - pad + np.arange(kh)[:, None], dx + j * stride[1] - pad + np.arange(kw))
        y[n, :, i, j] = (W * patch).sum((1, 2, 3)) + b
    return y


def local(x, W, b, stride):
    windows = np.lib.stride_tricks.sliding_window_view(x, W.shape[4:], (2, 3))[:, :, :: stride[0], :: stride[1]]
    return np.einsum("nchwij,ohwcij->nohw", windows, W) + b


def shifted(moves):
    def reference(x, **_):
        return np.stack([ndimage.shift(x[:, c], (0, *move), order=0) for c, move in enumerate(moves)], 1)

    return reference


def pooled(reduce, empty):
    def reference(x, rois, images, size, scale, inclusive=0):
        y = np.full((len(rois), x.shape[1], *size), empty)
        for r, *cell in np.ndindex(len(rois), *size):
            box, window = np.rint(rois[r] * scale).astype(int), []
            for start, stop, i, bins in zip(box[:2], box[2:], cell, size):
                length = max(stop - start + inclusive, 1)
                window.append(slice(max(start + i * length // bins, 0), max(start - (-(i + 1) * length // bins), 0)))
            if (values := x[images[r], :, *window]).size:
                y[r, :, *cell] = reduce(values, (1, 2))
        return y

    return reference


def fast_rcnn(x, rois, height, width, scale):
    return pooled(np.max, 0.0)(x, rois[:, [2, 1, 4, 3]], rois[:, 0].astype(int), (height, width), scale, 1)


def aligned(reduce, outside):
    def reference(x, rois, images, size, scale, sampling_ratio=(None, None)):
        y = np.zeros((len(rois), x.shape[1], *size))
        for r, *cell in np.ndindex(len(rois), *size):
            box, points = rois[r] * scale, []
            for start, stop, i, bins, count in zip(box[:2], box[2:], cell, size, sampling_ratio):
                length = max(stop - start, 1) / bins
                count = count or math.ceil(length)
                points.append(start + length * (i + (np.arange(count) + 0.5) / count))
            rows, columns = points[0][:, None], points[1]
            near = (rows >= -1) & (rows <= x.shape[2]) & (columns >= -1) & (columns <= x.shape[3])
            y[r, :, *cell] = reduce(np.where(near, read(x[images[r]], rows, columns, "nearest"), outside), (1, 2))
        return y

    return reference


IMAGES = floats(shape=(2, 2, 5, 6))
# Inside, over an edge, the same size as the first, reversed, and wholly outside.
BOXES = np.array([[0, 1, 8, 11], [-3, 4.5, 5, 15], [1, 0, 9, 10], [6, 6, 2, 2], [30, 30, 34, 34]])
OWNERS = np.array([1, 0, 0, 1, 1], "int32")
REGIONS = [IMAGES, fixed(BOXES), OWNERS, (2, 3), 0.5]
INSIDE = [IMAGES, fixed(abs(BOXES[:4])), OWNERS[:4], (2, 1), 0.5]
NINE_MOVES = [(-1, -1), (-1, 0), (-1, 1), (0, -1), (1, 1), (0, 1), (1, -1), (1, 0), (0, 0)]

test_function = function_tests(
    [
        Op("resize_images", resize, [IMAGES, (8, 4)]),
        Op("resize_images", resize, [IMAGES, (3, 9)], {"align_corners": False}),
        Op("resize_images", resize, [IMAGES, (7, 4)], {"mode": "nearest"}),
        Op("spatial_transformer_grid", affine_grid, [floats(shape=(2, 2, 3)), (3, 4)]),
        Op("spatial_transformer_sampler", sampled, [IMAGES, floats(-1.6, 1.6, (2, 2, 3, 4))]),
        Op(
            "deformable_convolution_2d_sampler",
            deformable,
            [IMAGES, floats(-1.5, 1.5, (2, 12, 3, 2)), floats(shape=(3, 2, 2, 3)), floats(shape=(3,)), (2, 3), 1],
        ),
        Op("local_convolution_2d", local, [IMAGES, floats(shape=(3, 4, 2, 2, 2, 3)), floats(shape=(3, 4, 2)), (1, 2)]),
        Op("shift", shifted([*NINE_MOVES, (0, 0)]), floats(shape=(1, 10, 3, 4))),
        Op("shift", shifted([(0, -2), (0, 2), (0, 0)]), floats(shape=(2, 3, 2, 4)), {"ksize": (1, 3), "dilate": 2}),
        Op("roi_pooling_2d", fast_rcnn, [IMAGES, fixed(np.column_stack([OWNERS, BOXES])), 2, 3, 0.5]),
        Op("roi_average_pooling_2d", pooled(np.mean, 0.0), REGIONS),
        Op("roi_max_pooling_2d", pooled(np.max, -np.inf), INSIDE),
        Op("roi_max_pooling_2d", pooled(np.max, -np.inf), REGIONS, order=0, id="roi_max_pooling_2d-outside"),
        Op("roi_average_align_2d", aligned(np.mean, 0), REGIONS),
        Op("roi_average_align_2d", aligned(np.mean, 0), REGIONS, {"sampling_ratio": (2, None)}),
        Op("roi_max_align_2d", aligned(np.max, -np.inf), INSIDE, {"sampling_ratio": (1, 2)}),
        Op("roi_max_align_2d", aligned(np.max, -np.inf), REGIONS, order=0),
        Op(
            "roi_average_align_2d",
            aligned(np.mean, 0),
            [IMAGES, fixed(BOXES[:0]), OWNERS[:0], (2, 3), 1],
            id="no-regions",
        ),
    ]
)

X, ROI = np.ones((1, 1, 4, 4), "float32"), np.array([[0, 0, 2, 2]], "float32")


def test_regions_beyond_one_batch_keep_their_order():
    x = np.arange(3, dtype="float32").reshape(3, 1, 1, 1) * np.ones((512, 4, 4), "float32")
    images = np.random.randint(0, 3, 100)
    y = F.roi_max_align_2d(x, ROI.repeat(100, 0), images, 4, 1.0, 2)
    np.testing.assert_allclose(y.array, x[images], 1e-6)


def test_sampler_far_outside_and_at_nan():
    grid = np.array([[np.inf, -1e30, np.nan], [0, 0, 0]], "float32").reshape(1, 2, 1, 3)
    np.testing.assert_array_equal(F.spatial_transformer_sampler(X, grid).array.ravel(), [0, 0, np.nan])


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "cubic", lambda: F.resize_images(X, (2, 2), mode="cubic")),
        (ValueError, "cannot resize", lambda: F.resize_images(X, (0, 2))),
        (InvalidType, "theta", lambda: F.spatial_transformer_grid(X[0], (2, 2))),
        (InvalidType, "grid", lambda: F.spatial_transformer_sampler(X, X)),
        (ValueError, "use_cudnn", lambda: F.spatial_transformer_sampler(X, X, use_cudnn=True)),
        (ValueError, "32 offset", lambda: F.deformable_convolution_2d_sampler(X, X, X)),
        (InvalidType, "does not fit", lambda: F.local_convolution_2d(X, np.ones((1, 4, 4, 1, 2, 2), "float32"))),
        (ValueError, "odd", lambda: F.shift(X, 2)),
        (InvalidType, "9 channels", lambda: F.shift(X)),
        (ValueError, "roi_indices", lambda: F.roi_max_pooling_2d(X, ROI, OWNERS[:1], 2, 1.0)),
        (InvalidType, r"\(R, 4\)", lambda: F.roi_max_pooling_2d(X, ROI, OWNERS, 2, 1.0)),
        (ValueError, "finite", lambda: F.roi_max_align_2d(X, ROI * np.nan, OWNERS[1:2], 2, 1.0)),
        (TypeError, "output size", lambda: F.roi_average_pooling_2d(X, ROI, OWNERS[1:2], 0, 1.0)),
        (TypeError, "spatial_scale", lambda: F.roi_average_pooling_2d(X, ROI, OWNERS[1:2], 2, 0)),
        (TypeError, "sampling_ratio", lambda: F.roi_average_align_2d(X, ROI, OWNERS[1:2], 2, 1.0, 0)),
    ],
)
def test_bad_arguments(error, message, call):
    with pytest.raises(error, match=message):
        call()
