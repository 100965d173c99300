"""Recurrent cells. Each step of a recurrence is one product and one kernel."""

import itertools
from collections.abc import Sequence

import cupy

from chainerx import _core
from chainerx._core import ndarray
from chainerx.cuda._copies import all_dense, copy_into, dense, fill
from chainerx.cuda._launch import ZERO, Arrays, Attrs, Entry, Kernel, flat, operand
from chainerx.cuda._memory import to_cupy

_LSTM, _LSTM_GRAD, _STEP, _STEP_GRAD = (
    Kernel("recurrent", name) for name in ("lstm", "lstm_grad", "step", "step_grad")
)


def _or_zeros(x: ndarray | None) -> bytes:
    return ZERO if x is None else operand(x)


def _lstm(kernel: Kernel, inputs: Arrays, outputs: Arrays) -> None:
    c, x = inputs[:2]
    kernel.over_items(c.dtype, c.size, x.size // 4, *map(flat, outputs), *map(_or_zeros, inputs))


def _start(states: Sequence[ndarray | None], initial: Sequence[ndarray | None]) -> None:
    for state, values in zip(states, initial):
        if state is not None:
            fill(state, 0) if values is None else copy_into(state, values)


def _steps(sizes: Sequence[int], backwards: bool) -> list[tuple[int, int]]:
    """The first row and the number of rows of each step that has any, in the order of running."""
    steps = [(first, size) for first, size in zip(itertools.accumulate(sizes, initial=0), sizes) if size]
    return steps[::-1] if backwards else steps


def _recurrence(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (terms, w, bias, *initial), (y, h, c, gates, _, _), (cell, is_reversed, *sizes) = inputs, outputs, attrs
    _start((h, c), initial)
    if y.size == 0:
        return
    units, held = h.shape[1], all_dense(terms, bias)
    arrays = b"".join(map(flat, (*held, *outputs)))
    state, weights, products = to_cupy(h), to_cupy(dense(w)).T, to_cupy(gates)
    for first, size in _steps(sizes, is_reversed):
        cupy.dot(state[:size], weights, out=products[first : first + size])
        _STEP.over_items(h.dtype, size * units, first, units, cell, arrays)


def _recurrence_grad(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (w, gates, h_before, memory, gy, *final), (g_input, g_hidden, gh, gc) = inputs, outputs
    cell, is_reversed, *sizes = attrs
    _start((gh, gc), final)
    if gates.size == 0:
        return
    units, held = gh.shape[1], all_dense(gates, h_before, memory)
    through_weights = _core.empty(gh.shape, gh.dtype, gh.device)
    fill(through_weights, 0)
    arrays = b"".join([*map(flat, held), _or_zeros(gy), *map(flat, (through_weights, *outputs))])
    g_terms, weights, products = map(to_cupy, (g_input if g_hidden is None else g_hidden, dense(w), through_weights))
    for first, size in _steps(sizes, not is_reversed):
        _STEP_GRAD.over_items(gh.dtype, size * units, first, units, cell, arrays)
        cupy.dot(g_terms[first : first + size], weights, out=products[:size])
    copy_into(gh, gh, through_weights)


ENTRIES: dict[str, Entry] = {
    "lstm": lambda inputs, outputs, attrs: _lstm(_LSTM, inputs, outputs),
    "lstm_grad": lambda inputs, outputs, attrs: _lstm(_LSTM_GRAD, inputs, outputs),
    "recurrence": _recurrence,
    "recurrence_grad": _recurrence_grad,
}
