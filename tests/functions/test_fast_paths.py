"""The kernels that stand in for sorting, LAPACK, SciPy and composites agree with NumPy and SciPy at real sizes."""

import numpy as np
import pytest
from arrays import assert_close, differentiate
from scipy import special

import chainer
import chainer.functions as F
import chainerx as cx


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize(("n", "k"), [(1, 1), (9, 9), (40, 0), (40, 3), (1000, 1), (1031, 20), (3000, 900)])
def test_topk_is_a_stable_sort_with_nan_largest(instruction_set, three_threads, n, k, largest):
    rng = np.random.default_rng(0)
    few_values = rng.choice([-np.inf, -1, -0.0, 0.0, 2, np.inf, np.nan], (8, n))
    seldom_nan = np.where(rng.random((8, n)) < 0.02, np.nan, rng.standard_normal((8, n)))
    floats = np.concatenate([few_values, seldom_nan, [np.arange(n), -np.arange(n), np.full(n, np.nan)]])
    for x in [floats, floats.astype("float32"), floats.astype("float16"), 2**60 + rng.integers(-9, 9, (5, n))]:
        order = n - 1 - x[:, ::-1].argsort(1, "stable")[:, ::-1] if largest else x.argsort(1, "stable")
        values, indices = F.topk(x.T, k, 0, largest)
        np.testing.assert_array_equal(indices.array.T, order[:, :k])
        np.testing.assert_array_equal(values.array.T, np.take_along_axis(x, order[:, :k], 1))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("function", "reference", "exact"),
    [(F.lgamma, special.gammaln, "loggamma"), (F.digamma, special.digamma, "digamma")],
)
def test_gamma_functions(instruction_set, three_threads, function, reference, exact, dtype):
    mpmath = pytest.importorskip("mpmath")
    wholes = np.arange(-5, 15)
    edges = [*wholes, *(wholes + 0.5), *(wholes + 1e-6), *(wholes - 1e-6), -0.0, -1e-30, -1e20, np.inf, np.nan]
    x = np.concatenate([np.linspace(-30, 30, 701) + 1e-3, np.logspace(-35, 35, 300), edges]).astype(dtype)
    eps, expected = np.finfo(dtype).eps, reference(x.astype("float64"))
    # SciPy loses digits beside the zeros and the poles.
    near = np.isfinite(expected) & (abs(x) > 1e-3) & (abs(x) < 31)
    expected[near] = [float(getattr(mpmath, exact)(float(item)).real) for item in x[near]]
    # Where a reflection's two terms cancel, the error is that of the terms.
    for part, absolute in [(x > 0, 0 if function is F.lgamma else 2e-15), (~(x > 0), 3e-14)]:
        assert_close(function(x[part]), expected[part], 1e-14 + eps, absolute)


@pytest.mark.parametrize("n", [0, 1, 2, 5, 8, 19, 64, 257])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_determinants_and_inverses(instruction_set, three_threads, n, dtype):
    rng = np.random.default_rng(0)
    a = (np.linalg.qr(rng.standard_normal((7, n, n)))[0] * rng.uniform(0.5, 2, n)).astype(dtype).swapaxes(1, 2)
    tolerance = 1e-6 if dtype == "float32" else 1e-12
    assert_close(F.batch_det(a), np.linalg.det(a.astype("float64")), tolerance, 0)
    assert_close(F.batch_inv(a), np.linalg.inv(a.astype("float64")), 0, tolerance)
    assert F.batch_inv(a).dtype == F.batch_det(a).dtype == dtype


def test_singular_huge_and_nan_matrices():
    a = np.array([[[0, 1], [1, 0]], [[1, 2], [2, 4]], [[np.nan, 1], [0, 1]]])
    np.testing.assert_array_equal(F.batch_det(a).array, [-1, 0, np.nan])
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        F.batch_inv(a)
    assert_close(F.det(np.diag([1e200, 1e200, 1e-200, 1e-200])), 1)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((70_001,), None),
        ((300, 301), 0),
        ((300, 301), 1),
        ((9, 200, 11), 1),
        ((9, 5, 700), (0, 2)),
        ((4, 5, 6, 7), (1, 3)),
    ],
)
@pytest.mark.parametrize("offset", [0, 1e4])
def test_variance_far_from_zero(instruction_set, three_threads, shape, axis, offset):
    x = (offset + np.random.default_rng(0).standard_normal(shape)).astype("float32")
    wide = x.astype("float64")
    y, gx = differentiate(chainer.get_device("@numpy"), lambda x: F.var(x, axis), x)
    assert_close(y, wide.var(axis), 1e-6, 0)
    assert_close(gx * (x.size / y.size / 2), wide - wide.mean(axis, keepdims=True), 0, 1e-6 + 1e-7 * offset)
    assert not F.var(np.full(shape, offset + 0.1, "float32"), axis).array.any()


@pytest.mark.parametrize("index_type", ["int8", "int32", "int64"])
@pytest.mark.parametrize("width", [1, 5, 40])
def test_gathering_and_scattering_many_rows(three_threads, index_type, width):
    rng = np.random.default_rng(0)
    table, rows = rng.standard_normal((100, width), "f"), rng.integers(-100, 100, 9000).astype(index_type)
    addends, expected = rng.standard_normal((9000, width), "f"), table.copy()
    np.add.at(expected, rows, addends)  # It adds in order too, so the sums are equal to the bit.
    np.testing.assert_array_equal(F.scatter_add(table, rows, addends).array, expected)
    np.testing.assert_array_equal(F.embed_id(rows, table).array, table[rows])
    rows[8000] = 100
    for function in lambda: F.scatter_add(table, rows, addends), lambda: cx.array(table).take(rows, 0):
        with pytest.raises(IndexError, match="index 100"):
            function()


@pytest.mark.parametrize(
    "shape",
    [(5, 1), (4, 2), (37, 1024), (3, 7, 420), (9, 49), (5, 22), (1, 512), (0, 8), (1, 4096), (2, 5 * 7**4), (30, 9000)],
    ids=str,
)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("name", ["fft", "ifft"])
def test_fourier_transforms(instruction_set, three_threads, name, dtype, shape):
    parts = np.random.default_rng(0).standard_normal((*shape, 2)).astype(dtype)
    z = getattr(np.fft, name)(parts.astype("float64") @ [1, 1j])
    for actual, expected in zip(getattr(F, name)((parts[..., 0], parts[..., 1])), (z.real, z.imag)):
        assert actual.dtype == dtype
        assert_close(actual, expected, 0, 4 * np.finfo(dtype).eps * abs(z).max(initial=0))


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_take_along_each_axis(three_threads, axis):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((41, 43, 47)).T
    length = x.shape[axis]
    indices = rng.integers(-length, length, (*x.shape[:axis], 50, *x.shape[axis + 1 :]))
    np.testing.assert_array_equal(F.take_along_axis(x, indices, axis).array, np.take_along_axis(x, indices, axis))
    indices[1, 1, 1] = length
    with pytest.raises(IndexError):
        F.take_along_axis(x, indices, axis)
