"""Matrix and tensor products."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy

import chainerx as cx
from chainer.builtin import constant, function
from chainer.functions._axes import INTEGERS
from chainer.functions._checks import fail, require_float, require_min_ndim, require_same_dtype
from chainer.functions._precision import widen
from chainer.types import VariableLike
from chainer.utils import CooMatrix
from chainer.variable import Variable
from chainerx import _core
from chainerx import ndarray as Array
from chainerx._contraction import _from_sublists, _parse

__all__ = ["batch_matmul", "einsum", "matmul", "sparse_matmul", "tensordot"]


def _transposed(a: Array, wanted: bool) -> Array:
    return a.swapaxes(-1, -2) if wanted and a.ndim > 1 else a


@function("MatMul", "a", "b")
def matmul(a: Array, b: Array, transa: bool = False, transb: bool = False) -> Array:
    """``a @ b`` for matrices (..., M, K) and (..., K, N), whose leading axes broadcast. Vectors count as in NumPy.

    ``transa`` and ``transb`` first exchange the last two axes of a and of b.

    >>> F.matmul(np.ones((8, 2, 3)), np.ones((5, 3)), transb=True).shape
    (8, 2, 5)
    """
    require_float(a=a, b=b)
    return _transposed(a, transa) @ _transposed(b, transb)


@function("BatchMatMul", "a", "b")
def _batch_matmul(a: Array, b: Array, transa: bool, transb: bool) -> Array:
    require_float(a=a, b=b)
    require_same_dtype(a=a, b=b)
    if a.ndim not in (2, 3) or b.ndim not in (2, 3):
        fail(f"a and b must have 2 or 3 dimensions, but have shapes {a.shape} and {b.shape}")
    a, b = (x[..., None] if x.ndim == 2 else x for x in (a, b))
    return _transposed(a, transa) @ _transposed(b, transb)


def batch_matmul(a: VariableLike, b: VariableLike, transa: bool = False, transb: bool = False) -> Variable:
    """The deprecated form of ``matmul`` for batches, in which an operand (N, K) counts as columns (N, K, 1).

    ``transa`` and ``transb`` then transpose the matrices of a and of b. To do without it:

    >>> a, b = np.ones((8, 2, 3)), np.ones((8, 3))
    >>> F.matmul(a, b[:, :, None]).shape  # as F.batch_matmul(a, b)
    (8, 2, 1)
    """
    warnings.warn("batch_matmul is deprecated: use matmul", DeprecationWarning, stacklevel=2)
    return _batch_matmul(a, b, transa, transb)


@function("TensorDot", "a", "b")
def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    """Sums products over the last ``axes`` axes of a and the first of b, or over a pair ``(a's axes, b's axes)``."""
    require_float(a=a, b=b)
    if not isinstance(axes, (*INTEGERS, Sequence)):
        raise TypeError(f"axes must be an int or a pair, not {axes!r}")
    if isinstance(axes, Sequence) and len(axes) != 2:
        raise ValueError(f"axes must be an int or a pair, not {axes!r}")
    try:
        return cx.tensordot(a, b, axes)
    except cx.DimensionError as error:
        raise ValueError(f"axes={axes} does not fit shapes {a.shape} and {b.shape}: {error}") from None


@function("EinSum", "*xs")
def _einsum(subscripts: str, *xs: Array) -> Array:
    require_float(**{f"x{i}": x for i, x in enumerate(xs)})
    operands, _, output = subscripts.partition("->")
    if "..." in output and "..." not in operands:
        raise ValueError(f"einsum: in {subscripts!r} the output has an ellipsis, but no input has one")
    terms, _ = _parse(subscripts, xs)
    sizes: dict[str, Any] = {}
    for text, (x, labels) in zip(operands.split(","), terms):
        named = [(label, size) for label, size in zip(labels, x.shape) if isinstance(label, str)]
        unnamed = tuple(size for label, size in zip(labels, x.shape) if isinstance(label, int))
        for label, size in [*named, ("...", unnamed)] if "..." in text else named:
            if sizes.setdefault(label, size) != size:
                fail(f"in {subscripts!r}, {label} stands for both {sizes[label]} and {size}")
    return cx.einsum(subscripts, *xs)


def einsum(*operands: Any) -> Variable:
    """Einstein summation without broadcasting, as ``einsum("ij,jk->ik", a, b)`` or ``einsum(a, [0, 1], b, [1, 2])``."""
    if len(operands) < 2:
        raise ValueError("einsum needs subscripts and at least one operand")
    subscripts, xs = (operands[0], operands[1:]) if isinstance(operands[0], str) else _from_sublists(operands)
    return _einsum(subscripts, *xs)


@function("CooMatMul", "data", "dense")
def _coo_matmul(
    data: Array, dense: Array, matrix: CooMatrix, trans_sparse: bool, trans_dense: bool, swap: bool
) -> Array:
    require_float(data=data, dense=dense)
    row, col = (constant(index, data).astype("int64") for index in (matrix.row, matrix.col))
    height, width = matrix.shape
    if trans_sparse:
        row, col, height, width = col, row, width, height
    require_min_ndim(2, dense=dense)
    dense, batch = _transposed(dense, trans_dense), data.shape[:-1]
    if dense.shape[:-1] != (*batch, width):
        fail(f"a sparse operand of shape {(*batch, *matrix.shape)} does not fit the dense one")
    count, depth = math.prod(batch), dense.shape[-1]
    item = constant(numpy.arange(count).reshape(*batch, 1), data)
    # Padding has the index -1. Its products go to a spare last row, which is dropped.
    target = cx.where(row < 0, count * height, item * height + row)
    source = item * width + cx.maximum(col, 0)
    products = widen(data)[..., None] * _core.take(dense.reshape(count * width, depth), source, 0)
    total = _core.add_at(cx.zeros((count * height + 1, depth), products.dtype, device=data.device), target, 0, products)
    y = _transposed(total[:-1].reshape(*batch, height, depth), swap)
    return y.astype(_core.result_type(data, dense))


def sparse_matmul(a: Any, b: Any, transa: bool = False, transb: bool = False) -> Variable:
    """The dense product of a ``CooMatrix`` and a dense matrix, in either order, or of a batch of each.

    ``transa`` and ``transb`` first transpose a and b. The gradient reaches the dense operand and the sparse one's
    ``data``.
    """
    if isinstance(a, CooMatrix) == isinstance(b, CooMatrix):
        raise ValueError(f"exactly one operand must be a CooMatrix, but they are {type(a)} and {type(b)}")
    if isinstance(a, CooMatrix):
        return _coo_matmul(a.data, b, a, transa, transb, False)
    return _coo_matmul(b.data, a, b, not transb, not transa, True)
