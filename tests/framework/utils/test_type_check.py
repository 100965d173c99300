import pickle
import threading

import numpy
import pytest

import chainer
from chainer.utils import type_check as T

x, y, z = T.Variable(1, "x"), T.Variable(2, "y"), T.Variable([3, 4, 5], "z")


@pytest.mark.parametrize(
    "source",
    [
        "x + y * x", "(x + y) * y", "x - (y - x)", "x - y - x", "y ** y ** x", "(y ** y) ** y", "-(x + y)", "~x",
        "7 // y", "7 % y", "1 / y", "x << y | x", "(x | y) & 2", "x ^ y", "8 >> x", "z[x]", "z[x:]", "z[::y]",
        "z.index(4)", "(x + y).real", "z == [3, x + 3, 5]", "(z + z)[4]",
    ],
)  # fmt: skip
def test_an_expression_reads_and_evaluates_like_its_source(source):
    expression = eval(source)
    assert str(expression) == source
    assert expression.eval() == eval(source, {"x": 1, "y": 2, "z": [3, 4, 5]})


@pytest.mark.parametrize(
    ("condition", "actual"),
    [
        (x == y, "1 != 2"),
        (x != x, "1 == 1"),
        (y < x, "2 >= 1"),
        (y <= x, "2 > 1"),
        (x > y, "1 <= 2"),
        (x >= y, "1 < 2"),
    ],
    ids=range(6),
)
def test_a_false_condition_says_what_was_found(condition, actual):
    with pytest.raises(T.InvalidType) as caught:
        T.expect(x == 1, condition)
    assert str(caught.value) == f"Expect: {condition}\nActual: {actual}"
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.actual) == (str(caught.value), actual)


def test_an_expression_is_neither_true_nor_iterable():
    with pytest.raises(RuntimeError, match="eval"):
        bool(x == 1)
    with pytest.raises(TypeError, match="eval"):
        list(z)


def test_light_mode_works_on_values_and_belongs_to_one_thread():
    elsewhere = []
    with T.light_mode:
        assert (T.prod((2, 3)), T.eval(5), T.make_variable(1, "one")) == (6, 5, 1)
        with pytest.raises(T.InvalidType):
            T.expect(True, False)
        thread = threading.Thread(target=lambda: elsewhere.append(T.in_light_mode()))
        thread.start()
        thread.join()
    assert elsewhere == [False]
    assert str(T.prod(z)) == "prod(z)"


class Sum(chainer.FunctionNode):
    def check_type_forward(self, in_types):
        T._argname(in_types, ("a", "b"))
        a, b = in_types
        T.expect(a.dtype == b.dtype)
        T.expect_broadcast_shapes(a.shape, b.shape)

    def forward(self, inputs):
        return (inputs[0] + inputs[1],)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (
            [numpy.ones(2, "f"), numpy.ones(2)],
            r"in: Sum \(Forward\)\n\nExpect: a.dtype == b.dtype\nActual: float32 != ",
        ),
        ([numpy.ones(2), numpy.ones(3)], r"a.shape = \(2,\)\nb.shape = \(3,\)"),
        ([numpy.ones(2)], "expected 2, got 1"),
    ],
)
def test_a_node_reports_its_check_by_argument_name(inputs, message):
    assert Sum().apply([numpy.ones((2, 1)), numpy.ones(3)])[0].shape == (2, 3)
    with pytest.raises(T.InvalidType, match=message):
        Sum().apply(inputs)


def test_same_types():
    host, core = numpy.ones(1), chainer.backend.to_chx(numpy.ones(1))
    assert [T.same_types(*arrays) for arrays in [(), (host, host), (core,), (host, core), (1,)]] == [1, 1, 1, 0, 0]
