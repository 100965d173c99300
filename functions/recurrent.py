"""Recurrent cells, and stacks of recurrent layers over batches of sequences."""

import math
from collections.abc import Sequence
from typing import Any, Never, TypeAlias

from chainer.builtin import function
from chainer.configuration import config
from chainer.functions._checks import fail, require_float
from chainer.types import VariableLike
from chainer.utils import argument
from chainer.variable import Variable
from chainerx import _core, _recurrent
from chainerx import ndarray as Array
from chainerx._host import draw_key

__all__ = [
    "lstm",
    "n_step_bigru",
    "n_step_bilstm",
    "n_step_birnn",
    "n_step_gru",
    "n_step_lstm",
    "n_step_rnn",
    "slstm",
    "tree_lstm",
]

_Lists: TypeAlias = Sequence[Sequence[Any]]
_Steps: TypeAlias = tuple[Variable, ...]


def _require_one_float_dtype(*arrays: Array) -> None:
    dtypes = {a.dtype for a in arrays}
    if len(dtypes) > 1:
        fail(f"all the inputs must have one dtype, but they have {' and '.join(sorted(map(str, dtypes)))}")
    if arrays:
        require_float(input=arrays[0])


@function("LSTM", "c_prev", "x")
def lstm(c_prev: Array, x: Array) -> tuple[Array, Array]:
    """One LSTM step: ``c = tanh(a) sigmoid(i) + c_prev sigmoid(f)`` and ``h = tanh(c) sigmoid(o)``. Returns ``(c, h)``.

    Args:
        c_prev: The last cell, of shape (batch, units, ...).
        x: Of shape (batch, 4 * units, ...), with a, i, f and o for each unit in turn. If it has fewer rows than
            ``c_prev``, so has h, and the other rows of the cell are passed on unchanged: sort sequences longest first.
    """
    _require_one_float_dtype(c_prev, x)
    return _core.lstm(c_prev, x)


@function("SLSTM", "c_prev1", "c_prev2", "x1", "x2")
def slstm(c_prev1: Array, c_prev2: Array, x1: Array, x2: Array) -> tuple[Array, Array]:
    """Joins two children in a binary tree, and returns the parent's ``(c, h)``.

    Each x holds gates as for ``lstm``. The children's next cells are added, and so are their output gates' inputs.
    """
    _require_one_float_dtype(c_prev1, c_prev2, x1, x2)
    return _recurrent.slstm(c_prev1, c_prev2, x1, x2)


@function("TreeLSTM", "*inputs")
def tree_lstm(*inputs: Array) -> tuple[Array, Array]:
    """``tree_lstm(c1, ..., cN, x)`` joins N children, and returns the parent's ``(c, h)``.

    Axis 1 of x holds N + 3 blocks: the candidate, the input gate, the output gate, and each child's forget gate.
    """
    _require_one_float_dtype(*inputs)
    return _recurrent.tree_lstm(*inputs)


LSTM, SLSTM, TreeLSTM = lstm.node_type, slstm.node_type, tree_lstm.node_type


def _layers(
    states: Sequence[Array],
    ws: _Lists,
    bs: _Lists,
    xs: Sequence[Array],
    cell: str,
    directions: int,
    n_layers: int,
    ratio: float,
) -> tuple[list[Array], list[Array]]:
    _require_one_float_dtype(*states, *xs, *[a for arrays in (*ws, *bs) for a in arrays])
    xs = [x.reshape(len(x), math.prod(x.shape[1:])) if x.ndim > 2 else x for x in xs]

    def dropout(x: Array) -> Array:
        return x * _core.dropout_mask(draw_key(x.device), x.shape, x.dtype, ratio)

    return _recurrent.run_layers(cell, directions, n_layers, states, ws, bs, xs, dropout if ratio else None)


_LAYERS = {
    (cell, directions): function(f"NStep{prefix}{name}", "states", "ws", "bs", "xs")(_layers)
    for cell, name in [("lstm", "LSTM"), ("gru", "GRU"), ("tanh", "RNNTanh"), ("relu", "RNNReLU")]
    for directions, prefix in [(1, ""), (2, "Bi")]
}


def _n_step(
    cell: str,
    directions: int,
    n_layers: int,
    ratio: float,
    states: list[Any],
    ws: _Lists,
    bs: _Lists,
    xs: Any,
    removed: dict[str, Any],
) -> Any:
    if removed:
        advice = "is no longer an argument: use chainer.using_config"
        argument.parse_kwargs(removed, train=f"train {advice}", use_cudnn=f"use_cudnn {advice}")
    if not 0 <= ratio < 1:
        raise ValueError(f"dropout_ratio must be at least 0 and less than 1, not {ratio}")
    if any(state is None for state in states):
        raise TypeError("the initial states must be arrays or Variables, not None")
    ws, bs, xs = [list(w) for w in ws], [list(b) for b in bs], list(xs)
    if xs and ws and ws[0] and xs[0].ndim == 2 and cell != "gru" and xs[0].shape[1] != ws[0][0].shape[-1]:
        # For GRUs Chainer raises InvalidType, as the body does.
        raise ValueError(f"xs[0] has {xs[0].shape[1]} features, but ws[0][0] has the shape {ws[0][0].shape}")
    lasts, ys = _LAYERS[cell, directions](states, ws, bs, xs, cell, directions, n_layers, ratio if config.train else 0)
    return *lasts, tuple(ys)


