"""The packed kernels, through compile_inference, against NumPy."""

import numpy as np
import pytest
import windows
from bfloat16_modes import PAIRED_MODES, bfloat16_mode

import chainer
import chainer.functions as F
import chainerx as cx
from chainerx import _core

TOLERANCES = {"float32": 3e-6, "bfloat16": 6e-3, "int8": 3e-2}
precisions = pytest.mark.parametrize("precision", TOLERANCES)


def noise(*shape):
    return np.random.standard_normal(shape).astype("f")


def compiled(function, *inputs, precision="float32", uses):
    predict = chainer.compile_inference(function, *inputs, precision=precision)
    assert f"= {uses}(" in predict.explain(*inputs)
    return predict(*inputs)


def assert_near(actual, expected, tolerance):
    assert (actual.shape, actual.dtype) == (expected.shape, np.float32)
    assert abs(actual - expected).max() <= tolerance * abs(expected).max()


@precisions
@pytest.mark.parametrize(
    ("rows", "terms", "outputs"),
    [(1, 1, 1), (1, 70, 300), (2, 5, 17), (7, 64, 24), (13, 33, 125), (30, 2100, 40), (5, 300, 530), (201, 200, 183)],
)
def test_linear(rows, terms, outputs, precision, instruction_set, three_threads):
    x, w, b, r = noise(rows, terms), noise(outputs, terms) / terms**0.5, noise(outputs), noise(rows, outputs)
    y = compiled(lambda x, r: F.relu(F.linear(x, w, b) + r + 3), x, r, precision=precision, uses="packed_linear")
    assert_near(y, np.maximum(x.astype("d") @ w.T + b + r + 3, 0), TOLERANCES[precision])


@precisions
@pytest.mark.parametrize(
    ("shape", "filters", "options"),
    [
        ((2, 3, 17, 14), (20, 3, 7, 7), {"stride": 2, "pad": 3}),
        ((1, 70, 5, 6), (33, 70, 1, 1), {}),
        ((2, 64, 7, 7), (8, 64, 1, 1), {"stride": 2}),
        ((1, 64, 3, 3), (8, 64, 1, 1), {"pad": 2}),
        ((3, 9, 9, 11), (5, 9, 3, 4), {"stride": (1, 3), "pad": (4, 1), "dilate": (3, 2), "cover_all": True}),
        ((2, 30, 40), (18, 30, 3), {"pad": 4, "dilate": 4}),
    ],
)
def test_convolution(shape, filters, options, precision, instruction_set, three_threads):
    x, w, b = noise(*shape), noise(*filters), noise(filters[0])
    y = compiled(lambda x: F.convolution_nd(x, w, b, **options), x, precision=precision, uses="packed_conv")
    assert_near(y, windows.conv(x.astype("d"), w, b, **options), TOLERANCES[precision])


@pytest.mark.parametrize(
    ("shape", "filters", "options"),
    [
        ((2, 32, 17, 22), (48, 32, 3, 3), {"pad": 1}),
        ((1, 48, 14, 14), (160, 48, 3, 3), {"pad": 1}),
        ((3, 32, 12, 13), (32, 32, 3, 3), {"pad": (0, 3)}),
        ((1, 64, 25, 30), (64, 64, 3, 3), {"pad": 2, "dilate": (2, 3)}),
        ((2, 48, 31, 38), (64, 48, 4, 4), {"pad": 1, "stride": 2, "cover_all": True}),
        ((1, 64, 16, 20), (64, 64, 2, 2), {}),
        ((2, 32, 301), (48, 32, 3), {"pad": 5, "dilate": 4}),
        ((2, 64, 200), (64, 64, 4), {"pad": 1, "stride": 2}),
    ],
)
def test_winograd(shape, filters, options, instruction_set, three_threads):
    x, w, b = noise(*shape), noise(*filters) / 20, noise(filters[0])
    expected = windows.conv(x.astype("d"), w, b, **options)
    r = noise(*expected.shape)

    def model(x, r):
        return F.tanh(F.relu(F.convolution_nd(x, w, b, **options) + r))

    assert_near(compiled(model, x, r, uses="packed_winograd"), np.tanh(np.maximum(expected + r, 0)), 3e-5)
    cx.set_winograd(False)
    try:
        compiled(model, x, r, uses="packed_conv")
    finally:
        cx.set_winograd(True)


