"""Rotary embedding against complex multiplication."""

import numpy as np
import pytest
from table import Op, floats, function_tests, ints

import chainer.functions as F
from chainer.utils.type_check import InvalidType


def rotary_embedding(x, positions=0, base=10000.0, interleaved=False):
    half = x.shape[-1] // 2
    first, second = (slice(0, None, 2), slice(1, None, 2)) if interleaved else (slice(half), slice(half, None))
    if np.ndim(positions) == 0:
        positions = positions + np.arange(x.shape[-2])
    turned = (x[..., first] + 1j * x[..., second]) * np.exp(
        1j * positions[..., None] / base ** (np.arange(half) / half)
    )
    y = np.empty_like(x)
    y[..., first], y[..., second] = turned.real, turned.imag
    return y


X = floats(shape=(2, 2, 3, 4))

test_table = function_tests(
    [
        Op("rotary_embedding", rotary_embedding, [X]),
        Op("rotary_embedding", rotary_embedding, [X, 100_000], {"interleaved": True}),
        Op("rotary_embedding", rotary_embedding, [X, ints(0, 100_000, (2, 1, 3))], {"base": 50}),
        Op("rotary_embedding", rotary_embedding, [floats(shape=(3, 6)), ints(0, 9, (3,)), 7.0, True], id="interleaved"),
    ]
)


def test_no_tokens(device):
    assert F.rotary_embedding(device.send(np.ones((2, 0, 4), "f")), 3).shape == (2, 0, 4)


@pytest.mark.parametrize(
    ("shape", "positions", "message"),
    [
        ((2, 3), 0, "even number"),
        ((2, 2, 3, 4), np.zeros((2, 3), int), "one axis or 3"),
        ((1, 4), np.arange(3), "broadcast"),
    ],
)
def test_shapes_that_do_not_fit(shape, positions, message):
    with pytest.raises(InvalidType, match=message):
        F.rotary_embedding(np.ones(shape, "f"), positions)
