"""What a trace holds, how it prints, and what it refuses. The operation table runs the trace of every record."""

import numpy as np
import pytest

import chainer
import chainer.functions as F
import chainer.links as L
import chainerx as cx
from chainerx._tracing import operation


def floats(*shape):
    return cx.array(np.random.randn(*shape).astype(np.float32))


def assert_close(actual, expected):
    np.testing.assert_allclose(np.asarray(actual), np.asarray(expected), 1e-5, 1e-6)


def names(operations):
    return [each.name for each in operations]


def test_it_prints_operations_attributes_shapes_and_dtypes():
    w = floats(4, 3)
    program = cx.trace(lambda x: {"y": (cx.linear(x, w)[:, ::2] * 2).sum(1).astype("float64")}, floats(2, 3))
    assert str(program).splitlines() == [
        "program(x0: float32[2, 3]):",
        "  c0: float32[4, 3] = constant",
        "  v0: float32[2, 4] = linear(x0, c0, n_batch_axes=1)",
        "  v1: float32[2, 2] = get_item(v0, key=(:, ::2))",
        "  v2: float32[2, 2] = multiply(v1, x2=2)",
        "  v3: float32[2] = sum(v2, axes=(1,), keepdims=False)",
        "  v4: float64[2] = astype(v3, dtype=float64)",
        "  return {'y': v4}",
    ]


def test_a_consumer_takes_the_outermost_operation_that_it_knows():
    program = cx.trace(lambda x: F.softmax(cx.logsumexp(x, 1, True)), floats(2, 3))
    assert names(program.operations) == ["logsumexp", "softmax"]
    assert names(program.expand(lambda each: True)) == ["logsumexp", "softmax"]
    assert [each.is_function for each in program.expand(lambda each: True)] == [False, True]
    parts = names(program.expand(lambda each: False))
    assert {"exp", "sum", "log", "softmax"} <= set(parts) and "logsumexp" not in parts
    assert program.operations[0].op.tags == {"reduction"}


def test_dead_work_is_dropped():
    assert names(cx.trace(lambda x: (cx.exp(x), cx.sin(x))[1], floats(2)).operations) == ["sin"]


def test_inputs_that_were_one_array_are_told_apart():
    x, y = floats(3), floats(3)
    assert_close(cx.trace(cx.subtract, x, x)(x, y), x - y)


def test_weights_are_held_by_reference_and_get_gradients():
    model = chainer.Sequential(L.Linear(3, 4), F.relu, L.Linear(4, 2)).to_device("native:0")
    program, x = cx.trace(model, floats(5, 3)), floats(5, 3)
    model[0].W.array[...] = floats(4, 3)
    model.cleargrads()
    F.sum(model(x)).backward()
    expected = model[0].W.grad
    model.cleargrads()
    y = program(x)
    y.sum().backward()
    assert_close(y, model(x).array)
    assert_close(model[0].W.grad, expected)


def stopped(x):
    return x * x.as_grad_stopped()


def unrecorded(x):
    with cx.no_backprop_mode():
        constant = x + 0
    return x * constant


@pytest.mark.parametrize("f", [stopped, unrecorded])
def test_a_stopped_gradient_stays_stopped(f):
    x = floats(3).require_grad()
    assert_close(cx.grad([cx.trace(f, floats(3))(x)], [x])[0], x)


def test_writes_are_repeated_on_fresh_arrays():
    def f(x):
        total = cx.zeros((2, 3))
        total[1] = x
        total += x
        x *= 2
        return total

    example, x = cx.ones(3), cx.array([1, 2, 3], "float32")
    program = cx.trace(f, example)
    assert example.tolist() == [1, 1, 1]
    assert program(x).tolist() == [[1, 2, 3], [2, 4, 6]]
    assert program(x).tolist() == [[2, 4, 6], [4, 8, 12]]


def test_a_constant_result_is_a_copy():
    program = cx.trace(lambda x: cx.arange(3), floats(1))
    program(floats(1)).fill(7)
    assert program(floats(1)).tolist() == [0, 1, 2]


