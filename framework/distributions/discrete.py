"""Distributions of labels and counts. Their samples are not differentiable."""

from math import inf
from typing import Any

import numpy

import chainer.functions as F
import chainerx as cx
from chainer.builtin import function
from chainer.distribution import register_kl
from chainer.distributions._family import Family, exactly_one, on_host, parameter
from chainer.distributions.utils import log, log_complement, replace, weigh
from chainer.variable import Variable
from chainerx import ndarray as Array


class Bernoulli(Family):
    """1 with probability ``p``, otherwise 0. Give that or its ``logit``.

    With ``binary_check``, other values have probability 0; without it, they weigh the two outcomes.
    """

    support = "{0, 1}"

    def __init__(self, p: Any = None, logit: Any = None, binary_check: bool = False) -> None:
        super().__init__(**exactly_one(p=p, logit=logit))
        self.binary_check = binary_check

    @property
    def p(self) -> Variable:
        """The probability of 1."""
        return self._given["p"] if "p" in self._given else F.sigmoid(self.logit)

    @property
    def logit(self) -> Variable:
        """``log(p / (1 - p))``."""
        return self._given["logit"] if "logit" in self._given else log(self.p) - log_complement(self.p)

    @property
    def params(self) -> dict[str, Any]:
        return {"logit": self.logit}

    def _log_mass(self, weight: Variable) -> Variable:
        """``weight * log(p) + (1 - weight) * log(1 - p)``."""
        if "p" in self._given:
            log_one, log_zero = log(self.p), log_complement(self.p)
        else:
            log_one, log_zero = -F.softplus(-self.logit), -F.softplus(self.logit)
        return weigh(weight, log_one) + weigh(1 - weight, log_zero)

    def _checked(self, result: Variable, x: Variable, impossible: float) -> Variable:
        return replace(result, (x.array != 0) & (x.array != 1), impossible) if self.binary_check else result

    mean = p

    @property
    def variance(self) -> Variable:
        p = self.p
        return p * (1 - p)

    @property
    def entropy(self) -> Variable:
        return -self._log_mass(self.p)

    def log_prob(self, x: Any) -> Variable:
        x = self._point(x)
        return self._checked(self._log_mass(x), x, -inf)

    def prob(self, x: Any) -> Variable:
        x, p = self._point(x), self.p
        return self._checked(x * p + (1 - x) * (1 - p), x, 0)

    def sample_n(self, n: int) -> Variable:
        return self._draw(n, lambda p, size: numpy.random.binomial(1, p, size), self.p, dtype=numpy.int64)


def _bernoulli_log_prob(logit: Any, x: Any, binary_check: bool = False) -> Variable:
    return Bernoulli(logit=logit, binary_check=binary_check).log_prob(x)


@register_kl(Bernoulli, Bernoulli)
def _kl_bernoulli(p: Bernoulli, q: Bernoulli) -> Variable:
    weight = p.p
    return p._log_mass(weight) - q._log_mass(weight)


class _Classes(Family):
    """A choice of one position along the last axis of p."""

    _own_axes = 1

    @property
    def p(self) -> Variable:
        """The probability of each class."""
        return self._given["p"] if "p" in self._given else F.softmax(self._given["logit"], axis=-1)

    @property
    def log_p(self) -> Variable:
        """The logarithm of p."""
        return log(self.p) if "p" in self._given else F.log_softmax(self._given["logit"], axis=-1)

    @property
    def params(self) -> dict[str, Any]:
        return {"p": self.p}

    def _log_mass(self, weights: Variable) -> Variable:
        return F.sum(weigh(weights, self.log_p), axis=-1)

    @property
    def entropy(self) -> Variable:
        return -self._log_mass(self.p)

    def _choose(self, n: int) -> numpy.ndarray:
        p = on_host(self.p)
        bounds = p.reshape(-1, p.shape[-1]).cumsum(axis=1)
        if not ((p >= 0).all() and numpy.allclose(bounds[:, -1], 1, atol=1e-2)):
            raise ValueError("cannot sample: p must be non-negative and sum to 1 along its last axis")
        levels = numpy.random.random_sample((len(bounds), n))
        chosen = [numpy.searchsorted(row / row[-1], level, side="right") for row, level in zip(bounds, levels)]
        return numpy.array(chosen, numpy.int64).reshape(levels.shape).T.reshape(n, *self.batch_shape)


