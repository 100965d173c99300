"""Layer, group and RMS normalization."""

import numpy as np
import pytest
from table import Op, floats, function_tests

import chainer
import chainer.functions as F
from chainer.utils.type_check import InvalidType


def layer(x, gamma=None, beta=None, eps=1e-5):
    gamma, beta = 1 if gamma is None else gamma, 0 if beta is None else beta
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps) * gamma + beta


def rms(x, gamma=1, eps=1e-6):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * gamma


def group(x, groups, gamma=1, beta=0, eps=1e-5):
    z = layer(x.reshape(len(x), groups, -1), 1, 0, eps).reshape(x.shape)
    return np.moveaxis(np.moveaxis(z, 1, -1) * gamma + beta, -1, 1)


FOUR = floats(shape=(4,))
test_function = function_tests(
    [
        Op("layer_normalization", layer, [floats(shape=(3, 4)), FOUR, FOUR], condition=2),
        Op("layer_normalization", layer, [floats(shape=(2, 3, 4)), FOUR, FOUR], {"eps": 0.5}),
        Op("layer_normalization", layer, [floats(shape=(0, 4)), FOUR, FOUR], id="empty"),
        Op("rms_normalization", rms, [floats(shape=(2, 3, 4)), FOUR]),
        Op("layer_normalization", layer, [floats(shape=(3, 4))], id="layer-bare", condition=2),
        Op("layer_normalization", layer, [floats(shape=(3, 4)), None, FOUR], id="layer-shift", condition=2),
        Op("layer_normalization", layer, [floats(shape=(3, 4)), FOUR, None], id="layer-scale", condition=2),
        Op("rms_normalization", rms, [floats(shape=(3, 4))], id="rms-bare"),
        Op("group_normalization", group, [floats(shape=(2, 4, 3)), 2], id="group-bare"),
        Op("rms_normalization", rms, [FOUR, FOUR], {"eps": 0.5}),
        Op("group_normalization", group, [floats(shape=(2, 4, 3, 2)), 2, FOUR, FOUR]),
        Op("group_normalization", group, [floats(shape=(3, 4)), 2, FOUR, FOUR], {"eps": 0.5}),
        Op("group_normalization", group, [floats(shape=(2, 4, 5)), 4, FOUR, FOUR], {"eps": 0.1}),
    ]
)


@pytest.mark.parametrize(("shape", "groups"), [((700, 37), 1), ((3, 2500), 1), ((40, 6, 9, 7), 3), ((2, 4, 9001), 2)])
def test_large_on_every_instruction_set(instruction_set, three_threads, shape, groups):
    """The fused float32 gradient against the composite one in float64, on data far from zero."""
    rng = np.random.default_rng(0)
    arrays = [a.astype("float32") for a in (30 + rng.standard_normal(shape), *rng.standard_normal((2, shape[1])))]
    gy = rng.standard_normal(shape)
    results = []
    for dtype in ("float32", "float64"):
        x, gamma, beta = inputs = [chainer.Variable(a.astype(dtype)) for a in arrays]
        y = F.group_normalization(x, groups, gamma, beta)
        seed = chainer.Variable(gy.astype(dtype))
        results.append([y, *chainer.grad([y], inputs, [seed], enable_double_backprop=dtype == "float64")])
    np.testing.assert_allclose(y.array, group(x.array, groups, gamma.array, beta.array), atol=1e-10)
    for fused, composite in zip(*results):
        np.testing.assert_allclose(fused.array, composite.array, atol=2e-5 * abs(composite.array).max())


def test_float16_squares_do_not_overflow_and_parameters_may_be_wider():
    x = np.array([[[-6e4, 6e4]]], "float16")
    y = F.group_normalization(x, 1, np.full(1, 2, "float32"), np.ones(1, "float32"))
    assert y.dtype == "float16"
    assert y.array.tolist() == [[[-1, 3]]]


@pytest.mark.parametrize(
    ("groups", "channels", "error"), [(3, 4, ValueError), (0, 4, ValueError), (2.0, 4, TypeError), (2, 2, InvalidType)]
)
def test_group_normalization_refuses(groups, channels, error):
    with pytest.raises(error):
        F.group_normalization(np.ones((2, 4, 3)), groups, np.ones(channels), np.ones(channels))


@pytest.mark.parametrize("gamma", [np.ones(3), np.ones((1, 4)), np.ones(4, "float32")])
def test_layer_normalization_refuses(gamma):
    with pytest.raises(InvalidType, match="gamma"):
        F.layer_normalization(np.ones((2, 4)), gamma, np.ones(4))
