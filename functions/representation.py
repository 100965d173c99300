"""Losses that shape learned representations: their distances, clusters and correlations."""

import math

import chainerx as cx
from chainer.builtin import function
from chainer.functions._checks import (
    fail,
    require_choice,
    require_float,
    require_int,
    require_min_ndim,
    require_ndim,
    require_same_dtype,
    require_same_shape_and_float_dtype,
)
from chainer.functions._precision import narrow, widen
from chainer.functions.rescaling import euclidean_norm
from chainerx import _core
from chainerx import ndarray as Array

__all__ = ["contrastive", "cross_covariance", "decov", "discriminative_margin_based_clustering_loss", "triplet"]


def _require_comparable(margin: float, reduce: str, **batches: Array) -> None:
    if margin <= 0:
        raise ValueError(f"margin must be positive, not {margin}")
    require_choice("reduce", reduce, "mean", "no")
    require_same_shape_and_float_dtype(**batches)
    require_min_ndim(2, **batches)
    if not all(map(len, batches.values())):
        fail("the batch is empty")


@function("Contrastive", "x0", "x1", "y")
def contrastive(x0: Array, x1: Array, y: Array, margin: float = 1, reduce: str = "mean") -> Array:
    """Pulls rows of x0 and x1 together where y is 1, and pushes them ``margin`` apart where it is 0.

    At distance d the loss is ``d ** 2 / 2`` or ``max(margin - d, 0) ** 2 / 2``. ``reduce`` is "mean" or "no".
    """
    _require_comparable(margin, reduce, x0=x0, x1=x1)
    require_ndim(2, x0=x0)
    require_int(y=y)
    if y.shape != x0.shape[:1]:
        fail(f"y must have a label for each row of x0, but x0 has shape {x0.shape} and y has {y.shape}")
    difference = widen(x0) - widen(x1)
    alike = narrow(y, difference)
    shortfall = _core.strict_relu(margin - euclidean_norm(difference, 1)[:, 0])
    loss = 0.5 * (alike * cx.square(difference).sum(1) + (1 - alike) * cx.square(shortfall))
    return narrow(loss if reduce == "no" else loss.mean(), x0)


@function("Triplet", "anchor", "positive", "negative")
def triplet(anchor: Array, positive: Array, negative: Array, margin: float = 0.2, reduce: str = "mean") -> Array:
    """``max(d(anchor, positive) - d(anchor, negative) + margin, 0)``, where d is the squared distance along axis 1.

    ``reduce`` is "mean", over the batch axis, or "no".
    """
    _require_comparable(margin, reduce, anchor=anchor, positive=positive, negative=negative)
    origin = widen(anchor)
    loss = _core.strict_relu((cx.square(origin - positive) - cx.square(origin - negative)).sum(1) + margin)
    return narrow(loss if reduce == "no" else loss.sum() / len(anchor), anchor)


def _covariance(y: Array, z: Array) -> Array:
    y, z = widen(y), widen(z)
    return (y - y.mean(0)).T @ (z - z.mean(0)) / len(y)


def _penalty(covariance: Array, reduce: str) -> Array:
    require_choice("reduce", reduce, "half_squared_sum", "no")
    return covariance if reduce == "no" else 0.5 * cx.square(covariance).sum()


@function("CrossCovariance", "y", "z")
def cross_covariance(y: Array, z: Array, reduce: str = "half_squared_sum") -> Array:
    """Half the sum of the squared covariances between y's and z's columns, or with ``reduce="no"`` their matrix."""
    require_float(y=y)
    require_same_dtype(y=y, z=z)
    require_ndim(2, y=y, z=z)
    return narrow(_penalty(_covariance(y, z), reduce), y)


@function("DeCov", "h")
def decov(h: Array, reduce: str = "half_squared_sum") -> Array:
    """``cross_covariance`` of h with itself, with the variances on the diagonal set to zero.

    h has the shape (batch, features). The result is half the sum of the squares, or with ``reduce="no"`` the matrix.
    """
    require_float(h=h)
    require_ndim(2, h=h)
    diagonal = cx.eye(h.shape[1], dtype="bool", device=h.device)
    return narrow(_penalty(cx.where(diagonal, 0, _covariance(h, h)), reduce), h)


@function("DiscriminativeMarginBasedClusteringLoss", "embeddings", "labels")
def discriminative_margin_based_clustering_loss(
    embeddings: Array,
    labels: Array,
    delta_v: float,
    delta_d: float,
    max_embedding_dim: int,
    norm: int = 1,
    alpha: float = 1.0,
    beta: float = 1.0,
    gamma: float = 0.001,
) -> tuple[Array, Array, Array]:
    """The three losses that cluster the pixels of each instance in a segmentation.

    Args:
        embeddings: Shape (N, C, H, W).
        labels: Shape (N, H, W). Instances are numbered from 1 to ``max_embedding_dim``; the rest is background.
        norm: 1 or 2, the norm that measures distances.

    Returns:
        ``alpha`` times the pull on pixels further than ``delta_v`` from their instance's centre, ``beta`` times the
        push between centres nearer than ``2 * delta_d``, and ``gamma`` times the mean norm of an instance's centres,
        joined over the batch, divided by N. The centre of an absent instance is the origin.
    """
    if max_embedding_dim <= 0:
        raise ValueError(f"max_embedding_dim must be positive, not {max_embedding_dim}")
    require_choice("norm", norm, 1, 2)
    require_float(embeddings=embeddings)
    require_ndim(4, embeddings=embeddings)
    n, channels, height, width = embeddings.shape
    if labels.shape not in ((n, height, width), (n, 1, height, width)):
        fail(f"labels must have shape {n, height, width}, but has {labels.shape}")

    def length(vectors: Array) -> Array:
        return abs(vectors).sum(-1) if norm == 1 else euclidean_norm(vectors, -1)[..., 0]

    pixels = widen(embeddings).reshape(n, channels, height * width).swapaxes(1, 2)
    instances = cx.arange(1, max_embedding_dim + 1, device=embeddings.device)
    members = narrow(labels.reshape(n, 1, height * width) == instances[:, None], pixels)  # (N, instance, pixel)
    centres = members @ pixels / cx.maximum(members.sum(2, True), 1)

    strays = cx.square(_core.strict_relu(length(pixels - members.swapaxes(1, 2) @ centres) - delta_v))
    pull = ((members * strays[:, None]).sum((0, 2)) / cx.maximum(members.sum((0, 2)), 1)).mean()
    overlaps = cx.square(_core.strict_relu(2 * delta_d - length(centres[:, :, None] - centres[:, None])))
    pairs = max(n * math.comb(max_embedding_dim, 2), 1)
    push = cx.where(instances[:, None] < instances, overlaps, 0).sum() / pairs
    drift = length(centres.swapaxes(0, 1).reshape(max_embedding_dim, n * channels)).mean() / n
    return narrow(alpha * pull, embeddings), narrow(beta * push, embeddings), narrow(gamma * drift, embeddings)