def test_noise_is_drawn_in_each_run():
    x = cx.ones(100)
    program = cx.trace(F.dropout, x)
    np.random.seed(1)
    expected = [F.dropout(x).array for _ in range(2)]
    np.random.seed(1)
    assert [program(x).tolist() for _ in range(2)] == [y.tolist() for y in expected]


def test_running_statistics_move_in_each_run():
    traced, plain, x = L.BatchNormalization(3), L.BatchNormalization(3), floats(8, 3)
    program = cx.trace(traced.to_device("native:0"), x)
    program(x)
    for _ in range(2):
        plain(cx.to_numpy(x))
    assert_close(traced.avg_var, plain.avg_var)


def test_a_trace_inside_a_trace():
    def f(x):
        return cx.trace(lambda y: y * x, x + 1)(cx.sin(x))

    x = floats(3)
    program = cx.trace(f, floats(3))
    assert names(program.operations) == ["sin", "multiply"]
    assert_close(program(x), cx.sin(x) * x)


def test_a_static_method_shows_its_operations():
    class Model(chainer.Chain):
        @chainer.static_graph
        def forward(self, x):
            return F.tanh(x)

    model = Model()
    for _ in range(4):
        model(floats(3))
    assert names(cx.trace(model, floats(3)).operations) == ["tanh"]


def test_a_primitive_in_python_is_called_again():
    @operation("host_sort", primitive=True)
    def host_sort(a):
        return cx.array(np.sort(cx.to_numpy(a)))

    x = floats(5)
    assert_close(cx.trace(lambda a: host_sort(a) + 1, floats(5))(x), np.sort(cx.to_numpy(x)) + 1)


def hidden_in_a_buffer(x):
    buffer = cx.zeros(3)
    buffer[...] = x
    return x * float(buffer[0])


def caught(x):
    try:
        return x * float(x[0])
    except Exception:
        return x


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, "the function reads values on the host"),
        (lambda x: cx.array(np.asarray(x) + 1), "reads values on the host"),
        (lambda x: x[x > 0], "getitem reads values on the host"),
        (cx.nonzero, "nonzero reads values on the host"),
        (hidden_in_a_buffer, "reads values on the host"),
        (caught, "reads values on the host"),
        (lambda x: x + np.random.rand(), "draws from numpy.random"),
        (lambda x: cx.array([0.0, 0, 0], "float32").__iadd__(x), "writes to an array"),
        (lambda x: cx._core.strided_view(x, (2,), (4,), 0) + 1, "add uses an array that was made .* by no operation"),
        (lambda x: object(), "must return chainerx arrays, not object"),
    ],
)
def test_what_is_refused(f, message):
    with pytest.raises(cx.TraceError, match=message):
        cx.trace(f, floats(3))
    assert not cx._core.is_tracing()


def test_other_arrays_are_refused_by_name():
    program = cx.trace(cx.sin, floats(2, 3))
    with pytest.raises(cx.DimensionError, match=r"input 0 is float32\[3\], but .* float32\[2, 3\]"):
        program(floats(3))
    with pytest.raises(cx.DtypeError, match="float64"):
        program(cx.ones((2, 3), "float64"))
    with pytest.raises(TypeError, match="takes 1 arrays"):
        program()


def test_an_operation_refuses_other_arguments():
    (conv,) = cx.trace(cx.conv, floats(1, 2, 5, 5), floats(3, 2, 2, 2)).operations
    window = conv.arguments["window"]
    assert (window.image, window.grid, window.ksize) == ((5, 5), (4, 4), (2, 2))
    for arguments in [(), (None, floats(3, 2, 2, 2), None, window, 1), (floats(1, 2, 5, 5), 3, None, window, 1)]:
        with pytest.raises(ValueError, match="conv was given other arguments"):
            conv.op(*arguments)
    with pytest.raises(cx.DimensionError, match="the window was made for"):
        conv.op(floats(1, 2, 5), floats(3, 2, 2, 2), None, window, 1)
