"""Recurrent cells and layers, against step-by-step NumPy."""

import functools

import numpy as np
import pytest
from table import Op, floats, function_tests, routine_tests

import chainer
import chainer.functions as F
import chainerx as cx
from chainer.utils.type_check import InvalidType

GATES = {"lstm": 4, "gru": 3, "rnn": 1}


def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


def lstm(c, x):
    a, i, f, o = (x[:, k::4] for k in range(4))
    new = np.tanh(a) * sigmoid(i) + sigmoid(f) * c[: len(x)]
    return np.concatenate([new, c[len(x) :]]), sigmoid(o) * np.tanh(new)


def slstm(c1, c2, x1, x2):
    c = lstm(c1, x1)[0] + lstm(c2, x2)[0]
    return c, sigmoid(x1[:, 3::4] + x2[:, 3::4]) * np.tanh(c)


def tree_lstm(*inputs):
    a, i, o, *fs = np.split(inputs[-1], len(inputs) + 2, axis=1)
    c = np.tanh(a) * sigmoid(i) + sum(sigmoid(f) * child for f, child in zip(fs, inputs))
    return c, sigmoid(o) * np.tanh(c)


def advance(cell, on_x, on_h, h, c=None):
    sums = [a + b for a, b in zip(on_x, on_h)]
    if cell == "lstm":
        c = sigmoid(sums[0]) * np.tanh(sums[2]) + sigmoid(sums[1]) * c
        return sigmoid(sums[3]) * np.tanh(c), c
    if cell == "gru":
        z = sigmoid(sums[1])
        return [(1 - z) * np.tanh(on_x[2] + sigmoid(sums[0]) * on_h[2]) + z * h]
    return [np.tanh(sums[0]) if cell == "tanh" else np.maximum(sums[0], 0)]


def layers(cell, directions, states, ws, bs, xs):
    states, gates = [state.copy() for state in states], len(ws[0]) // 2
    for first in range(0, len(ws), directions):
        outputs = [[] for _ in xs]
        for i in range(first, first + directions):
            for t in range(len(xs))[:: -1 if i > first else 1]:
                rows = [state[i, : len(xs[t])] for state in states]
                terms = [(xs[t] if j < gates else rows[0]) @ ws[i][j].T + bs[i][j] for j in range(2 * gates)]
                for row, value in zip(rows, advance(cell, terms[:gates], terms[gates:], *rows)):
                    row[...] = value
                outputs[t].append(rows[0].copy())
        xs = [np.hstack(parts) for parts in outputs]
    return *states, xs


def arguments(name, make, n_layers=2, sizes=(3, 2, 1), batch=3, inputs=3, units=2):
    """The states, ws, bs and xs of ``n_step_<name>``, each array made by ``make(shape)``."""
    directions, gates = 2 if name.startswith("bi") else 1, GATES[name.removeprefix("bi")]
    count = n_layers * directions
    widths = [inputs] * directions + [units * directions] * (count - directions)
    states = [make((count, batch, units)) for _ in range(2 if gates == 4 else 1)]
    ws = [[make((units, width if j < gates else units)) for j in range(2 * gates)] for width in widths]
    bs = [[make((units,)) for _ in range(2 * gates)] for _ in widths]
    return [*states, ws, bs, [make((size, inputs)) for size in sizes]]


def reference(name, *args):
    args = [a for a in args if not isinstance(a, int | float)]
    cell = args.pop() if name.endswith("rnn") else name.removeprefix("bi")
    return layers(cell, 2 if name.startswith("bi") else 1, args[:-3], *args[-3:])


def stack_op(name, *activation, ratio=(0.0,), n_layers=2, **sizes):
    inputs = [n_layers, *ratio, *arguments(name, lambda shape: floats(shape=shape), n_layers, **sizes), *activation]
    label = "-".join([name, *activation, *map(str, sizes.values())])
    return Op(f"n_step_{name}", functools.partial(reference, name), inputs, condition=2, id=label)


def cell_op(name, function, *shapes):
    return Op(name, function, [floats(-3, 3, shape) for shape in shapes], id=f"{name}-{shapes[-1]}")


CELLS = [
    cell_op("lstm", lstm, (3, 2), (3, 8)),
    cell_op("lstm", lstm, (3, 2), (2, 8)),
    cell_op("lstm", lstm, (3, 2), (0, 8)),
    cell_op("lstm", lstm, (3, 2, 2), (2, 8, 2)),
    cell_op("slstm", slstm, (3, 2), (3, 2), (3, 8), (3, 8)),
    cell_op("tree_lstm", tree_lstm, (3, 2), (3, 8)),
    cell_op("tree_lstm", tree_lstm, (2, 2, 3), (2, 2, 3), (2, 10, 3)),
]
STACKS = [("lstm",), ("bilstm",), ("gru",), ("bigru",), ("rnn", "tanh"), ("birnn", "relu")]

test_function = function_tests(
    [*CELLS, *(stack_op(*kind) for kind in STACKS), stack_op("bilstm", n_layers=1, sizes=(1, 3, 0, 2), batch=4)]
)
test_routine = routine_tests([*CELLS, *(stack_op(*kind, ratio=(), n_layers=1) for kind in STACKS)])


