import numpy as np
import pytest
import windows
from table import Op, floats, routine_tests

import chainerx as cx


def records(shape, axis):
    channels = tuple(size for i, size in enumerate(shape) if i not in axis)
    inputs = [floats(shape=shape), floats(0.5, 2, channels), floats(shape=channels)]
    statistics = [floats(shape=channels), floats(0.5, 2, channels)]

    def batch_norm(*arrays, axis):
        return cx.batch_norm(*arrays, None, None, axis=axis)

    yield Op(batch_norm, windows.batch_norm, inputs, {"axis": axis}, condition=4)
    yield Op("fixed_batch_norm", windows.batch_norm, inputs + statistics, {"axis": axis})


CASES = [((6, 3), (0,)), ((3, 2, 2, 3), (0, 2, 3)), ((3, 3, 2), (0, 1)), ((2, 6, 2), (1,)), ((2, 7), (1,))]
test_routine = routine_tests([op for case in CASES for op in records(*case)])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(200, 150), (70, 131, 3), (9, 21, 49), (2, 3, 5000)])
@pytest.mark.parametrize("offset", [0, 1000])
def test_larger_arrays(shape, offset, dtype, instruction_set, three_threads):
    rng = np.random.default_rng(0)
    axis = (0, *range(2, len(shape)))
    x, gy, gamma, beta = (rng.standard_normal(s).astype(dtype) for s in (shape, shape, shape[1], shape[1]))
    x += offset
    inputs = [cx.array(a).require_grad() for a in (x, gamma, beta)]
    mean, var = cx.ones(shape[1], dtype), cx.ones(shape[1], dtype)
    y = cx.batch_norm(*inputs, mean, var, 1e-3, 0.25, axis)
    found = [y, mean, var, *cx.grad([y], inputs, grad_outputs=[cx.array(gy)])]

    x, gy = x.astype(float) - offset, gy.astype(float)  # The subtraction is exact, and keeps the reference so.
    deviation = np.sqrt(x.var(axis, keepdims=True) + 1e-3)
    unit = (x - x.mean(axis, keepdims=True)) / deviation
    slope = gy - gy.mean(axis, keepdims=True) - unit * (gy * unit).mean(axis, keepdims=True)
    wanted = [
        windows.batch_norm(x, gamma, beta, eps=1e-3, axis=axis),
        0.25 + 0.75 * (x.mean(axis) + offset),
        0.25 + 0.75 * x.var(axis, ddof=1),
        slope * np.expand_dims(gamma, axis) / deviation,
        (gy * unit).sum(axis),
        gy.sum(axis),
    ]
    # The mean itself is rounded to the dtype, so the error grows with it, but not with its square.
    tolerance = np.finfo(dtype).eps * (20 + offset)
    for a, want in zip(found, wanted):
        np.testing.assert_allclose(cx.to_numpy(a), want, rtol=0, atol=tolerance * abs(want).max())


def test_fixed_statistics_that_need_no_gradient():
    x, gamma, beta = (cx.array(a, "float32").require_grad() for a in ([[1, 2], [5, 8]], [3, 4], [0, 0]))
    cx.fixed_batch_norm(x, gamma, beta, cx.array([1.0, 2.0]), cx.array([4.0, 16.0]), 0).sum().backward()
    assert (x.grad.tolist(), gamma.grad.tolist(), beta.grad.tolist()) == ([[1.5, 1], [1.5, 1]], [2, 1.5], [2, 2])


@pytest.mark.parametrize("parameters", ["float16", "float32"])
def test_float16_is_summed_in_float32(parameters):
    x = np.random.default_rng(0).uniform(0, 255, (4096, 2)).astype("float16")
    gamma, beta, mean, var = (cx.ones(2, parameters) for _ in range(4))
    y = cx.batch_norm(cx.array(x), gamma, beta, mean, var, decay=0)
    assert y.dtype == "float16"
    np.testing.assert_allclose(cx.to_numpy(y), windows.batch_norm(x.astype(float), np.ones(2), np.ones(2)), atol=2e-3)
    np.testing.assert_allclose(cx.to_numpy(var), x.astype(float).var(0, ddof=1), rtol=1e-3)


def test_strided_running_statistics_are_updated():
    running = cx.zeros((2, 2), "float64")
    cx.batch_norm(cx.array([[1, 2], [3, 6]], "float32"), cx.ones(2), cx.ones(2), running[:, 0], running[:, 1], decay=0)
    assert running.tolist() == [[2, 2], [4, 8]]


def test_an_empty_batch_changes_nothing():
    gamma, mean, var = cx.ones(3).require_grad(), cx.ones(3), cx.ones(3)
    cx.batch_norm(cx.ones((0, 3)), gamma, cx.ones(3), mean, var).sum().backward()
    assert (mean.tolist(), var.tolist(), gamma.grad.tolist()) == ([1] * 3, [1] * 3, [0] * 3)


@pytest.mark.parametrize("routine", [cx.batch_norm, cx.fixed_batch_norm])
@pytest.mark.parametrize("wrong", range(4))
def test_bad_parameters_change_nothing(routine, wrong):
    parameters = [cx.ones(4 if i == wrong else 3) for i in range(4)]
    with pytest.raises(cx.DimensionError, match=r"has shape \(4,\)"):
        routine(cx.zeros((2, 3)), *parameters)
    assert all((a == 1).all() for a in parameters)
    parameters[wrong] = cx.ones(3, "int32")
    with pytest.raises(cx.DtypeError):
        routine(cx.zeros((2, 3)), *parameters)
