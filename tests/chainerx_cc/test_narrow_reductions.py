"""Reductions of dtypes that are widened a block at a time."""

import numpy as np
import pytest

import chainerx as cx


@pytest.mark.parametrize("shape", [(3, 5, 2), (2, 70_001), (70_001, 2), (300, 700), (3, 40, 300), (2, 5000, 3)])
@pytest.mark.parametrize("dtype", ["uint8", "int32", "float16"])
def test_against_numpy(shape, dtype, three_threads):
    x = np.random.randint(0, 2, shape).astype(dtype)
    x.flat[np.random.randint(0, x.size, 300)] = np.random.randint(0, 9, 300)
    for axis in None, *range(x.ndim):
        for name in "max", "min", "argmax", "argmin":
            np.testing.assert_array_equal(getattr(cx.array(x), name)(axis), getattr(x, name)(axis))
        np.testing.assert_allclose(cx.array(x).mean(axis), x.mean(axis, float), 1e-3 if dtype == "float16" else 1e-6)


def test_the_first_nan_is_the_extreme():
    x = np.zeros((9000, 2), "float16")
    x[[5000, 8000], 1] = np.nan
    assert cx.array(x).argmax(0).tolist() == cx.array(x.T.copy()).argmin(1).tolist() == [0, 5000]
