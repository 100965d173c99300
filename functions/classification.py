"""Losses for classifiers."""

from typing import Any

import chainerx as cx
from chainer.builtin import constant, function
from chainer.functions._checks import fail, require_choice, require_float, require_int, require_min_ndim
from chainer.functions._precision import narrow, widen
from chainer.variable import Variable
from chainerx import _core
from chainerx import ndarray as Array

__all__ = ["softmax_cross_entropy"]


@function("SoftmaxCrossEntropy", "x", "t")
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
    """The cross-entropy between the targets t and the softmax of the logits x, whose classes lie along axis 1.

    Args:
        t: Integer labels, shaped as x without axis 1, or probabilities shaped as x. It gets no gradient.
        normalize: Whether the mean is over the labels that are not ignored, or only over the batch axis.
        class_weight: An array with a factor for each class.
        ignore_label: Labels of this value cost nothing. Any other outside the classes raises ValueError.
        reduce: ``"mean"``, or ``"no"`` for each label's loss.
        soft_target_loss: With probabilities, ``"kl-divergence"`` subtracts their entropy.
        label_smoothing: The share of each target that is spread evenly over all classes.

    ``cache_score`` and ``enable_double_backprop`` change nothing: gradients of every order are always there.
    """
    plain = class_weight is None and not label_smoothing and soft_target_loss == "cross-entropy"
    if plain and normalize and reduce == "mean" and t.ndim == 1 and t.dtype.kind == "i" and x.dtype.kind == "f":
        return _core.cross_entropy(x, t, ignore_label, True)

    require_choice("reduce", reduce, "mean", "no")
    require_choice("soft_target_loss", soft_target_loss, "cross-entropy", "kl-divergence")
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be between 0 and 1, not {label_smoothing}")
    require_float(x=x)
    require_min_ndim(2, x=x)
    weight = None if class_weight is None else _class_weight(class_weight, x)
    if t.dtype.kind == "f" and t.shape == x.shape:
        loss = _soft_target_loss(x, t, weight, label_smoothing, soft_target_loss == "kl-divergence")
        return narrow(loss if reduce == "no" else loss.sum() / max(loss.size, 1), x)

    require_int(t=t)
    if t.shape != x.shape[:1] + x.shape[2:]:
        fail(f"t must have the shape of x without its class axis, but x has {x.shape} and t has {t.shape}")
    labels = t.reshape(t.size)
    counted = cx.ones_like(labels).astype("bool") if ignore_label is None else labels.astype("int64") != ignore_label
    logits = widen(x).transpose(0, *range(2, x.ndim), 1).reshape(t.size, x.shape[1])
    loss = _core.cross_entropy(logits, labels, ignore_label, False)
    if weight is not None:
        loss = loss * _core.take(weight, cx.where(counted, labels, 0), 0)
    if label_smoothing:
        surprise = -cx.log_softmax(logits, 1)
        spread = (surprise if weight is None else surprise * weight).mean(1)
        loss = (1 - label_smoothing) * loss + label_smoothing * cx.where(counted, spread, 0)
    if reduce == "no":
        return narrow(loss.reshape(t.shape), x)
    return narrow(loss.sum() / (cx.maximum(counted.astype(loss.dtype).sum(), 1) if normalize else max(len(x), 1)), x)


def _class_weight(class_weight: Any, x: Array) -> Array:
    if isinstance(class_weight, Variable):
        raise ValueError("class_weight gets no gradient, so it must be an array, not a Variable")
    weight = constant(class_weight, x)
    if weight.shape != x.shape[1:2] or weight.dtype.kind != "f":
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
