"""The interface of probability distributions, and the divergences between them."""

import math
import numbers
from collections.abc import Callable
from typing import Any, NoReturn

import chainer
from chainer import backend
from chainer.variable import Variable

_Divergence = Callable[[Any, Any], Variable]


class Distribution:
    """A batch of independent distributions whose quantities are differentiable in the parameters.

    A sample has the shape ``sample_shape + batch_shape + event_shape``. Methods that take points broadcast them
    against the batch. What a subclass neither defines nor can derive raises NotImplementedError.
    """

    def _missing(self, name: str) -> NoReturn:
        raise NotImplementedError(f"{type(self).__name__} does not define {name}")

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The shape of the batch of distributions."""
        self._missing("batch_shape")

    @property
    def event_shape(self) -> tuple[int, ...]:
        """The shape of one draw from one distribution."""
        self._missing("event_shape")

    @property
    def support(self) -> str:
        """The set of possible values, in words."""
        self._missing("support")

    @property
    def params(self) -> dict[str, Any]:
        """The parameters by name."""
        self._missing("params")

    @property
    def xp(self) -> Any:
        """The array module of the parameters."""
        return backend.get_array_module(*self.params.values())

    @property
    def mean(self) -> Variable:
        """The expected value."""
        self._missing("mean")

    @property
    def mode(self) -> Variable:
        """The most likely value."""
        self._missing("mode")

    @property
    def variance(self) -> Variable:
        """The variance of each element of an event."""
        self._missing("variance")

    @property
    def stddev(self) -> Variable:
        """The square root of the variance."""
        return chainer.functions.sqrt(self.variance)

    @property
    def covariance(self) -> Variable:
        """The covariance matrix of the flattened event."""
        self._missing("covariance")

    @property
    def entropy(self) -> Variable:
        """The entropy in nats."""
        self._missing("entropy")

    def log_prob(self, x: Any) -> Variable:
        """The logarithm of the density, or of the mass, at x."""
        self._missing("log_prob")

    def prob(self, x: Any) -> Variable:
        """The density, or the mass, at x."""
        return chainer.functions.exp(self.log_prob(x))

    def cdf(self, x: Any) -> Variable:
        """The probability of a value at most x."""
        self._missing("cdf")

    def log_cdf(self, x: Any) -> Variable:
        """The logarithm of ``cdf``."""
        return chainer.functions.log(self.cdf(x))

    def icdf(self, x: Any) -> Variable:
        """The inverse of ``cdf``."""
        self._missing("icdf")

    def survival_function(self, x: Any) -> Variable:
        """The probability of a value above x."""
        return 1 - self.cdf(x)

    def log_survival_function(self, x: Any) -> Variable:
        """The logarithm of ``survival_function``."""
        return chainer.functions.log(self.survival_function(x))

    def perplexity(self, x: Any) -> Variable:
        """The perplexity at x."""
        self._missing("perplexity")

    def sample_n(self, n: int) -> Variable:
        """n draws, along a new first axis. This is the method that a subclass defines."""
        self._missing("sample_n")

    def sample(self, sample_shape: Any = ()) -> Variable:
        """Draws of shape ``sample_shape + batch_shape + event_shape``."""
        shape = (int(sample_shape),) if isinstance(sample_shape, numbers.Integral) else tuple(sample_shape)
        return self.sample_n(math.prod(shape)).reshape((*shape, *self.batch_shape, *self.event_shape))


_KLDIVERGENCE: dict[tuple[type, type], _Divergence] = {}


def register_kl(Dist1: type, Dist2: type) -> Callable[[_Divergence], _Divergence]:
    """Makes the decorated function the ``kl_divergence`` of exactly these two classes."""

    def register(divergence: _Divergence) -> _Divergence:
        _KLDIVERGENCE[Dist1, Dist2] = divergence
        return divergence

    return register


def kl_divergence(dist1: Distribution, dist2: Distribution) -> Variable:
    """The Kullback-Leibler divergence: the mean under dist1 of ``dist1.log_prob(x) - dist2.log_prob(x)``."""
    classes = (type(dist1), type(dist2))
    if classes not in _KLDIVERGENCE:
        raise KeyError(f"no divergence is known for {classes[0].__name__} and {classes[1].__name__}: see register_kl")
    return _KLDIVERGENCE[classes](dist1, dist2)


def cross_entropy(dist1: Distribution, dist2: Distribution) -> Variable:
    """The mean under dist1 of ``-dist2.log_prob(x)``."""
    return dist1.entropy + kl_divergence(dist1, dist2)
