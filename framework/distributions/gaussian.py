"""The normal distribution and its relatives."""

import math
from typing import Any, Self

import numpy

import chainer.functions as F
import chainerx as cx
from chainer.builtin import function
from chainer.distribution import register_kl
from chainer.distributions._family import Family, exactly_one, parameter
from chainer.distributions.location_scale import LocationScale
from chainer.distributions.utils import replace
from chainer.functions._precision import narrow, widen
from chainer.variable import Variable
from chainerx import ndarray as Array

_LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)


class Normal(LocationScale):
    """The normal distribution, with its standard deviation given as ``scale`` or as ``log_scale``."""

    def __init__(self, loc: Any, scale: Any = None, *, log_scale: Any = None) -> None:
        Family.__init__(self, loc=loc, **exactly_one(scale=scale, log_scale=log_scale))

    @property
    def scale(self) -> Variable:
        """The standard deviation."""
        return self._given["scale"] if "scale" in self._given else F.exp(self.log_scale)

    @property
    def log_scale(self) -> Variable:
        """The logarithm of the standard deviation."""
        return self._given["log_scale"] if "log_scale" in self._given else F.log(self.scale)

    @property
    def params(self) -> dict[str, Any]:
        return {"loc": self.loc, "scale": self.scale}

    @property
    def mean(self) -> Variable:
        return self._spread(self.loc)

    mode = mean

    @property
    def stddev(self) -> Variable:
        return self._spread(self.scale)

    @property
    def variance(self) -> Variable:
        return self.stddev**2

    @property
    def entropy(self) -> Variable:
        return self._spread(self.log_scale + (_LOG_ROOT_2PI + 0.5))

    def log_prob(self, x: Any) -> Variable:
        return -0.5 * self._standardize(x) ** 2 - (self.log_scale + _LOG_ROOT_2PI)

    def cdf(self, x: Any) -> Variable:
        return F.ndtr(self._standardize(x))

    def log_cdf(self, x: Any) -> Variable:
        return F.log_ndtr(self._standardize(x))

    def survival_function(self, x: Any) -> Variable:
        return F.ndtr(-self._standardize(x))

    def log_survival_function(self, x: Any) -> Variable:
        return F.log_ndtr(-self._standardize(x))

    def icdf(self, x: Any) -> Variable:
        return self._shift(F.ndtri(self._point(x)))

    def sample_n(self, n: int) -> Variable:
        return self._shift(self._draw(n, numpy.random.standard_normal))


@register_kl(Normal, Normal)
def _kl_normal(p: Normal, q: Normal) -> Variable:
    log_ratio = p.log_scale - q.log_scale
    return 0.5 * (F.expm1(2 * log_ratio) + ((p.loc - q.loc) / q.scale) ** 2) - log_ratio


class LogNormal(Family):
    """The distribution of ``exp(y)``, where y is normal with mean ``mu`` and standard deviation ``sigma``."""

    mu = parameter("mu")
    sigma = parameter("sigma")
    support = "positive"

    def __init__(self, mu: Any, sigma: Any) -> None:
        super().__init__(mu=mu, sigma=sigma)
        self._normal = Normal(self.mu, self.sigma)

    @property
    def mean(self) -> Variable:
        return F.exp(self.mu + 0.5 * self.sigma**2)

    @property
    def variance(self) -> Variable:
        return self.mean**2 * F.expm1(self.sigma**2)

    @property
    def entropy(self) -> Variable:
        return self._normal.entropy + self.mu

    def log_prob(self, x: Any) -> Variable:
        x = self._point(x)
        outside = x.array <= 0
        y = F.log(replace(x, outside, 1))
        return replace(self._normal.log_prob(y) - y, outside, -math.inf)

    def sample_n(self, n: int) -> Variable:
        return F.exp(self._normal.sample_n(n))


@register_kl(LogNormal, LogNormal)
def _kl_log_normal(p: LogNormal, q: LogNormal) -> Variable:
    return _kl_normal(p._normal, q._normal)


@function("Tril", "x")
def _lower(x: Array) -> Array:
    return cx.tril(x)


@function("TriangularInv", "x")
def _triangular_inv(x: Array, lower: bool = True) -> Array:
    """The inverse of each matrix, whose other triangle is taken to be zero."""
    triangle = cx.tril if lower else cx.triu
    return narrow(triangle(cx.linalg.inv(triangle(widen(x)))), x)


@function("Matmul", "a", "b")
def _product(a: Array, b: Array) -> Array:
    """The matrix product, broadcast over batches of any rank."""
    return cx.matmul(a, b)


class MultivariateNormal(Family):
    """The normal distribution of vectors with mean ``loc`` and covariance ``scale_tril @ scale_tril.T``.

    Only the lower triangle of ``scale_tril`` is read.
    """

    loc = parameter("loc")
    scale_tril = parameter("scale_tril")
    support = "real"

    def __init__(self, loc: Any, *, scale_tril: Any = None) -> None:
        if scale_tril is None:
            raise ValueError("MultivariateNormal needs scale_tril")
        super().__init__(loc=loc, scale_tril=scale_tril)
        if not self.loc.shape or self.scale_tril.shape[-2:] != self.loc.shape[-1:] * 2:
            raise ValueError(f"loc of shape {self.loc.shape} does not fit scale_tril of shape {self.scale_tril.shape}")

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    @property
    def d(self) -> int:
        """The length of the vectors."""
        return self.loc.shape[-1]

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return numpy.broadcast_shapes(self.loc.shape[:-1], self.scale_tril.shape[:-2])

    @property
    def event_shape(self) -> tuple[int, ...]:
        return (self.d,)

    @property
    def _log_det(self) -> Variable:
        return F.sum(F.log(abs(F.diagonal(self.scale_tril, axis1=-2, axis2=-1))), axis=-1)

    @property
    def mean(self) -> Variable:
        return F.broadcast_to(self.loc, (*self.batch_shape, self.d))

    @property
    def covariance(self) -> Variable:
        factor = _lower(self.scale_tril)
        return F.broadcast_to(_product(factor, F.swapaxes(factor, -1, -2)), (*self.batch_shape, self.d, self.d))

    @property
    def entropy(self) -> Variable:
        return self._spread(self._log_det + self.d * (_LOG_ROOT_2PI + 0.5))

    def _whitened_norm(self, columns: Variable) -> Variable:
        """The sum of the squared Mahalanobis lengths of a matrix's columns."""
        return F.sum(_product(_triangular_inv(self.scale_tril), columns) ** 2, axis=(-2, -1))

    def log_prob(self, x: Any) -> Variable:
        distance = self._whitened_norm((self._point(x) - self.loc)[..., None])
        return -0.5 * distance - (self._log_det + self.d * _LOG_ROOT_2PI)

    def sample_n(self, n: int) -> Variable:
        noise = self._draw(n, numpy.random.standard_normal)
        return self.loc + _product(_lower(self.scale_tril), noise[..., None])[..., 0]


@register_kl(MultivariateNormal, MultivariateNormal)
def _kl_multivariate_normal(p: MultivariateNormal, q: MultivariateNormal) -> Variable:
    spread, distance = q._whitened_norm(_lower(p.scale_tril)), q._whitened_norm((p.loc - q.loc)[..., None])
    return q._log_det - p._log_det + 0.5 * (spread + distance - p.d)
