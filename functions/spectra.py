"""Fourier transforms of real signals, which NumPy computes on the host."""

import numpy

import chainerx as cx
from chainer.builtin import function
from chainer.functions._axes import integer
from chainer.functions._checks import require_float, require_min_ndim, require_same_shape_and_float_dtype
from chainer.functions._precision import narrow, widen
from chainer.types import NdArray
from chainer.variable import Variable
from chainerx import _core
from chainerx import ndarray as Array
from chainerx._host import on_host
from chainerx._tracing import operation

__all__ = ["irfft", "rfft"]


def _shares(n: int, like: Array) -> Array:
    """The weight of each frequency in the inverse. All but the constant and the alternating one stand for two."""
    shares = numpy.where(2 * numpy.arange(n // 2 + 1) % n == 0, 1, 2) / n
    return cx.array(shares, like.dtype, device=like.device)


@operation("rfft", "linear", "vectors", primitive=True)
def _spectrum(x: Array) -> tuple[Array, Array]:
    n, dtype = x.shape[-1], x.dtype

    def compute(signal: numpy.ndarray) -> tuple[numpy.ndarray, numpy.ndarray]:
        z = numpy.fft.rfft(signal)
        return z.real.astype(dtype), z.imag.astype(dtype)

    def gradient(gys: list[Array | None], saved: _core.Saved) -> list[Array]:
        some = next(g for g in gys if g is not None)
        shares = _shares(n, some)
        real, imag = (cx.zeros_like(some, some.device) if g is None else g / shares for g in gys)
        return [_signal(real, imag, n)]

    real, imag = _core.define("rfft", [x], on_host(compute, x), gradient, (), ())
    return real, imag


@operation("irfft", "linear", "vectors", primitive=True)
def _signal(real: Array, imag: Array, n: int) -> Array:
    def compute(a: numpy.ndarray, b: numpy.ndarray) -> numpy.ndarray:
        return numpy.fft.irfft(a + 1j * b, n).astype(a.dtype, copy=False)

    def gradient(gys: list[Array | None], saved: _core.Saved) -> list[Array]:
        assert gys[0] is not None
        shares = _shares(n, gys[0])
        return [part * shares for part in _spectrum(gys[0])]

    return _core.define("irfft", [real, imag], [on_host(compute, real, imag)], gradient, (), ())[0]


def _length(n: int) -> int:
    if integer("n", n) < 1:
        raise ValueError(f"the signal's length n must be at least 1, not {n}")
    return int(n)


def _fitted(x: Array, size: int) -> Array:
    """x widened, with its last axis cut or padded with zeros."""
    x, present = widen(x), x.shape[-1]
    if present >= size:
        return x if present == size else x[..., :size]
    return _core.embed(x, (*x.shape[:-1], size), (..., slice(present)))


@function("RFFT", "x")
def rfft(x: Array, n: int | None = None) -> tuple[Array, Array]:
    """The discrete Fourier transform of real signals along the last axis, as a pair ``(real, imaginary)``.

    Each has the ``n // 2 + 1`` frequencies that are not negative. x is first cut or padded with zeros to length n,
    which is by default its own.

    >>> real, imaginary = F.rfft(np.array([1.0, 2.0, 1.0, 2.0]))
    >>> real
    variable([ 6.,  0., -2.])
    """
    require_float(x=x)
    require_min_ndim(1, x=x)
    real, imag = _spectrum(_fitted(x, _length(x.shape[-1] if n is None else n)))
    return narrow(real, x), narrow(imag, x)


@function("IRFFT", "real", "imag")
def _irfft(real: Array, imag: Array, n: int | None) -> Array:
    require_same_shape_and_float_dtype(real=real, imag=imag)
    require_min_ndim(1, real=real)
    n = _length(2 * (real.shape[-1] - 1) if n is None else n)
    return narrow(_signal(_fitted(real, n // 2 + 1), _fitted(imag, n // 2 + 1), n), real)


def irfft(x: tuple[Variable | NdArray, Variable | NdArray], n: int | None = None) -> Variable:
    """The inverse of ``rfft``: real signals of length n, from a pair ``(real, imaginary)`` of shape (..., M).

    n is by default ``2 * (M - 1)``, so give it for a signal of odd length. Frequencies beyond ``n // 2`` are dropped,
    and missing ones count as zero.

    >>> F.irfft(F.rfft(np.array([1.0, 2.0, 4.0])), n=3)
    variable([1., 2., 4.])
    """
    real, imag = x
    return _irfft(real, imag, n)
