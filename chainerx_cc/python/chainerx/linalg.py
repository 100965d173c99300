"""Linear algebra over LAPACK, on float32 or float64 matrices or stacks of them.

The gradients are written in differentiable operations, so derivatives of every order follow.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy

from chainerx import _core
from chainerx._arguments import as_float, require_ndim, require_sane_count
from chainerx._core import ChainerxError, DimensionError, DtypeError, Saved, ndarray
from chainerx._creation import eye, zeros_like
from chainerx._diagonals import tril, triu
from chainerx._dtypes import is_narrow
from chainerx._host import inverses, on_host
from chainerx._tracing import operation

__all__ = ["LinAlgError", "cholesky", "eigh", "eigvalsh", "inv", "pinv", "qr", "slogdet", "solve", "svd"]

_P = ParamSpec("_P")
_T = TypeVar("_T")


def _primitive(name: str) -> Callable[[Callable[_P, _T]], Callable[_P, _T]]:
    """An operation of traces. The tag says that it treats all axes of its arrays but the last two as a stack."""
    return operation(name, "matrices", primitive=True)


class LinAlgError(ChainerxError, numpy.linalg.LinAlgError):
    """A matrix is singular or not positive definite, or an iteration did not converge."""


class _TriangleError(ChainerxError, ValueError):
    """Existing code catches it as either."""


def _is_lapack_available() -> bool:
    return True


def _operand(routine: str, a: ndarray, least_ndim: int = 2) -> ndarray:
    require_ndim(routine, a, least_ndim)
    if a.size == 0:  # NumPy would still loop over its other axes
        require_sane_count(routine, f"rows in shape {a.shape}", math.prod(filter(None, a.shape)))
    if is_narrow(a.dtype):
        raise DtypeError(f"{routine}: LAPACK has no {a.dtype}; use astype('float32')")
    return as_float(routine, a)


def _square(routine: str, a: ndarray) -> ndarray:
    a = _operand(routine, a)
    if a.shape[-1] != a.shape[-2]:
        raise DimensionError(f"{routine}: needs square matrices, but the shape is {a.shape}")
    return a


def _lapack(name: str, inputs: Sequence[ndarray], gradient: Callable[..., Any], **options: Any) -> list[ndarray]:
    """Calls ``numpy.linalg``. ``gradient`` takes the inputs, the outputs and their gradients, as one list."""
    routine: Callable[..., Any] = inverses if name == "inv" else getattr(numpy.linalg, name)
    try:
        outputs = on_host(lambda *arrays: routine(*arrays, **options), *inputs)
    except numpy.linalg.LinAlgError as error:
        raise LinAlgError(f"{name}: {error}") from None

    def rule(gys: list[ndarray | None], saved: Saved) -> list[ndarray]:
        gradients = gradient(*saved.inputs, *saved.outputs, *gys)
        return gradients if isinstance(gradients, list) else [gradients]

    return _core.define(name.capitalize(), inputs, outputs if isinstance(outputs, tuple) else [outputs], rule)


def _t(a: ndarray) -> ndarray:
    return a.swapaxes(-1, -2)


def _symmetric(a: ndarray) -> ndarray:
    return 0.5 * (a + _t(a))


def _identity(a: ndarray) -> ndarray:
    return eye(a.shape[-1], dtype=a.dtype, device=a.device)


def _inverse_gaps(values: ndarray) -> ndarray:
    """``1 / (values[j] - values[i])`` at [i, j], with zeros on the diagonal."""
    identity = _identity(values)
    return (1 - identity) / (values[..., None, :] - values[..., :, None] + identity)


def solve(a: ndarray, b: ndarray) -> ndarray:
    """The x for which ``a @ x == b``. b is a vector or holds matrices."""
    a, b = _square("solve", a), _operand("solve", b, 1)
    if b.ndim == 1:
        return solve(a, b[:, None]).squeeze(-1)
    stacks = zip(a.shape[-3::-1], b.shape[-3::-1])
    if a.shape[-1] != b.shape[-2] or any(m != n and 1 not in (m, n) for m, n in stacks):
        raise DimensionError(f"solve: a of shape {a.shape} does not fit b of shape {b.shape}")
    if a.device is not b.device:
        raise _core.DeviceError(f"solve: a is on {a.device.name}, but b is on {b.device.name}")
    if b.ndim < a.ndim:  # NumPy 1 would take b for a stack of vectors
        b = b[(None,) * (a.ndim - b.ndim)]
    dtype = _core.result_type(a, b)
    return _solve(a.astype(dtype, copy=False), b.astype(dtype, copy=False))


@_primitive("solve")
def _solve(a: ndarray, b: ndarray) -> ndarray:
    def gradient(a: ndarray, b: ndarray, x: ndarray, gx: ndarray) -> list[ndarray]:
        gb = solve(_t(a), gx)
        return [_core.sum_to(-gb @ _t(x), a.shape), _core.sum_to(gb, b.shape)]

    return _lapack("solve", [a, b], gradient)[0]


@_primitive("inv")
def inv(a: ndarray) -> ndarray:
    """The inverse."""
    return _lapack("inv", [_square("inv", a)], lambda a, y, gy: -_t(y) @ gy @ _t(y))[0]


@_primitive("slogdet")
def slogdet(a: ndarray) -> tuple[ndarray, ndarray]:
    """The sign of the determinant and the logarithm of its magnitude: 0 and minus infinity for a singular matrix."""

    def gradient(a: ndarray, sign: ndarray, log: ndarray, gsign: ndarray | None, glog: ndarray | None) -> ndarray:
        return zeros_like(a, a.device) if glog is None else glog[..., None, None] * _t(inv(a))

    sign, log = _lapack("slogdet", [_square("slogdet", a)], gradient)
    return sign, log


def _through_truncation(a: ndarray, y: ndarray, g: ndarray, rcond: float) -> ndarray:
    """The gradient of a, from that of its part above the cut. What is cut off turns the vectors that are kept.

    It solves ``z = g + T(z)`` with ``T(z) = rest z' y' + y' z' rest``, as ``(1 + T)(1 + T^2)(1 + T^4)... g``. Unlike
    the gradient of ``svd``, that stays finite when singular values repeat.
    """
    values = numpy.linalg.svd(_core.to_numpy(a), compute_uv=False).astype(float)
    cut = numpy.asarray(rcond)[..., None] * values[..., :1]
    if (values > cut).all():
        return g
    ratio = (numpy.where(values > cut, 0, values).max(-1) / numpy.where(values > cut, values, math.inf).min(-1)).max()
    rest = a - a @ y @ a
    rest = rest - rest @ y @ a  # once more, for the rounding error
    unit = _core.from_numpy(numpy.where(cut > 0, cut, 1)[..., None].astype(a.dtype), a.device)
    rest, y = rest / unit, y * unit  # so that neither's powers overflow
    g = g + rest @ _t(g) @ _t(y) + _t(y) @ _t(g) @ rest
    powers = [rest @ _t(rest), y @ _t(y), _t(y) @ y, _t(rest) @ rest]
    while True:
        g = g + powers[0] @ g @ powers[1] + powers[2] @ g @ powers[3]
        ratio *= ratio
        if not ratio > numpy.finfo(a.dtype).eps:
            return g
        powers = [power @ power for power in powers]


@_primitive("pinv")
def pinv(a: ndarray, rcond: float = 1e-15) -> ndarray:
    """The Moore-Penrose inverse. Singular values below ``rcond`` times the largest count as zero."""

    def gradient(a: ndarray, y: ndarray, gy: ndarray) -> ndarray:
        outside_columns = _t(gy) - a @ (y @ _t(gy))
        outside_rows = _t(gy) - _t(gy) @ y @ a
        g = -_t(y) @ gy @ _t(y) + outside_columns @ y @ _t(y) + _t(y) @ (y @ outside_rows)
        only_noise_is_cut = numpy.max(rcond) < 8 * numpy.finfo(a.dtype).eps
        return g if only_noise_is_cut else _through_truncation(a, y, g, rcond)

    return _lapack("pinv", [_operand("pinv", a)], gradient, rcond=rcond)[0]


@_primitive("cholesky")
def cholesky(a: ndarray) -> ndarray:
    """The lower triangular L for which ``L @ L.T == a``. Only a's lower triangle is read; the gradient is symmetric."""

    def gradient(a: ndarray, low: ndarray, glow: ndarray) -> ndarray:
        middle = tril(_t(low) @ glow) * (1 - 0.5 * _identity(low))
        return _symmetric(solve(_t(low), _t(solve(_t(low), middle))))

    return _lapack("cholesky", [_square("cholesky", a)], gradient)[0]


