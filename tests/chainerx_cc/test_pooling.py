import numpy as np
import pytest
import windows
from table import Op, floats, routine_tests

import chainerx as cx
from chainerx import _core

IMAGES = floats(shape=(2, 2, 5, 4))

test_routine = routine_tests(
    [
        Op("max_pool", windows.max_pool, IMAGES, {"ksize": 2}, edges=[np.nan, -np.inf]),
        Op("max_pool", windows.max_pool, IMAGES, {"ksize": (3, 2), "stride": 2, "pad": 1, "cover_all": True}),
        Op("max_pool", windows.max_pool, floats(shape=(1, 2, 3, 4, 3)), {"ksize": 2, "stride": 1}),
        Op("average_pool", windows.average_pool, IMAGES, {"ksize": 2}, edges=[np.inf, 6e4]),
        Op("average_pool", windows.average_pool, IMAGES, {"ksize": (5, 4)}),
        Op("average_pool", windows.average_pool, IMAGES, {"ksize": 3, "stride": 2, "pad": 1}),
        Op("average_pool", windows.average_pool, IMAGES, {"ksize": 3, "stride": 1, "pad": 2, "pad_mode": "zero"}),
    ]
)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "ksize", "stride", "pad"),
    [((3, 7, 9, 11), 2, 2, 0), ((1, 18, 91, 60), 3, 2, 1), ((2, 9, 7001), 2, 5, 6), ((2, 5, 4, 5, 6), 3, 1, 1)],
)
def test_max_pool_chooses_the_first_largest_or_nan(shape, ksize, stride, pad, dtype, instruction_set, three_threads):
    rng = np.random.default_rng(0)
    x = rng.choice([-np.inf, -1, 0, 2, np.nan], shape, p=[0.2, 0.3, 0.3, 0.15, 0.05]).astype(dtype)
    taps = windows.columns(x, ksize, stride, pad, True, fill=-np.inf)
    x = cx.array(x).require_grad()
    y, indices = _core.max_pool_with_indices(x, ksize, stride, pad, True)
    np.testing.assert_array_equal(cx.to_numpy(y), taps.max(2))
    np.testing.assert_array_equal(cx.to_numpy(indices), taps.argmax(2))

    gy = rng.integers(1, 9, y.shape).astype(dtype)
    spread = np.zeros_like(taps)
    np.put_along_axis(spread, taps.argmax(2, keepdims=True), gy[:, :, None], 2)
    (gx,) = cx.grad([y], [x], grad_outputs=[cx.array(gy)])
    np.testing.assert_array_equal(cx.to_numpy(gx), windows.images(spread, ksize, stride, pad, shape[2:]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_indices_that_are_no_tap_add_nothing(dtype):
    indices = cx.array([[[-1, 1, 10**9]]], "int32")
    assert _core.max_unpool(cx.ones((1, 1, 3), dtype), indices, 2, 2, 0, (6,)).tolist() == [[[0, 0, 0, 1, 0, 0]]]


@pytest.mark.parametrize("pool", [cx.max_pool, cx.average_pool])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_empty_batch(pool, dtype):
    x = cx.ones((0, 3, 4, 4), dtype).require_grad()
    y = pool(x, 2)
    y.sum().backward()
    assert (y.shape, x.grad.shape) == ((0, 3, 2, 2), x.shape)


@pytest.mark.parametrize("pool", [cx.max_pool, cx.average_pool])
def test_bad_arguments(pool):
    x = cx.ones((1, 3, 4, 3))
    for arguments in [((2, 2, 1),), (2, (1,)), (2, 1, (2,)), (0,), (5,)]:
        with pytest.raises(cx.DimensionError):
            pool(x, *arguments)
    with pytest.raises(cx.DtypeError):
        pool(x.astype("int32"), 2)
    with pytest.raises(TypeError, match="ksize"):
        pool(x, 2.5)
    with pytest.raises(ValueError, match="same"):
        pool(x, 2, pad="valid")


def test_bad_pad_mode():
    with pytest.raises(ValueError, match="pad_mode"):
        cx.average_pool(cx.ones((1, 1, 4)), 2, pad_mode="edge")
