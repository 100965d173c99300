"""Convolution, pooling and batch normalization of Variables. The kernels are tested with the core."""

import numpy as np
import pytest
import windows
from table import Op, floats, function_tests, ints

import chainer
import chainer.functions as F
from chainer.utils.type_check import InvalidType


def arrays(*shapes):
    return [floats(shape=shape) for shape in shapes]


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def depthwise(x, w, b):
    planes = [windows.conv(x[:, [c]], w[:, [c]], pad=1) for c in range(x.shape[1])]
    return np.concatenate(planes, 1) + b[:, None, None]


def max_pool(x, **options):
    return windows.max_pool(x, **{"cover_all": True, **options})


def average_pool(x, pad_value=0, **options):
    return windows.average_pool(x, **options, pad_mode="ignore" if pad_value is None else "zero")


def adaptive(x, outsize):
    def weights(size, count):
        pixel, bin = np.arange(size), np.arange(count)[:, None]
        inside = (pixel >= np.floor(bin * size / count)) & (pixel < np.ceil((bin + 1) * size / count))
        return inside / inside.sum(1, keepdims=True)

    rows, columns = (weights(size, count or size) for size, count in zip(x.shape[2:], np.broadcast_to(outsize, 2)))
    return rows @ x @ columns.T


def unpool(x, ksize, stride=None, pad=0, outsize=None, cover_all=True):
    stride = stride or ksize
    size = outsize or (np.array(x.shape[2:]) - 1) * stride + ksize - 2 * pad - cover_all * (stride - 1)
    return windows.images(np.repeat(x[:, :, None], ksize ** (x.ndim - 2), 2), ksize, stride, pad, size)


def upsample(x, indexes, ksize, stride):
    taps = x[:, :, None] * (indexes[:, :, None] == np.arange(ksize**2)[:, None, None])
    return windows.images(taps, ksize, stride, 0)


def pyramid(x, **_):
    levels = [x.max((2, 3)), windows.max_pool(x, (3, 2), cover_all=True)]
    return np.hstack([level.reshape(len(x), -1) for level in levels])[:, :, None, None]


SIGNALS, IMAGES, VOLUMES = arrays((2, 2, 7), (2, 2, 5, 4), (1, 2, 3, 4, 3))
AFFINE = [IMAGES, floats(0.5, 2, (2,)), floats(shape=(2,))]

test_function = function_tests(
    [
        Op("convolution_1d", windows.conv, [SIGNALS, *arrays((3, 2, 2), (3,))], {"stride": 2, "cover_all": True}),
        Op("convolution_2d", windows.conv, [IMAGES, *arrays((4, 1, 2, 3), (4,))], {"groups": 2, "dilate": (2, 1)}),
        Op("convolution_3d", windows.conv, [VOLUMES, *arrays((2, 2, 2, 2, 2))], {"pad": (1, 0, 0)}),
        Op("dilated_convolution_2d", windows.conv, [IMAGES, *arrays((2, 2, 2, 2))], {"dilate": 2}),
        Op(
            lambda *inputs: F.depthwise_convolution_2d(*inputs, pad="same"),
            depthwise,
            [IMAGES, *arrays((2, 2, 3, 3), (4,))],
            id="depthwise",
        ),
        Op("deconvolution_1d", windows.conv_transpose, [SIGNALS, *arrays((2, 1, 2), (2,))], {"groups": 2}),
        Op(
            lambda *inputs: F.deconvolution_2d(*inputs, stride=2, pad=1, outsize=(None, 7)),
            lambda *inputs: windows.conv_transpose(*inputs, stride=2, pad=1, outsize=(9, 7)),
            [IMAGES, *arrays((2, 1, 3, 2), (1,))],
            id="deconvolution_2d",
        ),
        Op("deconvolution_3d", windows.conv_transpose, [VOLUMES, *arrays((2, 1, 2, 1, 2))], {"dilate": 2}),
        Op(
            "im2col",
            lambda x, **k: windows.columns(x, **k).reshape(2, 8, 3, 3),
            IMAGES,
            {"ksize": 2, "stride": 2, "pad": 1},
        ),
        Op("max_pooling_1d", max_pool, SIGNALS, {"ksize": 2}),
        Op("max_pooling_2d", max_pool, IMAGES, {"ksize": 3, "stride": 2, "pad": 1, "cover_all": False}),
        Op("max_pooling_3d", max_pool, VOLUMES, {"ksize": 2}),
        Op("average_pooling_1d", average_pool, SIGNALS, {"ksize": 3, "pad": 1, "pad_value": None}),
        Op("average_pooling_2d", average_pool, IMAGES, {"ksize": 3, "stride": 2, "pad": 1}),
        Op("average_pooling_3d", average_pool, VOLUMES, {"ksize": 2, "pad": 1}),
        Op("adaptive_average_pooling_2d", adaptive, IMAGES, {"outsize": 1}),
        Op("adaptive_average_pooling_2d", adaptive, IMAGES, {"outsize": (3, 6)}),
        Op("adaptive_average_pooling_2d", adaptive, IMAGES, {"outsize": (None, 2)}),
        Op("spatial_pyramid_pooling_2d", pyramid, IMAGES, {"pyramid_height": 2, "pooling": "max"}),
        Op("unpooling_1d", unpool, SIGNALS, {"ksize": 3, "stride": 2, "pad": 1}),
        Op("unpooling_2d", unpool, IMAGES, {"ksize": 2, "outsize": (11, 8), "cover_all": False}),
        Op("unpooling_3d", unpool, VOLUMES, {"ksize": 2}),
        Op("upsampling_2d", upsample, [IMAGES, ints(0, 4, (2, 2, 5, 4))], {"ksize": 2, "stride": 1}),
        Op("batch_normalization", lambda *a: windows.batch_norm(*a, axis=(0, 2, 3)), AFFINE, condition=4),
        Op("batch_normalization", windows.batch_norm, arrays((3, 3, 2), (2,), (2,)), {"axis": (0, 1)}, condition=4),
        Op(
            "fixed_batch_normalization",
            lambda *a: windows.batch_norm(*a, axis=(0, 2, 3)),
            [*AFFINE, floats(shape=(2,)), floats(0.5, 2, (2,))],
        ),
    ]
)