def _triangle(routine: str, uplo: str) -> str:
    message = f"{routine}: UPLO must be 'L' or 'U', not {uplo!r}"
    if not isinstance(uplo, str):
        raise TypeError(message)
    if uplo.upper() not in ("L", "U"):
        raise (_TriangleError if len(uplo) == 1 else ValueError)(message)
    return uplo


@_primitive("eigh")
def eigh(a: ndarray, UPLO: str = "L") -> tuple[ndarray, ndarray]:
    """The ascending eigenvalues of a symmetric matrix, and its eigenvectors as columns.

    Only the lower (``"L"``) or upper (``"U"``) triangle is read; the gradient is symmetric.
    """

    def gradient(a: ndarray, w: ndarray, v: ndarray, gw: ndarray | None, gv: ndarray | None) -> ndarray:
        middle = zeros_like(v, v.device) if gw is None else gw[..., None] * _identity(v)
        if gv is not None:
            middle = middle + _inverse_gaps(w) * (_t(v) @ gv)
        return _symmetric(v @ middle @ _t(v))

    w, v = _lapack("eigh", [_square("eigh", a)], gradient, UPLO=_triangle("eigh", UPLO))
    return w, v


@_primitive("eigvalsh")
def eigvalsh(a: ndarray, UPLO: str = "L") -> ndarray:
    """The eigenvalues of ``eigh`` alone."""

    def gradient(a: ndarray, w: ndarray, gw: ndarray) -> ndarray:
        v = eigh(a, UPLO)[1]
        return (v * gw[..., None, :]) @ _t(v)

    return _lapack("eigvalsh", [_square("eigvalsh", a)], gradient, UPLO=_triangle("eigvalsh", UPLO))[0]


