"""Arguments at the edge of what a routine takes."""

import numpy as np
import pytest

import chainerx as cx
import chainerx.testing


@pytest.mark.parametrize("scalar", [int, np.int8, np.int32])
def test_a_shifted_scalar_is_int64(scalar):
    left, right = cx.left_shift(scalar(1), cx.array([10], "int8")), 1000 >> cx.array([2], "int8")
    assert (left.tolist(), right.tolist(), left.dtype, right.dtype) == ([1024], [250], "int64", "int64")
    assert (scalar(1) << cx.array([10], "uint8")).tolist() == [1024]


def test_accuracy_needs_whole_labels():
    y = cx.array([[0, 1], [1, 0]])
    assert [float(cx.accuracy(y, cx.ones(2, dtype))) for dtype in ("uint8", "float32")] == [0.5, 0.5]
    with pytest.raises(cx.DtypeError, match="fractions"):
        cx.accuracy(y, cx.array([1, 0.5]))


def test_lstm_promotes():
    assert cx.lstm(cx.ones((1, 1), "float32"), cx.ones((1, 4), "float64"))[1].dtype == "float64"


def test_average_pool_needs_a_spatial_axis():
    with pytest.raises(cx.DimensionError, match="spatial axis"):
        cx.average_pool(cx.ones((2, 3)), ())


@pytest.mark.parametrize("routine", [cx.linalg.eigh, cx.linalg.eigvalsh])
@pytest.mark.parametrize(
    ("uplo", "error"), [(None, TypeError), ("A", cx.ChainerxError), ("A", ValueError), ("wrong", ValueError)]
)
def test_a_bad_triangle(routine, uplo, error):
    with pytest.raises(error, match="UPLO"):
        routine(cx.eye(2), uplo)


@pytest.mark.parametrize(
    "call",
    [
        lambda: cx.tensordot(cx.ones(2), cx.ones(2), 2**64 - 1),
        lambda: cx.split(cx.ones(0), 2**40),
        lambda: cx.linalg.qr(cx.ones((2**40, 0))),
        lambda: cx.linalg.inv(cx.ones((2**40, 0, 0))),
    ],
)
def test_an_absurd_size_is_refused_at_once(call):
    with pytest.raises(cx.DimensionError, match=r"too many|cannot sum"):
        call()


def test_decorated_tests_may_return_plain_values():
    def compare(test):
        @cx.testing.numpy_chainerx_array_equal()
        def decorated(xp):
            return test(xp)

        decorated()

    compare(lambda xp: (xp.ones((2, 3)).shape, "text", 1.5, xp.ones(2, "int8").dtype))
    for test in (lambda xp: xp.__name__), (lambda xp: 1 if xp is np else 1.0), (lambda xp: None):
        with pytest.raises(AssertionError):
            compare(test)
