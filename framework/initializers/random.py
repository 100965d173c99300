"""Initializers that draw from ``rng``, or from ``numpy.random`` if that is None."""

import math
from typing import Any

import numpy

from chainer.backends.cuda import to_cpu
from chainer.initializer import Initializer, get_fans
from chainer.types import DTypeSpec, NdArray, Shape

__all__ = [
    "GlorotNormal", "GlorotUniform", "HeNormal", "HeUniform", "LeCunNormal", "LeCunUniform", "Normal", "Orthogonal",
    "Uniform",
]  # fmt: skip


class _Random(Initializer):
    def __init__(self, scale: float = 1.0, dtype: DTypeSpec = None, *, rng: Any = None) -> None:
        """Nothing is drawn until the initializer is called on an array.

        Args:
            scale: Multiplies the values.
            dtype: That of the parameters that it makes; by default ``config.dtype``.
            rng: A ``numpy.random.RandomState`` to draw from; by default ``numpy.random`` itself.
        """
        super().__init__(dtype)
        self.scale = scale
        self.rng = rng

    def __call__(self, array: NdArray) -> None:
        self._fill(array, self._draw(numpy.random if self.rng is None else self.rng, array.shape))

    def _draw(self, rng: Any, shape: Shape) -> NdArray:
        raise NotImplementedError

    def _spread(self, numerator: float, fan: int) -> float:
        return self.scale * math.sqrt(numerator / max(fan, 1))  # an empty array has no fan, and needs no values


class _Normal(_Random):
    def _deviation(self, shape: Shape) -> float:
        return self.scale

    def _draw(self, rng: Any, shape: Shape) -> NdArray:
        return rng.normal(loc=0.0, scale=self._deviation(shape), size=shape)


class _Uniform(_Random):
    def _bound(self, shape: Shape) -> float:
        return self.scale

    def _draw(self, rng: Any, shape: Shape) -> NdArray:
        bound = self._bound(shape)
        return rng.uniform(low=-bound, high=bound, size=shape)


class Normal(_Normal):
    """Normal, with mean 0 and standard deviation ``scale``.

    >>> W = L.Linear(500, 500, initialW=chainer.initializers.Normal(0.02)).W
    >>> round(float(W.array.std()), 3)
    0.02
    """

    def __init__(self, scale: float = 0.05, dtype: DTypeSpec = None, *, rng: Any = None) -> None:
        super().__init__(scale, dtype, rng=rng)


class LeCunNormal(_Normal):
    """Normal, with standard deviation ``scale * sqrt(1 / fan_in)``. The default for weights.

    For weights of shape (out, in, ...), ``fan_in`` is ``in`` times the product of the further sizes.
    """

    def _deviation(self, shape: Shape) -> float:
        return self._spread(1, get_fans(shape)[0])


class GlorotNormal(_Normal):
    """Normal, with standard deviation ``scale * sqrt(2 / (fan_in + fan_out))``.

    For weights of shape (out, in, ...), ``fan_in`` and ``fan_out`` are ``in`` and ``out`` times the product of the
    further sizes.
    """

    def _deviation(self, shape: Shape) -> float:
        return self._spread(2, sum(get_fans(shape)))


class HeNormal(_Normal):
    """Normal, with standard deviation ``scale * sqrt(2 / fan)``, which keeps the size of signals through ReLUs.

    ``fan_option`` is "fan_in" or "fan_out". For weights of shape (out, in, ...), ``fan_in`` and ``fan_out`` are ``in``
    and ``out`` times the product of the further sizes.

    >>> W = L.Linear(200, 500, initialW=chainer.initializers.HeNormal()).W
    >>> round(float(W.array.std()), 2)
    0.1
    """

    def __init__(
        self, scale: float = 1.0, dtype: DTypeSpec = None, fan_option: str = "fan_in", *, rng: Any = None
    ) -> None:
        super().__init__(scale, dtype, rng=rng)
        self.fan_option = fan_option

    def _deviation(self, shape: Shape) -> float:
        if self.fan_option not in ("fan_in", "fan_out"):
            raise ValueError(f"fan_option must be 'fan_in' or 'fan_out', not {self.fan_option!r}")
        fan_in, fan_out = get_fans(shape)
        return self._spread(2, fan_in if self.fan_option == "fan_in" else fan_out)


class Uniform(_Uniform):
    """Uniform between ``-scale`` and ``scale``.

    >>> W = L.Linear(100, 100, initialW=chainer.initializers.Uniform(0.1)).W
    >>> round(float(W.array.min()), 2), round(float(W.array.max()), 2)
    (-0.1, 0.1)
    """

    def __init__(self, scale: float = 0.05, dtype: DTypeSpec = None, *, rng: Any = None) -> None:
        super().__init__(scale, dtype, rng=rng)


class LeCunUniform(_Uniform):
    """Uniform within ``scale * sqrt(3 / fan_in)`` of zero.

    For weights of shape (out, in, ...), ``fan_in`` is ``in`` times the product of the further sizes.

    >>> W = L.Linear(300, 100, initialW=chainer.initializers.LeCunUniform()).W
    >>> round(float(W.array.max()), 2)
    0.1
    """

    def _bound(self, shape: Shape) -> float:
        return self._spread(3, get_fans(shape)[0])


class GlorotUniform(_Uniform):
    """Uniform within ``scale * sqrt(6 / (fan_in + fan_out))`` of zero.

    For weights of shape (out, in, ...), ``fan_in`` and ``fan_out`` are ``in`` and ``out`` times the product of the
    further sizes.
    """

    def _bound(self, shape: Shape) -> float:
        return self._spread(6, sum(get_fans(shape)))


class HeUniform(_Uniform):
    """Uniform within ``scale * sqrt(6 / fan_in)`` of zero.

    For weights of shape (out, in, ...), ``fan_in`` is ``in`` times the product of the further sizes.
    """

    def _bound(self, shape: Shape) -> float:
        return self._spread(6, get_fans(shape)[0])


class Orthogonal(_Random):
    """A random matrix with orthogonal rows or columns of length ``scale``. Axes after the first count as one.

    ``mode`` restricts the shape: a "projection" has no more outputs than inputs, an "embedding" no fewer, and a
    "basis" as many. "auto" takes any.
    """

    def __init__(self, scale: float = 1.1, dtype: DTypeSpec = None, mode: str = "auto", *, rng: Any = None) -> None:
        if mode not in ("auto", "projection", "embedding", "basis"):
            raise ValueError(f"mode must be 'auto', 'projection', 'embedding' or 'basis', not {mode!r}")
        super().__init__(scale, dtype, rng=rng)
        self.mode = mode

    def _draw(self, rng: Any, shape: Shape) -> NdArray:
        if not shape:
            return self.scale * (2 * int(rng.randint(2)) - 1)
        outputs, inputs = shape[0], math.prod(shape[1:])
        if outputs * inputs == 0:
            raise ValueError(f"Orthogonal cannot fill an empty array of shape {shape}")
        fits = {
            "auto": True,
            "projection": outputs <= inputs,
            "embedding": outputs >= inputs,
            "basis": outputs == inputs,
        }
        if not fits[self.mode]:
            raise ValueError(f"shape {shape} maps {inputs} inputs to {outputs} outputs, so it is no {self.mode}")
        draws = to_cpu(rng.normal(size=(outputs, inputs)))
        wide = inputs > outputs
        q, r = numpy.linalg.qr(draws.T if wide else draws)
        q *= numpy.copysign(self.scale, numpy.diag(r))  # without these signs the distribution would not be uniform
        return (q.T if wide else q).reshape(shape)
