"""Losses for labelling sequences: connectionist temporal classification and linear-chain conditional random fields."""

import numbers
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import chainerx as cx
from chainer.builtin import function
from chainer.functions._checks import fail, require_choice, require_float, require_int, require_ndim
from chainer.functions._labels import require_between
from chainer.functions._precision import narrow, widen
from chainer.types import VariableLike
from chainer.variable import Variable
from chainerx import _core
from chainerx import ndarray as Array

__all__ = ["argmax_crf1d", "connectionist_temporal_classification", "crf1d"]

# The log-probability of what cannot happen. With -inf, gradients through impossible states would be NaN.
_NEVER = -1e30


def _lengths(name: str, given: Array | None, t: Array, longest: int) -> Array:
    if given is None:
        return cx.full(len(t), longest, "int64", t.device)
    if given.shape != t.shape[:1]:
        fail(f"{name} must have shape {t.shape[:1]}, but has {given.shape}")
    require_between(0, longest, **{name: given})
    return given.astype("int64")


@function("ConnectionistTemporalClassification", "x", "t", "input_length", "label_length", tags="indexes")
def connectionist_temporal_classification(
    x: Sequence[Array],
    t: Array,
    blank_symbol: int,
    input_length: Array | None = None,
    label_length: Array | None = None,
    reduce: str = "mean",
) -> Array:
    """The negative log-likelihood of label sequences, summed over all their alignments with the input (CTC).

    Labels that cannot fit in their input cost 1e10 (1e4 in float16) and give no gradient.

    Args:
        x: A list with the logits of each time step, shaped (batch, symbols).
        t: The labels, shaped (batch, longest label sequence).
        blank_symbol: The symbol that stands for no label.
        input_length, label_length: Integers of shape (batch,): how much of x and t each sequence uses; by default all.
        reduce: "mean", or "no" for each sequence's loss.
    """
    if not isinstance(x, Sequence):
        raise TypeError(f"x must be a list with a Variable for each time step, not {type(x).__name__}")
    if not isinstance(blank_symbol, numbers.Integral):
        raise TypeError(f"blank_symbol must be an integer, not {blank_symbol!r}")
    require_choice("reduce", reduce, "mean", "no")
    require_int(t=t)
    require_ndim(2, t=t)
    if len({(step.shape, step.dtype) for step in x}) != 1 or x[0].ndim != 2 or len(x[0]) != len(t):
        fail(f"the steps of x must be matrices of one shape and dtype, with the {len(t)} rows that t has")
    require_float(x=x[0])
    symbols = x[0].shape[1]
    if not 0 <= blank_symbol < symbols:
        raise ValueError(f"blank_symbol must be between 0 and {symbols - 1}, not {blank_symbol}")
    input_length = _lengths("input_length", input_length, t, len(x))
    label_length = _lengths("label_length", label_length, t, t.shape[1])
    labels = cx.where(cx.arange(t.shape[1], device=t.device) < label_length[:, None], t.astype("int64"), blank_symbol)
    require_between(0, symbols - 1, t=labels)

    log_p = cx.log_softmax(widen(cx.stack(x)), 2)
    score = _alignment_score(log_p, labels, blank_symbol, input_length, label_length)
    loss = cx.where(score < _NEVER / 2, 1e4 if x[0].itemsize == 2 else 1e10, -score)
    return narrow(loss if reduce == "no" else loss.mean(), x[0])


def _alignment_score(log_p: Array, labels: Array, blank: int, input_length: Array, label_length: Array) -> Array:
    """The forward algorithm, whose states are the labels with a blank before, between and after them."""
    steps, batch, symbols = log_p.shape
    width = 2 * labels.shape[1] + 1
    state, row = cx.arange(width, device=log_p.device), cx.arange(batch, device=log_p.device)[:, None]
    path = _core.replace(cx.full((batch, width), blank, "int64", log_p.device), (..., slice(1, None, 2)), labels)
    emissions = cx.maximum(_core.take(log_p.reshape(steps, batch * symbols), row * symbols + path, 1), _NEVER)

    # A state is reached from itself, from the one before, or by skipping a blank between two different labels.
    jump = cx.arange(3, device=log_p.device)[:, None, None]
    sources = row * width + cx.maximum(state - jump, 0)
    repeats = _core.take(path.reshape(path.size), sources, 0) == path
    barred = narrow(cx.logical_or(state < jump, cx.logical_and(jump == 2, repeats)), log_p) * _NEVER
    alphas = [cx.broadcast_to(narrow(state > 0, log_p) * _NEVER, (batch, width))]
    for emission in _core.unstack(emissions):
        alphas.append(cx.logsumexp(_core.take(alphas[-1].reshape(path.size), sources, 0) + barred, 0) + emission)

    last = _core.take(cx.stack(alphas).reshape((steps + 1) * batch, width), input_length * batch + row[:, 0], 0)
    complete = (state + 1) // 2 == label_length[:, None]
    return cx.logsumexp(cx.where(complete, last, _NEVER), 1)


