"""NumPy keeps a Variable's gradient, warns or raises; it only reads values in silence."""

import warnings

import numpy as np
import pytest
from arrays import assert_close, f32

import chainer
import chainer.functions as F


@pytest.fixture
def w(device):
    return chainer.Variable(device.send(f32([1, 2, 3])))


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (np.abs, 1),
        (np.square, 12),
        (np.negative, -1),
        (np.mean, 1),
        (lambda x: np.multiply(x, 2.0), 2),
        (lambda x: np.subtract(1, x), -1),
        (lambda x: np.add(x, x), 2),
        (lambda x: np.sum([x, x * 2]), 3),
    ],
)
@pytest.mark.filterwarnings("error")
def test_arithmetic_stays_in_the_graph(w, function, slope):
    function(F.sum(w)).backward()
    assert_close(w.grad, slope)


@pytest.mark.parametrize(
    "combine",
    [
        lambda xs: np.array(xs).sum(),
        lambda xs: np.asarray(xs, "f")[1],
        lambda xs: np.dot([0.5, 2], xs),
        np.mean,
        np.stack,
        lambda xs: np.linalg.norm(xs[0]),
        lambda xs: np.where(True, *xs),
    ],
)
@pytest.mark.parametrize("reduce", [F.sum, F.identity])
def test_dropping_a_gradient_warns(w, combine, reduce):
    with pytest.warns(RuntimeWarning, match="drops the gradient"):
        combine([reduce(w * w), reduce(w * 3)])


@pytest.mark.filterwarnings("error")
def test_reading_values_is_silent(w):
    ys = [w * 1, w * 2, w * 3]
    assert [a[0] for a in [np.asarray(y) for y in ys]] == [1, 2, 3]
    for y in ys:
        values = np.asarray(y)
        assert float(F.sum(y)) == np.array(y).sum() == values.sum() == np.asarray(F.sum(y))
        np.testing.assert_allclose(y, values)
    assert np.allclose(ys[0], w) and np.shape(w) == (3,) and not np.zeros_like(w).any() and not np.isnan(w).any()
    assert np.array([y.detach() for y in ys]).shape == (3, 3)
    with chainer.no_backprop_mode(), warnings.catch_warnings(action="error"):
        assert np.mean([F.sum(w), F.sum(w)]) == 6
