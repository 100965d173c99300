"""Recurrent cells, and stacks of recurrent layers over batches of sequences."""

import itertools
from collections.abc import Callable, Sequence
from typing import TypeAlias

from chainerx import _core
from chainerx._arguments import require_arrays
from chainerx._core import DimensionError
from chainerx._core import ndarray as Array
from chainerx._dtypes import is_float

Parameters: TypeAlias = Sequence[Sequence[Array]]

GATES = {"tanh": 1, "relu": 1, "gru": 3, "lstm": 4}


def _widen(*arrays: Array) -> list[Array]:
    """The arrays in the float type that they are calculated in together."""
    dtype = "float64" if _core.result_type(*arrays).char == "d" else "float32"
    return [a.astype(dtype, False) for a in arrays]


def _narrow(y: Array, *inputs: Array) -> Array:
    dtype = _core.result_type(*inputs)
    return y.astype(dtype, False) if is_float(dtype) else y


def _check_cell(name: str, cs: Sequence[Array], xs: Sequence[Array], gates: int) -> None:
    require_arrays(name, *cs, *xs)
    shape = cs[0].shape
    if len(shape) < 2 or any(c.shape != shape for c in cs):
        raise DimensionError(f"{name}: the cells need one shape of at least 2 axes, not {[c.shape for c in cs]}")
    expected = (shape[0], gates * shape[1], *shape[2:])
    for x in xs:
        if x.shape != expected:
            raise DimensionError(f"{name}: cells of shape {shape} need gates of shape {expected}, not {x.shape}")


def lstm(c: Array, x: Array) -> tuple[Array, Array]:
    """One LSTM step: the next cell and the output.

    Axis 1 of x holds the candidate, input gate, forget gate and output gate of each unit in turn. If x has fewer rows
    than c, so has the output, and the other rows of c are passed on unchanged.
    """
    return _core.lstm(c, x)


def slstm(c_prev1: Array, c_prev2: Array, x1: Array, x2: Array, /) -> tuple[Array, Array]:
    """Joins two children in a binary tree, and returns the parent's cell and output.

    Each x holds gates as for ``lstm``. The children's next cells are added, and so are their output gates' inputs.
    """
    _check_cell("slstm", [c_prev1, c_prev2], [x1, x2], 4)
    inputs = c_prev1, c_prev2, x1, x2
    c1, c2, x1, x2 = _widen(*inputs)
    c = lstm(c1, x1)[0] + lstm(c2, x2)[0]
    h = _core.sigmoid(x1[:, 3::4] + x2[:, 3::4]) * _core.tanh(c)
    return _narrow(c, *inputs), _narrow(h, *inputs)


def tree_lstm(*args: Array) -> tuple[Array, Array]:
    """``tree_lstm(c1, ..., cN, x)`` joins N children, and returns the parent's cell and output.

    Axis 1 of x holds N + 3 blocks: the candidate, the input gate, the output gate, and each child's forget gate.
    """
    if len(args) < 2:
        raise DimensionError(f"tree_lstm: needs at least one cell and the gates, but has {len(args)} arguments")
    _check_cell("tree_lstm", args[:-1], args[-1:], len(args) + 2)
    *cs, x = _widen(*args)
    a, i, o, *fs = _core.split_at(x, [cs[0].shape[1] * k for k in range(1, len(cs) + 3)], 1)
    c = _core.tanh(a) * _core.sigmoid(i)
    for child, f in zip(cs, fs):
        c = c + _core.sigmoid(f) * child
    return _narrow(c, *args), _narrow(_core.sigmoid(o) * _core.tanh(c), *args)


def _check_layer(index: int, gates: int, inputs: int, units: int, ws: Sequence[Array], bs: Sequence[Array]) -> None:
    for name, arrays, expected in [
        ("ws", ws, [(units, inputs)] * gates + [(units, units)] * gates),
        ("bs", bs, [(units,)] * (2 * gates)),
    ]:
        require_arrays("n_step", *arrays)
        if (shapes := [a.shape for a in arrays]) != expected:
            raise DimensionError(
                f"with {inputs} inputs and {units} units, {name}[{index}] must have the shapes {expected}, not {shapes}"
            )


def _check_stack(n_layers: int, directions: int, states: Sequence[Array], ws: Parameters, bs: Parameters) -> None:
    if n_layers < 1:
        raise ValueError(f"n_layers must be positive, not {n_layers}")
    shape, count = states[0].shape, n_layers * directions
    if len(shape) != 3 or shape[0] < count or states[-1].shape != shape:
        raise DimensionError(f"the states must have the shape ({count}, batch, units), not {[s.shape for s in states]}")
    if min(len(ws), len(bs)) < count:
        raise DimensionError(
            f"ws and bs need {count} lists, one for each layer and direction, not {len(ws)} and {len(bs)}"
        )