def _require_chain(cost: Array, xs: Sequence[Array]) -> None:
    require_float(cost=cost)
    if cost.ndim != 2 or cost.shape[0] != cost.shape[1]:
        fail(f"cost must be a square matrix, but has shape {cost.shape}")
    if len(xs) == 0:
        fail("xs is empty")
    for i, x in enumerate(xs):
        if x.shape[1:] != cost.shape[1:] or x.dtype != cost.dtype:
            fail(f"xs[{i}] must be a {cost.dtype} matrix of {len(cost)} columns, but is {x.dtype} of shape {x.shape}")
    if any(len(later) > len(earlier) for earlier, later in pairwise(xs)):
        fail(f"the longest sequences must come first, but the batch sizes of xs are {[len(x) for x in xs]}")


def _sweep(cost: Array, xs: Sequence[Array], merge: Callable[[Array], Array]) -> Array:
    """Each sequence's score for each last label. ``merge`` reduces the axis of the previous label, axis 1."""
    cost, scores, ended = widen(cost), widen(xs[0]), []
    for x in xs[1:]:
        if len(x) < len(scores):
            scores, done = _core.split_at(scores, [len(x)], 0)
            ended.append(done)
        scores = merge(scores[:, :, None] + cost) + x
    return cx.concatenate([scores, *reversed(ended)])


@function("CRF1d", "cost", "xs", "ys", tags="indexes")
def crf1d(cost: Array, xs: Sequence[Array], ys: Sequence[Array], reduce: str = "mean") -> Array:
    """The negative log-likelihood of the labels ys under a linear-chain conditional random field.

    Args:
        cost: ``cost[i, j]`` is the score of label j following label i.
        xs: Each time step's scores, shaped (batch, labels). The batch shrinks as sequences end, so longest come first.
        ys: Each time step's labels.
        reduce: "mean", or "no" for each sequence's loss.
    """
    require_choice("reduce", reduce, "mean", "no")
    _require_chain(cost, xs)
    if [y.shape for y in ys] != [x.shape[:1] for x in xs]:
        fail(f"ys must have shapes {[x.shape[:1] for x in xs]}, but has {[y.shape for y in ys]}")
    require_between(0, len(cost) - 1, ys=cx.concatenate(ys))
    labels, first = cx.concatenate(ys).astype("int64"), len(ys[0])
    rows = cx.arange(len(labels), device=cost.device)
    sequence = cx.concatenate([rows[: len(y)] for y in ys])

    loss = cx.logsumexp(_sweep(cost, xs, lambda scores: cx.logsumexp(scores, 1)), 1)
    emitted = _core.take(widen(cx.concatenate(xs)).reshape(-1), rows * len(cost) + labels, 0)
    loss = _core.add_at(loss, sequence, 0, -emitted)
    if len(ys) > 1:
        previous = cx.concatenate([earlier[: len(later)] for earlier, later in pairwise(ys)]).astype("int64")
        moved = _core.take(widen(cost).reshape(-1), previous * len(cost) + labels[first:], 0)
        loss = _core.add_at(loss, sequence[first:], 0, -moved)
    return narrow(loss if reduce == "no" else loss.mean(), cost)


@function("ArgMaxCRF1d", "cost", "xs")
def _viterbi(cost: Array, xs: Sequence[Array]) -> tuple[Array, list[Array]]:
    _require_chain(cost, xs)
    best_previous = []

    def merge(scores: Array) -> Array:
        best_previous.append(scores.argmax(1))
        return scores.max(1)

    scores = _sweep(cost, xs, merge)
    last = scores.argmax(1)
    path = [last[: len(xs[-1])]]
    for x, choices in zip(reversed(xs[:-1]), reversed(best_previous)):
        continued = cx.take_along_axis(choices, path[-1][:, None], 1)[:, 0]
        path.append(cx.concatenate([continued, last[len(continued) : len(x)]]))
    return narrow(scores.max(1), cost), [labels.astype("int32") for labels in reversed(path)]


def argmax_crf1d(cost: VariableLike, xs: Sequence[VariableLike]) -> tuple[Variable, list[Any]]:
    """The best labelling under ``crf1d``'s model: a Variable of scores, and an array of labels for each time step."""
    score, path = _viterbi(cost, xs)
    return score, [labels.array for labels in path]
