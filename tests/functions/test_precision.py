"""Products and convolutions with narrow operands, with epilogues, and under autocast."""

import itertools
import threading

import numpy as np
import pytest
import scipy.special
import windows
from arrays import assert_close, floats, host
from bfloat16_modes import PAIRED_MODES, bfloat16_mode
from table import Op, function_tests
from table import floats as drawn

import chainer
import chainer.functions as F
import chainer.links as L
import chainerx as cx
from chainerx import _core

ACTIVATIONS = {
    None: lambda z: z,
    "relu": lambda z: np.maximum(z, 0),
    "sigmoid": scipy.special.expit,
    "tanh": np.tanh,
    "silu": lambda z: z * scipy.special.expit(z),
    "gelu": lambda z: z * scipy.special.ndtr(z),
    "gelu_tanh": lambda z: z * (1 + np.tanh(np.sqrt(2 / np.pi) * (z + 0.044715 * z**3))) / 2,
}


def fused(product):
    return lambda x, W, b, residual, activation, **options: ACTIVATIONS[activation](
        product(x, W, b, **options) + (0 if residual is None else residual)
    )


def linear(x, W, b, n_batch_axes=1):
    return x @ W.T + (0 if b is None else b)


def inputs(*shapes):
    return [shape and drawn(shape=shape) for shape in shapes]


FUSED_CONVOLUTIONS = {"fused_convolution": windows.conv, "fused_deconvolution": windows.conv_transpose}

test_function = function_tests(
    [
        *(
            Op("fused_linear", fused(linear), inputs((2, 3), (4, 3), (4,), (2, 4)), {"activation": name})
            for name in ACTIVATIONS
        ),
        Op(
            "fused_linear",
            fused(linear),
            inputs((2, 2, 3), (4, 3), None, (2, 2, 4)),
            {"activation": "tanh", "n_batch_axes": 2},
        ),
        *(
            Op(name, fused(reference), inputs((2, 2, 5), (2, 2, 3), (2,), (2, 2, 5)), {"activation": f, "pad": 1})
            for name, reference in [
                ("fused_convolution", windows.conv),
                ("fused_deconvolution", windows.conv_transpose),
            ]
            for f in ("sigmoid", "silu")
        ),
    ]
)


# Only the AVX-512 variant holds the instruction.
VARIANTS = [
    (mode, name) for mode in PAIRED_MODES for name in _core.instruction_sets() if mode != "native" or name == "avx512"
]
each_variant = pytest.mark.parametrize(("pairs", "instruction_set"), VARIANTS, indirect=True)


@pytest.fixture(params=PAIRED_MODES)
def pairs(request):
    """The twin, and the instruction too on a processor that uses it."""
    with bfloat16_mode(request.param):
        yield


def integers(shape, dtype="float32"):
    """Small enough that every dtype holds them, and that sums of their products are exact in float32."""
    return np.random.randint(-3, 4, shape).astype(dtype)


def nudged(a):
    """Values that rounding to bfloat16 takes back to those given."""
    return (a * (1 + np.random.uniform(-(2**-10), 2**-10, a.shape))).astype("float32")


def results(function, gy, *arrays):
    """The output and the gradients."""
    xs = [chainer.Variable(a) for a in arrays]
    y = function(*xs)
    return [y.array, *(g.array for g in chainer.grad([y], xs, [chainer.Variable(gy.astype(y.dtype))]))]


def assert_same(found, wanted, dtypes):
    for actual, expected, dtype in zip(found, wanted, dtypes, strict=True):
        assert actual.dtype == dtype
        assert np.array_equal(actual.astype("float64"), expected.astype(dtype).astype("float64"))


MIXTURES = [("float32", "bfloat16"), ("float32", "float16"), ("bfloat16", "bfloat16"), ("float16", "float32")]
PRODUCTS = [
    (1, 531, 601),
    (2, 7, 70),
    (4, 300, 530),
    (11, 270, 527),
    (13, 81, 37),
    (403, 131, 45),
    (700, 2, 300),
    (3, 40, 900),
]


@pytest.mark.parametrize(("m", "n", "k"), PRODUCTS)
def test_narrow_factors(instruction_set, three_threads, m, n, k):
    x, W, b, gy = (integers(shape, float) for shape in [(m, k), (n, k), n, (m, n)])
    wanted = x @ W.T + b, gy @ W, gy.T @ x, gy.sum(0)
    for (x_dtype, w_dtype), order in zip(MIXTURES * 2, "CCCCFFFF"):
        b_dtype = x_dtype if w_dtype == "float32" else w_dtype
        found = results(F.linear, gy, x.astype(x_dtype, order), W.astype(w_dtype, order), b.astype(b_dtype))
        assert_same(found, wanted, [x_dtype, x_dtype, w_dtype, b_dtype])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_narrow_value_is_read_exactly(instruction_set, dtype):
    values = np.arange(2**16, dtype="uint16").view(dtype)
    y = F.matmul(np.ones((1, 1), "float32"), values[None]).array
    assert np.array_equal(y[0], values.astype("float32"), equal_nan=True)