@pytest.mark.parametrize(
    ("shape", "ksize", "options"),
    [
        ((2, 75, 9, 14), (3, 3), {"pad": 1}),
        ((1, 32, 40, 41), (3, 3), {"pad": 1, "stride": 2, "cover_all": True}),
        ((1, 5, 4, 20), (5, 2), {"pad": (7, 3), "dilate": (2, 3)}),
        ((2, 16, 30), (4,), {"pad": 1}),
    ],
)
def test_depthwise(shape, ksize, options, instruction_set, three_threads):
    x, w, b = noise(*shape), noise(shape[1], 1, *ksize), noise(shape[1])
    expected = windows.conv(x.astype("d"), w, b, groups=len(w), **options)
    r = noise(*expected.shape)
    y = compiled(
        lambda x, r: F.sigmoid(r + F.convolution_nd(x, w, b, groups=len(w), **options)), x, r, uses="packed_depthwise"
    )
    assert_near(y, 1 / (1 + np.exp(-expected - r)), 3e-6)


@precisions
@pytest.mark.parametrize(
    ("shape", "first", "second"),
    [
        ((1, 70, 56, 50), {}, {"pad": 1}),
        ((5, 70, 7, 7), {}, {"pad": 1}),
        ((2, 3, 61, 30), {"stride": 2, "pad": 1}, {"stride": 2, "pad": 1, "cover_all": True}),
        ((3, 8, 19, 20), {}, {"pad": (9, 2), "dilate": 3}),
        ((2, 8, 70, 90), {}, {"stride": (5, 1)}),
    ],
)
def test_three_layers_together(shape, first, second, precision, instruction_set, three_threads):
    widen, each, narrow = noise(72, shape[1], *[3 if first else 1] * 2) / 8, noise(72, 1, 3, 3), noise(21, 72, 1, 1)
    x, b = noise(*shape), noise(72)
    hidden = np.clip(windows.conv(x.astype("d"), widen, b, **first), 0, 6)
    expected = windows.conv(np.tanh(windows.conv(hidden, each / 9, b, groups=72, **second)), narrow)
    r = noise(*expected.shape)

    def model(x, r):
        x = F.relu6(F.convolution_2d(x, widen, b, **first))
        return F.convolution_2d(F.tanh(F.convolution_2d(x, each / 9, b, groups=72, **second)), narrow) + r

    assert_near(compiled(model, x, r, precision=precision, uses="packed_block"), expected + r, TOLERANCES[precision])


@pytest.mark.parametrize("channels", [3, 40])
def test_max_pooling_with_channels_last(channels, instruction_set):
    x = noise(2, 13, 18, channels)
    x[0, 4, 5, 1] = np.nan
    y = compiled(lambda x: F.max_pooling_2d(F.transpose(x, (0, 3, 1, 2)), 3, 2, 1), x, uses="max_pool")
    expected = windows.columns(x.transpose(0, 3, 1, 2), 3, 2, 1, True, fill=-np.inf).max(2)
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize("signs", [[1], [-1], [1, -1], [1, 1, -1, -1], [1, 0, 0, 0, 0, 0, 0, 0]], ids=str)
def test_int8_sums_do_not_saturate(signs, instruction_set):
    """The largest inputs meet the largest weights, in many terms."""
    w = np.resize(np.array(signs, "f"), (20, 70_000))
    x = np.ones((5, 70_000), "f")
    x[:, 1], x[1:, 2::4] = 0, 0
    y = compiled(lambda x: F.linear(x, w), x, precision="int8", uses="packed_linear")
    # Equal weights are all rounded by the same factor, which is at most a 63rd from 1.
    np.testing.assert_allclose(y, x @ w.T, rtol=0.016, atol=0.01)