def _unique_columns(gradient: ndarray, rank: int, remedy: str) -> ndarray:
    """Drops the columns that only complete an orthogonal basis. They are arbitrary, so nothing may depend on them."""
    if gradient.shape[-1] > rank and gradient[..., rank:].any():
        raise ChainerxError(f"the vectors that complete the basis are not unique and have no gradient; use {remedy}")
    return gradient[..., :rank]


def _svd_gradient(a: ndarray, u: ndarray, s: ndarray, vt: ndarray, *gys: ndarray | None) -> ndarray:
    gu, gs, gvt = gys
    rank = s.shape[-1]
    remedy = "svd with full_matrices=False"
    gu = None if gu is None else _unique_columns(gu, rank, remedy)
    gvt = None if gvt is None else _t(_unique_columns(_t(gvt), rank, remedy))
    u, vt = u[..., :rank], vt[..., :rank, :]

    def through_vectors(u: ndarray, gu: ndarray, vt: ndarray) -> ndarray:
        overlap = _t(u) @ gu
        result = u @ (_inverse_gaps(s * s) * (overlap - _t(overlap)) * s[..., None, :])
        if u.shape[-2] > rank:
            result = result + (gu - u @ overlap) / s[..., None, :]
        return result @ vt

    ga = zeros_like(a, a.device) if gs is None else (u * gs[..., None, :]) @ vt
    if gu is not None:
        ga = ga + through_vectors(u, gu, vt)
    return ga if gvt is None else ga + _t(through_vectors(_t(vt), _t(gvt), _t(u)))


@_primitive("svd")
def svd(a: ndarray, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """``u, s, vt`` for which ``(u * s) @ vt == a``, with s descending; s alone if not ``compute_uv``."""
    a = _operand("svd", a)
    if compute_uv:
        return tuple(_lapack("svd", [a], _svd_gradient, full_matrices=full_matrices))

    def gradient(a: ndarray, s: ndarray, gs: ndarray) -> ndarray:
        return _svd_gradient(a, *svd(a, full_matrices=False), None, gs, None)  # type: ignore[call-arg]

    return _lapack("svd", [a], gradient, compute_uv=False)[0]


def _qr_gradient(a: ndarray, q: ndarray, r: ndarray, gq: ndarray | None, gr: ndarray | None) -> ndarray:
    rank = min(a.shape[-2:])
    gq = None if gq is None else _unique_columns(gq, rank, "qr with mode='reduced'")
    gr = (zeros_like(r, r.device) if gr is None else gr)[..., :rank, :]
    q, r = q[..., :rank], r[..., :rank, :rank]
    # A wide matrix is a square one followed by columns whose part of r is q.T @ columns.
    gr, gr_rest = gr[..., :rank], gr[..., rank:]
    gq = (zeros_like(q, q.device) if gq is None else gq) + a[..., rank:] @ _t(gr_rest)
    m = r @ _t(gr) - _t(gq) @ q
    ga = _t(solve(r, _t(gq + q @ (tril(m) + triu(_t(m), 1)))))
    return _core.concatenate([ga, q @ gr_rest], -1)


def qr(a: ndarray, mode: str = "reduced") -> Any:
    """``q, r`` with orthonormal columns and an upper triangle, for which ``q @ r == a``.

    ``"complete"`` makes q square, ``"r"`` gives r alone, and ``"raw"`` gives LAPACK's reflectors and their scales.
    """
    a = _operand("qr", a)
    if mode not in ("reduced", "complete", "r", "raw"):
        raise ValueError(f"qr: mode must be 'reduced', 'complete', 'r' or 'raw', got {mode!r}")
    return _qr(a, "reduced")[1] if mode == "r" else _qr(a, mode)


@_primitive("qr")
def _qr(a: ndarray, mode: str) -> tuple[ndarray, ...]:
    def refuse(*arrays: ndarray) -> None:
        raise ChainerxError("qr: mode 'raw' has no gradient; use mode='reduced'")

    return tuple(_lapack("qr", [a], refuse if mode == "raw" else _qr_gradient, mode=mode))
