"""Zeros, infinities, NaNs, large logits and long sums."""

import numpy as np
import pytest
from arrays import assert_close, differentiate, f16, f32
from numpy import inf, nan

import chainer.functions as F
import chainerx


def test_a_power_of_zero_has_a_finite_gradient(device):
    _, gx = differentiate(device, lambda x: x**0 + x**1 + x**2, f32([0, -3]))
    assert_close(gx, [1, -5])
    _, gx, gp = differentiate(device, lambda x, p: x**p, f32([0, 2]), f32([2, 3]))
    assert_close(gx, [0, 12])
    assert_close(gp, [0, 8 * np.log(2)])


@pytest.mark.parametrize(
    ("name", "values", "slopes"),
    [
        ("sigmoid", [0, 0, 1, 1], [0, 0, 0, 0]),
        ("tanh", [-1, -1, 1, 1], [0, 0, 0, 0]),
        ("softplus", [0, 0, 100, 1e4], [0, 0, 1, 1]),
        ("elu", [-1, -1, 100, 1e4], [0, 0, 1, 1]),
    ],
)
def test_saturated_activations(device, name, values, slopes):
    y, gx = differentiate(device, getattr(F, name), f32([-1e4, -100, 100, 1e4]))
    assert_close(y, values)
    assert_close(gx, slopes)


def test_the_saturated_sigmoid_of_a_core_array():
    x = chainerx.array(f32([-1e4, -100, 100, 1e4])).require_grad()
    chainerx.backward(chainerx.sigmoid(x).sum())
    assert_close(x.grad, 0)


def test_log_softmax_ignores_a_large_offset(device):
    logits = np.array([[0.0, 1.0, 2.0], [0.0, 0.0, 0.0]])
    expected = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    y, gx = differentiate(device, F.log_softmax, f32(logits + 2**23))
    assert_close(y, expected)
    assert_close(gx, 1 - 3 * np.exp(expected), atol=1e-5)


def test_logsumexp_of_infinities(device):
    x = f32([[-inf, -inf], [inf, 0], [-inf, 3], [1e4, 1e4]])
    y, _ = differentiate(device, lambda x: F.logsumexp(x, axis=1), x)
    assert_close(y, [-inf, inf, 3, 1e4 + np.log(2)])


@pytest.mark.parametrize("position", range(4))
def test_a_maximum_passes_a_nan_on(device, position):
    x, zero = f32([1, -2, 3, -4]), f32([0, 0, 0, 0])
    x[position] = nan
    expected = np.maximum(x, 0)
    assert_close(differentiate(device, F.relu, x)[0], expected)
    for pair in [(x, zero), (zero, x)]:
        assert_close(differentiate(device, F.maximum, *pair)[0], expected)
        assert_close(device.xp.maximum(*device.send(pair)), expected)
    assert_close(differentiate(device, F.max, x)[0], nan)
    assert_close(differentiate(device, lambda x: F.max_pooling_2d(x, 2), x.reshape(1, 1, 2, 2))[0], nan)


def test_normalize_of_a_zero_row_and_of_squares_that_overflow(device):
    y, gx = differentiate(device, F.normalize, f32([[0, 0], [3, 4]]))
    assert_close(y, [[0, 0], [0.6, 0.8]])
    assert np.isfinite(gx).all()
    y, gx = differentiate(device, F.normalize, f16([[300, 400]]))
    assert_close(y, [[0.6, 0.8]], 2e-3)
    assert_close(gx, [[3.2e-4, -2.4e-4]], 5e-2)


def test_sums_over_many_rows_keep_their_precision(device):
    ones = np.ones((5000, 3), np.float16)
    assert_close(differentiate(device, lambda x: F.sum(x, axis=0), ones)[0], 5000, 1e-3)
    *_, gb = differentiate(device, F.linear, ones, ones[:2], ones[0, :2])
    assert_close(gb, 5000, 1e-3)
    tenths = np.full((1_000_000, 2), 0.1, np.float32)
    assert_close(differentiate(device, lambda x: F.sum(x, axis=0), tenths)[0], 1e5, 1e-4)


def test_float16_mean_errors_whose_totals_overflow(device):
    a = np.full((128, 256), 2, np.float16)
    assert_close(differentiate(device, F.mean_absolute_error, a, -a)[0], 4, 2e-3)
    assert_close(differentiate(device, F.mean_squared_error, a, -a)[0], 16, 2e-3)


def test_float16_batch_normalization_of_pixels(device):
    x = f16(np.random.uniform(0, 255, (4096, 2)))
    exact = x.astype(np.float64)
    y, _, _, gbeta = differentiate(device, F.batch_normalization, x, f16([1, 1]), f16([0, 0]))
    assert_close(y, (exact - exact.mean(axis=0)) / exact.std(axis=0), atol=1e-2)
    assert_close(gbeta, 4096, 1e-3)
