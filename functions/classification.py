"""Losses for classifiers."""

import math
from collections.abc import Callable
from typing import Any

import chainerx as cx
from chainer.builtin import constant, function, note
from chainer.functions._checks import (
    fail,
    require_choice,
    require_float,
    require_int,
    require_min_ndim,
    require_ndim,
    require_same_dtype,
    require_same_shape,
)
from chainer.functions._labels import require_between
from chainer.functions._precision import narrow, widen
from chainer.functions.activations import softmax
from chainer.types import VariableLike
from chainer.variable import Variable
from chainerx import _core
from chainerx import ndarray as Array
from chainerx._dtypes import is_float
from chainerx._losses import logistic_loss

__all__ = ["black_out", "hinge", "negative_sampling", "sigmoid_cross_entropy", "softmax_cross_entropy"]


def _probabilities(node: Any) -> Any:
    """Computed when asked for, since hardly any caller does."""
    return softmax(node._logits).array if hasattr(node, "_logits") else None


@function("SoftmaxCrossEntropy", "x", "t", members={"y": property(_probabilities)})
def softmax_cross_entropy(
    x: Array,
    t: Array,
    normalize: bool = True,
    cache_score: bool = True,
    class_weight: Any = None,
    ignore_label: int | None = -1,
    reduce: str = "mean",
    enable_double_backprop: bool = False,
    soft_target_loss: str = "cross-entropy",
    *,
    label_smoothing: float = 0.0,
) -> Array:
    """The loss of a classifier: the mean of ``-log_softmax(x)[i, t[i]]``.

    Args:
        x: Logits of shape (batch, classes, ...).
        t: Integer labels, shaped as x without axis 1, or probabilities shaped as x. It gets no gradient.
        normalize: Whether the sum is divided by the number of labels that are not ignored, or by the batch size.
        cache_score: Whether the probabilities can be read as ``loss.creator.y``.
        class_weight: An array with a factor for each class. It does not change the divisor.
        ignore_label: Labels of this value cost nothing. Any other outside the classes raises ValueError.
        reduce: "mean", or "no" for each label's loss.
        enable_double_backprop: Changes nothing: gradients of every order are always there.
        soft_target_loss: With probabilities, "kl-divergence" subtracts their entropy from the "cross-entropy".
        label_smoothing: The share of each target that is spread evenly over all classes.

    >>> x, t = np.log([[0.5, 0.5], [0.9, 0.1]]), np.array([0, 1])
    >>> F.softmax_cross_entropy(x, t, reduce="no").array.round(2)
    array([0.69, 2.3 ])
    """
    if cache_score:
        note(_logits=x)
    plain = class_weight is None and not label_smoothing and soft_target_loss == "cross-entropy"
    if plain and normalize and reduce == "mean" and t.ndim == 1 and t.dtype.kind == "i" and is_float(x.dtype):
        return _core.cross_entropy(x, t, ignore_label, True)

    require_choice("reduce", reduce, "mean", "no")
    require_choice("soft_target_loss", soft_target_loss, "cross-entropy", "kl-divergence")
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be between 0 and 1, not {label_smoothing}")
    require_float(x=x)
    require_min_ndim(2, x=x)
    weight = None if class_weight is None else _class_weight(class_weight, x)
    if is_float(t.dtype) and t.shape == x.shape:
        loss = _soft_target_loss(x, t, weight, label_smoothing, soft_target_loss == "kl-divergence")
        return narrow(loss if reduce == "no" else loss.sum() / max(loss.size, 1), x)

    require_int(t=t)
    if t.shape != x.shape[:1] + x.shape[2:]:
        fail(f"t must have the shape of x without its class axis, but x has {x.shape} and t has {t.shape}")
    labels = (t if t.dtype.kind == "i" else t.astype("int64")).reshape(t.size)
    counted = cx.ones_like(labels).astype("bool") if ignore_label is None else labels.astype("int64") != ignore_label
    logits = widen(x).transpose(0, *range(2, x.ndim), 1).reshape(t.size, x.shape[1])
    loss = _core.cross_entropy(logits, labels, ignore_label, False)
    if weight is not None:
        loss = loss * _core.take(weight, cx.where(counted, labels, 0), 0)
    if label_smoothing:
        surprise = -cx.log_softmax(cx.where(counted[:, None], logits, 0), 1)
        spread = (surprise if weight is None else surprise * weight).mean(1)
        loss = (1 - label_smoothing) * loss + label_smoothing * cx.where(counted, spread, 0)
    if reduce == "no":
        return narrow(loss.reshape(t.shape), x)
    return narrow(_mean(loss, counted) if normalize else loss.sum() / max(len(x), 1), x)


