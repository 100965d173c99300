"""Determinants, inverses and factors of square matrices."""

from typing import Any

import numpy

import chainerx as cx
from chainer.builtin import function
from chainer.functions._checks import fail, require_float, require_ndim
from chainer.functions._precision import narrow, widen
from chainerx import _core
from chainerx import ndarray as Array
from chainerx._host import on_host

__all__ = ["batch_det", "batch_inv", "cholesky", "det", "inv"]


def _square(a: Array, ndim: int) -> Array:
    """The checked matrices, in a dtype that LAPACK has."""
    require_float(a=a)
    require_ndim(ndim, a=a)
    if a.shape[-1] != a.shape[-2]:
        fail(f"the matrices must be square, but a has shape {a.shape}")
    return widen(a)


def _determinant(a: Array) -> Array:
    def gradient(gys: list[Any], saved: _core.Saved) -> list[Array]:
        return [(gys[0] * saved.outputs[0])[..., None, None] * cx.linalg.inv(saved.inputs[0]).swapaxes(-1, -2)]

    return _core.define("det", [a], [on_host(numpy.linalg.det, a)], gradient)[0]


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
    """The lower triangular L with ``L @ L.T == a``, for a symmetric positive definite matrix."""
    return narrow(cx.linalg.cholesky(_square(a, 2)), a)