def test_the_gradient_of_a_broadcast_narrow_factor_is_rounded_once():
    a, b, gy = integers((1, 9, 300), "bfloat16"), integers((5, 300, 200)), integers((5, 9, 200))
    gradient = (gy @ b.swapaxes(1, 2)).sum(0, keepdims=True)
    assert_same(results(F.matmul, gy, a, b)[1:2], [gradient], ["bfloat16"])


CONVOLUTIONS = {
    "strided": ((4, 17, 30, 22), (35, 17, 4, 3), {"stride": 2, "pad": 1}),
    "scattered": ((9, 34, 7, 6), (32, 17, 4, 3), {"groups": 2}),
    "line": ((2, 17, 600), (33, 17, 3), {"dilate": 5, "pad": 2}),
    "odd-line": ((3, 34, 531), (34, 17, 2), {"pad": 1, "dilate": 2, "groups": 2}),
    "pointwise": ((4, 270, 4, 8), (260, 270, 1, 1), {}),
    "winograd": ((4, 70, 12, 11), (19, 70, 3, 3), {"pad": 1}),
    "winograd-strided": ((4, 40, 16, 15), (35, 40, 4, 4), {"stride": 2, "pad": 1}),
    "depthwise": ((2, 19, 9, 7), (19, 1, 3, 3), {"groups": 19, "stride": 3}),
    "depthwise-wide": ((2, 3, 9, 32), (6, 1, 3, 3), {"groups": 3, "pad": 1}),
    "to-grey": ((2, 21, 11, 30), (1, 21, 3, 3), {"pad": 1}),
    "from-colour": ((2, 3, 9, 9), (18, 3, 3, 3), {"stride": 2}),
}


def convolution(kind):
    """The function, x, W and gy, and y, gx and gW."""
    x_shape, w_shape, options = CONVOLUTIONS[kind]
    x, W = integers(x_shape, float), integers(w_shape, float)
    y = windows.conv(x, W, **options)
    gy = integers(y.shape, float)
    gx = windows.conv_transpose(gy, W, outsize=x_shape[2:], **options)
    gW = windows.filter_grad(x, gy, w_shape[2:], **options)
    return (lambda x, W: F.convolution_nd(x, W, **options)), (x, W, gy), (y, gx, gW)


@pytest.mark.parametrize("kind", CONVOLUTIONS)
def test_narrow_convolutions(instruction_set, three_threads, kind):
    function, (x, W, gy), wanted = convolution(kind)
    for x_dtype, w_dtype in MIXTURES:
        found = results(function, gy, x.astype(x_dtype), W.astype(w_dtype))
        if kind.startswith("winograd"):
            found = [np.rint(a.astype("float32")).astype(a.dtype) for a in found]
            for actual, expected in zip(found, wanted):
                assert_close(actual, expected, rtol=2**-8 if actual.dtype == "bfloat16" else 0)
        else:
            assert_same(found, wanted, [x_dtype, x_dtype, w_dtype])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_float32_activations_pass_through_a_narrow_model(device, dtype):
    layers = [L.Convolution2D(3, 4, 3), L.BatchNormalization(4), L.GroupNormalization(2, 4), L.Deconvolution2D(4, 2, 2)]
    narrow = chainer.Sequential(*layers, L.Linear(32, 6), L.LayerNormalization(6), L.RMSNormalization(6))
    wide = narrow.astype(dtype).to_device(device).copy("copy").astype("float32")
    x = device.send(floats(5, 3, 5, 5))
    assert narrow(x).dtype == "float32"
    assert_close(narrow(x), wide(x), atol=1e-5)


@pytest.mark.parametrize("kind", CONVOLUTIONS)
def test_each_method_finishes_each_item_once(instruction_set, three_threads, kind):
    _, arrays, (y, gx, _) = convolution(kind)
    (x, W, gy), options = (a.astype("float32") for a in arrays), CONVOLUTIONS[kind][2]
    for function, source, sums, more in [
        (F.fused_convolution, x, y, {}),
        (F.fused_deconvolution, gy, gx, {"outsize": x.shape[2:]}),
    ]:
        residual = np.asfortranarray(floats(*sums.shape))
        found = function(source, W, None, residual, "silu", **options, **more)
        assert_close(found, ACTIVATIONS["silu"](sums + residual), atol=2e-3 if kind.startswith("winograd") else 1e-5)


@pytest.mark.parametrize(("m", "n", "k"), [*PRODUCTS, (420, 2200, 8)])
def test_each_block_of_a_product_is_finished_once(three_threads, m, n, k):
    x, W, b, residual = (integers(shape) for shape in [(m, k), (n, k), n, (m, n)])
    for dtype in ("float32", "bfloat16"):
        y = F.fused_linear(*(a.astype(dtype) for a in (x, W, b, residual)), "relu")
        assert_same([y.array], [np.maximum(x @ W.T + b + residual, 0)], [dtype])


