import math

import numpy as np
import pytest

import chainer
from chainer import initializers as I
from chainer.backends.cuda import to_cpu

SHAPE = (5, 3, 2)  # fan_in is 6 and fan_out is 10


def generate(initializer, shape, device):
    array = I.generate_array(initializer, shape, device.xp, device=device)
    assert device.is_array_supported(array)
    return to_cpu(array)


@pytest.mark.parametrize(
    ("initializer", "kind", "width"),
    [
        (I.Normal(), "normal", 0.05),
        (I.LeCunNormal(2), "normal", 2 * math.sqrt(1 / 6)),
        (I.GlorotNormal(), "normal", math.sqrt(2 / 16)),
        (I.HeNormal(), "normal", math.sqrt(2 / 6)),
        (I.HeNormal(fan_option="fan_out"), "normal", math.sqrt(2 / 10)),
        (I.Uniform(), "uniform", 0.05),
        (I.LeCunUniform(), "uniform", math.sqrt(3 / 6)),
        (I.GlorotUniform(2), "uniform", 2 * math.sqrt(6 / 16)),
        (I.HeUniform(), "uniform", 1),
    ],
)
def test_random_values_are_numpys(device, initializer, kind, width):
    rng = np.random.RandomState(0)
    expected = rng.normal(0, width, SHAPE) if kind == "normal" else rng.uniform(-width, width, SHAPE)
    np.testing.assert_array_equal(generate(initializer, SHAPE, device), expected.astype("f"), strict=True)


@pytest.mark.parametrize("kind", [I.Normal, I.HeUniform, I.Orthogonal])
@pytest.mark.parametrize("make_rng", [np.random.RandomState, np.random.default_rng])
def test_a_given_rng_is_the_only_source(device, kind, make_rng):
    first, second = (generate(kind(rng=make_rng(3)), SHAPE, device) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert np.random.rand() == np.random.RandomState(0).rand()


@pytest.mark.parametrize("shape", [(2, 3, 2), (5, 3), (4,), ()])
def test_orthogonal(device, shape):
    matrix = generate(I.Orthogonal(2), shape, device).reshape(shape[0] if shape else 1, -1)
    tall = matrix if len(matrix) > matrix.shape[1] else matrix.T
    np.testing.assert_allclose(tall.T @ tall, 4 * np.eye(tall.shape[1]), atol=1e-5)


@pytest.mark.parametrize(
    ("initializer", "shape", "expected"),
    [
        (I.Zero(), (2,), [0, 0]),
        (I.One(), (), 1),
        (I.NaN(), (1,), [np.nan]),
        (I.Constant(np.array([1, 2])), (2, 2), [[1, 2], [1, 2]]),
        (I.Identity(3), (2, 2), [[3, 0], [0, 3]]),
        (I.UpsamplingDeconvFilter(), (2, 1, 4), [[[0.25, 0.75, 0.75, 0.25]]] * 2),
        (I.DownsamplingConvFilter(), (2, 2, 3), [[[0.25, 0.5, 0.25], [0, 0, 0]], [[0, 0, 0], [0.25, 0.5, 0.25]]]),
        (I.UpsamplingDeconvFilter(), (1, 1, 3, 3), [[np.outer([0.5, 1, 0.5], [0.5, 1, 0.5])]]),
    ],
)
def test_fixed_values_fill_an_array_in_place(device, initializer, shape, expected):
    array = device.send(np.full(shape, 7, "f"))
    initializer(array)
    np.testing.assert_array_equal(to_cpu(array), expected)


def test_the_dtype():
    assert I.generate_array(I.One("e"), 1, np).dtype == "e"
    assert I.generate_array(I.One(), 1, np, dtype="d").dtype == "d"
    with chainer.using_config("dtype", chainer.mixed16):
        assert I.generate_array(I.One(), 1, np).dtype == "e"


def test_a_users_initializer_is_given_numpy(device):
    assert generate(lambda array: np.copyto(array, 4), 2, device).tolist() == [4, 4]


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda: I.generate_array(I.One("e"), 1, np, dtype="d"), ValueError),
        (lambda: I.generate_array(I.One(), 1, np, device="native:0"), ValueError),
        (lambda: I.One("e")(np.ones(1)), AssertionError),
        (lambda: I.Identity()(np.ones((2, 3))), ValueError),
        (lambda: I.HeNormal()(np.ones(2)), ValueError),
        (lambda: I.HeNormal(fan_option="both")(np.ones((2, 2))), ValueError),
        (lambda: I.Orthogonal(mode="embedding")(np.ones((2, 3))), ValueError),
        (lambda: I.Orthogonal(mode="projection")(np.ones((3, 2))), ValueError),
        (lambda: I.Orthogonal()(np.ones((0, 2))), ValueError),
        (lambda: I.UpsamplingDeconvFilter()(np.ones((1, 1, 2, 3))), ValueError),
        (lambda: I.Constant([1]), ValueError),
        (lambda: I._get_initializer([1]), TypeError),
    ],
)
def test_misuse(misuse, error):
    with pytest.raises(error):
        misuse()
