"""Treating part of a batch as one event."""

import math
from collections.abc import Callable
from typing import Any

import numpy

import chainer.functions as F
from chainer.distribution import Distribution, kl_divergence, register_kl
from chainer.variable import Variable


def _unchanged(name: str) -> Any:
    return property(lambda self: getattr(self.distribution, name), doc=getattr(Distribution, name).__doc__)


def _joint(name: str, reduce: Callable[..., Variable]) -> Any:
    def method(self: "Independent", x: Any) -> Variable:
        return self._reduce(reduce, getattr(self.distribution, name)(x))

    method.__doc__ = getattr(Distribution, name).__doc__
    return method


class Independent(Distribution):
    """The joint distribution over the last ``reinterpreted_batch_ndims`` axes of another's batch.

    By default these are all the axes but the first. So ``log_prob`` sums over them.
    """

    def __init__(self, distribution: Distribution, reinterpreted_batch_ndims: int | None = None) -> None:
        ndim = len(distribution.batch_shape)
        if reinterpreted_batch_ndims is None:
            reinterpreted_batch_ndims = max(ndim - 1, 0)
        if not 0 <= reinterpreted_batch_ndims <= ndim:
            raise ValueError(f"cannot take {reinterpreted_batch_ndims} axes of a batch of {distribution.batch_shape}")
        self._distribution = distribution
        self._ndims = reinterpreted_batch_ndims

    @property
    def distribution(self) -> Distribution:
        """The distribution of each part."""
        return self._distribution

    @property
    def reinterpreted_batch_ndims(self) -> int:
        """How many axes of its batch belong to the event."""
        return self._ndims

    @property
    def batch_shape(self) -> tuple[int, ...]:
        shape = self.distribution.batch_shape
        return shape[: len(shape) - self._ndims]

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self.distribution.batch_shape[len(self.batch_shape) :] + self.distribution.event_shape

    def _reduce(self, reduce: Callable[..., Variable], x: Variable) -> Variable:
        return reduce(x, axis=tuple(range(-self._ndims, 0))) if self._ndims else x

    mean, mode, stddev, variance = map(_unchanged, ("mean", "mode", "stddev", "variance"))
    params, support, xp = map(_unchanged, ("params", "support", "xp"))
    log_prob = _joint("log_prob", F.sum)
    log_cdf = _joint("log_cdf", F.sum)
    log_survival_function = _joint("log_survival_function", F.sum)
    prob = _joint("prob", F.prod)
    cdf = _joint("cdf", F.prod)
    survival_function = _joint("survival_function", F.prod)
    perplexity = _joint("perplexity", F.prod)

    @property
    def entropy(self) -> Variable:
        return self._reduce(F.sum, self.distribution.entropy)

    @property
    def covariance(self) -> Variable:
        """A block-diagonal matrix, with a block for each part."""
        blocks = self.distribution.covariance
        count = math.prod(self.distribution.batch_shape[len(self.batch_shape) :])
        size = math.prod(self.distribution.event_shape)
        diagonal = blocks.device.send(numpy.eye(count, dtype=blocks.dtype).reshape(count, 1, count, 1))
        spread = blocks.reshape((*self.batch_shape, count, size, 1, size)) * diagonal
        return spread.reshape((*self.batch_shape, count * size, count * size))

    def icdf(self, x: Any) -> Variable:
        raise RuntimeError("the distribution function of several variables has no inverse")

    def sample_n(self, n: int) -> Variable:
        return self.distribution.sample_n(n)


@register_kl(Independent, Independent)
def _kl_independent(p: Independent, q: Independent) -> Variable:
    if p.event_shape != q.event_shape:
        raise ValueError(f"the event shapes must be the same, but are {p.event_shape} and {q.event_shape}")
    if p.distribution.event_shape != q.distribution.event_shape:
        raise NotImplementedError("the divergence is known only between distributions that split the event alike")
    return p._reduce(F.sum, kl_divergence(p.distribution, q.distribution))
