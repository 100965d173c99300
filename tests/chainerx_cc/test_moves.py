"""Copies, broadcasts, gathers and running sums at sizes that reach the tiled and threaded paths."""

import itertools
import operator

import numpy as np
import pytest

import chainerx as cx
from chainerx import _core

SHAPES = [(2, 3, 5), (17, 9, 35), (3, 300, 90), (70, 1, 1031), (40, 600, 3)]


def values(shape, dtype):
    return np.random.default_rng(0).integers(1, 100, shape).astype(dtype)


def unaligned(a):
    shifted = np.empty(a.nbytes + 1, "uint8")[1:].view(a.dtype).reshape(a.shape)
    shifted[...] = a
    return shifted


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64"])
def test_copies_between_any_layouts(instruction_set, three_threads, dtype):
    for shape, axes in itertools.product(SHAPES, itertools.permutations(range(3))):
        a = values(shape, dtype)
        for source in (a, a[::-1, :, 1:], a[..., ::2], np.broadcast_to(a[..., :1], shape), unaligned(a)):
            view = source.transpose(axes)
            assert np.array_equal(cx.to_numpy(_core.from_numpy(view).copy()), view)
            assert np.array_equal(cx.to_numpy(_core.from_numpy(view).astype("int32")), view)
            frame = np.zeros([n + 2 for n in source.shape], dtype)
            _core.assign(_core.from_numpy(frame[1:-1, 1:-1, 1:-1].transpose(axes)), cx.array(view.copy()))
            assert np.array_equal(frame, np.pad(source, 1))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_broadcasts(instruction_set, three_threads, dtype):
    for shape, kept in itertools.product(SHAPES, itertools.product([None, 1], repeat=3)):
        a = values(shape, dtype)
        b = a[tuple(map(slice, kept))] + 1
        for function, (x, y) in itertools.product(
            [operator.sub, operator.truediv], [(a, b), (b, a), (b, unaligned(a))]
        ):
            assert np.array_equal(cx.to_numpy(function(_core.from_numpy(x), _core.from_numpy(y))), function(x, y))
        assert np.array_equal(cx.to_numpy(_core.from_numpy(a.T) - _core.from_numpy(b.T)), a.T - b.T)
        assert np.array_equal(cx.to_numpy(3 - _core.from_numpy(b.T)), 3 - b.T)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_along_an_axis(three_threads, shape, axis):
    a = values(shape, "float32")
    x, indices = cx.array(a), np.random.default_rng(1).integers(0, shape[axis], shape[axis])
    assert np.array_equal(cx.to_numpy(cx.cumsum(x, axis)), a.cumsum(axis))
    assert np.array_equal(cx.to_numpy(x.take(cx.array(indices), axis)), a.take(indices, axis))
    for dtype in ("int8", "float16"):
        assert np.array_equal(cx.to_numpy(x.astype(dtype).max(axis)), a.max(axis))
    assert np.array_equal(cx.to_numpy(x.astype("uint8").sum(axis)), a.sum(axis))
    expected = a.copy()
    np.add.at(expected, (slice(None),) * axis + (indices,), a)
    assert np.array_equal(cx.to_numpy(_core.add_at(x, cx.array(indices), axis, x)), expected)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_large_copies_from_numpy_start_on_a_cache_line(dtype):
    for rows in range(60, 70):
        a = values((rows, 67), dtype)
        x = cx.array(a)
        assert (x.data_ptr % 64, x.offset, x.data_size) == (0, 0, a.nbytes)
        assert np.array_equal(cx.to_numpy(x), a)
        assert not np.shares_memory(cx.to_numpy(x, copy=False), a)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8"])
@pytest.mark.parametrize("width", [1, 2, 3, 5, 7, 8, 63, 64, 1500])
def test_broadcasting_over_many_rows(instruction_set, three_threads, dtype, width):
    rng = np.random.default_rng(width)
    rows = 70_001 // width
    x = rng.integers(-9, 9, (3, rows, width)).astype("float32")
    for shape in [(width,), (3, 1, width), (rows, 1), (3, 1, 1)]:
        y = rng.integers(-9, 9, shape).astype(dtype)
        np.testing.assert_array_equal(cx.to_numpy(cx.array(x) - cx.array(y)), x - y)
        np.testing.assert_array_equal(cx.to_numpy(cx.array(y)[..., ::-1] * cx.array(x)), y[..., ::-1] * x)
