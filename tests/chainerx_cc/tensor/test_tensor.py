"""The Tensor class, its graph, and the functions on it."""

import copy
import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chainerx as cx
import chainerx.tensor as mg
from chainerx.tensor.errors import InvalidGradient
from chainerx.tensor.operation_base import Operation

UNARY = "absolute arccos arcsin arcsinh arctan arctanh cbrt cos cosh exp exp2 expm1 log log10 log1p log2 negative"
UNARY += " positive reciprocal sin sinc sinh sqrt square tan tanh ravel squeeze atleast_3d transpose"
REDUCTIONS = "sum mean prod var std max min cumsum cumprod"
BINARY = "add subtract multiply divide power arctan2 logaddexp logaddexp2 maximum minimum"

# Each takes arrays or tensors of shapes (2, 3) and (3,), with elements in (0, 1).
EXPRESSIONS = {
    **{name: lambda a, b, name=name: getattr(np, name)(a) for name in (UNARY + " " + REDUCTIONS).split()},
    **{f"{name}-axis": lambda a, b, name=name: getattr(np, name)(a.T, axis=-1) for name in REDUCTIONS.split()},
    **{name: getattr(np, name) for name in BINARY.split()},
    **{f"scalar-{name}": lambda a, b, name=name: getattr(np, name)(0.5, a) for name in BINARY.split()},
    **{f"{name}-scalar": lambda a, b, name=name: getattr(np, name)(b, 0.5) for name in BINARY.split()},
    "arccosh": lambda a, b: np.arccosh(1 + a),
    "operators": lambda a, b: (2 - a) * -b / (1 + a**2) + 2**b + a**1 - abs(+a) ** b + 1 / b,
    "matmul": lambda a, b: a @ b + (a @ a.T)[0] + b @ b + np.ones(2) @ a @ b,
    "moments": lambda a, b: a.var((0, 1), ddof=1, keepdims=True) + a.std(0, ddof=1) + a.max((1, 0), keepdims=True),
    "indexing": lambda a, b: a[[0, 0], 1:] + a[a > -1][:2] + b[np.int64(1)] + a[None, ..., ::-2],
    "shapes": lambda a, b: np.moveaxis(np.expand_dims(a, 0), 0, -1).swapaxes(0, 1).reshape(-1, 3) * a.flatten()[:3],
    "broadcast": lambda a, b: np.broadcast_to(b, (2, 3)) * a,
    "joining": lambda a, b: np.concatenate([np.stack([b, a[0]], 1), a.T], axis=None),
    "repeat": lambda a, b: np.repeat(a, [2, 0, 1], axis=1) + np.repeat(b, 2)[::2],
    "roll": lambda a, b: np.roll(a, 1) + np.roll(a, (1, -1), (0, 1)),
    "einsum": lambda a, b: np.einsum("ij,j,kj->ik", a, b, a) + np.einsum(a, [0, 1], [0]),
    "where": lambda a, b: np.where(a > 0.5, b, 2) * np.clip(a, 0.3, 0.7) + np.clip(a, None, b),
    "norm": lambda a, b: np.linalg.norm(a) + np.linalg.norm(a, 3, 0) + np.linalg.norm(b, np.inf),
}
EXTRAS = {
    "cot": lambda a: 1 / np.tan(a),
    "csc": lambda a: 1 / np.sin(a),
    "sec": lambda a: 1 / np.cos(a),
    "coth": lambda a: 1 / np.tanh(a),
    "csch": lambda a: 1 / np.sinh(a),
    "sech": lambda a: 1 / np.cosh(a),
    "arccot": lambda a: np.arctan(1 / a),
    "arccsc": lambda a: np.arcsin(1 / a),
    "arcsec": lambda a: np.arccos(1 / a),
    "arccoth": lambda a: np.arctanh(1 / a),
    "arccsch": lambda a: np.arcsinh(1 / a),
}


def check(function, reference, *points):
    tensors = [mg.tensor(point) for point in points]
    y = function(*tensors)
    assert_allclose(y.data, reference(*points), 1e-12)
    assert y.shape == np.shape(reference(*points))
    weights = np.asarray(np.random.randn(*y.shape))
    y.backward(weights)
    steps = [1e-6 * np.random.randn(*point.shape) for point in points]
    up, down = (reference(*[p + sign * step for p, step in zip(points, steps)]) for sign in (1, -1))
    change = sum((t.grad * step).sum() for t, step in zip(tensors, steps) if t.grad is not None)
    assert_allclose(change, ((up - down) / 2 * weights).sum(), 1e-6, 1e-13)


