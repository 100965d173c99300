"""The elementary functions are within 4 ulp on every instruction set, from denormals to infinities."""

import functools
import itertools

import numpy as np
import pytest
from scipy import special

import chainer.functions as F
import chainerx as cx

NAMES = ["exp", "log", "tanh", "expm1", "log1p", "exp2", "log2", "log10", "sin", "cos", "tan", "sinh", "cosh", "sqrt"]
REFERENCES = {name: getattr(np, name) for name in NAMES}
REFERENCES["sigmoid"] = lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-abs(x)))
REFERENCES["erf"] = special.erf


@functools.cache
def inputs(dtype):
    """Bit patterns from every exponent, an even grid where the functions bend, and the edges of their ranges."""
    info, bits = np.finfo(dtype), np.dtype(f"u{np.dtype(dtype).itemsize}")
    limits = np.array([info.smallest_subnormal, info.tiny, info.max, 0.625, 1], dtype)
    edges = np.concatenate([limits, np.log(limits), np.log(limits[:1]) - 1, np.pi / 2 * np.arange(50).astype(dtype)])
    with np.errstate(over="ignore", under="ignore"):
        edges = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf), [np.inf, np.nan]])
    patterns = np.random.default_rng(0).integers(0, np.iinfo(bits).max, 60_000, bits).view(dtype)
    grids = [np.linspace(-end, end, 20_001) for end in (3, 105, 750)]
    return np.concatenate([patterns[~np.isnan(patterns)], *grids, edges, -edges], dtype=dtype)


def assert_within_four_ulp(y, exact, x):
    with np.errstate(all="ignore"):
        rounded = exact.astype(y.dtype)
        ulps = abs(y - exact) / abs(np.spacing(rounded))
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(y[~finite], rounded[~finite])
    assert ulps[finite].max() <= 4, x[finite][ulps[finite].argmax()]
    assert np.array_equal(np.signbit(y[finite]), np.signbit(rounded[finite]))


@functools.cache
def expected(name, dtype):
    with np.errstate(all="ignore"):
        return REFERENCES[name](inputs(dtype).astype("float64" if dtype == "float32" else np.longdouble))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, "float32") for name in REFERENCES] + [(name, "float64") for name in [*NAMES[:5], "sigmoid"]],
)
def test_within_four_ulp(instruction_set, name, dtype):
    x = inputs(dtype)
    assert_within_four_ulp(cx.to_numpy(getattr(cx, name)(cx.array(x))), expected(name, dtype), x)


def test_gelu_keeps_its_digits_in_the_left_tail(instruction_set):
    x = np.linspace(-12, 12, 100_000, dtype="float32")
    exact = x * special.ndtr(x.astype("float64"))
    # Rounding x² / 2 before the exponential costs as many ulp as that is large.
    assert (abs(F.gelu(x).array / exact - 1) <= (4 + x * x / 2) * np.finfo("float32").eps).all()


@pytest.mark.parametrize("shape", [(1, 1), (5000, 3), (301, 100), (7, 3001)], ids=str)
@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_float16_softmax_rounds_once(instruction_set, three_threads, name, shape):
    x = np.random.default_rng(0).normal(0, 3, shape[::-1]).astype("float16")
    exact = getattr(special, name)(x.T.astype("float64"), 1)
    y = cx.to_numpy(getattr(cx, name)(cx.array(x).T))
    assert y.dtype == "float16"
    np.testing.assert_allclose(y, exact, rtol=2**-11, atol=1e-6)


def test_angles_near_the_zeros_of_sine_and_cosine(instruction_set):
    x = (np.arange(700_000) * np.pi / 2).astype("float32")
    for name in ["sin", "cos", "tan"]:
        assert_within_four_ulp(cx.to_numpy(getattr(cx, name)(cx.array(x))), REFERENCES[name](x.astype("float64")), x)


def test_power(instruction_set):
    rng = np.random.default_rng(0)
    corners = np.float32([0, 1e-45, 0.5, 1, 2, 3, 2.5, 2**24 - 1, 2**31, 3e38, np.inf, np.nan])
    corners = np.concatenate([corners, -corners])
    pairs = np.float32(
        [
            *itertools.product(corners, repeat=2),
            *rng.uniform([0, -30], [20, 30], (5000, 2)),
            *rng.integers(-12, 12, (5000, 2)),
        ]
    )
    with np.errstate(all="ignore"):
        exact = np.power(*pairs.T.astype("float64"))
    assert_within_four_ulp(cx.to_numpy(cx.power(*map(cx.array, pairs.T))), exact, pairs)


def test_exact_results_are_exact(instruction_set):
    n = cx.arange(11, dtype="float32")
    for function, inverse, base in [(cx.exp2, cx.log2, 2), (lambda x: 10**x, cx.log10, 10)]:
        assert function(n).tolist() == [base**i for i in range(11)]
        assert inverse(function(n)).tolist() == n.tolist()


def test_denormals_survive_in_the_callers_arithmetic(three_threads):
    x = cx.full((300, 300), 1e-3, "float32")
    cx.exp(cx.tanh(cx.matmul(x, x)))
    cx._core.optimizer_step("adam", x, x.copy(), [cx.zeros_like(x), cx.zeros_like(x)], 1e-3, 0.9, 0.999, 1e-8, 1.0, 0.0)
    tiny = np.full(100_000, 1e-40, "float32")
    assert (tiny * 2).view("int32").all()
    assert cx.to_numpy(cx.array(tiny) * 2).view("int32").all()
