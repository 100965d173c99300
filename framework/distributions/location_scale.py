"""Distributions over the real line that are a standard form, scaled and shifted."""

import math
import warnings
from typing import Any

import numpy

import chainer.functions as F
import chainerx as cx
from chainer.builtin import function
from chainer.distribution import register_kl
from chainer.distributions._family import Family, parameter
from chainer.variable import Variable
from chainerx import ndarray as Array


class LocationScale(Family):
    """The distribution of ``loc + scale * z``. Samples are differentiable in both."""

    loc = parameter("loc")
    scale = parameter("scale")
    support = "real"

    def __init__(self, loc: Any, scale: Any) -> None:
        super().__init__(loc=loc, scale=scale)

    def _standardize(self, x: Any) -> Variable:
        return (self._point(x) - self.loc) / self.scale

    def _shift(self, z: Variable) -> Variable:
        return self.loc + self.scale * z


class Cauchy(LocationScale):
    """The density ``1 / (pi * scale * (1 + z**2))`` for ``z = (x - loc) / scale``."""

    def _undefined(self, name: str) -> Variable:
        warnings.warn(f"the {name} of a Cauchy distribution is undefined", RuntimeWarning, stacklevel=3)
        return self._constant(numpy.full(self.batch_shape, numpy.nan))

    @property
    def mean(self) -> Variable:
        return self._undefined("mean")

    @property
    def variance(self) -> Variable:
        return self._undefined("variance")

    @property
    def entropy(self) -> Variable:
        return self._spread(F.log(4 * math.pi * self.scale))

    def log_prob(self, x: Any) -> Variable:
        return -F.log(math.pi * self.scale) - F.log1p(self._standardize(x) ** 2)

    def cdf(self, x: Any) -> Variable:
        return F.arctan(self._standardize(x)) / math.pi + 0.5

    def icdf(self, x: Any) -> Variable:
        # Near 0 and 1 the tangent magnifies the rounding of its argument many times.
        level = self._point(x)
        return self._shift(F.cast(F.tan(math.pi * (F.cast(level, numpy.float64) - 0.5)), level.dtype))

    def sample_n(self, n: int) -> Variable:
        return self._shift(self._draw(n, numpy.random.standard_cauchy))


class Gumbel(LocationScale):
    """The density ``exp(-z - exp(-z)) / scale`` for ``z = (x - loc) / scale``."""

    @property
    def mean(self) -> Variable:
        return self.loc + numpy.euler_gamma * self.scale

    @property
    def variance(self) -> Variable:
        return self._spread(math.pi**2 / 6 * self.scale**2)

    @property
    def entropy(self) -> Variable:
        return self._spread(F.log(self.scale) + (numpy.euler_gamma + 1))

    def log_prob(self, x: Any) -> Variable:
        z = self._standardize(x)
        return -z - F.exp(-z) - F.log(self.scale)

    def sample_n(self, n: int) -> Variable:
        return self._shift(self._draw(n, numpy.random.gumbel))


@register_kl(Gumbel, Gumbel)
def _kl_gumbel(p: Gumbel, q: Gumbel) -> Variable:
    ratio, offset = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return offset - F.log(ratio) + numpy.euler_gamma * (ratio - 1) + F.expm1(F.lgamma(ratio + 1) - offset)


def _side(below: Array, like: Array) -> Array:
    """-1 or 1. Unlike the sign it is never 0, so gradients are right at the centre too."""
    return 1 - 2 * below.astype(like.dtype)


@function("LaplaceCDF", "z")
def _laplace_cdf(z: Array) -> Array:
    side = _side(z < 0, z)
    return (1 + side - side * cx.exp(-side * z)) / 2


@function("LaplaceICDF", "level")
def _laplace_icdf(level: Array) -> Array:
    side = _side(level < 0.5, level)
    return -side * cx.log(1 + side - 2 * side * level)


class Laplace(LocationScale):
    """The density ``exp(-abs(z)) / (2 * scale)`` for ``z = (x - loc) / scale``."""

    @property
    def mean(self) -> Variable:
        return self._spread(self.loc)

    mode = mean

    @property
    def variance(self) -> Variable:
        return self._spread(2 * self.scale**2)

    @property
    def entropy(self) -> Variable:
        return self._spread(1 + F.log(2 * self.scale))

    def log_prob(self, x: Any) -> Variable:
        return -abs(self._standardize(x)) - F.log(2 * self.scale)

    def cdf(self, x: Any) -> Variable:
        return _laplace_cdf(self._standardize(x))

    def survival_function(self, x: Any) -> Variable:
        return _laplace_cdf(-self._standardize(x))

    def icdf(self, x: Any) -> Variable:
        return self._shift(_laplace_icdf(self._point(x)))

    def sample_n(self, n: int) -> Variable:
        return self._shift(self._draw(n, numpy.random.laplace))


@register_kl(Laplace, Laplace)
def _kl_laplace(p: Laplace, q: Laplace) -> Variable:
    ratio, distance = p.scale / q.scale, abs(p.loc - q.loc)
    return distance / q.scale + ratio * F.exp(-distance / p.scale) - F.log(ratio) - 1
