"""Special functions and Fourier transforms. Those that the core lacks are computed on the host."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy

import chainerx as cx
from chainer._support.extras import require
from chainer.builtin import constant, function
from chainer.functions._checks import require_float, require_int, require_min_ndim, require_same_shape_and_float_dtype
from chainer.functions._precision import narrow, widen
from chainer.types import VariableLike
from chainer.variable import Variable
from chainerx import _core
from chainerx import ndarray as Array
from chainerx._host import on_host
from chainerx._tracing import operation

__all__ = [
    "digamma",
    "erf",
    "erfc",
    "erfcinv",
    "erfcx",
    "erfinv",
    "fft",
    "ifft",
    "lgamma",
    "log_ndtr",
    "ndtr",
    "ndtri",
    "polygamma",
    "zeta",
]

_ROOT_PI, _ROOT_HALF = math.sqrt(math.pi), math.sqrt(0.5)


def _scipy() -> Any:
    return require("scipy.special", "scipy")


_PRIMITIVES: dict[str, Callable[[Array, Array | None], Array]] = {}


def _primitive(name: str, compute: Callable[..., Any], slope: Callable[..., Array]) -> Callable[..., Array]:
    @operation(name, "elementwise", primitive=True)
    def run(x: Array, parameter: Array | None) -> Array:
        parameters, shape = () if parameter is None else (parameter,), x.shape

        def gradient(gys: list[Any], saved: _core.Saved) -> list[Array]:
            return [cx.sum_to(gys[0] * slope(saved.inputs[0], saved.outputs[0], *parameters), shape)]

        y = on_host(compute, *parameters, x).astype(x.dtype, copy=False)
        return _core.define(name, [x], [y], gradient)[0]

    return run


def _hosted(
    name: str,
    compute: Callable[..., Any],
    slope: Callable[..., Array],
    x: Array,
    parameter: Array | None = None,
    wide: bool = True,
) -> Array:
    """``y = compute(x)``, whose derivative is ``slope(x, y)``. A parameter comes first in one and last in the other.

    If ``wide``, both work in float64: some slopes are differences that nearly cancel.
    """
    require_float(x=x)
    operand = x.astype("float64", copy=False) if wide else widen(x)
    if name not in _PRIMITIVES:  # A trace knows an operation by its identity, so neither callable may be a closure.
        _PRIMITIVES[name] = _primitive(name, compute, slope)
    return narrow(_PRIMITIVES[name](operand, parameter), x)


@function("erf", "x", name="Erf")
def erf(x: Array) -> Array:
    """The error function."""
    require_float(x=x)
    return cx.erf(x)


@function("erfc", "x", name="Erfc")
def erfc(x: Array) -> Array:
    """``1 - erf(x)``, accurate for large x."""
    require_float(x=x)
    return cx.erfc(x)


@function("erfcx", "x", name="Erfcx")
def erfcx(x: Array) -> Array:
    """``exp(x * x) * erfc(x)``, without overflow for large x. Needs SciPy."""
    return _hosted("erfcx", _scipy().erfcx, lambda x, y: 2 * x * y - 2 / _ROOT_PI, x)


@function("erfinv", "x", name="ErfInv")
def erfinv(x: Array) -> Array:
    """The inverse of ``erf``. Needs SciPy."""
    return _hosted("erfinv", _scipy().erfinv, lambda x, y: _ROOT_PI / 2 * cx.exp(y * y), x)


@function("erfcinv", "x", name="ErfcInv")
def erfcinv(x: Array) -> Array:
    """The inverse of ``erfc``. Needs SciPy."""
    return _hosted("erfcinv", _scipy().erfcinv, lambda x, y: -_ROOT_PI / 2 * cx.exp(y * y), x)


@function("ndtr", "x", name="Ndtr")
def ndtr(x: Array) -> Array:
    """The distribution function of the standard normal."""
    require_float(x=x)
    return narrow(0.5 * cx.erfc(-_ROOT_HALF * widen(x)), x)


@function("ndtri", "x", name="Ndtri")
def ndtri(x: Array) -> Array:
    """The inverse of ``ndtr``. Needs SciPy."""
    return _hosted("ndtri", _scipy().ndtri, lambda x, y: _ROOT_PI / _ROOT_HALF * cx.exp(0.5 * y * y), x)


def _density_over_ndtr(x: Array) -> Array:
    """A function of its own, because both parts of the quotient vanish in the left tail."""

    def compute(a: numpy.ndarray) -> Any:
        return 2 * _ROOT_HALF / _ROOT_PI / _scipy().erfcx(-_ROOT_HALF * a)

    return _hosted("log_ndtr_slope", compute, lambda x, y: -y * (x + y), x)


@function("log_ndtr", "x", name="LogNdtr")
def log_ndtr(x: Array) -> Array:
    """The logarithm of ``ndtr``, accurate far into the left tail. Needs SciPy."""
    return _hosted("log_ndtr", _scipy().log_ndtr, lambda x, y: _density_over_ndtr(x), x)


def _polygamma(n: Array, x: Array) -> Array:
    return _hosted("polygamma", _scipy().polygamma, lambda x, y, n: _polygamma(n + 1, x), x, n)


def _digamma(x: Array) -> Array:
    return _hosted(
        "digamma", _core.host_digamma, lambda x, y: _polygamma(constant(numpy.array(1), x), x), x, wide=False
    )


@function("lgamma", "x", name="LGamma")
def lgamma(x: Array) -> Array:
    """The logarithm of the gamma function's absolute value. Its second derivative needs SciPy."""
    return _hosted("lgamma", _core.host_lgamma, lambda x, y: _digamma(x), x, wide=False)


