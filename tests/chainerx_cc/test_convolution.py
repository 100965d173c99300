import functools
import os
import subprocess
import sys

import numpy as np
import pytest
import windows
from table import Op, floats, routine_tests

import chainerx as cx


def arrays(*shapes):
    return [floats(shape=shape) for shape in shapes]


test_routine = routine_tests(
    [
        Op("conv", windows.conv, arrays((2, 3, 5, 4), (2, 3, 3, 2), (2,))),
        Op("conv", windows.conv, arrays((2, 3), (4, 3), (4,)), id="conv-no-spatial-axes"),
        Op("conv", windows.conv, arrays((2, 2, 8), (3, 2, 3)), {"stride": 3, "pad": 1, "cover_all": True}),
        Op("conv", windows.conv, arrays((1, 4, 5, 4), (6, 2, 2, 2), (6,)), {"groups": 2, "dilate": (2, 1)}),
        Op("conv", windows.conv, arrays((1, 2, 3, 4, 3), (2, 2, 2, 3, 1)), {"stride": (1, 2, 2), "pad": (1, 0, 2)}),
        Op("conv_transpose", windows.conv_transpose, arrays((2, 2, 3, 2), (2, 3, 2, 3), (3,)), {"stride": 2}),
        Op("conv_transpose", windows.conv_transpose, arrays((2, 2, 3), (2, 3, 3)), {"stride": 3, "outsize": (7,)}),
        Op("conv_transpose", windows.conv_transpose, arrays((2, 10, 3), (10, 2, 3), (2,)), {"pad": 1, "dilate": 2}),
        Op("conv_transpose", windows.conv_transpose, arrays((1, 4, 3, 3), (4, 1, 2, 2), (2,)), {"groups": 2}),
        Op(
            lambda x: cx.im2col(x, (2, 3), 2, 1, True, (2, 1)),
            lambda x: windows.columns(x, (2, 3), 2, 1, True, (2, 1)).reshape(1, 2, 2, 3, 3, 3),
            arrays((1, 2, 4, 4)),
            id="im2col",
        ),
        Op(
            lambda col: cx.col2im(col, 2, 1, (6,)),
            lambda col: windows.images(col, 3, 2, 1, 6),
            arrays((2, 2, 3, 3)),
            id="col2im",
        ),
    ]
)


def relative_errors(x_shape, w_shape, **options):
    """Of float32 y, gx, gw, and the transpose with a bias, each as a share of its largest value."""
    rng = np.random.default_rng(0)
    x, w, b, c = (rng.standard_normal(s, "float32").astype(float) for s in (x_shape, w_shape, w_shape[0], x_shape[1]))
    y = windows.conv(x, w, b, **options)
    gy = rng.standard_normal(y.shape, "float32").astype(float)
    back = {key: value for key, value in options.items() if key != "cover_all"} | {"outsize": x_shape[2:]}
    wanted = [y, windows.conv_transpose(gy, w, **back), windows.filter_grad(x, gy, w_shape[2:], **options)]
    wanted.append(windows.conv_transpose(gy, w, c, **back))

    x, w, b, c, gy = (cx.array(a, "float32") for a in (x, w, b, c, gy))
    y = cx.conv(x.require_grad(), w.require_grad(), b, **options)
    found = [y, *cx.grad([y], [x, w], grad_outputs=[gy]), cx.conv_transpose(gy, w, c, **back)]
    assert [a.shape for a in found] == [a.shape for a in wanted]
    return [abs(cx.to_numpy(a) - want).max() / max(abs(want).max(), 1e-30) for a, want in zip(found, wanted)]


