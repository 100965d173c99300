"""Diagonals and triangles of matrices. All are differentiable."""

import operator

from chainerx import _core
from chainerx._arguments import as_axes, require_arrays, require_ndim
from chainerx._core import DimensionError, Saved, ndarray
from chainerx._creation import tri
from chainerx._manipulation import moveaxis, ravel
from chainerx._tracing import operation


@operation("diagonal", "view", "linear", primitive=True)
def diagonal(a: ndarray, offset: int = 0, axis1: int = 0, axis2: int = 1) -> ndarray:
    """A view of the elements ``[i, i + offset]`` of two axes, which are replaced by a last one."""
    require_ndim("diagonal", a, 2)
    offset = operator.index(offset)
    axes = as_axes((axis1, axis2), a.ndim)
    stack = moveaxis(a.as_grad_stopped(), axes, (-2, -1))
    rows, columns = stack.shape[-2:]
    corner = stack[..., max(-offset, 0) :, max(offset, 0) :]
    shape = (*corner.shape[:-2], min(corner.shape[-2:]))
    strides = (*stack.strides[:-2], sum(stack.strides[-2:]))
    view = _core.strided_view(stack, shape, strides, corner.offset if corner.size else stack.offset)

    def gradient(gys: list[ndarray | None], saved: Saved) -> list[ndarray]:
        assert gys[0] is not None
        return [moveaxis(embed_diagonal(gys[0], offset, rows, columns), (-2, -1), axes)]

    return _core.define("Diagonal", [a], [view], gradient, [], [])[0]


def embed_diagonal(v: ndarray, k: int, rows: int, columns: int) -> ndarray:
    """Matrices of zeros with the last axis of v on their k-th diagonal."""
    *batch, length = v.shape
    start, step = k if k >= 0 else -k * columns, columns + 1
    flat = _core.embed(v, (*batch, rows * columns), (..., slice(start, start + length * step, step)))
    return flat.reshape(*batch, rows, columns)


def diag(v: ndarray, k: int = 0) -> ndarray:
    """A view of a matrix's k-th diagonal, or the square matrix that has a vector there."""
    require_arrays("diag", v)
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise DimensionError(f"diag: needs a vector or a matrix, but the shape is {v.shape}")
    return embed_diagonal(v, k, v.size + abs(k), v.size + abs(k))


def diagflat(v: ndarray, k: int = 0) -> ndarray:
    """The square matrix with the elements of v on its k-th diagonal."""
    return diag(ravel(v), k)


def _lower_mask(routine: str, m: ndarray, k: int) -> ndarray:
    require_ndim(routine, m, 1)
    return tri(m.shape[-min(m.ndim, 2)], m.shape[-1], k, "bool", m.device)


def tril(m: ndarray, k: int = 0) -> ndarray:
    """A copy with zeros above the k-th diagonal of the last two axes."""
    return _core.where(_lower_mask("tril", m, k), m, _core.full((), 0, m.dtype, m.device))


def triu(m: ndarray, k: int = 0) -> ndarray:
    """A copy with zeros below the k-th diagonal of the last two axes."""
    return _core.where(_lower_mask("triu", m, k - 1), _core.full((), 0, m.dtype, m.device), m)
