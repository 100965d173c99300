"""Seeded property tests: routines agree with NumPy over random shapes, strides and dtypes."""

import operator
import warnings

import numpy as np
import pytest
from samples import DTYPES, FLOATS, INTEGERS, assert_same, random_shape, relaid, sample

import chainerx as cx

NUMBERS = INTEGERS + FLOATS


@pytest.fixture
def rng():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's, on division by zero and empty means
        yield np.random.default_rng(1)


def draws(rng, dtypes, count=60, **bounds):
    for _ in range(count):
        yield sample(rng, random_shape(rng, **bounds), rng.choice(dtypes))


def broadcastable(rng, shape):
    return tuple(1 if rng.random() < 0.3 else n for n in shape[rng.integers(len(shape) + 1) :])


def some_axes(rng, ndim):
    return tuple(int(axis - ndim * rng.integers(2)) for axis in rng.permutation(ndim)[: rng.integers(ndim + 1)])


def float_dtype(host):
    return host.dtype if host.dtype.kind == "f" else "float32"


@pytest.mark.parametrize(
    "name", ["exp", "log", "sqrt", "sin", "cos", "tanh", "arctan", "expm1", "log1p", "floor", "fabs"]
)
def test_float_functions(rng, name):
    for host, a in draws(rng, DTYPES):
        assert_same(getattr(cx, name)(a), getattr(np, name)(host.astype("float64")), float_dtype(host), close=True)


@pytest.mark.parametrize("name", ["negative", "absolute", "sign", "square", "isnan", "isfinite", "logical_not"])
def test_exact_functions(rng, name):
    for host, a in draws(rng, NUMBERS):
        assert_same(getattr(cx, name)(a), getattr(np, name)(host))


ARITHMETIC = ["add", "subtract", "multiply", "floor_divide", "mod", "fmod", "maximum", "minimum"]
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "logical_and", "logical_xor"]
BITWISE = ["bitwise_and", "bitwise_or", "bitwise_xor"]


@pytest.mark.parametrize("name", ARITHMETIC + COMPARISONS + BITWISE)
def test_binary_functions(rng, name):
    for host, a in draws(rng, INTEGERS if name in BITWISE else NUMBERS):
        other, b = sample(rng, broadcastable(rng, host.shape), rng.choice(INTEGERS if name in BITWISE else NUMBERS))
        common = cx._core.result_type(a, b)
        host, other = host.astype(common), other.astype(common)
        assert_same(getattr(cx, name)(a, b), getattr(np, name)(host, other), close=True)
        assert_same(getattr(cx, name)(b, a), getattr(np, name)(other, host), close=True)


@pytest.mark.parametrize("name", ["iadd", "isub", "imul", "ifloordiv", "imod"])
def test_in_place_operators(rng, name):
    for host, a in draws(rng, NUMBERS):
        other, b = sample(rng, broadcastable(rng, host.shape), host.dtype, 1)
        assert getattr(operator, name)(a, b) is a
        assert_same(a, getattr(operator, name)(host, other), close=True)


@pytest.mark.parametrize("name", ["sum", "mean", "var", "amax", "amin", "all", "any", "prod", "nansum"])
def test_reductions(rng, name):
    for host, a in draws(rng, DTYPES, 150, lengths=(0, 1, 2, 2, 3) if name == "prod" else (0, 1, 2, 3, 5, 19)):
        axes, keepdims = None if rng.random() < 0.2 else some_axes(rng, host.ndim), bool(rng.integers(2))
        if name in ("amax", "amin") and 0 in (host.shape if axes is None else [host.shape[i] for i in axes]):
            with pytest.raises(cx.DimensionError):
                getattr(cx, name)(a, axes, keepdims)
            continue
        is_float = host.dtype.kind == "f"
        expected = getattr(np, name)(host.astype("float64" if is_float else "int64"), axes, keepdims=keepdims)
        dtypes = {"mean": float_dtype(host), "var": float_dtype(host), "amax": host.dtype, "amin": host.dtype}
        dtype = "bool" if name in ("all", "any") else dtypes.get(name, host.dtype if is_float else "int64")
        scale = max(1, host.size**0.5) if name in ("sum", "nansum") and host.dtype != "float16" and is_float else 1
        actual = getattr(cx, name)(a, axes, keepdims)
        assert_same(actual / scale if scale > 1 else actual, expected / scale if scale > 1 else expected, dtype, True)


def test_operations_along_one_axis(rng):
    for host, a in draws(rng, DTYPES, 150, least=1, most=3):
        axis = None if rng.random() < 0.2 else int(rng.integers(-host.ndim, host.ndim))
        assert_same(cx.sort(a, axis), np.sort(host, axis))
        assert_same(cx.argsort(a, axis), np.argsort(host, axis, kind="stable"))
        assert_same(cx.count_nonzero(a, axis), np.count_nonzero(host, axis))
        assert_same(cx.nonzero(a), np.nonzero(host))
        assert_same(a.repeat(2, axis), host.repeat(2, axis))
        if host.dtype.kind != "f":
            assert_same(cx.cumsum(a, axis), np.cumsum(host, axis, "int64"))
            assert_same(cx.cumprod(a, axis), np.cumprod(host, axis, "int64"))
        if host.size if axis is None else host.shape[axis]:
            assert_same([a.argmax(axis), a.argmin(axis)], [host.argmax(axis), host.argmin(axis)])