@function("digamma", "x", name="DiGamma")
def digamma(x: Array) -> Array:
    """The derivative of ``lgamma``. Its gradient needs SciPy."""
    return _digamma(x)


@function("polygamma", "n", "x", name="PolyGamma")
def polygamma(n: Array | int, x: Array) -> Array:
    """The nth derivative of ``digamma``, for an integer n or an array of them. Needs SciPy."""
    n = n if isinstance(n, Array) else constant(numpy.array(n), x)
    require_int(n=n)
    return _polygamma(n, x)


def _zeta(x: Array, q: Array) -> Array:
    return _hosted("zeta", _scipy().zeta, lambda q, y, x: -x * _zeta(x + 1, q), q, x)


@function("zeta", "q", name="Zeta")
def zeta(x: Any, q: Array) -> Array:
    """The Hurwitz zeta function: the sum of ``(k + q) ** -x`` over k from 0. Only q has a gradient. Needs SciPy."""
    require_float(q=q)
    exponent = constant(numpy.array(x) if numpy.isscalar(x) else x, q)
    return _zeta(exponent.astype("float64"), q)


@operation("fft", "linear", "vectors", primitive=True)
def _fourier(transform: Callable[..., Any], real: Array, imag: Array) -> list[Array]:
    dtype = real.dtype

    def compute(a: numpy.ndarray, b: numpy.ndarray) -> tuple[numpy.ndarray, numpy.ndarray]:
        # The core has a transform in each lane of a vector, so it needs several rows, or one that it can divide.
        fills_lanes = a.size >= min(4 * a.shape[-1], 2048)
        if fills_lanes and (parts := _core.host_fft(a, b, transform is numpy.fft.ifft)) is not None:
            return parts[0].astype(dtype, copy=False), parts[1].astype(dtype, copy=False)
        z = numpy.empty(a.shape, numpy.complex128 if a.itemsize == 8 else numpy.complex64)
        z.real, z.imag = a, b
        z = transform(z)
        return z.real.astype(dtype), z.imag.astype(dtype)

    def gradient(gys: list[Any], saved: _core.Saved) -> list[Array]:
        # The transform's matrix is symmetric, so its adjoint is itself with the two parts exchanged.
        some = gys[0] if gys[0] is not None else gys[1]
        g_real, g_imag = (cx.zeros_like(some, device=some.device) if g is None else g for g in gys)
        return _fourier(transform, g_imag, g_real)[::-1]

    return _core.define("fft", [real, imag], on_host(compute, real, imag), gradient, (), ())


@function("FFT", "real", "imag")
def _fft(real: Array, imag: Array, transform: Callable[..., Any]) -> tuple[Array, ...]:
    require_same_shape_and_float_dtype(real=real, imag=imag)
    require_min_ndim(1, real=real)
    return tuple(_fourier(transform, real, imag))


def fft(x: Sequence[VariableLike]) -> tuple[Variable, Variable]:
    """The discrete Fourier transform along the last axis. Input and result are pairs ``(real, imaginary)``."""
    real, imag = x
    return _fft(real, imag, numpy.fft.fft)


def ifft(x: Sequence[VariableLike]) -> tuple[Variable, Variable]:
    """The inverse of ``fft``."""
    real, imag = x
    return _fft(real, imag, numpy.fft.ifft)
