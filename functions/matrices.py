"""Determinants, inverses, factors and triangles of matrices."""

from typing import Any

import chainerx as cx
from chainer.builtin import function
from chainer.functions._axes import integer
from chainer.functions._checks import (
    fail,
    require_choice,
    require_float,
    require_min_ndim,
    require_ndim,
    require_same_dtype,
)
from chainer.functions._precision import narrow, widen
from chainerx import _core
from chainerx import ndarray as Array
from chainerx._host import determinants, on_host
from chainerx._tracing import operation

__all__ = ["batch_det", "batch_inv", "cholesky", "det", "eigh", "inv", "qr", "slogdet", "solve", "svd", "tril", "triu"]


def _matrices(a: Array) -> Array:
    """The checked matrices, in a dtype that LAPACK has."""
    require_float(a=a)
    require_min_ndim(2, a=a)
    return widen(a)


def _square(a: Array, ndim: int | None = None) -> Array:
    if ndim is not None:
        require_ndim(ndim, a=a)
    a = _matrices(a)
    if a.shape[-1] != a.shape[-2]:
        fail(f"the matrices must be square, but a has shape {a.shape}")
    return a


def _narrowed(results: Array | tuple[Array, ...], a: Array) -> Any:
    return tuple(narrow(y, a) for y in results) if isinstance(results, tuple) else narrow(results, a)


@operation("det", "matrices", primitive=True)
def _determinant(a: Array) -> Array:
    def gradient(gys: list[Any], saved: _core.Saved) -> list[Array]:
        return [(gys[0] * saved.outputs[0])[..., None, None] * cx.linalg.inv(saved.inputs[0]).swapaxes(-1, -2)]

    return _core.define("det", [a], [on_host(determinants, a)], gradient)[0]


@function("Det", "a")
def det(a: Array) -> Array:
    """The determinant of a matrix. Backpropagating through a singular one raises ValueError."""
    return narrow(_determinant(_square(a, 2)), a)


@function("det", "a", name="BatchDet")
def batch_det(a: Array) -> Array:
    """The determinant of each matrix in a batch of shape (N, M, M)."""
    return narrow(_determinant(_square(a, 3)), a)


@function("Inv", "a")
def inv(a: Array) -> Array:
    """The inverse of a matrix. A singular one raises ValueError."""
    return narrow(cx.linalg.inv(_square(a, 2)), a)


@function("BatchInv", "a")
def batch_inv(a: Array) -> Array:
    """The inverse of each matrix in a batch of shape (N, M, M)."""
    return narrow(cx.linalg.inv(_square(a, 3)), a)


@function("cholesky", "a", name="Cholesky")
def cholesky(a: Array) -> Array:
    """The lower triangular L with ``L @ L.T == a``, for symmetric positive definite matrices (..., M, M).

    Only the lower triangle of a is read, and the gradient is symmetric. Any other matrix raises LinAlgError.

    >>> F.cholesky(np.array([[4.0, 2.0], [2.0, 10.0]]))
    variable([[2., 0.],
              [1., 3.]])
    """
    return narrow(cx.linalg.cholesky(_square(a)), a)


@function("Solve", "a", "b")
def solve(a: Array, b: Array) -> Array:
    """The x for which ``a @ x == b``, for matrices a of shape (..., M, M). A singular one raises LinAlgError.

    b holds vectors if its shape is (M,) or ``a.shape[:-1]``, and otherwise matrices (..., M, K), whose leading axes
    broadcast with those of a.

    >>> F.solve(np.array([[2.0, 0.0], [1.0, 1.0]]), np.array([4.0, 5.0])).array
    array([2., 3.])
    """
    require_float(b=b)
    require_same_dtype(a=a, b=b)
    if b.shape == a.shape[:-1]:
        return narrow(cx.linalg.solve(_square(a), widen(b)[..., None]).squeeze(-1), a)
    return narrow(cx.linalg.solve(_square(a), widen(b)), a)


@function("Slogdet", "a")
def slogdet(a: Array) -> tuple[Array, Array]:
    """The pair ``sign, log(abs(det))`` for matrices of shape (..., M, M), where the determinant itself may overflow.

    A singular matrix gives 0 and minus infinity, and backpropagating through it raises LinAlgError.

    >>> F.slogdet(np.diag([-1.0, np.e]))
    (variable(-1.), variable(1.))
    """
    return _narrowed(cx.linalg.slogdet(_square(a)), a)


@function("Eigh", "a")
def eigh(a: Array, UPLO: str = "L") -> tuple[Array, Array]:
    """The ascending eigenvalues (..., M) of symmetric matrices (..., M, M), and their eigenvectors as columns.

    Only the lower (``UPLO="L"``) or upper (``"U"``) triangle is read, and the gradient is symmetric. The sign of a
    vector is arbitrary, and the vectors have no finite gradient where eigenvalues repeat.

    >>> values, vectors = F.eigh(np.array([[2.0, 1.0], [1.0, 2.0]]))
    >>> values
    variable([1., 3.])
    """
    return _narrowed(cx.linalg.eigh(_square(a), UPLO), a)


@function("SVD", "a")
def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True) -> Array | tuple[Array, ...]:
    """The singular value decomposition ``u, s, vt`` of matrices (..., M, N), or s alone if not ``compute_uv``.

    With K = min(M, N), s is (..., K) and descends. Without ``full_matrices``, u is (..., M, K), vt is (..., K, N) and
    ``(u * s[..., None, :]) @ vt == a``. With it both are square, and a gradient for the added vectors raises an error.
    The vectors have no finite gradient where singular values repeat.

    >>> u, s, vt = F.svd(np.array([[0.0, 3.0], [4.0, 0.0], [0.0, 0.0]]), full_matrices=False)
    >>> u.shape, s, vt.shape
    ((3, 2), variable([4., 3.]), (2, 2))
    """
    return _narrowed(cx.linalg.svd(_matrices(a), full_matrices, compute_uv), a)


@function("QR", "a")
def qr(a: Array, mode: str = "reduced") -> Array | tuple[Array, ...]:
    """``q, r`` with orthonormal columns and an upper triangle, for which ``q @ r == a``, for matrices (..., M, N).

    With K = min(M, N), q is (..., M, K) and r is (..., K, N). ``mode="complete"`` makes q square, and ``"r"`` gives r
    alone. The gradient needs the first K columns of a to be independent.

    >>> [factor.shape for factor in F.qr(np.ones((5, 3)))]
    [(5, 3), (3, 3)]
    """
    require_choice("mode", mode, "reduced", "complete", "r")
    return _narrowed(cx.linalg.qr(_matrices(a), mode), a)


@function("Tril", "x", tags="modular linear")
def tril(x: Array, k: int = 0) -> Array:
    """x with zeros above diagonal ``k`` of its last two axes. The main diagonal is 0, and the next above is 1.

    >>> F.tril(np.ones((2, 3)))
    variable([[1., 0., 0.],
              [1., 1., 0.]])
    """
    require_min_ndim(2, x=x)
    return cx.tril(x, integer("k", k))


@function("Triu", "x", tags="modular linear")
def triu(x: Array, k: int = 0) -> Array:
    """x with zeros below diagonal ``k`` of its last two axes. The main diagonal is 0, and the next above is 1.

    >>> F.triu(np.ones((2, 3)), k=1)
    variable([[0., 1., 1.],
              [0., 0., 1.]])
    """
    require_min_ndim(2, x=x)
    return cx.triu(x, integer("k", k))
