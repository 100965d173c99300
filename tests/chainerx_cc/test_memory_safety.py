"""Operations that a careless core would answer with a crash or with corrupted memory."""

import gc
import multiprocessing

import numpy as np
import pytest
from arrays import assert_close, f32
from isolated import isolated

import chainerx as cx


def test_in_place_arithmetic_on_overlapping_views(device):
    data = f32(np.arange(9).reshape(3, 3))
    a, b = device.send(data.copy()), device.send(data.copy())
    a += a.T
    b -= b[0]
    assert_close(a, data + data.T)
    assert_close(b, data - data[0])


@pytest.mark.parametrize("create", [cx.empty, cx.zeros])
def test_negative_and_overflowing_shapes(create):
    assert create((2, 0), "float32").size == 0
    for shape in [(2**32, 2**32), (2**62, 4), (2**62 + 1,), (-2, -2)]:
        with pytest.raises(cx.DimensionError):
            create(shape, "float32")


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integer_division_by_zero_and_minus_one(dtype):
    least = int(np.iinfo(dtype).min)
    x, y = cx.array([7, least, -7], dtype), cx.array([0, -1, 2], dtype)
    assert (x // y).tolist() == [0, least, -4]
    assert (x % y).tolist() == [0, 0, 1]


def test_frombuffer_shares_its_buffer():
    raw = multiprocessing.RawArray("f", [1, 2, 3])
    a = cx.frombuffer(raw, dtype="float32")
    raw[0] = 5
    assert_close(a, [5, 2, 3])


def test_frombuffer_keeps_its_buffer_alive():
    a = cx.frombuffer(bytearray(np.ones(2**20, np.float32).tobytes()), dtype="float32")
    gc.collect()
    _in_its_place = [np.full(2**20, 7, np.float32) for _ in range(4)]
    assert_close(a, 1)


@isolated
def test_a_very_long_chain_is_freed_before_or_after_backward():
    x = cx.zeros((1,), "float64").require_grad()
    y = sum([1] * 100_000, x)
    del y
    y = sum([1] * 200_000, x)
    assert_close(y, [200_000])
    cx.backward(y)
    del y
    assert_close(x.grad, [1])