def _mean(loss: Array, counted: Array) -> Array:
    return loss.sum() / cx.maximum(narrow(counted, loss).sum(), 1)


def _class_weight(class_weight: Any, x: Array) -> Array:
    if isinstance(class_weight, Variable):
        raise ValueError("class_weight gets no gradient, so it must be an array, not a Variable")
    weight = constant(class_weight, x)
    if weight.shape != x.shape[1:2] or not is_float(weight.dtype):
        raise ValueError(
            f"class_weight must hold a float for each of {x.shape[1]} classes, "
            f"but has shape {weight.shape} and dtype {weight.dtype}"
        )
    return widen(narrow(weight, x))


def _soft_target_loss(x: Array, t: Array, weight: Array | None, smoothing: float, divergence: bool) -> Array:
    surprise = -cx.log_softmax(widen(x), 1)
    target = narrow(t.as_grad_stopped(), surprise)
    if smoothing:
        target = (1 - smoothing) * target + smoothing / x.shape[1]
    if divergence:
        surprise = surprise + cx.log(target)
    # A class that the target rules out costs nothing, even if its logit is -inf.
    terms = target * cx.where(target == 0, 0, surprise)
    if weight is not None:
        terms = terms * weight.reshape(-1, *[1] * (x.ndim - 2))
    return terms.sum(1)


@function("SigmoidCrossEntropy", "x", "t")
def sigmoid_cross_entropy(x: Array, t: Array, normalize: bool = True, reduce: str = "mean") -> Array:
    """The loss of yes-or-no predictions: the mean of ``-t * log(p) - (1 - t) * log(1 - p)``, with ``p = sigmoid(x)``.

    Args:
        x: Logits of any shape.
        t: Labels of that shape: 0, 1, or -1 for one to ignore. Floats may lie between 0 and 1, and have a gradient.
        normalize: Whether the sum is divided by the number of labels that are not ignored, or by the batch size.
        reduce: "mean", or "no" for each label's loss.

    >>> F.sigmoid_cross_entropy(np.array([0.0, 2.0, 5.0]), np.array([1, 0, -1]), reduce="no").array.round(2)
    array([0.69, 2.13, 0.  ])
    """
    require_choice("reduce", reduce, "mean", "no")
    require_float(x=x)
    if not cx.is_float(t.dtype):
        require_int(t=t)
    require_same_shape(x=x, t=t)
    counted = (t if t.dtype.kind == "i" or cx.is_float(t.dtype) else t.astype("int64")) != -1
    logits = cx.where(counted, widen(x), 0)
    loss = cx.where(counted, logistic_loss(logits, narrow(t, logits)), 0)
    if reduce == "no":
        return narrow(loss, x)
    return narrow(_mean(loss, counted) if normalize else loss.sum() / max(x.shape[:1] + (1,)), x)


def _require_rows_and_labels(x: Array, t: Array) -> None:
    require_float(x=x)
    require_ndim(2, x=x)
    if t.shape != x.shape[:1]:
        fail(f"t must have a label for each row of x, but x has shape {x.shape} and t has {t.shape}")


@function("Hinge", "x", "t")
def hinge(x: Array, t: Array, norm: str = "L1", reduce: str = "mean") -> Array:
    """The one-against-the-rest hinge loss: ``max(1 - x, 0)`` for the true class, and ``max(1 + x, 0)`` for the others.

    Args:
        x: Scores of shape (batch, classes).
        t: Integer labels of shape (batch,).
        norm: "L1", or "L2" to square each term.
        reduce: "mean" sums over classes and averages over rows; "no" gives the terms, in the shape of x.
    """
    if norm not in ("L1", "L2"):
        raise NotImplementedError(f"norm must be 'L1' or 'L2', not {norm!r}")
    require_choice("reduce", reduce, "mean", "no")
    _require_rows_and_labels(x, t)
    require_between(0, x.shape[1] - 1, t=t)
    loss = cx.hinge(widen(x), t, 2 if norm == "L2" else 1)
    return narrow(loss if reduce == "no" else loss.sum() / max(len(x), 1), x)


