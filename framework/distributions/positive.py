"""Distributions of positive numbers."""

from math import inf
from typing import Any

import numpy

import chainer.functions as F
from chainer.distribution import register_kl
from chainer.distributions._family import Family, parameter
from chainer.distributions.utils import log, replace, weigh
from chainer.variable import Variable


class Exponential(Family):
    """The density ``lam * exp(-lam * x)``. Samples are differentiable."""

    lam = parameter("lam")
    support = "positive"

    def __init__(self, lam: Any) -> None:
        super().__init__(lam=lam)

    @property
    def mean(self) -> Variable:
        return 1 / self.lam

    @property
    def variance(self) -> Variable:
        return self.mean**2

    @property
    def entropy(self) -> Variable:
        return 1 - F.log(self.lam)

    def log_prob(self, x: Any) -> Variable:
        x = self._point(x)
        return replace(F.log(self.lam) - self.lam * x, x.array < 0, -inf)

    def cdf(self, x: Any) -> Variable:
        x = self._point(x)
        return -F.expm1(-self.lam * replace(x, x.array < 0, 0))

    def icdf(self, x: Any) -> Variable:
        return -F.log1p(-self._point(x)) / self.lam

    def sample_n(self, n: int) -> Variable:
        return self._draw(n, numpy.random.standard_exponential) / self.lam


@register_kl(Exponential, Exponential)
def _kl_exponential(p: Exponential, q: Exponential) -> Variable:
    ratio = q.lam / p.lam
    return ratio - F.log(ratio) - 1


class _GammaLaw(Family):
    """The formulas of a gamma distribution, for a subclass that says what its shape and scale are."""

    k = parameter("k")
    support = "positive"

    def _shape_and_scale(self) -> tuple[Variable, Variable]:
        raise NotImplementedError

    @property
    def mean(self) -> Variable:
        k, theta = self._shape_and_scale()
        return k * theta

    @property
    def variance(self) -> Variable:
        k, theta = self._shape_and_scale()
        return k * theta**2

    @property
    def entropy(self) -> Variable:
        k, theta = self._shape_and_scale()
        return k + F.log(theta) + F.lgamma(k) + (1 - k) * F.digamma(k)

    def log_prob(self, x: Any) -> Variable:
        k, theta = self._shape_and_scale()
        x = self._point(x)
        outside = x.array < 0
        z = replace(x, outside, 1) / theta
        return replace(weigh(k - 1, log(z)) - z - F.lgamma(k) - F.log(theta), outside, -inf)

    def sample_n(self, n: int) -> Variable:
        k, theta = self._shape_and_scale()
        return self._draw(n, numpy.random.standard_gamma, k) * theta


class Gamma(_GammaLaw):
    """A density proportional to ``x**(k - 1) * exp(-x / theta)``. Samples are differentiable in theta only."""

    theta = parameter("theta")

    def __init__(self, k: Any, theta: Any) -> None:
        super().__init__(k=k, theta=theta)

    def _shape_and_scale(self) -> tuple[Variable, Variable]:
        return self.k, self.theta


@register_kl(Gamma, Gamma)
def _kl_gamma(p: Gamma, q: Gamma) -> Variable:
    ratio = p.theta / q.theta
    return (p.k - q.k) * F.digamma(p.k) - F.lgamma(p.k) + F.lgamma(q.k) - q.k * F.log(ratio) + p.k * (ratio - 1)


class Chisquare(_GammaLaw):
    """The sum of the squares of k standard normal numbers. Samples are not differentiable."""

    def __init__(self, k: Any) -> None:
        super().__init__(k=k)

    def _shape_and_scale(self) -> tuple[Variable, Variable]:
        return self.k / 2, self._constant(2)


class Pareto(Family):
    """The density ``alpha * scale**alpha / x**(alpha + 1)`` from ``scale`` upwards. Samples are differentiable."""

    scale = parameter("scale")
    alpha = parameter("alpha")
    support = "[scale, inf]"

    def __init__(self, scale: Any, alpha: Any) -> None:
        super().__init__(scale=scale, alpha=alpha)

    @property
    def mean(self) -> Variable:
        diverges = self.alpha.array <= 1
        alpha = replace(self.alpha, diverges, 2)
        return replace(self.scale * alpha / (alpha - 1), diverges, inf)

    @property
    def variance(self) -> Variable:
        diverges = self.alpha.array <= 2
        alpha = replace(self.alpha, diverges, 3)
        return replace((self.scale / (alpha - 1)) ** 2 * alpha / (alpha - 2), diverges, inf)

    @property
    def entropy(self) -> Variable:
        return F.log(self.scale / self.alpha) + 1 / self.alpha + 1

    def log_prob(self, x: Any) -> Variable:
        x = self._point(x)
        outside = x.array < self.scale.array
        z = replace(x, outside, 1) / self.scale
        return replace(F.log(self.alpha / self.scale) - (self.alpha + 1) * F.log(z), outside, -inf)

    def sample_n(self, n: int) -> Variable:
        return self.scale * F.exp(self._draw(n, numpy.random.standard_exponential) / self.alpha)


@register_kl(Pareto, Pareto)
def _kl_pareto(p: Pareto, q: Pareto) -> Variable:
    ratio = q.alpha / p.alpha
    return replace(q.alpha * F.log(p.scale / q.scale) + ratio - F.log(ratio) - 1, p.scale.array < q.scale.array, inf)