def test_views_share_memory_and_strides(rng):
    for host, _ in draws(rng, DTYPES, least=2, lengths=(2, 3, 4)):
        host = relaid(rng, host)
        a, axes, k = cx.asarray(host), some_axes(rng, host.ndim), int(rng.integers(-1, 2))
        for name, *args in [
            ("transpose",),
            ("swapaxes", 0, -1),
            ("flip", axes),
            ("moveaxis", axes, axes[::-1]),
            ("rollaxis", -1, k),
            ("broadcast_to", (2, *host.shape)),
            ("diagonal", k),
            ("atleast_3d",),
        ]:
            view, expected = getattr(cx, name)(a, *args), getattr(np, name)(host, *args)
            assert_same(view, expected)
            assert (view.strides, view.data_ptr) == (expected.strides, a.data_ptr)


def test_reshape_copies_only_when_numpy_does(rng):
    for host, _ in draws(rng, DTYPES, 200, lengths=(1, 2, 3, 4, 6)):
        host = relaid(rng, host)
        cut = rng.integers(host.ndim + 1)
        shape = (*host.shape[:cut], 1, -1) if rng.integers(2) else host.shape[::-1]
        a, expected = cx.asarray(host), host.reshape(shape)
        assert_same(a.reshape(shape), expected)
        assert (a.reshape(shape).data_ptr == a.data_ptr) == np.shares_memory(host, expected)


def test_rearranging(rng):
    for host, a in draws(rng, DTYPES, 100, most=3):
        reps, k = random_shape(rng, lengths=(0, 1, 2, 3)), int(rng.integers(-3, 4))
        assert_same(cx.tile(a, reps), np.tile(host, reps))
        assert_same([a.ravel(), a.flatten(), cx.squeeze(a)], [host.ravel(), host.flatten(), host.squeeze()])
        for name in ["stack", "hstack", "vstack", "dstack"]:
            assert_same(getattr(cx, name)([a, a]), getattr(np, name)([host, host]))
        if host.ndim:
            cuts = rng.integers(-6, 7, rng.integers(4)).tolist()
            assert_same(cx.split(a, cuts, -1), np.split(host, cuts, -1))
            assert_same([cx.tril(a, k), cx.triu(a, k)], [np.tril(host, k), np.triu(host, k)])
        if host.ndim in (1, 2):
            assert_same(cx.diag(a, k), np.diag(host, k))


PAD_MODES = ["constant", "edge", "wrap", "reflect", "symmetric", "mean", "median", "maximum", "minimum", "linear_ramp"]


@pytest.mark.parametrize("mode", PAD_MODES)
def test_pad(rng, mode):
    for host, a in draws(rng, ["int32", "float32", "float64"], 30, least=1, most=3, lengths=(1, 2, 3, 4)):
        widths, pairs = rng.integers(0, 7, (host.ndim, 2)), rng.integers(1, 4, (host.ndim, 2))
        keywords = {"constant": "constant_values", "linear_ramp": "end_values", "edge": None, "wrap": None}
        keyword = "reflect_type" if mode in ("reflect", "symmetric") else keywords.get(mode, "stat_length")
        options = {keyword: "odd" if keyword == "reflect_type" else pairs} if keyword and rng.integers(2) else {}
        assert_same(cx.pad(a, widths, mode, **options), np.pad(host, widths, mode, **options), close=True)


def test_matrix_products(rng):
    for _ in range(150):
        dtype, batch = rng.choice(DTYPES), random_shape(rng, most=2, lengths=(0, 1, 2, 2, 3))
        m, k, n = random_shape(rng, 3, 3, (0, 1, 1, 2, 3, 8, 17, 40))
        left = (*broadcastable(rng, batch), m, k) if rng.random() < 0.85 else (k,)
        right = (*broadcastable(rng, batch), k, n) if rng.random() < 0.85 else (k,)
        # Small integers keep the sums exact in every dtype.
        host_a, host_b = (rng.integers(0, 3, shape).astype(dtype) for shape in (left, right))
        a, b = cx.asarray(relaid(rng, host_a)), cx.asarray(relaid(rng, host_b))
        assert_same([a @ b, a.dot(b)], [host_a @ host_b, host_a.dot(host_b)])


