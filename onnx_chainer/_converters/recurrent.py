"""Recurrent cells and layers."""

from collections.abc import Sequence

import numpy

from onnx_chainer._converters.table import Call, converts
from onnx_chainer._graph import (
    Node,
    Tensor,
    cast,
    concat,
    constant,
    each,
    full,
    gather,
    reshape,
    sliced,
    where,
)
from onnx_chainer._sequences import rows

# The operator, its attributes, and which of our gates come first, second and so on in it.
_CELLS: dict[str, tuple[str, dict[str, object], list[int]]] = {
    "lstm": ("LSTM", {}, [0, 3, 1, 2]),
    "gru": ("GRU", {"linear_before_reset": 1}, [1, 0, 2]),
    "tanh": ("RNN", {"activations": ["Tanh"]}, [0]),
    "relu": ("RNN", {"activations": ["Relu"]}, [0]),
}


@converts("lstm")
def _lstm(call: Call, c: Tensor, x: Tensor) -> list[Tensor]:
    c, x, batch = cast(c, call.dtype), cast(x, call.dtype), x.shape[0]
    a, i, f, o = rows(reshape(x, (batch, c.shape[1], 4, *c.shape[2:])), 2)
    old = c if batch == c.shape[0] else sliced(c, [slice(batch)])
    new = each("Tanh", a) * each("Sigmoid", i) + each("Sigmoid", f) * old
    h = each("Sigmoid", o) * each("Tanh", new)
    return [new if old is c else concat([new, sliced(c, [slice(batch, None)])], 0), h]


def _factors(terms: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The x, w and b of the linear layer that made the terms, which ONNX has inside its recurrent operators."""
    if terms.node is not None and terms.node.op_type == "Gemm":
        x, w, b = terms.node.inputs
        if x and w and b:
            return x, w, b
    width = terms.shape[1]
    return terms, constant(numpy.eye(width), terms.dtype), full((width,), 0, terms.dtype)


@converts("recurrence")
def _recurrence(
    call: Call,
    cell: str,
    terms: Tensor,
    u: Tensor,
    d: Tensor,
    states: Sequence[Tensor],
    sizes: Sequence[int],
    reverse: bool,
) -> list[Tensor]:
    op_type, attributes, order = _CELLS[cell]
    (x, w, b), (batch, units), steps = _factors(terms), states[0].shape, len(sizes)

    def reordered(weights: Tensor) -> Tensor:
        gates = reshape(weights, (len(order), units, *weights.shape[1:]))
        return reshape(gather(gates, order, 0), (1, *weights.shape))

    # The rows of x are those of one step after another. ONNX wants each sequence's steps first, and padding after.
    lengths = None
    if min(sizes) < batch:
        present = numpy.arange(batch) < numpy.array(sizes)[:, None]
        places = ((present.cumsum(0) - 1) * batch + numpy.arange(batch))[present]
        sources = numpy.zeros(steps * batch, "int64")
        sources[places] = range(len(places))
        x, lengths = gather(x, sources, 0), constant(present.sum(0), "int32")
    x = reshape(x, (steps, batch, x.shape[1]))
    inputs = [x, reordered(w), reordered(u), concat([reordered(b), reordered(d)], 1), lengths]
    inputs += [reshape(state, (1, batch, units)) for state in states]
    attributes = attributes | {"hidden_size": units, "direction": "reverse" if reverse else "forward"}
    node = Node(op_type, inputs, attributes, 1 + len(states))
    y = reshape(Tensor(x.dtype, (steps, 1, batch, units), node), (steps * batch, units))
    lasts = [reshape(Tensor(x.dtype, (1, batch, units), node, i), (batch, units)) for i in range(1, node.count)]
    if lengths is None:
        return [y, *lasts]
    has_run = reshape(lengths, (batch, 1)) > 0
    return [gather(y, places, 0), *(where(has_run, last, first) for last, first in zip(lasts, states))]