def leaves(tree):
    return [leaf for item in tree for leaf in leaves(item)] if isinstance(tree, list | tuple) else [tree]


def convert(tree, function):
    return [convert(item, function) for item in tree] if isinstance(tree, list) else function(tree)


def check_fused_kernels(routine, expected, arrays):
    """Compares float32 values with NumPy, and the fused gradients with those of the composite form in float64."""
    rng = np.random.default_rng(1)
    gys = [rng.standard_normal(y.shape) for y in leaves(expected)]
    gradients = []
    for dtype in ("float32", "float64"):
        inputs = convert(arrays, lambda a, dtype=dtype: cx.array(a, dtype).require_grad())
        ys = leaves(routine(*inputs))
        for y, value in zip(ys, leaves(expected), strict=True):
            np.testing.assert_allclose(cx.to_numpy(y), value, atol=1e-5)
        seeds = [cx.array(gy, dtype) for gy in gys]
        gradients.append(cx.grad(ys, leaves(inputs), grad_outputs=seeds, enable_double_backprop=dtype == "float64"))
    for fused, composite in zip(*gradients):
        np.testing.assert_allclose(cx.to_numpy(fused), cx.to_numpy(composite), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", [("bilstm",), ("bigru",), ("rnn", "tanh")], ids=str)
@pytest.mark.parametrize(("sizes", "units"), [((13, 13, 9, 4, 4, 1), 83), ((2, 1), 310)])
def test_wide_layers_on_every_instruction_set(instruction_set, three_threads, kind, sizes, units):
    name, *activation = kind
    rng = np.random.default_rng(0)
    arrays = arguments(name, lambda shape: rng.uniform(-0.1, 0.1, shape), 1, sizes, sizes[0], 7, units)
    routine = getattr(cx, f"n_step_{name}")
    check_fused_kernels(lambda *a: routine(1, *a, *activation), reference(name, *arrays, *activation), arrays)


@pytest.mark.parametrize("units", [1, 5, 19, 1001])
def test_cell_on_every_instruction_set(instruction_set, three_threads, units):
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal((8, units)), 4 * rng.standard_normal((7, 4 * units))]
    check_fused_kernels(cx.lstm, lstm(*arrays), arrays)


def test_dropout_acts_between_layers_in_training_only():
    identity, zero = np.eye(50), np.zeros((50, 50))
    args = np.zeros((2, 40, 50)), [[identity, zero]] * 2, [[zero[0]] * 2] * 2, [np.ones((40, 50))], "relu"
    np.random.seed(0)
    hy, (y,) = F.n_step_rnn(2, 0.75, *args)
    assert (hy.array[0] == 1).all()
    assert set(np.unique(y.array)) == {0, 4}
    assert abs(y.array.mean() - 1) < 0.15
    with chainer.using_config("train", False):
        assert (F.n_step_rnn(2, 0.75, *args)[1][0].array == 1).all()


def test_no_steps_leave_the_state():
    h, ws, bs, _ = arguments("gru", np.ones)
    hy, ys = F.n_step_gru(2, 0.0, h, ws, bs, [])
    assert ys == ()
    np.testing.assert_array_equal(hy.array, h)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"xs": [np.ones((4, 3))]}, InvalidType, "4 rows"),
        ({"xs": [np.ones((3, 5))]}, ValueError, "5 features"),
        ({"xs": [np.ones((3, 3), "float32")]}, InvalidType, "one dtype"),
        ({"cx": np.ones((2, 3, 1))}, InvalidType, "states"),
        ({"bs": [[np.ones(2)] * 7] * 2}, InvalidType, r"bs\[0\]"),
        ({"n_layers": 3}, InvalidType, "states"),
        ({"dropout_ratio": 1.0}, ValueError, "dropout_ratio"),
        ({"train": True}, ValueError, "using_config"),
        ({"colour": True}, TypeError, "colour"),
    ],
)
def test_layers_refuse(change, error, message):
    good = dict(zip(["hx", "cx", "ws", "bs", "xs"], arguments("lstm", np.ones)), n_layers=2, dropout_ratio=0.0)
    with pytest.raises(error, match=message):
        F.n_step_lstm(**good | change)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (F.lstm, [(3, 2), (4, 8)]),
        (F.lstm, [(3, 2), (3, 7)]),
        (F.lstm, [(2,), (8,)]),
        (F.lstm, [(3, 2, 2), (3, 8, 1)]),
        (F.slstm, [(3, 2), (3, 2), (2, 8), (2, 8)]),
        (F.tree_lstm, [(3, 6)]),
        (F.tree_lstm, [(3, 2), (3, 2), (3, 8)]),
    ],
)
def test_cells_refuse_shapes(function, shapes):
    with pytest.raises(InvalidType):
        function(*map(np.ones, shapes))


def test_routines_refuse_numpy_arrays():
    with pytest.raises(TypeError, match="numpy"):
        cx.n_step_gru(2, *arguments("gru", np.ones))
    with pytest.raises(TypeError, match="numpy"):
        cx.tree_lstm(np.ones((3, 2)), np.ones((3, 8)))