def gradient(function, values):
    x = mg.tensor(values, float)
    function(x).backward()
    return x.grad.tolist()


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_numpy_code_has_numpys_values_and_the_right_gradient(name):
    check(EXPRESSIONS[name], EXPRESSIONS[name], np.random.uniform(0.1, 0.9, (2, 3)), np.random.uniform(0.1, 0.9, 3))


@pytest.mark.parametrize("name", EXTRAS)
def test_functions_that_numpy_lacks(name):
    check(getattr(mg, name), EXTRAS[name], np.array([-2.5, 1.2, 2.0]))


def test_sequences():
    a, b, c, d = np.random.randn(2), np.random.randn(2, 5), np.random.randn(5, 1), np.random.randn(1, 3)
    check(mg.add_sequence, lambda a, c, d: a[:1] + c + d, a[:1], c, d)
    check(mg.multiply_sequence, lambda a, c, d: a[:1] * c * d, a[:1], c, d)
    check(lambda *xs: mg.multi_matmul(xs), lambda *xs: np.linalg.multi_dot(xs), a, b, c, d)


def test_gradients_at_corners():
    assert gradient(lambda x: mg.maximum(x, 1), [1, 2]) == [0, 1]
    assert gradient(lambda x: mg.minimum(x[0], x[1]), [1, 1]) == [0, 0]
    assert gradient(lambda x: mg.clip(x, 1, 3), [1, 2, 3]) == [0, 1, 0]
    assert gradient(mg.max, [1, 2, 2]) == [0, 1, 0]
    for function in (mg.abs, mg.std, mg.sinc, mg.linalg.norm, lambda x: x**0, lambda x: mg.arcsin(x + 1)):
        assert gradient(function, [0, 0]) == [0, 0]
    assert np.isnan(gradient(lambda x: mg.abs(x, nan_to_num=False), [0])).all()


DTYPES = ["bool", "uint32", "int8", "int64", "float16", "float32", "float64", "longdouble"]


@pytest.mark.parametrize("other", [2, 2.5, np.float64(2), *(np.ones(2, dtype) for dtype in DTYPES)], ids=repr)
@pytest.mark.parametrize("dtype", DTYPES)
def test_dtypes_follow_numpy(dtype, other):
    array = np.ones(2, dtype)
    x = mg.tensor(array)
    y = (x * other).sum()
    assert y.dtype == (array * other).sum().dtype
    assert y.constant == x.constant == (array.dtype.kind != "f")
    y.backward()
    assert x.grad is None if x.constant else x.grad.dtype == dtype and (x.grad == other).all()


def test_construction():
    array = np.ones(2)
    x = mg.astensor(array)
    assert x.data is array and mg.tensor(array).data is not array
    assert mg.astensor(x) is x.astype(float, copy=False) is x
    assert mg.astensor(x, constant=True).constant and mg.tensor(x, copy=False, ndmin=2).base is x
    assert mg.add(x, x, constant=True).constant and not mg.add(1.0, 2.0, constant=False).constant
    assert mg.add(x, x, dtype="float32").dtype == mg.zeros(1).dtype == "float32"
    assert mg.zeros_like(array).constant and not np.ones_like(x).constant
    assert repr(mg.eye(2, dtype="float32")) == "Tensor([[1., 0.],\n        [0., 1.]], dtype=float32)"
    assert (float(x[0]), f"{x[0]:.1f}", [7, 8][mg.tensor(1)], 1 in x, len(list(x))) == (1.0, "1.0", 8, True, 2)


def test_creation_draws_numpys_numbers():
    for name, args in [("linspace", (0, 1, 3)), ("logspace", (0, 1, 3)), ("geomspace", (1, 4, 3)), ("full", (2, 7))]:
        assert_array_equal(getattr(mg, name)(*args).data, getattr(np, name)(*args), strict=True)
    mg.random.seed(1)
    drawn = mg.random.randn(2), mg.random.randint(9, shape=2), mg.random.random(2)
    np.random.seed(1)
    assert_array_equal(drawn, (np.random.randn(2), np.random.randint(9, size=2), np.random.random(2)))


