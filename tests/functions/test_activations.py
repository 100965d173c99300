"""Activation functions against their formulas."""

import numpy as np
import pytest
from scipy import special
from table import Op, floats, function_tests

import chainer
import chainer.functions as F
from chainer.utils.type_check import InvalidType

FAR = [0.0, -100, 100, -1e4, 1e4, np.nan]
x3 = floats(-3, 3, (2, 4, 3), avoid=[0, 1, -2.5, 2.5])
x = np.zeros((2, 3), "float32")


def leaky(x, slope):
    return np.where(x > 0, x, slope * x)


def elu(x, alpha=1.0):
    return np.where(x > 0, x, alpha * np.expm1(x))


test_activation = function_tests(
    [
        Op("relu", lambda x: np.maximum(x, 0), x3, edges=[*FAR, np.inf, -np.inf]),
        Op("relu6", lambda x: np.clip(x, 0, 6), floats(-2, 8, avoid=[0, 6]), edges=FAR),
        Op("clipped_relu", lambda x, z: np.clip(x, 0, z), [x3, 1.0]),
        Op("crelu", lambda x, axis: np.maximum(np.concatenate([x, -x], axis), 0), [x3, -1]),
        Op("leaky_relu", leaky, [x3, 0.3], edges=FAR),
        Op("leaky_relu", leaky, [x3, -0.3], id="leaky_relu-negative-slope"),
        Op("prelu", lambda x, w: leaky(x, w[:, None]), [x3, floats(shape=(4,))]),
        Op("prelu", leaky, [x3, floats(shape=())], id="prelu-one-slope"),
        Op("rrelu", lambda x, r: leaky(x, r), x3, {"r": floats(0.1, 0.3, (2, 4, 3))}, order=0),
        Op("rrelu", None, x3, dtypes=["float64"]),
        Op("elu", elu, [x3, 2.0], edges=FAR),
        Op("selu", lambda x: 1.0507009873554805 * elu(x, 1.6732632423543772), x3, edges=FAR),
        Op("gelu", lambda x: x * special.ndtr(x), x3, edges=FAR),
        Op("gelu", None, x3, {"approximate": "tanh"}),
        Op("tanh", np.tanh, x3, edges=FAR),
        Op("sigmoid", special.expit, x3, edges=FAR),
        Op("hard_sigmoid", lambda x: np.clip(0.2 * x + 0.5, 0, 1), x3, edges=FAR),
        Op("silu", lambda x: x * special.expit(x), x3, edges=FAR),
        Op("swish", lambda x, beta: x * special.expit(beta * x), [x3, floats(shape=(4, 3))]),
        Op("softplus", lambda x, beta: np.logaddexp(0, beta * x) / beta, [x3, 2.0], edges=FAR),
        Op("softmax", lambda x: special.softmax(x, 1), x3),
        Op("softmax", special.softmax, x3, {"axis": -1}),
        Op("log_softmax", lambda x: special.log_softmax(x, 1), x3, edges=[-1e4, 0, 1e4]),
        Op("maxout", lambda x, n: x.reshape(2, 2, 2, 3).max(2), [x3, 2]),
        Op("maxout", lambda x, n, axis: x.max(2, keepdims=True), [x3, 3], {"axis": -1}),
    ]
)


@pytest.mark.parametrize("device", ["@numpy", "native:0"])
@pytest.mark.parametrize(
    ("function", "points", "slopes"),
    [
        (F.relu, [0], [0]),
        (F.leaky_relu, [0], [0.2]),
        (F.relu6, [0, 6], [0, 0]),
        (F.hard_sigmoid, [-2.5, 2.5], [0, 0]),
        (lambda x: F.clip(x, 0, 1), [0, 1], [1, 1]),
        (lambda x: F.elu(x, 2.0), [-1e4, 0, 100, 1e4], [0, 2, 1, 1]),
        (F.sigmoid, [-1e4, -100, 100, 1e4], [0, 0, 0, 0]),
        (F.tanh, [-1e4, -100, 100, 1e4], [0, 0, 0, 0]),
        (F.softplus, [-1e4, -100, 100, 1e4], [0, 0, 1, 1]),
        (F.silu, [-1e4, 1e4], [0, 1]),
        (F.gelu, [-1e4, 1e4], [0, 1]),
    ],
)
def test_gradients_at_corners_and_far_out(function, points, slopes, device):
    v = chainer.Variable(chainer.get_device(device).send(np.array(points, "float32")))
    F.sum(function(v)).backward()
    np.testing.assert_allclose(chainer.get_device("@numpy").send(v.grad), slopes, atol=1e-7)


def test_rrelu_draws_its_slopes_only_in_training():
    minus = -np.ones(1000, "float32")
    y, r = F.rrelu(chainer.Variable(minus), 0.25, 0.5, return_r=True)
    np.testing.assert_array_equal(y.array, -r)
    np.testing.assert_array_equal(y.creator.r, r)
    assert 0.25 <= r.min() < 0.26 and 0.49 < r.max() <= 0.5
    with chainer.using_config("train", False):
        np.testing.assert_array_equal(F.rrelu(minus, 0.25, 0.5).array, -0.375)


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (InvalidType, lambda: F.relu(x.astype("int32"))),
        (InvalidType, lambda: F.softmax(x[0])),
        (InvalidType, lambda: F.crelu(x, 2)),
        (InvalidType, lambda: F.prelu(x, x[:, 0])),
        (InvalidType, lambda: F.swish(x, np.ones(3))),
        (InvalidType, lambda: F.maxout(x, 2)),
        (InvalidType, lambda: F.rrelu(x, r=x[0])),
        (ValueError, lambda: F.maxout(x, 0)),
        (ValueError, lambda: F.clipped_relu(x, 0.0)),
        (ValueError, lambda: F.gelu(x, "fast")),
        (ValueError, lambda: F.rrelu(x, 0.5, 0.1)),
        (ValueError, lambda: F.rrelu(x, train=True)),
        (TypeError, lambda: F.rrelu(x, slope=1)),
    ],
)
def test_bad_arguments(error, call):
    with pytest.raises(error):
        call()


@pytest.mark.parametrize("function", [F.gelu, lambda x: F.gelu(x, approximate="tanh"), F.silu])
def test_gates_at_infinity(device, function):
    x = chainer.Variable(device.send(np.array([-np.inf, np.inf], np.float32)))
    y = function(x)
    (gx,) = chainer.grad([y], [x])
    np.testing.assert_array_equal(np.asarray(y.array), [0, np.inf])
    np.testing.assert_array_equal(np.asarray(gx.array), [0, 1])
