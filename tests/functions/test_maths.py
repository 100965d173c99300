"""Elementwise and special functions, reductions, products and matrices, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import special
from table import Input, Op, fixed, floats, function_tests, ints

import chainer
import chainer.functions as F
from chainer.utils import CooMatrix, to_coo
from chainer.utils.type_check import InvalidType

pytestmark = pytest.mark.filterwarnings("ignore:batch_matmul is deprecated")

inside, positive, x3 = floats(-0.8, 0.8), floats(0.5, 3), floats(shape=(2, 3, 4))
with_zeros = np.array([[2.0, 0, 0.5], [0, 1.5, 0]])
x, i = np.ones((2, 3), "float32"), np.ones((2, 3), "int32")


def shaped(*shapes):
    return [floats(shape=shape) for shape in shapes]


def invertible(*shape):
    return Input(lambda rng: rng.uniform(-0.5, 0.5, shape) + 2 * np.eye(shape[-1]))


def fourier(transform):
    return lambda pair: (transform(pair[0] + 1j * pair[1]).real, transform(pair[0] + 1j * pair[1]).imag)


test_elementwise = function_tests(
    [
        *[Op(name, getattr(np, name), inside) for name in ["exp", "expm1", "log1p", "square", "sin", "cos", "tan"]],
        *[Op(name, getattr(np, name), inside) for name in ["arcsin", "arccos", "arctan", "sinh", "cosh", "arctanh"]],
        *[Op(name, getattr(np, name), positive, edges=[0, -1, np.inf]) for name in ["log", "log2", "log10", "sqrt"]],
        *[Op(name, getattr(np, name), floats(-3, 3), order=0) for name in ["ceil", "floor", "sign"]],
        Op("fix", np.trunc, floats(-3, 3), order=0),
        Op("floor", lambda x: x, ints(-3, 3), id="floor-integers"),
        Op("rsqrt", lambda x: x**-0.5, positive),
        Op("absolute", np.abs, floats(avoid=[0])),
        Op("arctan2", np.arctan2, [positive, floats(shape=(3,))]),
        Op("fmod", np.fmod, [np.array([5.25, -5.25, 1.0]), np.array([2.0, 2.0, -3.0])]),
        Op("maximum", np.maximum, shaped((2, 3), (3,)), edges=[(np.nan, 0), (0, np.nan), (1, 1)]),
        Op("minimum", np.minimum, shaped((2, 1), (3,))),
        Op("maximum", np.maximum, [floats(avoid=[0]), 0], id="maximum-scalar"),
        Op("minimum", np.minimum, [0.5, floats(avoid=[0.5])], id="minimum-scalar"),
        Op("clip", np.clip, [floats(avoid=[-0.5, 0.5]), -0.5, 0.5]),
        Op("clip", np.clip, [floats(avoid=[0]), None, 0], id="clip-above"),
        Op("linear_interpolate", lambda p, x, y: p * x + (1 - p) * y, [floats(), floats(), floats()]),
        Op("bias", lambda x, y: x + y[:, None], [x3, floats(shape=(3,))]),
        Op("scale", lambda x, y, axis: x * y[..., None], [x3, floats(), 0]),
    ]
)

test_special = function_tests(
    [
        *[Op(name, getattr(special, name), inside) for name in ["erf", "erfc", "erfcx", "erfinv", "ndtr"]],
        *[Op(name, getattr(special, name), floats(0.1, 0.9)) for name in ["erfcinv", "ndtri"]],
        Op("log_ndtr", special.log_ndtr, floats(-30, 30), edges=[-200, 200]),
        Op("lgamma", special.gammaln, positive, order=3),
        Op("digamma", special.digamma, positive),
        Op("polygamma", special.polygamma, [ints(0, 3, (2, 1)), floats(1, 3, (3,))]),
        Op("polygamma", special.polygamma, [1, floats(1, 3, ())], id="polygamma-scalars"),
        Op("zeta", special.zeta, [2.5, positive]),
        Op("zeta", special.zeta, [fixed(floats(2, 3)), positive], id="zeta-array"),
        Op("fft", fourier(np.fft.fft), [shaped((2, 5), (2, 5))]),
        Op("ifft", fourier(np.fft.ifft), [shaped((4,), (4,))]),
        Op(lambda a: F.fft((a, a))[1], lambda a: fourier(np.fft.fft)((a, a))[1], id="fft-one-output"),
    ]
)

test_reduction = function_tests(
    [
        *[
            Op(name, getattr(np, name), x3, options)
            for name in ["sum", "prod", "mean", "max", "min", "var"]
            for options in [{}, {"axis": (0, -1), "keepdims": True}]
        ],
        Op("var", np.var, x3, {"axis": 1, "ddof": 1}),
        Op("prod", np.prod, with_zeros, {"axis": 1}, id="prod-zeros"),
        Op("average", np.average, [x3, 1, floats(1, 2, (3,))], {"keepdims": True}),
        Op("average", np.average, [floats(), None, floats(1, 2)], id="average-all"),
        Op("sum_to", lambda x, shape: x.sum((0, 2))[:, None], [x3, (3, 1)]),
        Op("logsumexp", special.logsumexp, x3),
        Op(
            "logsumexp",
            special.logsumexp,
            floats(shape=(3, 2)),
            {"axis": 1},
            edges=[-np.inf, -np.inf, np.inf, 0, 1e4, 1e4],
        ),
        Op("argmax", np.argmax, x3, {"axis": 1}, result_dtype="int32", order=0),
        Op("argmin", np.argmin, x3, result_dtype="int32", order=0),
        Op("topk", lambda x, k: (-np.sort(-x)[..., :k], np.argsort(-x)[..., :k]), [x3, 2]),
        Op("batch_l2_norm_squared", lambda x: (x * x).sum((1, 2)), x3),
        Op("cumsum", np.cumsum, x3),
        Op("cumsum", np.cumsum, x3, {"axis": -2}),
        Op("cumprod", np.cumprod, with_zeros, {"axis": 1}),
    ]
)

ROW, COL = np.array([[0, 2, 2, -1], [1, 1, 0, 2]], "int32"), np.array([[1, 0, 1, -1], [0, 0, 1, 1]], "int32")


def sparse(data, row, col):
    """Matrices of shape (3, 2), as a CooMatrix or for the reference as a dense array."""
    if isinstance(data, chainer.Variable):
        matrix = CooMatrix(data.array, row, col, (3, 2))
        matrix.data = data
        return matrix
    return np.einsum("...n,...nr,...nc->...rc", data, row[..., None] == np.arange(3), col[..., None] == np.arange(2))


test_product = function_tests(
    [
        Op("matmul", np.matmul, shaped((2, 1, 2, 3), (2, 3, 4))),
        Op("matmul", lambda a, b, *_: a.T @ b.T, [*shaped((3, 2), (4, 3)), True, True], id="matmul-transposed"),
        Op("matmul", lambda a, b, *_: a @ b, [*shaped((3,), (3,)), True, True], id="matmul-vectors"),
        Op("batch_matmul", lambda a, b, transb: a[..., None] * b[:, None], shaped((2, 3), (2, 4)), {"transb": True}),
        Op("tensordot", np.tensordot, shaped((2, 3, 4), (3, 4, 2))),
        Op("tensordot", np.tensordot, shaped((2, 3, 4), (4, 2)), {"axes": ((0, 2), (1, 0))}),
        Op("einsum", np.einsum, ["...ij, ...jk -> ...ki", *shaped((2, 2, 3), (2, 3, 4))]),
        Op("einsum", np.einsum, ["iij,j,k", *shaped((2, 2, 3), (3,), (2,))], id="einsum-trace"),
        Op("einsum", np.einsum, [floats(), [0, 1], floats(), [2, 1], [2, 0]], id="einsum-lists"),
        Op(
            lambda data, b, row, col: F.sparse_matmul(sparse(data, row, col), b),
            lambda data, b, row, col: sparse(data, row, col) @ b,
            [*shaped((2, 4), (2, 2, 3)), ROW, COL],
            id="sparse-dense",
        ),
        Op(
            lambda data, a, row, col: F.sparse_matmul(a, sparse(data, row, col), True, True),
            lambda data, a, row, col: a.T @ sparse(data, row, col).T,
            [*shaped((4,), (2, 4)), ROW[0], COL[0]],
            id="dense-sparse",
        ),
        Op("det", np.linalg.det, invertible(3, 3)),
        Op("batch_det", np.linalg.det, invertible(2, 3, 3)),
        Op("inv", np.linalg.inv, invertible(3, 3)),
        Op("batch_inv", np.linalg.inv, invertible(2, 3, 3)),
        Op(lambda a: F.cholesky(a + a.T), lambda a: np.linalg.cholesky(a + a.T), invertible(3, 3), id="cholesky"),
    ]
)


@pytest.mark.parametrize("function", [F.ceil, F.floor, F.fix, F.sign, lambda v: v // 2])
def test_steps_leave_the_graph(function):
    y = function(chainer.Variable(x))
    assert y.creator is None and not y.requires_grad


def test_long_float16_sums_neither_stall_nor_overflow():
    many = np.full((5000, 2), 20, "float16")
    np.testing.assert_array_equal(F.sum(many / 20, axis=0).array, 5000)
    np.testing.assert_array_equal(F.mean(many, axis=0).array, 20)
    np.testing.assert_array_equal(F.average(many, 0, many[:, 0]).array, 20)


def test_every_tied_maximum_gets_the_gradient():
    v = chainer.Variable(np.array([1.0, 2, 2]))
    F.max(v).backward()
    np.testing.assert_array_equal(v.grad, [0, 1, 1])


def test_topk_keeps_the_order_of_ties():
    assert F.topk(np.array([1.0, 2, 2, 1]), 3)[1].array.tolist() == [1, 2, 0]
    assert F.topk(np.array([1.0, 2, 2, 1]), 3, largest=False)[1].array.tolist() == [0, 3, 1]


def test_matmul_of_mixed_dtypes_gives_each_its_own_gradient_dtype():
    a, b = chainer.Variable(x), chainer.Variable(np.ones(3))
    y = F.sum(F.matmul(a, b))
    y.backward()
    assert (y.dtype, a.grad.dtype, b.grad.dtype) == ("float64", "float32", "float64")


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (InvalidType, lambda: F.exp(i)),
        (InvalidType, lambda: F.lgamma(i)),
        (InvalidType, lambda: F.polygamma(x, x)),
        (InvalidType, lambda: F.maximum(x, x.astype("float64"))),
        (InvalidType, lambda: F.linear_interpolate(x[0], x, x)),
        (InvalidType, lambda: F.bias(x, x[:, 0])),
        (InvalidType, lambda: F.scale(x[:, :1], x[0])),
        (InvalidType, lambda: F.fft((x, x[0]))),
        (InvalidType, lambda: F.sum(i)),
        (InvalidType, lambda: F.sum(x, 2)),
        (InvalidType, lambda: F.max(x, (0, -3))),
        (InvalidType, lambda: F.cumsum(x, 2)),
        (InvalidType, lambda: F.sum_to(x, (2,))),
        (InvalidType, lambda: F.average(x, None, x[0])),
        (InvalidType, lambda: F.average(x, 0, x[0])),
        (InvalidType, lambda: F.topk(x, 4)),
        (InvalidType, lambda: F.matmul(x, x)),
        (InvalidType, lambda: F.batch_matmul(x[0], x[0])),
        (InvalidType, lambda: F.einsum("ij,ij", x, x[:1])),
        (InvalidType, lambda: F.einsum("...j,...j", x, x[0])),
        (InvalidType, lambda: F.sparse_matmul(to_coo(x), x)),
        (InvalidType, lambda: F.det(x)),
        (InvalidType, lambda: F.batch_inv(x[:, :2])),
        (ValueError, lambda: F.clip(x, 1, 0)),
        (ValueError, lambda: F.clip(x, None, None)),
        (ValueError, lambda: F.sum(x, (0, -2))),
        (ValueError, lambda: F.max(x[:0])),
        (ValueError, lambda: F.average(x, (0, 1), x)),
        (ValueError, lambda: F.var(x, 0, ddof=2)),
        (ValueError, lambda: F.tensordot(x, x, 1)),
        (ValueError, lambda: F.einsum("ij->k", x)),
        (ValueError, lambda: F.einsum("...j->j", x)),
        (ValueError, lambda: F.sparse_matmul(x, x.T)),
        (ValueError, lambda: F.inv(x[:, :2])),
        (np.linalg.LinAlgError, lambda: F.cholesky(-x[:, :2])),
        (TypeError, lambda: F.sum(x, [0])),
        (TypeError, lambda: F.argmax(x, (0,))),
        (TypeError, lambda: F.tensordot(x, x, 1.0)),
    ],
)
def test_bad_arguments(error, call):
    with pytest.raises(error):
        call()