KINDS = {
    "direct": ((3, 19, 13, 11), (70, 19, 3, 2), {"stride": 2, "pad": 1}),
    "direct-deep": ((40, 40, 3, 3), (21, 40, 3, 3), {"dilate": 2, "pad": 2}),
    "direct-groups": ((2, 36, 30), (51, 12, 5), {"groups": 3, "stride": 3, "cover_all": True}),
    "direct-3d": ((1, 9, 5, 6, 7), (17, 9, 2, 3, 2), {"pad": (1, 0, 2), "stride": (1, 2, 1)}),
    "direct-same-3d": ((2, 19, 7, 9, 10), (21, 19, 3, 3, 5), {"pad": (1, 1, 2)}),
    "direct-same-groups": ((2, 20, 25, 31), (36, 10, 5, 2), {"groups": 2, "pad": (3, 1), "dilate": (1, 3)}),
    "strided-1x1": ((5, 20, 9, 9), (33, 20, 1, 1), {"stride": 2}),
    "from-colour": ((2, 3, 21, 20), (18, 3, 5, 5), {"stride": 2, "pad": 2}),
    "from-grey": ((3, 1, 11, 30), (21, 1, 3, 3), {"pad": 1}),
    "from-grey-groups": ((2, 2, 13, 59), (38, 1, 2, 4), {"groups": 2, "stride": 2, "pad": (0, 2)}),
    "from-colour-narrow": ((3, 3, 27, 26), (19, 3, 3, 3), {"stride": 2, "pad": 1}),
    "from-colour-3d": ((2, 3, 5, 9, 31), (17, 3, 3, 2, 3), {"stride": 2, "pad": (3, 1, 1), "dilate": (2, 1, 1)}),
    "from-colour-4x4": ((3, 3, 37, 125), (19, 3, 4, 4), {"stride": 2, "pad": 1}),
    "to-grey": ((2, 21, 11, 30), (1, 21, 3, 3), {"pad": 1}),
    "to-colour": ((2, 19, 13, 21), (3, 19, 3, 4), {"pad": (2, 1), "dilate": (2, 1)}),
    "to-grey-groups": ((3, 34, 150), (2, 17, 5), {"groups": 2}),
    "to-grey-1x1": ((3, 17, 9, 9), (2, 17, 1, 1), {}),
    "from-grey-3d": ((2, 2, 5, 6, 9), (20, 2, 3, 2, 3), {"pad": 1}),
    "pointwise": ((3, 300, 9, 7), (53, 300, 1, 1), {}),
    "pointwise-groups": ((1, 22, 13, 11), (62, 11, 1, 1), {"groups": 2}),
    "pointwise-7x7": ((1, 300, 7, 7), (106, 150, 1, 1), {"groups": 2}),
    "pointwise-one-pixel": ((1, 150, 1, 1), (53, 150, 1, 1), {}),
    "line-with-a-last-point": ((2, 19, 515), (29, 19, 7), {"pad": 2}),
    "pointwise-long": ((2, 20, 30, 37), (35, 20, 1, 1), {}),
    "line": ((3, 19, 700), (29, 19, 3), {"dilate": 40, "pad": 33}),
    "line-groups": ((1, 34, 601), (40, 17, 2), {"groups": 2, "pad": 300}),
    "line-down-columns": ((2, 16, 1, 90, 7), (18, 16, 1, 4, 1), {"pad": (0, 3, 0), "dilate": 2}),
    "phases": ((5, 20, 30, 26), (33, 20, 4, 3), {"stride": 2, "pad": 1}),
    "phases-uneven": ((4, 18, 71, 65), (20, 9, 5, 2), {"stride": (2, 3), "pad": (2, 1), "dilate": (1, 2), "groups": 2}),
    "phases-overpadded": ((4, 19, 9, 11, 8), (20, 19, 2, 3, 1), {"stride": (2, 1, 3), "pad": 4}),
    "depthwise-tall": ((2, 3, 30, 24), (3, 1, 7, 7), {"groups": 3, "pad": 3}),
    "depthwise": ((3, 19, 9, 10), (19, 1, 3, 3), {"groups": 19, "pad": 1}),
    "depthwise-bands": ((1, 18, 97, 70), (18, 1, 3, 3), {"groups": 18, "pad": 1, "stride": 2}),
    "depthwise-wide": ((2, 3, 13, 47), (6, 1, 5, 3), {"groups": 3, "pad": 2, "dilate": (1, 2)}),
    "depthwise-wide-strided": ((2, 3, 22, 61), (3, 1, 7, 4), {"groups": 3, "pad": 3, "stride": 2, "cover_all": True}),
    "depthwise-long-strided": ((1, 2, 403, 30), (2, 1, 5, 5), {"groups": 2, "pad": 2, "stride": 2}),
    "depthwise-long-dilated": ((1, 2, 203, 30), (2, 1, 3, 3), {"groups": 2, "pad": 2, "dilate": 2}),
    "depthwise-gaps": ((1, 5, 9000), (5, 1, 2), {"groups": 5, "pad": 7, "stride": 5}),
    "narrow-groups": ((2, 14, 50, 47), (21, 2, 3, 2), {"groups": 7, "dilate": (2, 3), "pad": 3}),
    "narrow-groups-small": ((7, 35, 5, 6), (49, 5, 3, 3), {"groups": 7, "pad": 1}),
    "narrow-groups-strided": ((7, 21, 9, 10), (15, 7, 3, 3), {"groups": 3, "pad": 1, "stride": 2}),
    "winograd": ((5, 35, 18, 13), (70, 35, 3, 3), {"pad": 1}),
    "winograd-unpadded": ((1, 70, 43, 39), (19, 70, 3, 3), {}),
    "winograd-overpadded": ((3, 48, 7, 9), (40, 24, 3, 3), {"pad": (6, 3), "groups": 2}),
    "winograd-dilated": ((3, 33, 23, 35), (35, 33, 3, 3), {"pad": (2, 4), "dilate": (2, 3)}),
    "winograd-2x2": ((5, 40, 17, 12), (33, 40, 2, 2), {"pad": (0, 2)}),
    "winograd-4x4": ((7, 35, 31, 24), (70, 35, 4, 4), {"stride": 2, "pad": (1, 0)}),
    "winograd-4x4-overpadded": ((3, 48, 15, 22), (50, 24, 4, 4), {"stride": 2, "pad": (5, 6), "groups": 2}),
    "winograd-6x6": ((2, 20, 32, 45), (19, 20, 6, 6), {"stride": 2, "pad": (2, 3), "cover_all": True}),
    "winograd-5x5": ((3, 35, 13, 18), (70, 35, 5, 5), {"pad": (2, 0)}),
    "winograd-5x5-strided": ((3, 35, 31, 24), (40, 35, 5, 5), {"stride": 2, "pad": (2, 1)}),
    "winograd-4x4-unstrided": ((2, 70, 17, 13), (33, 70, 4, 4), {"pad": 1, "dilate": (1, 2)}),
    "winograd-line-of-five": ((3, 70, 901), (65, 70, 5), {"pad": 2}),
    "winograd-line": ((3, 70, 901), (45, 70, 3), {"dilate": 7, "pad": 9}),
    "winograd-line-of-two": ((2, 64, 1, 1500), (67, 64, 1, 2), {"dilate": 64}),
    "winograd-line-strided": ((2, 65, 2101), (70, 65, 4), {"stride": 2, "pad": 1}),
    "winograd-3d": ((2, 19, 7, 9, 10), (21, 19, 3, 3, 3), {"pad": 1}),
    "winograd-3d-of-slices": ((1, 70, 5, 12, 16), (33, 70, 1, 3, 3), {"pad": (0, 1, 1)}),
    "winograd-3d-deep": ((2, 40, 14, 11, 12), (36, 20, 5, 3, 3), {"pad": (11, 0, 2), "dilate": (2, 1, 1), "groups": 2}),
    "winograd-3d-strided": ((2, 35, 4, 24, 31), (34, 35, 2, 4, 4), {"stride": (1, 2, 2), "pad": (0, 1, 2)}),
    "winograd-large-filters": ((9, 180, 4, 4), (170, 180, 3, 3), {"pad": 1}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_shape(kind, instruction_set, three_threads):
    x_shape, w_shape, options = KINDS[kind]
    assert max(relative_errors(x_shape, w_shape, **options)) < (5e-6 if kind.startswith("winograd") else 1.5e-6)


def test_random_shapes(instruction_set):
    rng = np.random.default_rng(1)
    for _ in range(150):
        ndim, groups, batch = rng.choice([1, 2, 2, 3]), rng.choice([1, 1, 2, 5]), rng.integers(1, 5)
        inputs, outputs = rng.choice([1, 2, 3, 9, 17], 2)
        ksize, stride, dilate = rng.integers(1, 4, (3, ndim))
        pad = rng.integers(0, 4, ndim)
        size = np.maximum((ksize - 1) * dilate + 1 - 2 * pad, 1) + rng.integers(0, 18 // ndim, ndim)
        options = {"stride": stride, "pad": pad, "dilate": dilate, "groups": groups, "cover_all": rng.random() < 0.5}
        shapes = (batch, groups * inputs, *size), (groups * outputs, inputs, *ksize)
        assert max(relative_errors(*shapes, **options)) < 5e-6, (shapes, options)


def test_random_shapes_of_many_channels(three_threads):
    rng = np.random.default_rng(3)
    for _ in range(30):
        stride, taps, (inputs, outputs) = rng.integers(1, 3, 2), rng.integers(2, 4), rng.integers(32, 50, 2)
        ksize, dilate, pad = stride * taps, np.where(stride > 1, 1, rng.integers(1, 3, 2)), rng.integers(0, 7, 2)
        if rng.random() < 0.3:
            ksize[1] = stride[1] = 1
        options = {"stride": stride, "pad": pad, "dilate": dilate, "cover_all": rng.random() < 0.5}
        shapes = (rng.integers(1, 4), inputs, *rng.integers(12, 40, 2)), (outputs, inputs, *ksize)
        assert max(relative_errors(*shapes, **options)) < 5e-6, (shapes, options)


def test_random_large_filters_of_many_channels(three_threads):
    rng = np.random.default_rng(7)
    for _ in range(24):
        stride, taps, (inputs, outputs) = rng.integers(1, 3, 2), rng.integers(3, 6), rng.integers(24, 40, 2)
        ksize = stride * taps - rng.integers(0, stride)
        options = {"stride": stride, "pad": rng.integers(0, 7, 2), "cover_all": rng.random() < 0.5}
        shapes = (rng.integers(2, 4), inputs, *rng.integers(20, 36, 2)), (outputs, inputs, *ksize)
        assert max(relative_errors(*shapes, **options)) < 5e-6, (shapes, options)


def test_random_volumes_of_many_channels(three_threads):
    rng = np.random.default_rng(4)
    for _ in range(12):
        stride, taps, (inputs, outputs) = rng.integers(1, 3), rng.integers(2, 4), rng.integers(20, 40, 2)
        ksize, dilate = (rng.integers(1, 5), stride * taps, stride * taps), (rng.integers(1, 3), 1, 1)
        options = {"stride": (1, stride, stride), "pad": rng.integers(0, 4, 3), "dilate": dilate}
        shapes = (rng.integers(1, 3), inputs, rng.integers(7, 10), *rng.integers(12, 20, 2)), (outputs, inputs, *ksize)
        assert max(relative_errors(*shapes, **options)) < 5e-6, (shapes, options)


@pytest.mark.parametrize("ksize", [(3, 3), (5, 5), (7, 7), (1, 7), (1, 9), (2, 2), (4, 5), (6, 1)])
def test_random_depthwise_shapes(ksize, instruction_set, three_threads):
    rng = np.random.default_rng(5)
    for _ in range(12):
        (batch, groups), outputs, stride = rng.integers(1, [12, 7]), rng.choice([1, 1, 2]), rng.integers(1, 3)
        dilate = rng.choice([1, 1, 2, 3], 2) if stride == 1 else np.ones(2, int)
        span = (np.array(ksize) - 1) * dilate + 1
        taps, strides, pad = ksize, (stride, stride), rng.integers(0, span)
        size = np.maximum(span - 2 * pad, 1) + rng.integers(0, [14, 65]) + 12 * (dilate - 1)
        if rng.random() < 0.3:
            size, taps, dilate = (rng.integers(3, 6), *size), (rng.integers(1, 4), *taps), (1, *dilate)
            strides, pad = (rng.integers(1, 4), *strides), (rng.integers(0, 4), *pad)
        options = {"stride": strides, "pad": pad, "dilate": dilate, "groups": groups, "cover_all": rng.random() < 0.5}
        shapes = (batch, groups, *size), (groups * outputs, 1, *taps)
        assert max(relative_errors(*shapes, **options)) < 1.5e-6, (shapes, options)


@pytest.mark.parametrize("shape", [(1, 2, 9000, 32), (1, 2, 150, 40, 48), (900, 2, 14, 14)])
@pytest.mark.parametrize("stride", [1, 2])
def test_a_long_depthwise_filter_gradient_does_not_drift(shape, stride, instruction_set):
    """Equal terms all round the same way, so the error of one running sum would grow with their number."""
    w = cx.ones((2, 1, *[3] * (len(shape) - 2)), "float32").require_grad()
    y = cx.conv(cx.ones(shape, "float32"), w, stride=stride, groups=2)
    (gw,) = cx.grad([y], [w], grad_outputs=[cx.full_like(y, 0.1)])
    np.testing.assert_allclose(cx.to_numpy(gw), 0.1 * y.size / 2, rtol=1.5e-6)


def test_random_shapes_of_first_layers(instruction_set, three_threads):
    rng = np.random.default_rng(6)
    for _ in range(40):
        (batch, groups, inputs), outputs = rng.integers(1, [4, 3, 8]), rng.integers(9, 30)
        ksize, stride, dilate = rng.integers(1, 6, 2), rng.integers(1, [5, 3]), rng.choice([1, 1, 2], 2)
        pad = rng.integers(0, (ksize - 1) * dilate + 1)
        options = {"stride": stride, "pad": pad, "dilate": dilate, "groups": groups, "cover_all": rng.random() < 0.5}
        shapes = (batch, groups * inputs, *rng.integers(9, [50, 150])), (groups * outputs, inputs, *ksize)
        assert max(relative_errors(*shapes, **options)) < 1.5e-6, (shapes, options)


@pytest.mark.parametrize(("ksize", "stride"), [(3, 1), (3, 2), (4, 2), (5, 1), (1, 2)])
@pytest.mark.parametrize("width", [7, 14, 29, 64])
def test_a_nan_stays_in_its_depthwise_windows(ksize, stride, width, instruction_set):
    """Vectors are loaded across the ends of rows and planes, whose neighbours must not show."""
    x, w = np.ones((2, 9, 6, width), "float32"), np.ones((9, 1, ksize, ksize), "float32")
    options = {"stride": stride, "pad": (ksize - 1) // 2, "groups": 9}
    gy = windows.conv(x, w, **options).astype("float32")
    for a in x, gy:
        a[:, ::2], a[0, 1, 2, 0], a[1, 1, 0, -1] = np.nan, np.nan, np.nan
    inputs = [cx.array(a).require_grad() for a in (x, w)]
    y = cx.conv(*inputs, **options)
    gx, gw = map(cx.to_numpy, cx.grad([y], inputs, grad_outputs=[cx.array(gy)]))
    np.testing.assert_array_equal(cx.to_numpy(y), windows.conv(x, w, **options))
    np.testing.assert_array_equal(gx, windows.conv_transpose(gy, w, **options, outsize=x.shape[2:]))
    np.testing.assert_array_equal(gw[2:], windows.filter_grad(x, gy, w.shape[2:], **options)[2:])


@pytest.mark.parametrize("shapes", [((4, 64, 16, 16), (64, 64, 3, 3)), ((1, 24, 4, 16, 16), (24, 24, 3, 3, 3))])
def test_winograd_can_be_turned_off(shapes):
    errors = functools.partial(relative_errors, *shapes, pad=1)
    fast = errors()
    cx.set_winograd(False)
    try:
        assert not cx.get_winograd()
        plain = errors()
    finally:
        cx.set_winograd(True)
    assert max(plain) < 1e-6 < max(fast) < 5e-6
    code = "import chainerx; assert not chainerx.get_winograd()"
    subprocess.run([sys.executable, "-c", code], env={**os.environ, "CHAINERX_WINOGRAD": "0"}, check=True)


@pytest.mark.parametrize("kind", ["direct", "depthwise-bands", "winograd"])
def test_results_repeat(kind, three_threads):
    x_shape, w_shape, options = KINDS[kind]
    assert relative_errors(x_shape, w_shape, **options) == relative_errors(x_shape, w_shape, **options)


@pytest.mark.parametrize(
    ("size", "ksize", "stride", "before", "after"), [(6, 3, 1, 1, 1), (6, 4, 1, 1, 2), (6, 3, 2, 0, 1)]
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_same_padding(size, ksize, stride, before, after, dtype):
    rng = np.random.default_rng(2)
    x, w = rng.standard_normal((2, 3, size)), rng.standard_normal((4, 3, ksize))
    y = cx.conv(cx.array(x, dtype), cx.array(w, dtype), stride=stride, pad="same")
    wanted = windows.conv(np.pad(x, [(0, 0), (0, 0), (before, after)]), w, stride=stride)
    np.testing.assert_allclose(cx.to_numpy(y), wanted, atol=1e-5)
    back = cx.conv_transpose(y, cx.array(w, dtype), stride=stride, pad="same")
    wanted = windows.conv_transpose(wanted, w, stride=stride)[..., before : before + size]
    np.testing.assert_allclose(cx.to_numpy(back), wanted, atol=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("batch", "inputs", "outputs"), [(0, 2, 3), (2, 0, 3), (2, 2, 0)])
def test_empty_arrays(batch, inputs, outputs, dtype):
    x, w, b = (cx.ones(s, dtype).require_grad() for s in [(batch, inputs, 4, 4), (outputs, inputs, 3, 3), (outputs,)])
    y = cx.conv(x, w, b)
    np.testing.assert_array_equal(cx.to_numpy(y), np.ones((batch, outputs, 2, 2), dtype), strict=True)
    y.sum().backward()
    assert not x.grad.any() and not w.grad.any() and (b.grad == 4 * batch).all()


def test_dtypes_are_promoted():
    x, w = cx.ones((1, 1, 3), "float16"), cx.ones((1, 1, 2), "float32")
    assert cx.conv(x, w).dtype == "float32"
    assert cx.conv_transpose(x, w, cx.ones(1, "float64")).dtype == "float64"
    assert cx.conv(x.astype("int32"), w.astype("int8")).tolist() == [[[2, 2]]]


@pytest.mark.parametrize(
    ("routine", "x", "w", "options", "message"),
    [
        (cx.conv, (3,), (3,), {}, "lacks a batch axis"),
        (cx.conv, (1, 3, 5), (2, 4, 3), {}, "3 channels"),
        (cx.conv, (1, 3, 5), (2, 3, 3, 3), {}, "kernel size"),
        (cx.conv, (1, 3, 5), (2, 3, 0), {}, "kernel size"),
        (cx.conv, (1, 3, 2), (2, 3, 3), {"stride": 2}, "does not fit"),
        (cx.conv, (1, 3, 5, 5), (2, 3, 3, 3), {"stride": (1,)}, "stride"),
        (cx.conv, (1, 3, 5), (2, 3, 3), {"stride": 0}, "stride"),
        (cx.conv, (1, 3, 5), (2, 3, 3), {"pad": -1}, "pad"),
        (cx.conv, (1, 3, 5), (2, 3, 3), {"dilate": 2**62}, "dilate"),
        (cx.conv, (1, 4, 5), (3, 2, 3), {"groups": 2}, "groups"),
        (cx.conv, (1, 4, 5), (3, 2, 3), {"groups": 0}, "groups"),
        (cx.conv, (1, 3, 5), (2, 3, 3), {"b": cx.ones(3)}, "b has shape"),
        (cx.conv_transpose, (1, 3, 5), (2, 3, 3), {}, "3 channels"),
        (cx.conv_transpose, (1, 3, 1), (3, 2, 3), {"pad": 2}, "output's size"),
        (cx.conv_transpose, (1, 3, 5), (3, 2, 3), {"stride": 2, "outsize": (13,)}, "does not suit"),
        (cx.conv_transpose, (1, 3, 5), (3, 2, 3), {"stride": 2, "outsize": (9,)}, "does not suit"),
    ],
)
def test_bad_shapes(routine, x, w, options, message):
    with pytest.raises(cx.DimensionError, match=message):
        routine(cx.ones(x), cx.ones(w), **options)


@pytest.mark.parametrize("offset", [0, 10, 1000])
@pytest.mark.parametrize("channels", [8, 64])
def test_winograds_error_follows_the_size_of_the_terms(offset, channels):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, channels, 24, 24), "float32") + offset
    w = rng.standard_normal((32, channels, 3, 3), "float32")
    w -= w.mean((1, 2, 3), keepdims=True)
    error = cx.to_numpy(cx.conv(cx.array(x), cx.array(w))) - windows.conv(x.astype(float), w.astype(float))
    assert abs(error).max() < 1e-6 * windows.conv(abs(x), abs(w)).max()