def run_layers(
    cell: str,
    directions: int,
    n_layers: int,
    states: Sequence[Array],
    ws: Parameters,
    bs: Parameters,
    xs: Sequence[Array],
    dropout: Callable[[Array], Array] | None = None,
) -> tuple[list[Array], list[Array]]:
    """The last states and each step's output, for every kind of cell. ``dropout`` acts between the layers."""
    require_arrays("n_step", *states, *xs)
    _check_stack(n_layers, directions, states, ws, bs)
    if len(xs) == 0:
        return [state[: n_layers * directions] for state in states], []
    if any(x.ndim != 2 for x in xs):
        raise DimensionError(f"each step must have the shape (batch, inputs), not {[x.shape for x in xs]}")
    gates, units, sizes = GATES[cell], states[0].shape[2], [x.shape[0] for x in xs]
    # With all the steps in one matrix, the inputs' share of the work is one large product for each layer.
    packed = _core.concatenate(xs)
    x, *wide_states = _widen(packed, *states)
    firsts = list(zip(*map(_core.unstack, wide_states)))
    lasts = []
    for layer in range(n_layers):
        outputs = []
        for direction in range(directions):
            i = layer * directions + direction
            _check_layer(i, gates, x.shape[1], units, ws[i], bs[i])
            w, u, b, d = (
                _core.concatenate(part).astype(x.dtype, False)
                for part in (ws[i][:gates], ws[i][gates:], bs[i][:gates], bs[i][gates:])
            )
            terms = _core.linear(dropout(x) if dropout and layer else x, w, b)
            y, *last = _core.recurrence(cell, terms, u, d, firsts[i], sizes, direction == 1)
            outputs.append(y)
            lasts.append(last)
        x = _core.concatenate(outputs, 1) if directions > 1 else outputs[0]
    ys = _core.split_at(_narrow(x, packed, *states), list(itertools.accumulate(sizes[:-1])), 0)
    return [_narrow(_core.stack(last), packed, *states) for last in zip(*lasts)], ys


def check_activation(activation: str) -> str:
    if activation not in ("tanh", "relu"):
        raise ValueError(f"activation must be 'tanh' or 'relu', not {activation!r}")
    return activation


def n_step_lstm(
    n_layers: int, hx: Array, cx: Array, ws: Parameters, bs: Parameters, xs: Sequence[Array], /
) -> tuple[Array, Array, list[Array]]:
    """Runs stacked LSTMs over the steps ``xs``, and returns the last h, the last c and each step's output.

    The states have the shape (layers, batch, units). A step (b, inputs) advances the first b sequences. ``ws[layer]``
    holds the weights of the input gate, forget gate, candidate and output gate, first on the input and then on h;
    ``bs[layer]`` holds their biases.
    """
    (hy, cy), ys = run_layers("lstm", 1, n_layers, [hx, cx], ws, bs, xs)
    return hy, cy, ys


def n_step_bilstm(
    n_layers: int, hx: Array, cx: Array, ws: Parameters, bs: Parameters, xs: Sequence[Array], /
) -> tuple[Array, Array, list[Array]]:
    """``n_step_lstm`` in both directions. Entry ``2 * layer + 1`` runs backwards, and the two outputs are joined."""
    (hy, cy), ys = run_layers("lstm", 2, n_layers, [hx, cx], ws, bs, xs)
    return hy, cy, ys


def n_step_gru(
    n_layers: int, hx: Array, ws: Parameters, bs: Parameters, xs: Sequence[Array], /
) -> tuple[Array, list[Array]]:
    """Like ``n_step_lstm``, for GRUs. The weights are those of the reset gate, update gate and candidate."""
    (hy,), ys = run_layers("gru", 1, n_layers, [hx], ws, bs, xs)
    return hy, ys


def n_step_bigru(
    n_layers: int, hx: Array, ws: Parameters, bs: Parameters, xs: Sequence[Array], /
) -> tuple[Array, list[Array]]:
    """``n_step_gru`` in both directions, arranged as in ``n_step_bilstm``."""
    (hy,), ys = run_layers("gru", 2, n_layers, [hx], ws, bs, xs)
    return hy, ys


def n_step_rnn(
    n_layers: int, hx: Array, ws: Parameters, bs: Parameters, xs: Sequence[Array], activation: str, /
) -> tuple[Array, list[Array]]:
    """Like ``n_step_lstm``, for ``h = activation(W x + U h + b)`` with ``'tanh'`` or ``'relu'``."""
    (hy,), ys = run_layers(check_activation(activation), 1, n_layers, [hx], ws, bs, xs)
    return hy, ys


def n_step_birnn(
    n_layers: int, hx: Array, ws: Parameters, bs: Parameters, xs: Sequence[Array], activation: str, /
) -> tuple[Array, list[Array]]:
    """``n_step_rnn`` in both directions, arranged as in ``n_step_bilstm``."""
    (hy,), ys = run_layers(check_activation(activation), 2, n_layers, [hx], ws, bs, xs)
    return hy, ys
