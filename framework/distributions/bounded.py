"""Distributions over an interval or a simplex."""

from math import inf
from typing import Any

import numpy

import chainer.functions as F
from chainer.distribution import register_kl
from chainer.distributions._family import Family, on_host, parameter
from chainer.distributions.utils import log, log_complement, replace, weigh
from chainer.variable import Variable


class Uniform(Family):
    """Uniform from ``low`` to ``high``, or from ``loc`` to ``loc + scale``. Samples are differentiable."""

    support = "[low, high]"

    def __init__(self, *, low: Any = None, high: Any = None, loc: Any = None, scale: Any = None) -> None:
        arguments = {"low": low, "high": high, "loc": loc, "scale": scale}
        given = {name: value for name, value in arguments.items() if value is not None}
        if list(given) not in (["low", "high"], ["loc", "scale"]):
            raise ValueError(f"give either low and high, or loc and scale, not {list(given)}")
        super().__init__(**given)

    @property
    def low(self) -> Variable:
        """The lower end."""
        return self._given["low" if "low" in self._given else "loc"]

    loc = low

    @property
    def high(self) -> Variable:
        """The upper end."""
        return self._given["high"] if "high" in self._given else self.low + self.scale

    @property
    def scale(self) -> Variable:
        """The width."""
        return self._given["scale"] if "scale" in self._given else self.high - self.low

    @property
    def mean(self) -> Variable:
        return self.low + self.scale / 2

    @property
    def variance(self) -> Variable:
        return self._spread(self.scale**2 / 12)

    @property
    def entropy(self) -> Variable:
        return self._spread(F.log(self.scale))

    def _outside(self, start: Variable, end: Variable) -> Any:
        return (start.array < self.low.array) | (end.array > self.high.array)

    def log_prob(self, x: Any) -> Variable:
        x = self._point(x)
        return replace(-self.entropy, self._outside(x, x), -inf)

    def cdf(self, x: Any) -> Variable:
        return F.clip((self._point(x) - self.low) / self.scale, 0.0, 1.0)

    def icdf(self, x: Any) -> Variable:
        return self.low + self.scale * self._point(x)

    def sample_n(self, n: int) -> Variable:
        return self.icdf(self._draw(n, numpy.random.uniform))


@register_kl(Uniform, Uniform)
def _kl_uniform(p: Uniform, q: Uniform) -> Variable:
    return replace(q.entropy - p.entropy, q._outside(p.low, p.high), inf)


class Beta(Family):
    """A density proportional to ``x**(a - 1) * (1 - x)**(b - 1)``. Samples are not differentiable."""

    a = parameter("a")
    b = parameter("b")
    support = "[0, 1]"

    def __init__(self, a: Any, b: Any) -> None:
        super().__init__(a=a, b=b)

    def _log_density(self, log_x: Variable, log_rest: Variable) -> Variable:
        normalizer = F.lgamma(self.a) + F.lgamma(self.b) - F.lgamma(self.a + self.b)
        return weigh(self.a - 1, log_x) + weigh(self.b - 1, log_rest) - normalizer

    def _mean_logs(self) -> tuple[Variable, Variable]:
        """The means of ``log(x)`` and ``log(1 - x)``, in which the log density is linear."""
        total = F.digamma(self.a + self.b)
        return F.digamma(self.a) - total, F.digamma(self.b) - total

    @property
    def mean(self) -> Variable:
        return self.a / (self.a + self.b)

    @property
    def variance(self) -> Variable:
        total = self.a + self.b
        return self.a * self.b / (total**2 * (total + 1))

    @property
    def entropy(self) -> Variable:
        return -self._log_density(*self._mean_logs())

    def log_prob(self, x: Any) -> Variable:
        x = self._point(x)
        outside = (x.array < 0) | (x.array > 1)
        x = replace(x, outside, 0.5)
        return replace(self._log_density(log(x), log_complement(x)), outside, -inf)

    def sample_n(self, n: int) -> Variable:
        return self._draw(n, numpy.random.beta, self.a, self.b)


@register_kl(Beta, Beta)
def _kl_beta(p: Beta, q: Beta) -> Variable:
    mean_logs = p._mean_logs()
    return p._log_density(*mean_logs) - q._log_density(*mean_logs)


class Dirichlet(Family):
    """A density proportional to ``prod(x**(alpha - 1))`` over vectors that sum to 1, along the last axis.

    Samples are not differentiable.
    """

    alpha = parameter("alpha")
    support = "[0, 1]"
    _own_axes = 1

    def __init__(self, alpha: Any) -> None:
        super().__init__(alpha=alpha)

    @property
    def alpha0(self) -> Variable:
        """The sum of alpha."""
        return F.sum(self.alpha, axis=-1)

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self.alpha.shape[-1:]

    def _log_density(self, log_x: Variable) -> Variable:
        return F.sum(weigh(self.alpha - 1, log_x) - F.lgamma(self.alpha), axis=-1) + F.lgamma(self.alpha0)

    def _mean_log(self) -> Variable:
        return F.digamma(self.alpha) - F.digamma(self.alpha0)[..., None]

    @property
    def mean(self) -> Variable:
        return self.alpha / self.alpha0[..., None]

    @property
    def variance(self) -> Variable:
        mean = self.mean
        return mean * (1 - mean) / (self.alpha0[..., None] + 1)

    @property
    def entropy(self) -> Variable:
        return -self._log_density(self._mean_log())

    def log_prob(self, x: Any) -> Variable:
        return self._log_density(log(self._point(x)))

    def sample_n(self, n: int) -> Variable:
        rows = on_host(self.alpha).reshape(-1, *self.event_shape)
        draws = numpy.array([numpy.random.dirichlet(row, n) for row in rows]).reshape(len(rows), n, rows.shape[1])
        return self._constant(draws.swapaxes(0, 1).reshape(n, *self.alpha.shape))


@register_kl(Dirichlet, Dirichlet)
def _kl_dirichlet(p: Dirichlet, q: Dirichlet) -> Variable:
    mean_log = p._mean_log()
    return p._log_density(mean_log) - q._log_density(mean_log)
