"""What is ignored or hidden changes no result, and an infinity on the right side costs nothing."""

import numpy as np
import pytest
from arrays import assert_close, differentiate, f32, floats, i32

import chainer.functions as F


@pytest.mark.parametrize("junk", [-np.inf, np.inf, np.nan])
@pytest.mark.parametrize("options", [{}, {"label_smoothing": 0.1}, {"class_weight": f32([1, 2, 3])}])
def test_an_ignored_label_has_no_gradient(device, junk, options):
    x, t = floats(3, 3), i32([0, -1, 2])
    expected = differentiate(device, lambda x, t: F.softmax_cross_entropy(x, t, **options), x, t)
    x[1] = junk
    for actual, same in zip(
        differentiate(device, lambda x, t: F.softmax_cross_entropy(x, t, **options), x, t), expected
    ):
        assert_close(actual, same)


def test_sigmoid_loss_of_infinite_logits(device):
    x, t = f32([-np.inf, np.inf, 0, np.inf, np.nan]), i32([0, 1, 1, 0, -1])
    loss, gx = differentiate(device, lambda x, t: F.sigmoid_cross_entropy(x, t, reduce="no"), x, t)
    assert_close(loss, [0, 0, np.log(2), np.inf, 0])
    assert_close(gx, [0, 0, -0.5, 1, 0])


@pytest.mark.parametrize("junk", [np.inf, np.nan])
@pytest.mark.parametrize("mask", [np.arange(5) < 3, f32([0, 0, 0, -np.inf, -np.inf]), None])
def test_attention_ignores_hidden_keys_and_values(device, mask, junk):
    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, None if mask is None else device.send(mask), mask is None)

    q, k, v = floats(3, 4), floats(5, 4), floats(5, 2)
    expected = differentiate(device, attend, q, k, v)
    k[3:] = v[3:] = junk
    for actual, same in zip(differentiate(device, attend, q, k, v), expected):
        assert_close(actual, same)


def test_attention_shows_a_nan_to_the_queries_that_see_it():
    q, k, v = floats(3, 4), floats(3, 4), floats(3, 2)
    v[1] = np.nan
    y = F.scaled_dot_product_attention(q, k, v, causal=True).array
    assert_close(y[0], v[0])
    assert np.isnan(y[1:]).all()
