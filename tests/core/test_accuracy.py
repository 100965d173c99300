"""The float32 elementary functions are within 4 ulp on every instruction set, from denormals to infinities."""

import numpy as np
import pytest

import chainerx as cx

REFERENCES = {"exp": np.exp, "log": np.log, "tanh": np.tanh, "sigmoid": lambda x: 1 / (1 + np.exp(-x))}
EDGES = [
    0.0,
    1e-45,
    1.1754942e-38,
    1.1754944e-38,
    0.625,
    1.0,
    87.33655,
    88.72283,
    88.72284,
    103.97208,
    3.4028235e38,
    np.inf,
]

# An odd stride through all bit patterns reaches every exponent; the even grid is where the functions bend.
INPUTS = np.concatenate(
    [
        np.arange(0, 2**32, 20011).astype("uint32").view("float32"),
        np.linspace(-105, 105, 100_001, dtype="float32"),
        np.float32([*EDGES, *np.negative(EDGES), np.nan]),
    ]
)


@pytest.mark.parametrize("name", REFERENCES)
def test_within_four_ulp(instruction_set, name):
    y = cx.to_numpy(getattr(cx, name)(cx.array(INPUTS)))
    with np.errstate(all="ignore"):
        exact = REFERENCES[name](INPUTS.astype("float64"))
        rounded = exact.astype("float32")
        ulps = abs(y - exact) / abs(np.spacing(rounded))
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(y[~finite], rounded[~finite])
    assert ulps[finite].max() <= 4, INPUTS[finite][ulps[finite].argmax()]
    assert np.array_equal(np.signbit(y[finite]), np.signbit(rounded[finite]))


def test_denormals_survive_in_the_callers_arithmetic(three_threads):
    x = cx.full((300, 300), 1e-3, "float32")
    cx.exp(cx.tanh(cx.matmul(x, x)))
    cx._core.optimizer_step("adam", x, x.copy(), [cx.zeros_like(x), cx.zeros_like(x)], 1e-3, 0.9, 0.999, 1e-8, 1.0, 0.0)
    tiny = np.full(100_000, 1e-40, "float32")
    assert (tiny * 2).view("int32").all()
    assert cx.to_numpy(cx.array(tiny) * 2).view("int32").all()