@function("CategoricalLogProb", "log_p", "x")
def _select(log_p: Array, x: Array) -> Array:
    classes, shape = log_p.shape[-1], numpy.broadcast_shapes(log_p.shape[:-1], x.shape)
    labels = cx.broadcast_to(x.astype("int64"), shape)
    outside = cx.logical_or(labels < 0, labels >= classes)
    rows = cx.broadcast_to(log_p, (*shape, classes))
    return cx.where(outside, -inf, cx.take_along_axis(rows, cx.where(outside, 0, labels)[..., None], -1)[..., 0])


class Categorical(_Classes):
    """The label i with probability ``p[..., i]``. Give p, or a ``logit`` whose softmax it is."""

    def __init__(self, p: Any = None, *, logit: Any = None) -> None:
        super().__init__(**exactly_one(p=p, logit=logit))

    def log_prob(self, x: Any) -> Variable:
        return _select(self.log_p, self._constant(x, numpy.int64) if numpy.isscalar(x) else x)

    def sample_n(self, n: int) -> Variable:
        return self._constant(self._choose(n), numpy.int64)


class OneHotCategorical(_Classes):
    """The vector that is 1 at position i and 0 elsewhere, with probability ``p[..., i]``."""

    def __init__(self, p: Any) -> None:
        super().__init__(p=p)

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self.p.shape[-1:]

    @property
    def mean(self) -> Variable:
        return self.p

    @property
    def variance(self) -> Variable:
        return self.p * (1 - self.p)

    def log_prob(self, x: Any) -> Variable:
        return self._log_mass(self._point(x))

    def sample_n(self, n: int) -> Variable:
        return self._constant(self._choose(n)[..., None] == numpy.arange(*self.event_shape))


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _kl_classes(p: _Classes, q: _Classes) -> Variable:
    weights = p.p
    return p._log_mass(weights) - q._log_mass(weights)


class Geometric(Family):
    """The number of trials up to the first success, when each succeeds with probability p."""

    p = parameter("p")
    support = "positive integer"

    def __init__(self, p: Any) -> None:
        super().__init__(p=p)

    @property
    def mean(self) -> Variable:
        return 1 / self.p

    @property
    def variance(self) -> Variable:
        return (1 - self.p) / self.p**2

    @property
    def entropy(self) -> Variable:
        return -self.log_prob(self.mean)  # the log mass is linear in x

    def log_prob(self, x: Any) -> Variable:
        x = self._point(x)
        return replace(weigh(x - 1, log_complement(self.p)) + F.log(self.p), x.array < 1, -inf)

    def sample_n(self, n: int) -> Variable:
        return self._draw(n, numpy.random.geometric, self.p)


@register_kl(Geometric, Geometric)
def _kl_geometric(p: Geometric, q: Geometric) -> Variable:
    return -p.entropy - q.log_prob(p.mean)


class Poisson(Family):
    """The number of independent events in a time in which ``lam`` are expected."""

    lam = parameter("lam")
    support = "non negative integer"
    mean = variance = lam

    def __init__(self, lam: Any) -> None:
        super().__init__(lam=lam)

    def log_prob(self, x: Any) -> Variable:
        x = self._point(x)
        outside = x.array < 0
        x = replace(x, outside, 0)
        return replace(weigh(x, log(self.lam)) - self.lam - F.lgamma(x + 1), outside, -inf)

    def sample_n(self, n: int) -> Variable:
        return self._draw(n, numpy.random.poisson, self.lam)


@register_kl(Poisson, Poisson)
def _kl_poisson(p: Poisson, q: Poisson) -> Variable:
    return weigh(p.lam, log(p.lam)) - weigh(p.lam, log(q.lam)) - p.lam + q.lam
