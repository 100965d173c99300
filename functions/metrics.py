"""Scores for judging predictions. They pass no gradient back."""

from typing import Any

import chainerx as cx
from chainer.builtin import constant, function
from chainer.functions._checks import (
    fail,
    require_choice,
    require_float,
    require_int,
    require_min_ndim,
    require_same_shape,
)
from chainer.functions._precision import narrow, widen
from chainer.types import VariableLike
from chainer.variable import Variable
from chainerx import _core
from chainerx import ndarray as Array

__all__ = ["accuracy", "binary_accuracy", "classification_summary", "f1_score", "precision", "r2_score", "recall"]


def _predicted_labels(y: Array, t: Array) -> Array:
    """The best class for each label. y may end in extra axes of length 1."""
    require_float(y=y)
    require_int(t=t)
    if y.ndim == 2 and t.ndim == 1 and len(y) == len(t):
        return y.argmax(1)
    if y.ndim < 2 or y.shape[:1] + y.shape[2:] != t.shape + (1,) * (y.ndim - 1 - t.ndim):
        fail(f"t must have the shape of y without its class axis, but y has {y.shape} and t has {t.shape}")
    return y.argmax(1).reshape(t.shape)


def _share(hits: Array, counted: Array, like: Array) -> Array:
    """The share of the counted places that are hits, or 0 if none is counted."""
    dtype = "float64" if like.itemsize == 8 else "float32"
    return narrow(cx.logical_and(hits, counted).astype(dtype).sum() / cx.maximum(counted.astype(dtype).sum(), 1), like)


@function("Accuracy", "y", "t")
def accuracy(y: Array, t: Array, ignore_label: int | None = None) -> Array:
    """The share of the labels whose class has the highest score, as a scalar with no gradient.

    Args:
        y: Scores of shape (batch, classes, ...).
        t: Integer labels, shaped as y without axis 1.
        ignore_label: Labels of this value are not counted. If that leaves none, the result is 0.

    >>> F.accuracy(np.array([[0.9, 0.1], [0.8, 0.2]]), np.array([0, 1]))
    variable(0.5)
    """
    hits = _predicted_labels(y, t) == t
    if ignore_label is None:
        return hits.astype(y.dtype).mean()
    return _share(hits, t.astype("int64") != ignore_label, y)


@function("BinaryAccuracy", "y", "t")
def binary_accuracy(y: Array, t: Array) -> Array:
    """The share of the labels t that are 1 where ``y >= 0`` and 0 elsewhere. Labels of -1 are ignored.

    >>> F.binary_accuracy(np.array([2.0, -1.0, 3.0]), np.array([1, 1, -1]))
    variable(0.5)
    """
    require_float(y=y)
    require_int(t=t)
    require_same_shape(y=y, t=t)
    return _share(narrow(y >= 0, t) == t, t != -1, y)


@function("ClassificationSummary", "y", "t")
def classification_summary(
    y: Array, t: Array, label_num: int | None = None, beta: float = 1.0, ignore_label: int | None = -1
) -> tuple[Array, Array, Array, Array]:
    """Four vectors with an item for each class: precision, recall, F-beta score and the number of labels.

    A ratio with nothing to count is NaN.

    Args:
        y: Scores of shape (batch, classes, ...).
        t: Integer labels, shaped as y without axis 1.
        label_num: The number of classes; by default the largest label plus one.
        beta: The score is ``(1 + beta**2) * precision * recall / (beta**2 * precision + recall)``.
        ignore_label: Labels of this value are not counted.
    """
    predicted, labels = _predicted_labels(y, t).reshape(t.size), t.reshape(t.size).astype("int64")
    counted = cx.full(t.size, True, "bool", t.device) if ignore_label is None else labels != ignore_label
    if cx.logical_and(counted, labels < 0).any():
        raise ValueError(f"t holds a negative label that is not the ignore_label, {ignore_label}")
    classes = max(int(labels.max()) + 1, 0) if label_num is None else label_num

    def count(bins: Array, selected: Array) -> Array:
        totals = cx.zeros(classes + 1, "float64", t.device)
        bins = cx.where(selected, cx.minimum(bins, classes), classes)
        return _core.add_at(totals, bins, 0, cx.ones(t.size, "float64", t.device))[:classes]

    support, hits = count(labels, counted), count(labels, cx.logical_and(counted, predicted == labels))
    precision, recall = hits / count(predicted, counted), hits / support
    score = (1 + beta**2) * precision * recall / (beta**2 * precision + recall)
    return precision, recall, score, support.astype("int64")


def precision(
    y: VariableLike, t: VariableLike, label_num: int | None = None, ignore_label: int | None = -1
) -> tuple[Variable, Variable]:
    """For each class, the share of its predictions that are right, and its number of labels.

    ``label_num`` and ``ignore_label`` are as in ``classification_summary``.
    """
    summary = classification_summary(y, t, label_num, 1.0, ignore_label)
    return summary[0], summary[3]


def recall(
    y: VariableLike, t: VariableLike, label_num: int | None = None, ignore_label: int | None = -1
) -> tuple[Variable, Variable]:
    """For each class, the share of its labels that are found, and their number.

    ``label_num`` and ``ignore_label`` are as in ``classification_summary``.
    """
    summary = classification_summary(y, t, label_num, 1.0, ignore_label)
    return summary[1], summary[3]


def f1_score(
    y: VariableLike, t: VariableLike, label_num: int | None = None, ignore_label: int | None = -1
) -> tuple[Variable, Variable]:
    """For each class, the harmonic mean of precision and recall, and its number of labels.

    ``label_num`` and ``ignore_label`` are as in ``classification_summary``.
    """
    summary = classification_summary(y, t, label_num, 1.0, ignore_label)
    return summary[2], summary[3]


@function("R2_score", "pred", "true")
def r2_score(pred: Array, true: Array, sample_weight: Any = None, multioutput: str = "uniform_average") -> Array:
    """The share of the variance of ``true`` along axis 0 that ``pred`` explains, or 0 where there is no variance.

    The outputs' scores are averaged unless ``multioutput`` is "raw_values". ``sample_weight`` weights the rows.
    """
    require_choice("multioutput", multioutput, "uniform_average", "raw_values")
    require_float(pred=pred, true=true)
    require_same_shape(pred=pred, true=true)
    require_min_ndim(1, pred=pred)
    target = widen(true.as_grad_stopped())
    weight = cx.ones(len(true), device=true.device) if sample_weight is None else constant(sample_weight, true)
    weight = narrow(weight, target).reshape(len(true), *[1] * (true.ndim - 1))
    residual = (weight * cx.square(pred.as_grad_stopped() - target)).sum(0)
    spread = (weight * cx.square(target - (weight * target).sum(0) / weight.sum())).sum(0)
    score = cx.where(spread == 0, 0, 1 - residual / spread)
    return narrow(score if multioutput == "raw_values" else score.mean(), pred)