def test_bad_epilogues():
    x, W = floats(2, 3), floats(4, 3)
    with pytest.raises(chainer.utils.type_check.InvalidType, match=r"residual has shape \(4,\)"):
        F.fused_linear(x, W, residual=floats(4))
    with pytest.raises(ValueError, match="'gelu_tanh' or None, not 'exp'"):
        F.fused_linear(x, W, activation="exp")
    with pytest.raises(TypeError, match="must be a name"):
        F.fused_convolution(x[None], W[:, :2, None], activation=F.relu)
    assert F.fused_linear(x[:, :0], W[:, :0], -np.ones(4, "float32"), activation="relu").array.tolist() == [[0] * 4] * 2


@each_variant
@pytest.mark.parametrize("shape", [(32, 32, 32), (37, 81, 533), (410, 70, 33), (40, 33, 1201)], ids=str)
def test_autocast_rounds_the_factors_of_products(pairs, instruction_set, three_threads, shape):
    m, n, k = shape
    for batch, orders in itertools.product([(), (2,)], ["CC", "CF", "FC", "FF"]):
        a, b, gy = integers((*batch, m, k)), integers((*batch, k, n)), integers((*batch, m, n))
        given = (nudged(x).copy(order) for x, order in zip((a, b), orders))
        found = results(chainer.autocast("bfloat16")(F.matmul), nudged(gy), *given)
        assert_same(found, [a @ b, gy @ b.swapaxes(-1, -2), a.swapaxes(-1, -2) @ gy], ["float32"] * 3)


@each_variant
@pytest.mark.parametrize("kind", ["strided", "scattered", "line", "odd-line", "pointwise"])
def test_autocast_rounds_the_factors_of_convolutions(pairs, instruction_set, three_threads, kind):
    function, (x, W, gy), wanted = convolution(kind)
    assert_same(results(chainer.autocast()(function), nudged(gy), nudged(x), nudged(W)), wanted, ["float32"] * 3)
    assert_same(results(function, gy, x.astype("bfloat16"), W.astype("bfloat16")), wanted, ["bfloat16"] * 3)


def test_pairs_round_to_nearest_and_keep_what_is_not_finite(pairs):
    a = floats(40, 40)
    a[0, 0], a[1, 1], a[2, 3] = np.inf, np.nan, -np.inf
    b = np.eye(40, dtype="float32") + 1
    for order in "CF":
        with chainer.autocast(), np.errstate(invalid="ignore"):
            assert_close(F.matmul(a.copy(order), b), a.astype("bfloat16").astype(float) @ b, atol=1e-5)


ALMOST_ONES = np.full((32, 32), 1 + 2**-10, "float32")


def is_rounded(array):
    return bool((host(array) == 32).all())


def rounds():
    return is_rounded(F.linear(ALMOST_ONES, ALMOST_ONES))


def test_autocast_nests_and_belongs_to_one_thread(pairs):
    with chainer.autocast(cx.bfloat16):
        assert chainer.config.autocast == "bfloat16" and rounds()
        for off in (chainer.autocast(enabled=False), chainer.autocast(None), chainer.autocast("float32")):
            with off:
                assert not rounds()
        elsewhere = []
        thread = threading.Thread(target=lambda: elsewhere.append(rounds()))
        thread.start()
        thread.join()
        assert rounds() and elsewhere == [False]
        assert not is_rounded(F.linear(ALMOST_ONES.astype(float), ALMOST_ONES))
        with bfloat16_mode("off"):
            assert not rounds()
    assert chainer.config.autocast is None and not rounds()
    with pytest.raises(ValueError, match="bfloat16 only"):
        chainer.autocast("float16")


@pytest.mark.parametrize("wrapper", [lambda f: f, lambda f: lambda x: F.forget(f, x)], ids=["plain", "forget"])
def test_a_gradient_is_as_precise_as_its_forward_pass(pairs, device, wrapper):
    W = device.send(ALMOST_ONES)
    for forward in (False, True):
        x = chainer.Variable(W.copy())
        with chainer.autocast(enabled=forward):
            loss = F.sum(wrapper(lambda x: F.linear(x, W))(x))
        with chainer.autocast(enabled=not forward):
            loss.backward()
        assert is_rounded(x.grad) == forward


def test_static_graph_records_each_precision(pairs, device):
    class Model(chainer.Chain):
        @chainer.static_graph
        def forward(self, x):
            return F.fused_linear(x, self.layer.W, activation="relu")

    model = Model(layer=L.Linear(32, 32, initialW=ALMOST_ONES)).to_device(device)
    for enabled in [False, True] * 4:
        x = chainer.Variable(device.send(ALMOST_ONES.copy()))
        model.cleargrads()
        with chainer.autocast(enabled=enabled):
            y = model(x)
        F.sum(y).backward()
        assert [is_rounded(a) for a in (y, x.grad, model.layer.W.grad)] == [enabled] * 3
