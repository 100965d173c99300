"""Constant inputs to normalizations, and sizes that no machine could serve."""

import numpy as np
import pytest
from arrays import assert_close, f32

import chainer.functions as F

CONSTANTS = f32([100.1, 254.7, 1234.56, -7.7e8])


def batch_renormalization(x, ones, zeros):
    return F.batch_renormalization(x, ones(4), zeros(4), 1, 0, running_mean=zeros(4), running_var=ones(4))


@pytest.mark.parametrize(
    "normalize",
    [
        lambda x, ones, zeros: F.layer_normalization(x, ones(765), zeros(765)),
        lambda x, ones, zeros: F.group_normalization(x, 4, ones(4), zeros(4)),
        lambda x, ones, zeros: F.batch_normalization(x, ones(4), zeros(4)),
        lambda x, ones, zeros: F.batch_normalization(x[..., None], ones(4), zeros(4), axis=(0, 2, 3)),
        lambda x, ones, zeros: F.decorrelated_batch_normalization(x, groups=2),
        lambda x, ones, zeros: F.var(x, 2),
        batch_renormalization,
    ],
)
def test_a_constant_is_normalized_to_zero(device, instruction_set, normalize):
    x = device.send(np.tile(CONSTANTS[:, None], (3, 1, 765)))
    y = normalize(x, lambda n: device.send(np.ones(n, "f")), lambda n: device.send(np.zeros(n, "f")))
    assert_close(y, 0)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: F.adaptive_average_pooling_2d(x, 2**64),
        lambda x: F.adaptive_average_pooling_2d(x, 10**6),
        lambda x: F.spatial_pyramid_pooling_2d(x, 2**40, "max"),
        lambda x: F.split_axis(x[:0], 2**40, 0),
    ],
)
def test_an_absurd_size_is_refused_at_once(call):
    with pytest.raises(ValueError, match=r"too large|too many"):
        call(np.ones((1, 1, 3, 3), "f"))


def test_a_response_window_wider_than_the_channels():
    x = np.random.rand(2, 3, 2, 2)
    expected = x / (2 + 1e-4 * (x * x).sum(1, keepdims=True)) ** 0.75
    assert_close(F.local_response_normalization(x, 2**40), expected)
