"""The derivatives of a pseudo-inverse that cuts singular values off."""

import numpy as np
import pytest

import chainerx as cx


def with_singular_values(values, m, n):
    u, v = (np.linalg.qr(np.random.randn(side, len(values)))[0] for side in (m, n))
    return u * values @ v.T


@pytest.mark.parametrize(
    ("values", "m", "n"),
    [([16.8, 3.5], 3, 2), ([2, 2, 1, 1], 4, 5), ([1, 0.62, 0.58], 3, 3), ([1, 0, 0], 4, 3), ([1, 0.9], 2, 3)],
)
def test_both_orders_against_finite_differences(values, m, n):
    a = np.stack([with_singular_values(values, m, n), 3 * with_singular_values(np.square(values), m, n)])
    gy, direction = np.random.randn(2, n, m), np.random.randn(2, m, n)

    def derivatives(a):
        x = cx.array(a).require_grad()
        y = (cx.linalg.pinv(x, rcond=0.6) * cx.array(gy)).sum()
        (gx,) = cx.grad([y], [x], enable_double_backprop=True)
        slope = (gx * cx.array(direction)).sum()
        return np.array([float(y), float(slope), float((cx.grad([slope], [x])[0] * cx.array(direction)).sum())])

    step = 1e-6
    numerical = (derivatives(a + step * direction) - derivatives(a - step * direction)) / (2 * step)
    np.testing.assert_allclose(derivatives(a)[1:], numerical[:2], 1e-5)


@pytest.mark.parametrize("shape", [(3, 2), (0, 2)])
def test_nothing_is_kept(shape):
    x = cx.zeros(shape, "float32").require_grad()
    cx.linalg.pinv(x, rcond=0.5).sum().backward()
    assert not x.grad.any()
