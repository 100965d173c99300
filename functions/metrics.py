"""Scores for judging predictions. They pass no gradient back."""

import chainerx as cx
from chainer.builtin import function
from chainer.functions._checks import fail, require_float, require_int
from chainer.functions._precision import narrow
from chainerx import ndarray as Array

__all__ = ["accuracy"]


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
    """The share of the labels t, other than ``ignore_label``, at which the scores y are highest along axis 1."""
    hits = _predicted_labels(y, t) == t
    if ignore_label is None:
        return hits.astype(y.dtype).mean()
    return _share(hits, t.astype("int64") != ignore_label, y)