def n_step_lstm(
    n_layers: int,
    dropout_ratio: float,
    hx: VariableLike,
    cx: VariableLike,
    ws: _Lists,
    bs: _Lists,
    xs: Sequence[VariableLike],
    **removed: Never,
) -> tuple[Variable, Variable, _Steps]:
    """Runs stacked LSTMs over a batch of sequences. Returns the last h, the last c and a tuple of each step's output.

    Args:
        n_layers: The number of layers.
        dropout_ratio: In training, the dropout between one layer and the next.
        hx, cx: The first outputs and cells, of shape (layers, batch, units).
        ws: Eight matrices for each layer: the (units, inputs) weights of the input gate, forget gate, candidate and
            output gate, then the same four (units, units) on h.
        bs: For each layer, the eight biases of shape (units,) that go with them.
        xs: A batch (b, inputs) for each step, which advances the first b sequences. So sort them by length, longest
            first: see ``transpose_sequence``.
    """
    return _n_step("lstm", 1, n_layers, dropout_ratio, [hx, cx], ws, bs, xs, removed)


def n_step_bilstm(
    n_layers: int,
    dropout_ratio: float,
    hx: VariableLike,
    cx: VariableLike,
    ws: _Lists,
    bs: _Lists,
    xs: Sequence[VariableLike],
    **removed: Never,
) -> tuple[Variable, Variable, _Steps]:
    """``n_step_lstm`` in both directions, whose outputs are joined into ``2 * units`` features.

    The states, ``ws`` and ``bs`` have two entries for each layer: ``2 * layer`` runs forwards, and ``2 * layer + 1``
    backwards.
    """
    return _n_step("lstm", 2, n_layers, dropout_ratio, [hx, cx], ws, bs, xs, removed)


def n_step_gru(
    n_layers: int,
    dropout_ratio: float,
    hx: VariableLike,
    ws: _Lists,
    bs: _Lists,
    xs: Sequence[VariableLike],
    **removed: Never,
) -> tuple[Variable, _Steps]:
    """Runs stacked GRUs over a batch of sequences. Returns the last h and a tuple of each step's output.

    The arguments are those of ``n_step_lstm``, with six weights W and biases b for each layer:

        r = sigmoid(W0 x + b0 + W3 h + b3)
        z = sigmoid(W1 x + b1 + W4 h + b4)
        h = (1 - z) * tanh(W2 x + b2 + r * (W5 h + b5)) + z * h
    """
    return _n_step("gru", 1, n_layers, dropout_ratio, [hx], ws, bs, xs, removed)


def n_step_bigru(
    n_layers: int,
    dropout_ratio: float,
    hx: VariableLike,
    ws: _Lists,
    bs: _Lists,
    xs: Sequence[VariableLike],
    **removed: Never,
) -> tuple[Variable, _Steps]:
    """``n_step_gru`` in both directions, arranged as in ``n_step_bilstm``."""
    return _n_step("gru", 2, n_layers, dropout_ratio, [hx], ws, bs, xs, removed)


def n_step_rnn(
    n_layers: int,
    dropout_ratio: float,
    hx: VariableLike,
    ws: _Lists,
    bs: _Lists,
    xs: Sequence[VariableLike],
    activation: str = "tanh",
    **removed: Never,
) -> tuple[Variable, _Steps]:
    """Runs stacked layers of ``h = activation(W0 x + b0 + W1 h + b1)``. Returns the last h and each step's output.

    ``activation`` is "tanh" or "relu". The other arguments are those of ``n_step_lstm``, with two weights and two
    biases for each layer.
    """
    return _n_step(_recurrent.check_activation(activation), 1, n_layers, dropout_ratio, [hx], ws, bs, xs, removed)


def n_step_birnn(
    n_layers: int,
    dropout_ratio: float,
    hx: VariableLike,
    ws: _Lists,
    bs: _Lists,
    xs: Sequence[VariableLike],
    activation: str = "tanh",
    **removed: Never,
) -> tuple[Variable, _Steps]:
    """``n_step_rnn`` in both directions, arranged as in ``n_step_bilstm``. ``activation`` is "tanh" or "relu"."""
    return _n_step(_recurrent.check_activation(activation), 2, n_layers, dropout_ratio, [hx], ws, bs, xs, removed)
