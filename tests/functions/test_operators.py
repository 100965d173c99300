"""Variable's arithmetic and array methods."""

import operator

import numpy as np
import pytest
from arrays import host
from table import Op, fixed, floats, function_tests, ints

import chainer
import chainer.functions as F
from chainer.utils.type_check import InvalidType

BINARY = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow]
on_each_device = pytest.mark.parametrize("device", ["@numpy", "native:0"])


def positive(shape=(2, 3)):
    return floats(0.5, 2, shape)


def both(function, inputs, id, **options):
    """An expression that means the same for NumPy arrays."""
    return Op(function, function, inputs, id=id, **options)


def variable(values, dtype="float32", device="@numpy"):
    array = chainer.get_device(device).send(np.array(values, dtype))
    return chainer.Variable(array, requires_grad=array.dtype.kind == "f")


test_operator = function_tests(
    [
        *[both(op, [positive((2, 1, 3)), positive((4, 1))], op.__name__) for op in BINARY],
        *[both(op, [positive(), 1.5], f"{op.__name__}-scalar") for op in BINARY],
        *[both(op, [1.5, positive()], f"scalar-{op.__name__}") for op in BINARY],
        *[both(op, [fixed(positive((3,))), positive()], f"array-{op.__name__}") for op in BINARY],
        both(operator.mul, [floats(shape=()), floats(shape=())], "no-dimensions"),
        both(lambda x: x**2 + x**3, floats(), "integer-powers"),
        both(operator.floordiv, [np.array([7.0, -7.0, 49.0]), np.array([2.0, 2.0, 49.0])], "floordiv", order=0),
        both(lambda x: 7 // x + x // 49, np.array([2.0, -2.0, 49.0]), "floordiv-scalar", order=0),
        both(operator.matmul, [floats(shape=(2, 3)), floats(shape=(3, 4))], "matmul"),
        both(operator.matmul, [fixed(floats(shape=(2, 3))), floats(shape=(3,))], "array-matmul"),
        both(operator.neg, floats(), "neg"),
        both(abs, floats(avoid=[0]), "abs"),
        both(lambda x: x[1, ::-1], floats(), "getitem"),
        both(lambda x: x.reshape(3, -1).T + x.reshape((3, 2)).transpose(1, 0) + x.transpose().T, floats(), "shapes"),
        both(lambda x: x.sum(0, keepdims=True) + x.mean(axis=1, keepdims=True), floats(), "sum-mean"),
        both(lambda x: x.astype("float64"), floats(), "astype", result_dtype="float64"),
        Op("add", lambda *xs: sum(xs), [floats(), floats(shape=(3,)), floats(shape=(2, 1))]),
        Op("add", np.add, [ints(0, 9), ints(0, 9)], id="add-integers"),
    ]
)


@pytest.mark.parametrize(
    ("expression", "label"),
    [
        (lambda x: x + x, "_ + _"),
        (lambda x: x * np.ones(1), "_ * _"),
        (lambda x: 2.0 * x, "_ * 2.0"),
        (lambda x: x - 2, "_ + (-2)"),
        (lambda x: 2 - x, "2 - _"),
        (lambda x: x / 4, "_ * 0.25"),
        (lambda x: np.float64(3) / x, "3.0 / _"),
        (lambda x: x**2, "_ ** 2"),
        (lambda x: 2**x, "2 ** _"),
        (operator.neg, "__neg__"),
        (abs, "|_|"),
    ],
)
def test_labels(expression, label):
    assert expression(variable([1])).creator.label == label


def test_a_hook_can_read_the_label_before_and_after_the_call():
    labels = []

    class Reader(chainer.FunctionHook):
        def forward_preprocess(self, function, in_data):
            labels.append(function.label)

        forward_postprocess = forward_preprocess

    with Reader():
        variable([1]) * 2
    assert labels == ["_ * 2", "_ * 2"]


@on_each_device
@pytest.mark.parametrize("op", BINARY)
def test_arrays_and_scalars_take_the_variables_dtype_but_variables_must_match(op, device):
    x, wide = variable([2], "float16", device), variable([2], "float64", device)
    for other in (wide.array, np.float64(2), np.uint8(2), 2, True):
        assert op(x, other).dtype == op(other, x).dtype == "float16"
    with pytest.raises(InvalidType, match=r"float16.*float64"):
        op(x, wide)


@on_each_device
def test_integers_keep_their_dtype_and_refuse_fractions(device):
    i = variable([7, -7], "int32", device)
    for y, expected in [(i + 1, [8, -6]), (1 - i, [-6, 8]), (i * 2.0, [14, -14]), (i // 2, [3, -4]), (-i, [-7, 7])]:
        np.testing.assert_array_equal(host(y), np.array(expected, "int32"), strict=True)
    halves = variable([0.5, 0.5], device=device).array
    for expression in (lambda: i / 2, lambda: i + 0.5, lambda: i + halves, lambda: i * i, lambda: i**2):
        with pytest.raises(InvalidType):
            expression()


@pytest.mark.parametrize("other", [None, [1.0], "1", 1j])
def test_other_operands_are_refused(other):
    with pytest.raises(TypeError, match="operand"):
        variable([1]) + other


def test_shapes_that_do_not_broadcast_are_named():
    with pytest.raises(InvalidType, match=r"\(2,\).*\(3,\)"):
        variable([1, 2]) * variable([1, 2, 3])


@on_each_device
def test_power_has_finite_gradients_at_a_zero_base(device):
    x = variable([0, -3], device=device)
    F.sum(x**0 + x**1 + x**2).backward()
    np.testing.assert_allclose(host(x.grad), [1, -5])
    x, p = variable([0, 2], device=device), variable([2, 3], device=device)
    F.sum(x**p).backward()
    np.testing.assert_allclose(host(x.grad), [0, 12], rtol=1e-6)
    np.testing.assert_allclose(host(p.grad), [0, 8 * np.log(2)], rtol=1e-6)


@on_each_device
def test_the_terms_of_a_sum_do_not_share_a_gradient(device):
    a, b = variable([1], device=device), variable([2], device=device)
    F.sum(a + b).backward()
    a.grad *= 3
    assert host(b.grad) == 1