def test_int8_scales_each_row_and_each_output_by_itself():
    x, w = noise(6, 64), noise(20, 64)
    rows, outputs = 10.0 ** np.arange(-9, 9, 3)[:, None], 10.0 ** np.arange(-10, 10)
    scaled = (w * outputs[:, None]).astype("f")
    y = compiled(lambda x: F.linear(x, scaled), (x * rows).astype("f"), precision="int8", uses="packed_linear")
    assert_near((y / rows / outputs).astype("f"), x @ w.T, 0.02)


def test_int8_bears_one_large_input_in_a_row_and_features_of_other_scales(instruction_set):
    x, w = noise(40, 67), noise(50, 67)
    units = np.where(np.arange(67) % 9 == 0, 1e6, 1).astype("f")
    scaled = w / units
    assert_near(
        compiled(lambda x: F.linear(x, scaled), x * units, precision="int8", uses="packed_linear"), x @ w.T, 0.02
    )

    # The product is linear in the large input, so what the others add shows in a difference.
    x, large = noise(67, 67), np.eye(67, dtype="f")
    predict = chainer.compile_inference(lambda x: F.linear(x, w), x, precision="int8")
    others = x * (1 - large)
    assert_near(predict(others + 1000 * large) - predict(1000 * large), others @ w.T, 0.02)


@precisions
def test_nan_stays_in_its_row_and_its_output(precision, instruction_set):
    x, w = noise(5, 21), noise(18, 21)
    x[1, 20], x[2], x[3], w[4, 0], w[5] = np.nan, 0, 2, np.nan, 0
    y = compiled(lambda x: F.relu6(F.linear(x, w)), x, precision=precision, uses="packed_linear")
    np.testing.assert_allclose(y, np.clip(x @ w.T, 0, 6), atol=20 * TOLERANCES[precision])


@pytest.mark.parametrize("mode", ["off", *PAIRED_MODES])
@pytest.mark.parametrize(("m", "n", "k"), [(3, 9, 50), (1, 200, 33), (110, 70, 2100)])
def test_bfloat16_rounds_the_weights_and_in_pairs_the_inputs_too(three_threads, mode, m, n, k):
    x, w = noise(m, k), noise(n, k)
    inputs, weights = (a.astype("bfloat16").astype("float64") for a in (x, w))
    with bfloat16_mode(mode):
        y = compiled(lambda x: F.linear(x, w), x, precision="bfloat16", uses="packed_linear")
    assert_near(y, (x if mode == "off" else inputs) @ weights.T, 2e-6)


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        ("x", lambda: cx.zeros((1, 2, 2, 5))),
        ("x", lambda: cx.zeros((1, 2, 2, 4), "float64")),
        ("x", lambda: cx.zeros((2, 4))),
        ("residual", lambda: cx.zeros((1, 2, 2, 4))),
        ("w", lambda: cx.zeros((1, 4, 16))),
        ("w", lambda: cx.zeros((1, 4))),
        ("w", lambda: cx.zeros((6, 6, 1, 16, 16))),
        ("w", lambda: cx.zeros((1, 4, 16, 1), "int32")),
        ("bias", lambda: cx.zeros(3)),
        ("window", lambda: (2, 2, 1, 1)),
        ("window", lambda: (2, 2, 1, 1, 0, 1, 0, 0, 1, 1)),
        ("window", lambda: (2, 2, 1, 1, 1, 1, 2**62, 0, 1, 1)),
        ("outputs", lambda: 17),
        ("outputs", lambda: -1),
        ("activation", lambda: "add"),
        ("count", lambda: 0),
    ],
)
def test_the_kernel_refuses_operands_that_do_not_fit(name, bad):
    def run(x, w, bias, residual=None, window=(2, 2, 1, 1, 1, 1, 0, 0, 1, 1), outputs=3, activation=None, count=1):
        return _core.packed_layers(x, residual, [(w, bias, window, outputs, 0, 9, activation)] * count)

    good = {"x": cx.ones((1, 2, 2, 4)), "w": cx.ones((1, 4, 16, 1)), "bias": cx.ones(16)}
    assert (run(**good) == 5).all()
    with pytest.raises(ValueError, match="packed kernel"):
        run(**good | {name: bad()})