def through_a_file(x):
    file = io.BytesIO()
    mg.save(file, x)
    file.seek(0)
    return mg.load(file)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), through_a_file]
)
def test_copies_have_the_data_and_gradient_but_no_graph(duplicate):
    x = mg.tensor([1.0, 2.0])
    (x * x).backward()
    y = duplicate(x[::-1])
    assert (y.data.tolist(), y.grad.tolist(), y.creator, y.base) == ([2, 1], [4, 2], None, None)
    assert not np.shares_memory(y.data, x.data) and not np.shares_memory(y.grad, x.grad)


def test_backward_fills_every_gradient_and_clears_the_graph():
    x, w = mg.tensor([1.0, 2.0]), mg.tensor([3.0, 4.0])
    y = x + w
    z = (y * y).sum()
    assert y.creator.variables[0] is x
    z.backward()
    assert (y.grad.tolist(), x.grad.tolist(), z.grad, y.creator) == ([8, 12], [8, 12], 1, None)
    assert not np.shares_memory(x.grad, w.grad)
    x.data -= x.grad
    w.data = np.zeros(2)
    (x * x + w * w).backward()
    assert (x.grad.tolist(), w.grad.tolist()) == ([-14, -20], [0, 0])


def test_a_cleared_tensor_is_a_leaf_even_for_earlier_operations():
    x = mg.tensor(1.0)
    y = 2 * x
    earlier = 3 * y + 5 * x
    y.backward()
    with pytest.raises(mg.InvalidBackprop):
        earlier.backward()
    (earlier + x * y).backward()
    assert (x.grad, y.grad) == (5 + 2, 3 + 1)


def test_the_cores_modes_do_not_affect_tensors():
    x = mg.tensor(3.0)
    with cx.no_backprop_mode(), cx.using_device("native:1"):
        (x * x * 2).backward()
    assert x.grad == 12


def test_a_long_chain_needs_no_recursion():
    x = y = mg.tensor(0.0)
    for _ in range(20000):
        y = y + x
    y.backward()
    assert x.grad == 20001


class Hypot(Operation):
    def __call__(self, a, b, scale):
        self.variables, self.scale = (a, b), scale
        return scale * np.hypot(a.data, b.data)

    def backward_var(self, grad, index, **kwargs):
        return self.scale * grad * self.variables[index].data / np.hypot(*(v.data for v in self.variables))


class Forgetful(Hypot):
    def backward_var(self, grad, index, **kwargs):
        return None


def test_custom_operations():
    points = np.random.randn(2, 3), np.random.randn(3)
    check(lambda a, b: mg.execute_op(Hypot, a, b, op_args=(2,)), lambda a, b: 2 * np.hypot(a, b), *points)
    y = mg.execute_op(Forgetful, mg.ones(1), 1.0, op_kwargs={"scale": 1})
    assert isinstance(y.creator, Forgetful)
    with pytest.raises(InvalidGradient):
        y.backward()


def test_sliding_windows():
    windows = mg.sliding_window_view(np.arange(12).reshape(2, 6), (2,), step=2, dilation=3)
    assert windows.tolist() == [[[0, 3], [6, 9]], [[2, 5], [8, 11]]]


def test_functions_without_a_gradient_to_lose_give_arrays():
    x = mg.tensor([1.5, np.nan])
    assert np.isnan(x).tolist() == (x != x).tolist() == [False, True]
    assert np.shape(x) == (2,) and x.argmin() == 1
    assert np.floor(mg.tensor(1.5, constant=True)) == mg.tensor(3) // 2 == 1


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (TypeError, lambda x: np.sort(x)),
        (TypeError, lambda x: np.hypot(x, x)),
        (TypeError, lambda x: np.add.reduce(x)),
        (TypeError, lambda x: np.linalg.norm(x[None], 2)),
        (TypeError, lambda x: np.add(x, x, casting="no")),
        (TypeError, lambda x: x * 1j),
        (TypeError, lambda x: mg.tensor("a")),
        (TypeError, lambda x: mg.tensor(x, constant=1)),
        (TypeError, float),
        (ValueError, np.floor),
        (ValueError, lambda x: mg.tensor(1, constant=False)),
        (ValueError, lambda x: x + np.ones(3)),
        (ValueError, lambda x: x.backward(np.ones((1, 2)))),
        (ValueError, lambda x: mg.add_sequence(x)),
        (np.exceptions.AxisError, lambda x: x.sum(1)),
    ],
)
def test_bad_calls(error, call):
    with pytest.raises(error):
        call(mg.ones(2))