def _sampled_logits(x: Array, W: Array, classes: Array) -> Array:
    """The product of each row of x with the rows of W that its row of ``classes`` names."""
    require_same_dtype(x=x, W=W)
    if W.shape[1:] != x.shape[1:]:
        fail(f"W must be a matrix as wide as x, but x has shape {x.shape} and W has {W.shape}")
    return (widen(_core.take(W, classes, 0)) * widen(x)[:, None]).sum(2)


@function("BlackOut", "x", "t", "W", "samples")
def black_out(x: Array, t: Array, W: Array, samples: Array, reduce: str = "mean") -> Array:
    """``-log p(t) - sum(log(1 - p(s)))``, where p is the softmax of ``x @ W.T`` over only the label and the samples s.

    Args:
        x: Vectors of shape (batch, features).
        t: Integer labels of shape (batch,).
        W: A row for each class: (classes, features).
        samples: The wrong classes for each row: (batch, samples).
        reduce: "mean", or "no" for each row's loss.
    """
    require_choice("reduce", reduce, "mean", "no")
    _require_rows_and_labels(x, t)
    require_ndim(2, W=W, samples=samples)
    require_between(0, len(W) - 1, t=t, samples=samples)
    log_p = cx.log_softmax(_sampled_logits(x, W, cx.concatenate([t[:, None], samples], 1)), 1)
    # 1 - p can round to zero only for the likeliest class, so there it is found as the sum of the others.
    likeliest = log_p.argmax(1)[:, None] == cx.arange(log_p.shape[1], device=x.device)
    others = cx.where(likeliest, -math.inf, log_p)
    log_not_p = cx.where(likeliest, cx.logsumexp(others, 1, True), cx.log1p(-cx.exp(others)))
    loss = -log_p[:, 0] - log_not_p[:, 1:].sum(1)
    return narrow(loss if reduce == "no" else loss.mean(), x)


@function("NegativeSamplingFunction", "x", "t", "W")
def _negative_sampling(
    x: Array, t: Array, W: Array, sampler: Callable[..., Any], sample_size: int, reduce: str, return_samples: bool
) -> Array | tuple[Array, Array]:
    require_choice("reduce", reduce, "sum", "no")
    _require_rows_and_labels(x, t)
    require_ndim(2, W=W)
    require_between(-1, len(W) - 1, t=t)
    # The first column is drawn too and then replaced, so that a seed gives the samples that it gives in Chainer.
    drawn = constant(sampler((len(x), 1 + sample_size)), x)
    samples = cx.concatenate([narrow(t, drawn)[:, None], drawn[:, 1:]], 1)
    counted = t != -1
    note(samples=samples, ignore_mask=counted)
    logits = _sampled_logits(x, W, samples)
    is_label = narrow(cx.arange(1 + sample_size, device=x.device) == 0, logits)
    loss = cx.where(counted, logistic_loss(logits, is_label).sum(1), 0)
    loss = narrow(loss if reduce == "no" else loss.sum(), x)
    return (loss, samples) if return_samples else loss


def negative_sampling(
    x: VariableLike,
    t: VariableLike,
    W: VariableLike,
    sampler: Callable[..., Any],
    sample_size: int,
    reduce: str = "sum",
    *,
    return_samples: bool = False,
) -> Variable | tuple[Variable, Any]:
    """The logistic loss of ``x @ W.T``, with the target 1 for each row's label and 0 for classes drawn at random.

    Args:
        x: Vectors of shape (batch, features).
        t: Integer labels of shape (batch,). Rows labelled -1 cost nothing.
        W: A row for each class: (classes, features).
        sampler: ``sampler(shape)`` draws an array of classes.
        sample_size: How many are drawn for each row.
        reduce: "sum", or "no" for each row's loss.
        return_samples: Whether to return ``(loss, samples)``, where each row of samples is the label and then the
            draws.
    """
    result = _negative_sampling(x, t, W, sampler, sample_size, reduce, return_samples)
    return (result[0], result[1].array) if return_samples else result
