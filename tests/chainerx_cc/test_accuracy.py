"""The elementary functions are within 4 ulp on every instruction set, from denormals to infinities."""

import functools
import itertools

import numpy as np
import pytest
from scipy import special

import chainer.functions as F
import chainerx as cx

NAMES = ["exp", "log", "tanh", "expm1", "log1p", "exp2", "log2", "log10", "sin", "cos", "tan", "sinh", "cosh", "sqrt"]
NAMES += ["arcsinh", "arccosh", "arctanh", "arctan", "arcsin", "arccos"]
REFERENCES = {name: getattr(np, name) for name in NAMES}
REFERENCES["sigmoid"] = lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-abs(x)))
REFERENCES["erf"], REFERENCES["erfc"] = (lambda x: special.erf(x.astype("float64"))), special.erfc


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
    [(name, "float32") for name in REFERENCES]
    + [(name, "float64") for name in [*NAMES[:5], *NAMES[-3:], "sin", "cos", "sigmoid", "erf"]],
)
def test_within_four_ulp(instruction_set, name, dtype):
    x = inputs(dtype)
    assert_within_four_ulp(cx.to_numpy(getattr(cx, name)(cx.array(x))), expected(name, dtype), x)


@pytest.mark.parametrize(("dtype", "end"), [("float32", 12), ("float64", 37)])
def test_gelu_keeps_its_digits_in_the_left_tail(instruction_set, dtype, end):
    x = np.linspace(-end, end, 100_000, dtype=dtype)
    # The tail is scaled, and its exponential taken with more digits, because SciPy's own loses as many as ours may.
    wide = x.astype(np.longdouble)
    tail = special.erfcx(abs(x.astype("float64")) / 2**0.5) * np.exp(wide * wide / -2) / 2
    exact = wide * np.where(x < 0, tail, 1 - tail)
    # Rounding x² / 2 before the exponential costs as many ulp as that is large.
    assert (abs(F.gelu(x).array / exact - 1) <= (4 + 4 * (dtype == "float64") + x * x / 2) * np.finfo(dtype).eps).all()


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


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_arctan2(instruction_set, dtype):
    corners = [0, np.finfo(dtype).smallest_subnormal, 1e-30, 1, 3, np.finfo(dtype).max, np.inf, np.nan]
    corners += [-x for x in corners]
    pairs = np.array([*itertools.product(corners, repeat=2), *np.random.default_rng(0).normal(size=(20_000, 2))], dtype)
    assert_within_four_ulp(
        cx.to_numpy(cx.arctan2(*map(cx.array, pairs.T))), np.arctan2(*pairs.T.astype(np.longdouble)), pairs
    )


def test_float64_angles_near_the_zeros(instruction_set):
    x = np.arange(0, 700_000, 7) * (np.pi / 2)
    for name in ["sin", "cos"]:
        assert_within_four_ulp(
            cx.to_numpy(getattr(cx, name)(cx.array(x))), REFERENCES[name](x.astype(np.longdouble)), x
        )


def test_float64_power(instruction_set):
    rng = np.random.default_rng(0)
    corners = np.array([0, 5e-324, 0.5, 1, 2, 3, 2.5, 2**51 + 1, 2**53 - 1, 1e308, np.inf, np.nan])
    bases = np.exp(rng.uniform(-1, 1, 20_000) * rng.choice([1e-8, 0.4, 700], 20_000))
    whole_range = np.stack([bases, rng.uniform(-750, 715, 20_000) / np.log(bases)], 1)
    pairs = np.array(
        [*itertools.product([*corners, *-corners], repeat=2), *whole_range, *rng.integers(-12, 12, (2000, 2))]
    )
    with np.errstate(all="ignore"):
        exact = np.power(*pairs.T.astype(np.longdouble))
    assert_within_four_ulp(cx.to_numpy(cx.power(*map(cx.array, pairs.T))), exact, pairs)
    wholes = np.array([(b, e) for b in range(2, 1500) for e in range(53) if b**e < 2**53], "float64")
    assert cx.power(*map(cx.array, wholes.T)).tolist() == [int(b) ** int(e) for b, e in wholes]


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
