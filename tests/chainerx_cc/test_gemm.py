"""Matrix products at the edges of tiles, panels and blocks. Small integers make every sum exact."""

import itertools

import numpy as np
import pytest

import chainerx as cx
from chainerx import _core


def operand(rng, rows, columns, transposed):
    """A matrix inside a border of NaN, which spoils the result if it is read."""
    shape = (columns, rows) if transposed else (rows, columns)
    framed = np.full((shape[0] + 2, shape[1] + 3), np.nan, "float32")
    inner = framed[1:-1, 1:-2]
    inner[...] = rng.integers(-4, 5, shape)
    return inner.T if transposed else inner


def check(rng, m, n, k):
    for a_transposed, b_transposed in itertools.product([False, True], repeat=2):
        a, b, bias = operand(rng, m, k, a_transposed), operand(rng, k, n, b_transposed), operand(rng, 1, n, False)[0]
        x, w, shift = map(_core.from_numpy, (a, b, bias))
        expected = a.copy() @ b.copy()
        assert np.array_equal(cx.to_numpy(cx.matmul(x, w)), expected), (m, n, k)
        assert np.array_equal(cx.to_numpy(cx.linear(x, w.T, shift)), expected + bias), (m, n, k)


def test_every_tile(instruction_set):
    rng = np.random.default_rng(0)
    for shape in itertools.product([1, 2, 3, 4, 5, 6, 13], [1, 3, 8, 16, 23, 48, 64, 81], [0, 1, 37]):
        check(rng, *shape)


@pytest.mark.parametrize(
    "shape",
    [(1201, 20, 30), (9, 530, 531), (2, 700, 700), (900, 1, 900), (100, 100, 257), (90, 200, 257), (37, 21, 3001)],
    ids=str,
)
def test_blocks_and_threads(instruction_set, three_threads, shape):
    check(np.random.default_rng(0), *shape)


def test_thin_products(instruction_set):
    rng = np.random.default_rng(0)
    for few, many in itertools.product([1, 2, 3], [3, 4, 7, 9]):
        check(rng, few, many, 70)
        check(rng, many, few, 70)


def test_a_product_large_enough_for_blas():
    rng = np.random.default_rng(0)
    a, b = operand(rng, 1600, 770, False), operand(rng, 770, 771, True)
    y = cx.linear(_core.from_numpy(a), _core.from_numpy(b.T), cx.ones(771, "float32"))
    assert np.array_equal(cx.to_numpy(y), a @ b + 1)


@pytest.mark.parametrize("batch", [2, 3, 25])
def test_batches(three_threads, batch):
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 90, batch, 90)).astype("float32")
    a, b = a.transpose(1, 0, 2), b.transpose(1, 2, 0)
    assert np.array_equal(cx.to_numpy(cx.matmul(_core.from_numpy(a), _core.from_numpy(b))), a @ b)