def test_einsum(rng):
    for _ in range(200):
        lengths = dict(zip("abcD", random_shape(rng, 4, 4, (0, 1, 2, 2, 3, 3, 4))))
        batch, dtype = random_shape(rng, most=2, lengths=(1, 2, 3)), rng.choice(["int32", "float64", "bool"])
        words = ["".join(rng.choice(list(lengths), rng.integers(4))) for _ in range(rng.integers(1, 4))]
        shapes = [(*broadcastable(rng, batch), *(lengths[letter] for letter in word)) for word in words]
        output = "->..." + "".join(letter for letter in sorted(set("".join(words)))[::-1] if rng.integers(2))
        subscripts = ",".join("..." + word for word in words) + (output if rng.integers(2) else "")
        hosts, arrays = zip(*(sample(rng, shape, dtype) for shape in shapes))
        assert_same(cx.einsum(subscripts, *arrays), np.einsum(subscripts, *hosts), close=True)


def random_key(rng, shape):
    """Any index, usually a valid one."""
    key, axis = [], 0
    while axis < len(shape) and rng.random() < 0.85:
        kind, length, used = rng.integers(9), shape[axis], 1
        if kind < 2:
            start, stop = (None if rng.integers(2) else int(rng.integers(-6, 7)) for _ in range(2))
            item = slice(start, stop, [None, 1, -1, 2, -3][rng.integers(5)])
        elif kind == 2:
            item = [int, np.int64, np.array][rng.integers(3)](rng.integers(-length, length + 1))
        elif kind < 6 and length:
            item = rng.integers(-length, length, [(2,), (1,), (3, 1), (2,), (0,)][rng.integers(5)])
            item = item.tolist() if rng.integers(2) else item.astype(rng.choice(["int8", "int32", "int64"]))
        elif kind == 6:
            used = int(rng.integers(1, 3))
            item = rng.random(shape[axis : axis + used]) < 0.4
        else:
            item, used = [None, ..., True, None, ..., False][rng.integers(6)], 0
        key.append(item)
        axis += used
    return key[0] if len(key) == 1 and rng.integers(2) else tuple(key)


def on_device(key):
    if isinstance(key, tuple):
        return tuple(map(on_device, key))
    return cx.array(key) if isinstance(key, np.ndarray) else key


def test_indexing(rng):
    valid = 0
    for host, a in draws(rng, DTYPES, 1500, lengths=(0, 1, 2, 2, 3, 3, 4, 4, 5)):
        host_key = random_key(rng, host.shape)
        key = on_device(host_key) if rng.integers(2) else host_key
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", DeprecationWarning)  # for a bad index into an empty result
                expected = host[host_key]
        except DeprecationWarning:
            continue
        except IndexError:
            with pytest.raises(IndexError):
                a[key]
            continue
        valid += 1
        assert_same(a[key], expected)
        host_b, b = sample(rng, broadcastable(rng, expected.shape), host.dtype)
        added = host.copy()
        np.add.at(added, host_key, np.broadcast_to(host_b, expected.shape).copy())
        assert_same(cx.add_at_index(a, key, b), added, close=True)
        host[host_key] = host_b
        a[key] = b if rng.integers(2) else host_b
        assert_same(a, host)
    assert valid > 1000


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("arange", (5,)),
        ("arange", (7, -3, -2)),
        ("arange", (0.5, 3.2, 0.4)),
        ("arange", (3, 1)),
        ("linspace", (1, 9, 5)),
        ("linspace", (0, 1, 7, False)),
        ("linspace", (2, 3, 0)),
        ("eye", (2, 4, 1)),
        ("eye", (0,)),
        ("identity", (3,)),
        ("tri", (3, 2, -1)),
        ("zeros", ((2, 0),)),
        ("ones", ((),)),
        ("full", (3, 2.5)),
        ("array", ([[1, 2], [3, 4]],)),
    ],
)
@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_creation(name, args, dtype):
    made = getattr(cx, name)(*args, dtype=dtype, device="native:1")
    assert_same(made, getattr(np, name)(*args, dtype=dtype))
    assert made.device.name == "native:1"
    for like in ["zeros_like", "ones_like"]:
        assert_same(getattr(cx, like)(made), getattr(np, like)(cx.to_numpy(made)))
    assert cx.full_like(made, 1).device is cx.empty_like(made).device is made.device


def test_random_follows_numpys_seed():
    np.random.seed(3)
    drawn = [cx.random.normal(1, 2, (2, 3)), cx.random.uniform(-1, 1, 4, device="native:1")]
    np.random.seed(3)
    assert_same(drawn, [np.random.normal(1, 2, (2, 3)), np.random.uniform(-1, 1, 4)])
    assert drawn[1].device.name == "native:1"


@pytest.mark.parametrize("shape", [(300_007,), (3, 70_001), (70_001, 3), (301, 17, 53)])
def test_arrays_large_enough_for_threads(rng, shape):
    host, a = sample(rng, shape, "int32")
    assert_same([a + a, a.T.copy(), a.astype("float32")], [host + host, host.T, host.astype("float32")])
    for axis in [None, *range(len(shape))]:
        assert_same(a.astype("float32").sum(axis), host.sum(axis), "float32")
        assert_same([a.max(axis), a.argmin(axis)], [host.max(axis), host.argmin(axis)])