def test_the_result_has_the_dtype_of_x():
    x, w, b = ones(2, 1, 3, 3, dtype="float16"), ones(1, 1, 2, 2, dtype="float64"), ones(1)
    for y in (
        F.convolution_2d(x, w),
        F.convolution_nd(x, w, b),
        F.deconvolution_2d(x, w),
        F.batch_normalization(x, b, b),
    ):
        assert y.dtype == "float16"


def test_indices_undo_max_pooling():
    x = np.float32([[[[1, 5, 2], [3, 4, 7], [9, 8, 6]]]])
    y, indices = F.max_pooling_2d(x, 2, return_indices=True)
    np.testing.assert_array_equal(indices, np.int64([[[[1, 2], [0, 0]]]]), strict=True)
    np.testing.assert_array_equal(F.max_pooling_2d(chainer.Variable(x), 2).creator.indexes, indices)
    assert F.upsampling_2d(y, indices, 2).array.tolist() == [[[[0, 5, 0], [0, 0, 7], [9, 0, 6]]]]


def test_running_statistics_are_updated_once():
    x, mean, var = chainer.Variable(np.float32([[1], [5]])), np.zeros(1, "float32"), ones(1)

    def normalize(x):
        return F.batch_normalization(x, ones(1), ones(1), running_mean=mean, running_var=var, decay=0.5)

    F.sum(F.forget(normalize, x)).backward()
    assert (mean.tolist(), var.tolist()) == ([1.5], [4.5])


def test_a_batch_of_one_sample_warns():
    with pytest.warns(UserWarning, match="no more than one sample"):
        F.batch_normalization(ones(1, 3, 1), ones(3), ones(3))


X, W = ones(2, 4, 5, 5), ones(4, 4, 3, 3)


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (InvalidType, lambda: F.convolution_2d(X, ones(4, 3, 3, 3))),
        (InvalidType, lambda: F.convolution_2d(X[0], W[0])),
        (InvalidType, lambda: F.convolution_2d(X.astype("int32"), W)),
        (InvalidType, lambda: F.convolution_2d(X, W, ones(4, dtype="float64"))),
        (InvalidType, lambda: F.convolution_2d(X, W, dilate=3)),
        (ValueError, lambda: F.convolution_2d(X, W, deterministic=True)),
        (TypeError, lambda: F.convolution_2d(X, W, padding=1)),
        (ValueError, lambda: F.convolution_1d(X, W)),
        (ValueError, lambda: F.convolution_nd(X, ones(4, 3, 3, 3))),
        (InvalidType, lambda: F.convolution_nd(X, ones(4, 3, 3, 3))),
        (TypeError, lambda: F.convolution_nd(X, W, groups=3)),
        (InvalidType, lambda: F.deconvolution_2d(X, W, outsize=(9, 9))),
        (ValueError, lambda: F.max_pooling_2d(X[0], 2)),
        (ValueError, lambda: F.max_pooling_nd(ones(2, 3), 2)),
        (ValueError, lambda: F.average_pooling_nd(X, 2, pad_value=1)),
        (ValueError, lambda: F.adaptive_average_pooling_2d(X, 0)),
        (ValueError, lambda: F.spatial_pyramid_pooling_2d(X, 2)),
        (InvalidType, lambda: F.unpooling_2d(X, 2, outsize=(11, 11))),
        (IndexError, lambda: F.upsampling_2d(X, np.full(X.shape, 4), 2)),
        (InvalidType, lambda: F.upsampling_2d(X, np.zeros(3, int), 2)),
        (InvalidType, lambda: F.batch_normalization(X, ones(5), ones(5))),
        (InvalidType, lambda: F.batch_normalization(X, ones(4), ones(4, dtype="float64"))),
        (RuntimeError, lambda: F.batch_normalization(X, ones(5, 5), ones(5, 5), axis=(1, 0))),
        (ValueError, lambda: F.batch_normalization(X, ones(4), ones(4), train=True)),
        (InvalidType, lambda: F.fixed_batch_normalization(X, ones(4), ones(4), ones(4), ones(4, 1))),
    ],
)
def test_bad_arguments(error, call):
    with pytest.raises(error):
        call()
