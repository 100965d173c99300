"""Random arrays of every dtype and layout, each as a NumPy array and a core array over equal values."""

import numpy as np

import chainerx as cx

FLOATS = ["float16", "float32", "float64"]
INTEGERS = ["int8", "int16", "int32", "int64", "uint8"]
DTYPES = ["bool", *INTEGERS, *FLOATS]
TOLERANCE = {"float16": 4e-3, "float32": 2e-5, "float64": 1e-12}


def random_shape(rng, least=0, most=4, lengths=(0, 1, 1, 2, 2, 3, 3, 4, 5, 19)):
    return tuple(rng.choice(lengths, rng.integers(least, most + 1)).tolist())


def relaid(rng, array):
    """The same values with permuted, negative, gapped or unaligned strides."""
    order = rng.permutation(array.ndim) if rng.random() < 0.4 else np.arange(array.ndim)
    steps = rng.choice([1, 1, 1, -1, 2, -3], array.ndim) if rng.random() < 0.6 else np.ones(array.ndim, int)
    shape = [array.shape[axis] * abs(step) for axis, step in zip(order, steps)]
    skipped = int(rng.random() < 0.1)
    memory = np.zeros(int(np.prod(shape)) * array.itemsize + skipped, "uint8")[skipped:]
    view = memory.view(array.dtype).reshape(shape)[(*(slice(None, None, step) for step in steps), ...)]
    view = view.transpose(np.argsort(order))
    view[...] = array
    return view


def sample(rng, shape, dtype, low=-4, high=5):
    kind = np.dtype(dtype).kind
    if kind == "f":
        values = rng.uniform(low, high, shape)
    else:
        values = rng.integers(0, 2, shape) if kind == "b" else rng.integers(0 if kind == "u" else low, high, shape)
    host = np.array(values).astype(dtype)
    return host, cx.asarray(relaid(rng, host))


def assert_same(actual, expected, dtype=None, close=False):
    """Equal shapes and values, and the given dtype or else the expected array's."""
    if isinstance(expected, list | tuple):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected):
            assert_same(*pair, dtype, close)
        return
    expected = np.asarray(expected)
    assert isinstance(actual, cx.ndarray)
    assert (actual.shape, actual.dtype) == (expected.shape, np.dtype(dtype or expected.dtype))
    with np.errstate(over="ignore"):
        actual, expected = cx.to_numpy(actual), expected.astype(actual.dtype)
    if np.array_equal(actual, expected, equal_nan=True):
        return
    tolerance = TOLERANCE.get(actual.dtype.name, 0) if close else 0
    np.testing.assert_allclose(actual.astype("float64"), expected.astype("float64"), tolerance, tolerance)
    assert tolerance


def leaf(values, graph=None, dtype="float64"):
    return cx.array(values, dtype).require_grad(graph)
